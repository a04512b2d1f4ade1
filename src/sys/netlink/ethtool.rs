//! ethtool's netlink. Each setting names its own messages, from linux/ethtool_netlink.h.

use nix::errno::Errno;
use nix::libc::{CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME, CTRL_CMD_GETFAMILY, GENL_ID_CTRL};

use super::{Attributes, Family, Message, Socket, field};
use crate::model::{Failure, InterfaceName, Seen};
use crate::sys::Host;

const GENL_HDRLEN: usize = 4;
/// Every message has its header under this number, as `ETHTOOL_A_RINGS_HEADER` is.
const ETHTOOL_A_HEADER: u16 = 1;
const ETHTOOL_A_HEADER_DEV_NAME: u16 = 2;

/// Absent where the driver lacks the setting.
pub fn get<T>(
    host: &Host,
    interface: &InterfaceName,
    command: u8,
    parse: impl Fn(Attributes<'_>) -> T,
) -> Seen<T> {
    let ethtool = host.require_live().and_then(|()| Ethtool::open());
    match ethtool.and_then(|mut ethtool| ethtool.get(interface, command, parse)) {
        Err(failure) if failure.is(Errno::EOPNOTSUPP) => Seen::Absent,
        reply => reply.into(),
    }
}

pub fn set(
    host: &Host,
    interface: &InterfaceName,
    command: u8,
    fill: impl FnOnce(Message) -> Message,
) -> Result<(), Failure> {
    host.require_live()?;
    let mut ethtool = Ethtool::open()?;
    ethtool.socket.request(&fill(ethtool.message(command, interface)))
}

pub struct Ethtool {
    socket: Socket,
    family: u16,
}

impl Ethtool {
    pub fn open() -> Result<Self, Failure> {
        let mut socket = Socket::open(Family::Generic)?;
        let query = Message::new(GENL_ID_CTRL as u16, 0, &[CTRL_CMD_GETFAMILY as u8, 1, 0, 0])
            .string(CTRL_ATTR_FAMILY_NAME as u16, "ethtool");
        let family = socket.get(&query, |body| {
            let id = Attributes::after(body, GENL_HDRLEN).get(CTRL_ATTR_FAMILY_ID as u16)?;
            field(id, 0).map(u16::from_ne_bytes)
        });
        match family {
            Err(failure) if failure.is(Errno::ENOENT) => {
                Err(Failure::new("this kernel has no ethtool netlink, which came with Linux 5.7"))
            }
            family => Ok(Self { socket, family: family? }),
        }
    }

    /// Whether a feature is on, by the name that `ethtool -k` shows.
    pub fn has_feature(
        &mut self,
        interface: &InterfaceName,
        feature: &str,
    ) -> Result<bool, Failure> {
        const ETHTOOL_MSG_FEATURES_GET: u8 = 11;
        const ETHTOOL_A_FEATURES_ACTIVE: u16 = 4;
        const ETHTOOL_A_BITSET_BITS: u16 = 3;
        const ETHTOOL_A_BITSET_BIT_NAME: u16 = 2;
        self.get(interface, ETHTOOL_MSG_FEATURES_GET, |reply| {
            let mut bits =
                reply.nest(ETHTOOL_A_FEATURES_ACTIVE).nest(ETHTOOL_A_BITSET_BITS).into_iter();
            bits.any(|(_, bit)| Attributes(bit).string(ETHTOOL_A_BITSET_BIT_NAME) == Some(feature))
        })
    }

    fn get<T>(
        &mut self,
        interface: &InterfaceName,
        command: u8,
        parse: impl Fn(Attributes<'_>) -> T,
    ) -> Result<T, Failure> {
        let query = self.message(command, interface);
        self.socket.get(&query, |body| Some(parse(Attributes::after(body, GENL_HDRLEN))))
    }

    fn message(&self, command: u8, interface: &InterfaceName) -> Message {
        Message::new(self.family, 0, &[command, 1, 0, 0])
            .nest(ETHTOOL_A_HEADER, |header| header.string(ETHTOOL_A_HEADER_DEV_NAME, interface))
    }
}
