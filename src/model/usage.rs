//! Who and what uses a host's interfaces, devices and modules. Snapshots store these, so fields
//! may only be added.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{DeviceName, InterfaceName, ModuleName, Moves, NameMatches, Route, Routing};

/// Has an entry for each device that was asked about; an empty one means idle for certain.
pub type Users = BTreeMap<DeviceName, BTreeSet<User>>;

/// A process or a kernel module that uses an RDMA device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum User {
    Process {
        pid: u32,
        command: String,
    },
    Kernel {
        module: String,
    },
    /// Users cannot be ruled out, for this reason.
    Unseen(String),
}

impl Display for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process { pid, command } => write!(formatter, "pid {pid} ({command})"),
            Self::Kernel { module } => write!(formatter, "the kernel's {module}"),
            Self::Unseen(reason) => write!(formatter, "users that cannot be ruled out ({reason})"),
        }
    }
}

/// What a change of a link would lose or cut off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachments {
    /// By each interface that they go through, or take their source address from.
    pub routes: BTreeMap<InterfaceName, Vec<Route>>,
    /// The ids of the nexthop objects on each interface.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nexthops: BTreeMap<InterfaceName, Vec<u32>>,
    /// The far ends of established TCP connections, by the interface that has the local address
    /// and by the one that the route takes.
    pub peers: BTreeMap<InterfaceName, Vec<SocketAddr>>,
    /// The same, by local address.
    pub connections: BTreeMap<IpAddr, Vec<SocketAddr>>,
    /// The local addresses of a device's users. A device with a user whose address is not known
    /// has no entry.
    pub rdma_addresses: BTreeMap<DeviceName, BTreeSet<IpAddr>>,
    /// The interfaces that someone gave a qdisc.
    pub filtered: BTreeSet<InterfaceName>,
    /// Those that `ip token` has given a token.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub with_ipv6_token: BTreeSet<InterfaceName>,
    /// By their physical function.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub switchdev_vfs: BTreeMap<InterfaceName, Vec<SwitchdevVf>>,
    pub foreign: Vec<ForeignLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<Routing>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub name_matches: NameMatches,
    /// The far end of the SSH connection over which rdmactl was started.
    #[serde(skip)]
    pub caller: Option<SocketAddr>,
}

impl Attachments {
    /// Gives the interfaces their new names.
    pub fn follow(&mut self, moves: &Moves) {
        moves.keys(&mut self.routes, Moves::interface);
        moves.keys(&mut self.nexthops, Moves::interface);
        moves.keys(&mut self.peers, Moves::interface);
        moves.keys(&mut self.name_matches, Moves::interface);
        moves.keys(&mut self.switchdev_vfs, Moves::interface);
        moves.members(&mut self.filtered);
        moves.members(&mut self.with_ipv6_token);
        self.routing.iter_mut().for_each(|own| own.routes.follow(moves));
        let lowers = self.foreign.iter_mut().flat_map(|link| &mut link.lower);
        lowers.for_each(|own| moves.interface(own));
    }
}

/// An interface of another network namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignLink {
    pub name: InterfaceName,
    /// What holds the namespace, such as `/run/netns/blue`.
    pub namespace: String,
    /// The interface of ours that it is stacked on or bound to, or its veth peer.
    pub lower: Option<InterfaceName>,
    pub kind: Option<String>,
    /// That of its hardware.
    #[serde(default)]
    pub driver: Option<String>,
    pub mtu: u32,
    pub up: bool,
    /// As for an `Interface`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_link_local: bool,
    /// Also those of the interfaces above it.
    pub addresses: Vec<IpAddr>,
    /// The far ends of the established TCP connections that it carries.
    pub peers: Vec<SocketAddr>,
    /// The devices with a port on it.
    pub devices: Vec<DeviceName>,
}

impl ForeignLink {
    pub fn is(&self, kinds: impl Fn(&str) -> bool) -> bool {
        self.kind.as_deref().is_some_and(kinds)
    }
}

impl Display for ForeignLink {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} in the network namespace of {}", self.name, self.namespace)
    }
}

/// A virtual function of mlx5 in switchdev mode, with those of its values that only legacy mode can set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SwitchdevVf {
    pub number: u16,
    /// Those that a new virtual function lacks, such as "vlan-id 7".
    pub lost_with_it: Option<String>,
    /// Its link state, unless that is the one that each start of the mode sets.
    pub lost_with_the_mode: Option<String>,
}

/// The virtual functions of one physical function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Functions {
    pub enabled: u16,
    pub most: Option<u16>,
    /// The PCI address of each, with its driver if it has one.
    pub drivers: BTreeMap<String, Option<String>>,
}

impl Functions {
    pub fn can_have(&self, count: u16) -> bool {
        self.most.is_none_or(|most| count <= most)
    }
}

/// What keeps a loaded module in the kernel.
#[derive(Clone, Debug, Default)]
pub struct ModuleUse {
    /// The loaded modules that depend on it.
    pub holders: Vec<ModuleName>,
    /// Processes or mounts hold it too.
    pub is_held: bool,
}

/// All of these, as far as they were observed.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub attachments: Attachments,
    pub users: Users,
    pub functions: BTreeMap<InterfaceName, Functions>,
    pub modules: BTreeMap<ModuleName, ModuleUse>,
}
