//! Interrupt coalescing, through ethtool's netlink. The numbers are from linux/ethtool_netlink.h.

use std::collections::BTreeMap;

use nix::errno::Errno;

use super::{Attributes, Family, Message, Socket, field, number};
use crate::model::{Failure, InterfaceName};

const CONTROLLER: u16 = 16;
const GET_FAMILY: u8 = 3;
const FAMILY_ID: u16 = 1;
const FAMILY_NAME: u16 = 2;

const GET_COALESCE: u8 = 19;
const SET_COALESCE: u8 = 20;
const HEADER_LENGTH: usize = 4;
const DEVICE: u16 = 1;
const DEVICE_NAME: u16 = 2;

/// By the names that `ethtool -C` gives them.
const NUMBERS: [(&str, u16); 8] = [
    ("rx-usecs", 2),
    ("rx-frames", 3),
    ("rx-usecs-irq", 4),
    ("rx-frames-irq", 5),
    ("tx-usecs", 6),
    ("tx-frames", 7),
    ("tx-usecs-irq", 8),
    ("tx-frames-irq", 9),
];
const SWITCHES: [(&str, u16); 4] =
    [("adaptive-rx", 11), ("adaptive-tx", 12), ("cqe-mode-tx", 24), ("cqe-mode-rx", 25)];

/// By field; a switch is 0 or 1.
pub type Coalescing = BTreeMap<String, u32>;

pub fn is_switch(name: &str) -> bool {
    SWITCHES.iter().any(|&(switch, _)| switch == name)
}

pub struct Ethtool {
    socket: Socket,
    family: u16,
}

impl Ethtool {
    pub fn open() -> Result<Self, Failure> {
        let mut socket = Socket::open(Family::Generic)?;
        let query =
            Message::new(CONTROLLER, 0, &[GET_FAMILY, 1, 0, 0]).string(FAMILY_NAME, "ethtool");
        let family = socket.get(&query, |body| {
            field(Attributes::after(body, HEADER_LENGTH).get(FAMILY_ID)?, 0).map(u16::from_ne_bytes)
        });
        match family {
            Err(failure) if failure.is(Errno::ENOENT) => {
                Err(Failure::new("this kernel has no ethtool netlink, which came with Linux 5.7"))
            }
            family => Ok(Self { socket, family: family? }),
        }
    }

    /// Only the fields that the driver supports.
    pub fn coalescing(&mut self, interface: &InterfaceName) -> Result<Coalescing, Failure> {
        let reply = self.socket.get(&self.message(GET_COALESCE, interface), |body| {
            let attributes = Attributes::after(body, HEADER_LENGTH);
            let fields = NUMBERS.iter().chain(&SWITCHES).filter_map(|&(name, kind)| {
                let value = attributes.get(kind)?;
                Some((name.to_owned(), number(value).or(value.first().map(|&on| on.into()))?))
            });
            Some(fields.collect())
        });
        match reply {
            Err(failure) if failure.is(Errno::EOPNOTSUPP) => Ok(Coalescing::new()),
            reply => reply,
        }
    }

    pub fn set_coalescing(
        &mut self,
        interface: &InterfaceName,
        values: &Coalescing,
    ) -> Result<(), Failure> {
        let mut message = self.message(SET_COALESCE, interface);
        for &(name, kind) in NUMBERS.iter().chain(&SWITCHES) {
            message = match values.get(name) {
                Some(&on) if is_switch(name) => message.bytes(kind, &[u8::from(on != 0)]),
                Some(&value) => message.u32(kind, value),
                None => message,
            };
        }
        self.socket.request(&message)
    }

    /// Whether a feature is on, by the name that `ethtool -k` shows.
    pub fn has_feature(
        &mut self,
        interface: &InterfaceName,
        feature: &str,
    ) -> Result<bool, Failure> {
        const GET_FEATURES: u8 = 11;
        const ACTIVE: u16 = 4;
        const BITS: u16 = 3;
        const BIT_NAME: u16 = 2;
        self.socket.get(&self.message(GET_FEATURES, interface), |body| {
            let mut active = Attributes(Attributes::after(body, HEADER_LENGTH).get(ACTIVE)?)
                .nest(BITS)
                .into_iter();
            Some(active.any(|(_, bit)| Attributes(bit).string(BIT_NAME) == Some(feature)))
        })
    }

    fn message(&self, command: u8, interface: &InterfaceName) -> Message {
        Message::new(self.family, 0, &[command, 1, 0, 0])
            .nest(DEVICE, |device| device.string(DEVICE_NAME, interface))
    }
}
