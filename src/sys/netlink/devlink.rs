//! A PCI function's eswitch mode and parameters. The numbers are from linux/devlink.h.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::{Attributes, Family, Message, Socket, field, generic, string};
use crate::model::{Cmode, Failure, PciAddress, Seen};
use crate::sys::Host;

const DEVLINK_CMD_GET: u8 = 1;
const DEVLINK_CMD_ESWITCH_GET: u8 = 29;
const DEVLINK_CMD_ESWITCH_SET: u8 = 30;
const DEVLINK_CMD_RELOAD: u8 = 37;
const DEVLINK_CMD_PARAM_GET: u8 = 38;
const DEVLINK_CMD_PARAM_SET: u8 = 39;

const DEVLINK_ATTR_BUS_NAME: u16 = 1;
const DEVLINK_ATTR_DEV_NAME: u16 = 2;
const DEVLINK_ATTR_ESWITCH_MODE: u16 = 25;
const DEVLINK_ATTR_PARAM: u16 = 80;
const DEVLINK_ATTR_PARAM_NAME: u16 = 81;
const DEVLINK_ATTR_PARAM_TYPE: u16 = 83;
const DEVLINK_ATTR_PARAM_VALUES_LIST: u16 = 84;
const DEVLINK_ATTR_PARAM_VALUE_DATA: u16 = 86;
const DEVLINK_ATTR_PARAM_VALUE_CMODE: u16 = 87;
const DEVLINK_ATTR_DEV_STATS: u16 = 156;

const NLA_U8: u8 = 1;
const NLA_U16: u8 = 2;
const NLA_U32: u8 = 3;
const NLA_U64: u8 = 4;
const NLA_STRING: u8 = 5;
const NLA_FLAG: u8 = 6;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    Text(String),
    Flag(bool),
}

/// By name. A value of `Cmode::Driverinit` is the one that the next reload would take.
pub type Parameters = BTreeMap<String, (Cmode, Value)>;

pub struct Devlink<'a> {
    socket: Socket,
    family: u16,
    address: &'a PciAddress,
    /// How often it has been reloaded, in the kernel's encoding. Linux tells since 5.10.
    pub reload_counts: Vec<u8>,
}

impl<'a> Devlink<'a> {
    /// Absent if the function has no driver, or one without devlink.
    pub fn open(host: &Host, address: &'a PciAddress) -> Seen<Self> {
        let open = || {
            host.require_live()?;
            let mut socket = Socket::open(Family::Generic)?;
            let family = generic::family(&mut socket, "devlink")?.ok_or(Errno::ENODEV)?;
            let mut own = Self { socket, family, address, reload_counts: Vec::new() };
            own.reload_counts = own.socket.get(&own.message(DEVLINK_CMD_GET), |body| {
                Some(generic::attributes(body).nest(DEVLINK_ATTR_DEV_STATS).0.to_vec())
            })?;
            Ok(own)
        };
        seen(open())
    }

    /// For a change.
    pub fn require(host: &Host, address: &'a PciAddress) -> Result<Self, Failure> {
        match Self::open(host, address) {
            Seen::Is(own) => Ok(own),
            Seen::Absent => Err(Failure::new(format!("{address} has no driver with devlink"))),
            Seen::Unknown(reason) => Err(Failure::new(reason)),
        }
    }

    pub fn is_switchdev(&mut self) -> Seen<bool> {
        let query = self.message(DEVLINK_CMD_ESWITCH_GET);
        seen(self.socket.get(&query, |body| Some(parse_eswitch_mode(body))))
            .and_then(|mode| mode.map_or(Seen::Absent, |own| Seen::Is(own != 0)))
    }

    pub fn set_switchdev(&mut self, on: bool) -> Result<(), Failure> {
        let message = self.message(DEVLINK_CMD_ESWITCH_SET);
        self.socket.request(&message.bytes(DEVLINK_ATTR_ESWITCH_MODE, &u16::from(on).to_ne_bytes()))
    }

    pub fn parameters(&mut self) -> Result<Parameters, Failure> {
        // Before Linux 6.6, the answer holds those of every function.
        let is_own = |body: &[u8]| {
            generic::attributes(body).string(DEVLINK_ATTR_DEV_NAME) == Some(self.address)
        };
        let query = self.message(DEVLINK_CMD_PARAM_GET);
        let all =
            self.socket.dump(&query, |body| parse_parameter(body).filter(|_| is_own(body)))?;
        Ok(all.into_iter().collect())
    }

    pub fn set_parameter(&mut self, name: &str, mode: Cmode, value: &Value) -> Result<(), Failure> {
        let (kind, data) = match value {
            Value::U8(own) => (NLA_U8, Some(own.to_ne_bytes().to_vec())),
            Value::U16(own) => (NLA_U16, Some(own.to_ne_bytes().to_vec())),
            Value::U32(own) => (NLA_U32, Some(own.to_ne_bytes().to_vec())),
            Value::U64(own) => (NLA_U64, Some(own.to_ne_bytes().to_vec())),
            Value::Text(own) => (NLA_STRING, Some([own.as_bytes(), &[0]].concat())),
            Value::Flag(own) => (NLA_FLAG, own.then(Vec::new)),
        };
        let message = self
            .message(DEVLINK_CMD_PARAM_SET)
            .string(DEVLINK_ATTR_PARAM_NAME, name)
            .bytes(DEVLINK_ATTR_PARAM_TYPE, &[kind])
            .bytes(DEVLINK_ATTR_PARAM_VALUE_CMODE, &[mode as u8])
            .optional(DEVLINK_ATTR_PARAM_VALUE_DATA, data.as_deref());
        self.socket.request(&message)
    }

    /// Restarts the driver, and leaves the firmware alone.
    pub fn reload(&mut self) -> Result<(), Failure> {
        self.socket.request(&self.message(DEVLINK_CMD_RELOAD))
    }

    fn message(&self, command: u8) -> Message {
        generic::message(self.family, command)
            .string(DEVLINK_ATTR_BUS_NAME, "pci")
            .string(DEVLINK_ATTR_DEV_NAME, self.address)
    }
}

pub fn parse_eswitch_mode(body: &[u8]) -> Option<u16> {
    field(generic::attributes(body).get(DEVLINK_ATTR_ESWITCH_MODE)?, 0).map(u16::from_ne_bytes)
}

/// Of several modes, it gives the one that takes effect soonest.
pub fn parse_parameter(body: &[u8]) -> Option<(String, (Cmode, Value))> {
    let parameter = generic::attributes(body).nest(DEVLINK_ATTR_PARAM);
    let first = Attributes(parameter.nest(DEVLINK_ATTR_PARAM_VALUES_LIST).into_iter().next()?.1);
    let modes = [Cmode::Runtime, Cmode::Driverinit, Cmode::Permanent];
    let mode = *modes.get(usize::from(*first.get(DEVLINK_ATTR_PARAM_VALUE_CMODE)?.first()?))?;
    let data = first.get(DEVLINK_ATTR_PARAM_VALUE_DATA);
    let value = match *parameter.get(DEVLINK_ATTR_PARAM_TYPE)?.first()? {
        NLA_U8 => Value::U8(*data?.first()?),
        NLA_U16 => Value::U16(u16::from_ne_bytes(field(data?, 0)?)),
        NLA_U32 => Value::U32(u32::from_ne_bytes(field(data?, 0)?)),
        NLA_U64 => Value::U64(u64::from_ne_bytes(field(data?, 0)?)),
        NLA_STRING => Value::Text(string(data?)?.to_owned()),
        NLA_FLAG => Value::Flag(data.is_some()),
        _ => return None,
    };
    Some((parameter.string(DEVLINK_ATTR_PARAM_NAME)?.to_owned(), (mode, value)))
}

fn seen<T>(result: Result<T, Failure>) -> Seen<T> {
    match result {
        Err(failure) if failure.is(Errno::ENODEV) || failure.is(Errno::EOPNOTSUPP) => Seen::Absent,
        Err(failure) if failure.is(Errno::EPERM) && !crate::sys::identity::is_root() => {
            Seen::Unknown("only root can read it".to_owned())
        }
        result => result.into(),
    }
}

impl Value {
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::U8(own) => (*own).into(),
            Self::U16(own) => (*own).into(),
            Self::U32(own) => (*own).into(),
            Self::U64(own) => (*own).into(),
            Self::Text(own) => own.as_str().into(),
            Self::Flag(own) => (*own).into(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(own) => own.fmt(formatter),
            _ => self.to_json().fmt(formatter),
        }
    }
}
