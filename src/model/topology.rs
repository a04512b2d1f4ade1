//! A host's interfaces and RDMA devices as observed. Snapshots store these, so fields may only
//! be added.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, DeviceName, InterfaceName, ModuleName, RdmaMtu, Seen, is_link_local};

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
            .filter(move |(_, device)| device.known_by().any(|name| **name == *interface))
    }

    /// Whether a port is down that was in use, as its LID or an address on it shows.
    pub fn has_lost_link(&self, port: &Port) -> bool {
        let is_disabled = port.physical_state.get().is_some_and(|state| state == "Disabled");
        let has_address = |netdev| {
            let mut uppers =
                self.with_uppers(netdev).into_iter().filter_map(|name| self.interfaces.get(name));
            uppers.any(|own| own.known_addresses().iter().any(Address::is_routable))
        };
        // A tree has no addresses, but it has the GIDs that RoCE makes of them.
        let is_routable =
            |gid: &Gid| gid.netdev.is_some() && !is_link_local(gid.address.to_canonical());
        port.is(PortState::Down)
            && ((port.lid.is_some() && !is_disabled)
                || (port.is_ethernet() && port.gids.get().into_iter().flatten().any(is_routable))
                || port.netdev.as_ref().is_some_and(has_address))
    }

    /// The bond that an interface is a member of.
    pub fn bond_of(&self, member: &str) -> Option<&InterfaceName> {
        let master = self.interfaces.get(member)?.master.as_ref()?;
        self.interfaces.get(master)?.is_bond().then_some(master)
    }

    /// The interface, and the VLANs and the like on it, at any depth.
    pub fn with_uppers<'a>(&'a self, name: &'a InterfaceName) -> Vec<&'a InterfaceName> {
        let mut found = vec![name];
        let mut next = 0;
        while let Some(&lower) = found.get(next) {
            let children =
                self.interfaces.iter().filter(|(_, own)| own.parent.as_ref() == Some(lower));
            let uppers = children.map(|(name, _)| name);
            found.extend(Vec::from_iter(uppers.filter(|upper| !found.contains(upper))));
            next += 1;
        }
        found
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
    /// The module of that driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleName>,
    pub pci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipoib_mode: Option<IpoibMode>,
    /// It has IPv6 with an MTU too small for it, as an ipvlan does until its link next comes up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stale_ipv6: bool,
    /// As `ip token` sets it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_ipv6_token: bool,
    pub addresses: Seen<Vec<Address>>,
}

/// Marks an interface or a device that shows the PCI address of a function, and is not that
/// function's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A port of the embedded switch, by its `phys_port_name`, such as `pf0vf1`.
    #[strum(to_string = "a representor")]
    Representor(String),
    /// By its `sfnum`.
    #[strum(to_string = "a subfunction")]
    Subfunction(u32),
    /// It serves only subnet management, and programs cannot open it.
    #[strum(to_string = "an SMI device")]
    Smi,
}

impl Role {
    /// The number of the virtual function that it represents.
    pub fn vf(&self) -> Option<usize> {
        let Self::Representor(port) = self else { return None };
        port.strip_prefix("pf")?.split_once("vf")?.1.parse().ok()
    }

    /// Whether it comes and goes with one of this host's virtual functions.
    pub fn represents_a_vf(&self) -> bool {
        self.vf().is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum IpoibMode {
    Datagram,
    Connected,
}

impl Interface {
    /// The kinds that are added to a parent. Of IPoIB, only a partition is.
    pub const STACKED: [&str; 6] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "ipoib"];

    /// It always has its parent's MTU, and the kernel tells nobody when that changes.
    pub fn is_ipvlan(&self) -> bool {
        self.is("ipvlan") || self.is("ipvtap")
    }

    /// Whether the kernel or udev names interfaces so.
    pub fn is_usual_name(name: &str) -> bool {
        const STEMS: [&str; 14] = [
            "eth", "em", "end", "eni", "eno", "enp", "enP", "ens", "ib", "ibo", "ibp", "ibP",
            "ibs", "p",
        ];
        let stem = name.split_once(|own: char| own.is_ascii_digit()).map(|(stem, _)| stem);
        stem.is_some_and(|stem| STEMS.contains(&stem))
    }

    /// Whether the kernel takes this kind up and down with its parent.
    pub fn follows_parent(kind: &str) -> bool {
        matches!(kind, "vlan" | "ipoib")
    }

    /// The parent, if it cannot exceed that one's MTU. An IPoIB partition can.
    pub fn mtu_parent(&self) -> Option<&InterfaceName> {
        self.parent.as_ref().filter(|_| !self.is("ipoib"))
    }

    /// For a kind that wraps its packets: the interface that carries them, and the least that it adds.
    pub fn encapsulation(&self) -> Option<(&InterfaceName, u32)> {
        self.link.as_ref().zip(match self.kind.as_deref()? {
            "macsec" => Some(32),
            "vxlan" => Some(50),
            _ => None,
        })
    }

    pub fn is_representor(&self) -> bool {
        matches!(self.role, Some(Role::Representor(_)))
    }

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
}

impl Port {
    pub fn is(&self, state: PortState) -> bool {
        self.state == Seen::Is(state)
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
