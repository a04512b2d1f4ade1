//! A host's interfaces and RDMA devices as observed. Snapshots store these, so fields may only
//! be added.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, DeviceName, InterfaceName, ModuleName, RdmaMtu, Seen};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub interfaces: BTreeMap<InterfaceName, Interface>,
    pub devices: BTreeMap<DeviceName, Device>,
}

impl Topology {
    /// Finds an interface by its name or one of its alternative names.
    pub fn interface(&self, name: &str) -> Option<(&InterfaceName, &Interface)> {
        self.interfaces.get_key_value(name).or_else(|| {
            self.interfaces.iter().find(|(_, interface)| {
                interface.alternative_names.iter().any(|other| other == name)
            })
        })
    }

    /// The RDMA devices with a port on this interface.
    pub fn devices_on(&self, interface: &str) -> impl Iterator<Item = (&DeviceName, &Device)> {
        self.devices
            .iter()
            .filter(move |(_, device)| device.netdevs().any(|name| **name == *interface))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub index: Option<u32>,
    pub alternative_names: Vec<String>,
    /// Such as `vlan`, `veth` or `bond`; none for a physical one.
    pub kind: Option<String>,
    /// `ARPHRD_*`: 1 is Ethernet, 32 InfiniBand, 772 loopback.
    pub link_type: Option<u16>,
    /// Administratively up.
    pub up: Seen<bool>,
    pub carrier: Option<bool>,
    pub mtu: Seen<u32>,
    pub min_mtu: Option<u32>,
    pub max_mtu: Option<u32>,
    /// The permanent address where there is one.
    pub mac: Option<String>,
    /// The interface under a VLAN, macvlan or the like.
    pub parent: Option<InterfaceName>,
    /// The other end of a veth, or the interface that a tunnel is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<InterfaceName>,
    /// The bond or bridge that it is a member of.
    pub master: Option<InterfaceName>,
    pub driver: Option<String>,
    pub pci: Option<String>,
    pub addresses: Seen<Vec<Address>>,
}

impl Interface {
    /// The kinds that have a parent, and cannot exceed its MTU.
    pub const STACKED: [&str; 5] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap"];

    pub fn is_bond(&self) -> bool {
        self.is("bond") || self.is("team")
    }

    /// Those that were observed.
    pub fn known_addresses(&self) -> &[Address] {
        self.addresses.get().map_or(&[], Vec::as_slice)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// The kind, or `physical` or `loopback` for those that have none.
    pub fn kind_name(&self) -> Option<&str> {
        let is_physical = self.driver.is_some() || self.pci.is_some();
        let plain = if self.link_type == Some(772) {
            Some("loopback")
        } else {
            is_physical.then_some("physical")
        };
        self.kind.as_deref().or(plain)
    }
}

/// A driver that runs RDMA in software, on any interface.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum SoftwareType {
    /// Soft-RoCE.
    Rxe,
    /// Soft-iWARP.
    Siw,
}

impl SoftwareType {
    pub const ALL: [Self; 2] = [Self::Rxe, Self::Siw];

    pub fn module(self) -> ModuleName {
        ModuleName::known(match self {
            Self::Rxe => "rdma_rxe",
            Self::Siw => "siw",
        })
    }

    /// The driver, and what programs need in order to reach a device.
    pub fn implied_modules(self) -> [ModuleName; 3] {
        [self.module(), ModuleName::known("ib_uverbs"), ModuleName::known("rdma_ucm")]
    }

    /// The bytes of an interface's MTU that headers take.
    pub fn overhead(self) -> u32 {
        match self {
            Self::Rxe => 80,
            Self::Siw => 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Absent for hardware.
    pub software: Seen<SoftwareType>,
    /// The interface under a software device. Absent when that is in another namespace.
    pub parent: Seen<InterfaceName>,
    /// Tells this device from a later one of the same name, within one boot.
    pub instance: Option<u64>,
    pub driver: Option<String>,
    pub pci: Option<String>,
    pub guid: Seen<String>,
    pub firmware: Seen<String>,
    /// The model of an adapter, such as MT_0000000838.
    pub board: Option<String>,
    pub description: Seen<String>,
    /// Hardware iWARP, whose MTU has no overhead.
    pub iwarp: bool,
    pub ports: BTreeMap<u32, Port>,
    /// Whether libibverbs lists it: false when its provider is missing, unknown without the library.
    pub in_verbs: Seen<bool>,
    /// Absent when it cannot moderate.
    pub cq_moderation: Seen<ModerationLimits>,
}

impl Device {
    pub fn netdevs(&self) -> impl Iterator<Item = &InterfaceName> {
        let parent = self.parent.get();
        let others = self.ports.values().filter_map(|port| port.netdev.as_ref());
        parent.into_iter().chain(others.filter(move |netdev| Some(*netdev) != parent))
    }

    /// The bytes of an Ethernet interface's MTU that this device's headers take.
    pub fn overhead(&self) -> u32 {
        const HARDWARE_ROCE: u32 = 96;
        match self.software.get() {
            Some(software) => software.overhead(),
            None if self.iwarp => 0,
            None => HARDWARE_ROCE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModerationLimits {
    pub count: u16,
    pub period_microseconds: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub state: Seen<PortState>,
    /// Such as `LinkUp` or `Polling`.
    pub physical_state: Seen<String>,
    /// Gb/s.
    pub rate: Seen<f64>,
    pub link_layer: Seen<LinkLayer>,
    pub netdev: Option<InterfaceName>,
    /// From verbs, or else derived from the interface's MTU.
    pub active_mtu: Seen<RdmaMtu>,
    /// The slots in use.
    pub gids: Seen<Vec<Gid>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum PortState {
    Down,
    Init,
    Armed,
    Active,
    ActiveDefer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum LinkLayer {
    Infiniband,
    Ethernet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gid {
    pub index: u32,
    pub address: Ipv6Addr,
    /// As the kernel spells it: `RoCE v2` or `IB/RoCE v1`.
    #[serde(rename = "type")]
    pub gid_type: Option<String>,
    pub netdev: Option<InterfaceName>,
}
