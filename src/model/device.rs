//! An RDMA device and its ports as observed. Snapshots store these, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv6Addr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Code, Counters, Finding, InterfaceName, Kind, ModuleName, PciPath, RdmaMtu, Role, Seen,
};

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
    /// The modules of that driver, and of the RDMA driver on top of it where sysfs shows one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleName>,
    pub pci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The members of the bond, if the driver has made one device of all its card's ports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bonded: Vec<InterfaceName>,
    /// It passes raw Ethernet frames and has no RoCE, as in switchdev mode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub raw_ethernet: bool,
    /// It has a port for each one of the embedded switch, of which `ports` holds only the uplink.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub switchdev: bool,
    /// It is Soft-RoCE in a network namespace for which this kernel has no RoCE socket.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_socket: bool,
    pub guid: Seen<String>,
    pub firmware: Seen<String>,
    /// The model of an adapter, such as MT_0000000838.
    pub board: Option<String>,
    pub description: Seen<String>,
    /// Hardware iWARP, whose MTU has no overhead.
    pub iwarp: bool,
    pub ports: BTreeMap<u32, Port>,
    /// Whether libibverbs lists it: false without its provider or its node, unknown without the library.
    pub in_verbs: Seen<bool>,
    /// Its file under /dev, if that is why libibverbs does not list it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_node: Option<String>,
    /// Absent when it cannot moderate.
    pub cq_moderation: Seen<ModerationLimits>,
    /// Absent for a software or an SMI device.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub function: Seen<Function>,
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub numa: Seen<u32>,
    /// That of its physical function.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub pcie: Seen<PciPath>,
    /// Its PCI device id, which tells its model where it has no `board_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_device: Option<u32>,
    /// Shared by the devices of one card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_guid: Option<String>,
    /// Its module's, or else the kernel's release.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub driver_version: Seen<String>,
    /// How long it was waited for, if it did not answer. What needs its firmware is then unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timed_out: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Physical,
    /// With the address of its physical function.
    Virtual(String),
    Subfunction,
}

impl Device {
    /// The interfaces that its traffic needs.
    pub fn netdevs(&self) -> impl Iterator<Item = &InterfaceName> {
        let parent = self.parent.get();
        let others = self.ports.values().flat_map(|port| port.netdev.iter().chain(&port.member));
        parent.into_iter().chain(others.filter(move |netdev| Some(*netdev) != parent))
    }

    /// Those, and the members of a bonded device's bond.
    pub fn known_by(&self) -> impl Iterator<Item = &InterfaceName> {
        self.netdevs().chain(&self.bonded)
    }

    /// What `{netdev}` stands for. A failover does not change it.
    pub fn own_netdev(&self) -> Option<&InterfaceName> {
        self.parent.get().or_else(|| self.ports.values().find_map(Port::own_netdev))
    }

    /// Hardware that is not known to be a part of another function.
    pub fn is_physical(&self) -> bool {
        self.software == Seen::Absent
            && self.role.is_none()
            && self.function.get().is_none_or(|own| *own == Function::Physical)
    }

    /// Its PCI address without the function's number.
    pub fn card(&self) -> Option<&str> {
        Some(self.pci.as_ref()?.rsplit_once('.')?.0)
    }

    /// The finding for one that did not answer.
    pub fn timeout(&self, name: &str) -> Option<Finding> {
        let limit = humantime::format_duration(self.timed_out?);
        let place = self.pci.as_ref().map(|address| format!(" at {address}")).unwrap_or_default();
        let message = format!("{name}{place} did not answer within {limit}");
        let hint = "its firmware may hang: look at `dmesg`, then reset the adapter or reboot";
        Some(Finding::unknown(Code::AdapterTimeout, message).on(Kind::Device.id(name)).hint(hint))
    }

    pub fn is_iwarp(&self) -> bool {
        self.iwarp || self.software == Seen::Is(SoftwareType::Siw)
    }

    pub fn is_roce(&self, port: &Port) -> bool {
        port.is_ethernet() && !self.is_iwarp() && !self.raw_ethernet
    }

    /// The bytes of an Ethernet interface's MTU that this device's headers take.
    pub fn headers(&self) -> u32 {
        const HARDWARE_ROCE: u32 = 96;
        match self.software.get() {
            Some(software) => software.overhead(),
            None if self.iwarp => 0,
            None => HARDWARE_ROCE,
        }
    }

    /// As many of them as its driver allows for when it derives the RDMA MTU.
    pub fn overhead(&self) -> u32 {
        const ALLOW_FOR_NONE: [&str; 4] = ["ice", "idpf", "mana", "erdma"];
        let allows_for_none =
            self.driver.as_deref().is_some_and(|own| ALLOW_FOR_NONE.contains(&own));
        if allows_for_none { 0 } else { self.headers() }
    }

    /// A name that adapters share when one firmware suits them all. None for a software device.
    pub fn model(&self, name: &str) -> Option<String> {
        if self.software != Seen::Absent {
            return None;
        }
        let stem = || name.split('_').next().unwrap_or(name).to_owned();
        let driver = self.driver.clone().unwrap_or_else(stem);
        // Without a board's id: mlx5 serves many generations, each with its own major number.
        let generation = || Some(format!("{}.x", self.firmware.get()?.split('.').next()?));
        let variant = match &self.board {
            None if driver.starts_with("mlx5") => generation(),
            board => board.clone(),
        };
        Some(variant.map_or(driver.clone(), |variant| format!("{driver} {variant}")))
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
    /// Its lanes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u8>,
    pub link_layer: Seen<LinkLayer>,
    /// What a subnet manager gave it. It outlasts the link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lid: Option<u32>,
    /// The interface that has its addresses, which may be a bond.
    pub netdev: Option<InterfaceName>,
    /// Its own interface under that bond, unless the device serves all the members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<InterfaceName>,
    /// From verbs, or else derived from the interface's MTU.
    pub active_mtu: Seen<RdmaMtu>,
    /// The slots that this network namespace uses.
    pub gids: Seen<Vec<Gid>>,
    /// The used entries of its partition table.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub pkeys: Seen<BTreeSet<u16>>,
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub counters: Seen<Counters>,
}

impl Port {
    pub fn is(&self, state: PortState) -> bool {
        self.state == Seen::Is(state)
    }

    pub fn has_link(&self) -> bool {
        self.state.get().is_some_and(|state| *state != PortState::Down)
    }

    pub fn is_ethernet(&self) -> bool {
        self.link_layer == Seen::Is(LinkLayer::Ethernet)
    }

    pub fn is_infiniband(&self) -> bool {
        self.link_layer == Seen::Is(LinkLayer::Infiniband)
    }

    /// The interface from whose state and MTU the driver takes the port's.
    pub fn own_netdev(&self) -> Option<&InterfaceName> {
        self.member.as_ref().or(self.netdev.as_ref())
    }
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
    /// Neither, as the kernel says of EFA.
    Unknown,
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
