//! What a physical function keeps for each of its virtual ones, through route netlink.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use linux_raw_sys::netlink::{RTEXT_FILTER_SKIP_STATS, RTEXT_FILTER_VF};
use nix::libc::{ARPHRD_INFINIBAND, ETH_P_8021Q};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::{IFINFOMSG_LENGTH, hardware_address};
use super::{Attributes, Message, Socket, field, uapi};
use crate::model::{Failure, InterfaceName, text};

uapi!(u16: RTM_GETLINK, RTM_SETLINK, IFLA_IFNAME, IFLA_EXT_MASK, IFLA_VFINFO_LIST, IFLA_VF_INFO);
uapi!(u16: IFLA_VF_MAC, IFLA_VF_VLAN_LIST, IFLA_VF_VLAN_INFO, IFLA_VF_SPOOFCHK, IFLA_VF_TRUST);
uapi!(u16: IFLA_VF_LINK_STATE, IFLA_VF_RATE, IFLA_VF_IB_NODE_GUID, IFLA_VF_IB_PORT_GUID);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Mac([u8; 6]),
    NodeGuid(u64),
    PortGuid(u64),
    Vlan {
        id: u32,
        priority: u32,
        protocol: u16,
    },
    SpoofCheck(bool),
    Trust(bool),
    LinkState(LinkState),
    /// Mb/s. No config declares it, but an undo must restore it.
    Rate {
        least: u32,
        most: u32,
    },
}

/// The numbers are the kernel's.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "VfLinkState", description = "`auto` follows the physical function's link.")]
pub enum LinkState {
    Auto = 0,
    Enable = 1,
    Disable = 2,
}

/// By number.
pub type Functions = BTreeMap<u16, Vec<Value>>;

pub fn get(socket: &mut Socket, name: &InterfaceName) -> Result<Functions, Failure> {
    let query = Message::new(RTM_GETLINK, 0, &[0; IFINFOMSG_LENGTH]).string(IFLA_IFNAME, name);
    socket.get(&query.u32(IFLA_EXT_MASK, RTEXT_FILTER_VF | RTEXT_FILTER_SKIP_STATS), parse)
}

pub fn set(
    socket: &mut Socket,
    name: &InterfaceName,
    number: u16,
    value: Value,
) -> Result<(), Failure> {
    let words = |more: &[u32]| {
        Vec::from_iter([number.into()].iter().chain(more).flat_map(|own: &u32| own.to_ne_bytes()))
    };
    let guid = |guid: u64| [&words(&[0])[..], &guid.to_ne_bytes()].concat();
    let fill = |info: Message| match value {
        Value::Mac(mac) => info.bytes(IFLA_VF_MAC, &[&words(&[])[..], &mac, &[0; 26]].concat()),
        Value::NodeGuid(own) => info.bytes(IFLA_VF_IB_NODE_GUID, &guid(own)),
        Value::PortGuid(own) => info.bytes(IFLA_VF_IB_PORT_GUID, &guid(own)),
        Value::Vlan { id, priority, protocol } => {
            let vlan = [&words(&[id, priority])[..], &protocol.to_be_bytes(), &[0; 2]].concat();
            info.nest(IFLA_VF_VLAN_LIST, |list| list.bytes(IFLA_VF_VLAN_INFO, &vlan))
        }
        Value::SpoofCheck(on) => info.bytes(IFLA_VF_SPOOFCHK, &words(&[on.into()])),
        Value::Trust(on) => info.bytes(IFLA_VF_TRUST, &words(&[on.into()])),
        Value::LinkState(state) => info.bytes(IFLA_VF_LINK_STATE, &words(&[state as u32])),
        Value::Rate { least, most } => info.bytes(IFLA_VF_RATE, &words(&[least, most])),
    };
    let message = Message::new(RTM_SETLINK, 0, &[0; IFINFOMSG_LENGTH]).string(IFLA_IFNAME, name);
    socket.request(&message.nest(IFLA_VFINFO_LIST, |list| list.nest(IFLA_VF_INFO, fill)))
}

pub fn parse(body: &[u8]) -> Option<Functions> {
    let is_infiniband = u16::from_ne_bytes(field(body, 2)?) == ARPHRD_INFINIBAND;
    let list = Attributes::after(body, IFINFOMSG_LENGTH).nest(IFLA_VFINFO_LIST).into_iter();
    Some(list.filter_map(|(_, own)| parse_one(Attributes(own), is_infiniband)).collect())
}

fn parse_one(info: Attributes<'_>, is_infiniband: bool) -> Option<(u16, Vec<Value>)> {
    let word =
        |bytes: Option<&[u8]>, place: usize| field(bytes?, 4 * place).map(u32::from_ne_bytes);
    // A driver that lacks a switch reports all ones.
    let switch = |kind| word(info.get(kind), 1).filter(|&own| own <= 1).map(|own| own == 1);
    let guid = |kind| field(info.get(kind)?, 8).map(u64::from_ne_bytes);
    let vlan = || {
        let own = info.nest(IFLA_VF_VLAN_LIST).get(IFLA_VF_VLAN_INFO);
        // A driver that clears the whole structure leaves no protocol.
        let protocol = Some(u16::from_be_bytes(field(own?, 12)?)).filter(|&own| own != 0);
        let protocol = protocol.unwrap_or(ETH_P_8021Q as u16);
        Some(Value::Vlan { id: word(own, 1)?, priority: word(own, 2)?, protocol })
    };
    let states = [LinkState::Auto, LinkState::Enable, LinkState::Disable];
    let state = word(info.get(IFLA_VF_LINK_STATE), 1).and_then(|own| states.get(own as usize));
    let rate = word(info.get(IFLA_VF_RATE), 1).zip(word(info.get(IFLA_VF_RATE), 2));
    let own = match is_infiniband {
        true => vec![
            guid(IFLA_VF_IB_NODE_GUID).map(Value::NodeGuid),
            guid(IFLA_VF_IB_PORT_GUID).map(Value::PortGuid),
        ],
        false => vec![
            info.get(IFLA_VF_MAC).and_then(|own| field(own, 4)).map(Value::Mac),
            vlan(),
            switch(IFLA_VF_SPOOFCHK).map(Value::SpoofCheck),
            switch(IFLA_VF_TRUST).map(Value::Trust),
            rate.map(|(least, most)| Value::Rate { least, most }),
        ],
    };
    let values = own.into_iter().flatten().chain(state.copied().map(Value::LinkState));
    Some((word(info.get(IFLA_VF_MAC), 0)?.try_into().ok()?, values.collect()))
}

impl Value {
    pub fn vlan(id: u32) -> Self {
        Self::Vlan { id, priority: 0, protocol: ETH_P_8021Q as u16 }
    }

    /// As a config or a plan calls it.
    pub fn field(&self) -> &'static str {
        match self {
            Self::Mac(_) => "mac",
            Self::NodeGuid(_) => "guid",
            Self::PortGuid(_) => "port-guid",
            Self::Vlan { .. } => "vlan-id",
            Self::SpoofCheck(_) => "spoof-check",
            Self::Trust(_) => "trust",
            Self::LinkState(_) => "link-state",
            Self::Rate { .. } => "rate",
        }
    }

    /// The virtual function's driver reads these only as it starts.
    pub fn is_address(&self) -> bool {
        matches!(self, Self::Mac(_) | Self::NodeGuid(_) | Self::PortGuid(_))
    }

    /// An address of zeros leaves the choice to the driver.
    pub fn is_set_address(&self) -> bool {
        self.is_address()
            && !matches!(
                self,
                Self::Mac([0, 0, 0, 0, 0, 0]) | Self::NodeGuid(0) | Self::PortGuid(0)
            )
    }

    /// The value of the same field among these.
    pub fn among(&self, values: &[Self]) -> Option<Self> {
        values.iter().copied().find(|own| own.field() == self.field())
    }

    pub fn to_json(self) -> serde_json::Value {
        match self {
            Self::Mac(mac) => hardware_address(&mac).into(),
            Self::NodeGuid(guid) | Self::PortGuid(guid) => {
                hardware_address(&guid.to_be_bytes()).into()
            }
            Self::Vlan { id, .. } => id.into(),
            Self::SpoofCheck(on) | Self::Trust(on) => on.into(),
            Self::LinkState(state) => serde_json::json!(state),
            Self::Rate { least, most } => format!("{least} to {most} Mb/s").into(),
        }
    }
}

pub fn describe<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    text::list(values.into_iter().map(|own| format!("{} {own}", own.field())))
}

impl Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_json() {
            serde_json::Value::String(text) => text.fmt(formatter),
            other => other.fmt(formatter),
        }
    }
}
