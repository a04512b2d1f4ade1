//! What a change of a module, a link, an address or a device does to others.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Planned, drivers};
use crate::model::{
    Device, DeviceName, Interface, InterfaceName, IpVersion, ModuleName, Role, Route, Topology,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Module(ModuleName),
    /// The virtual functions of this interface.
    Functions(InterfaceName),
    /// One PCI function, by its address.
    Function(String),
    Interface(InterfaceName),
    /// An index into `Attachments::foreign`.
    ForeignLink(usize),
    Device(DeviceName),
    Address(InterfaceName, IpNet),
    /// An index into the interface's `Attachments::routes`.
    Route(InterfaceName, usize),
    /// The users of a device that connect from this address.
    Gid(DeviceName, IpAddr),
    /// The connections that a module such as nvme_rdma keeps on a device.
    KernelConsumer(DeviceName, ModuleName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Removed,
    /// Administratively.
    Up,
    Down,
    /// Traffic starts to pass.
    Carrier,
    /// Traffic stops.
    CutOff,
    /// The interface loses one version of IP.
    IpOff(IpVersion),
    /// The interface may get another MTU.
    Mtu,
    /// Packets of full size no longer pass.
    Narrowed,
}

type Dependents = Vec<(Node, Event)>;

impl Planned {
    /// What an event on one node does directly to others.
    pub fn dependents(&self, of: &Node, on: Event) -> Dependents {
        match (of, on) {
            (Node::Module(module), Event::Removed) => self.of_module(module),
            (Node::Functions(name), Event::Removed) => self.of_functions(name),
            (Node::Function(address), _) => self.of_function(address, on),
            (Node::Interface(name), _) => self.of_interface(name, on),
            (Node::ForeignLink(index), _) if on != Event::Mtu => self.of_foreign_link(*index, on),
            (Node::Address(name, network), _) => self.of_address(name, *network, on),
            _ => Vec::new(),
        }
    }

    /// The event itself, and then all that follows from it, nearest first.
    pub fn reach(&self, of: Node, on: Event) -> Dependents {
        let mut reached = vec![(of, on)];
        let mut seen = BTreeSet::from_iter(reached.clone());
        let mut next = 0;
        while let Some((node, event)) = reached.get(next) {
            let more = self.dependents(node, *event);
            reached.extend(more.into_iter().filter(|found| seen.insert(found.clone())));
            next += 1;
        }
        reached
    }

    /// This interface, and those to which the same event spreads from it.
    pub fn spread(&self, name: &InterfaceName, on: Event) -> Vec<InterfaceName> {
        let reached = self.reach(Node::Interface(name.clone()), on).into_iter();
        let same = reached.filter_map(|reached| match reached {
            (Node::Interface(name), event) if event == on => Some(name),
            _ => None,
        });
        same.collect()
    }

    fn of_module(&self, module: &ModuleName) -> Dependents {
        let (interfaces, devices) = (&self.topology.interfaces, &self.topology.devices);
        let used = self.usage.modules.get(module);
        let holders = used.iter().flat_map(|used| &used.holders).cloned().map(Node::Module);
        let own_interfaces = interfaces
            .iter()
            .filter(|(_, interface)| drivers::drives_interface(module, interface))
            .map(|(name, _)| Node::Interface(name.clone()));
        let foreign = self.usage.attachments.foreign.iter().enumerate();
        let foreign = foreign
            .filter(|(_, link)| drivers::drives_foreign_link(module, link))
            .map(|(index, _)| Node::ForeignLink(index));
        let mut found = on(holders.chain(own_interfaces).chain(foreign), Event::Removed);
        // These have no interface and no device here that would lead to their users.
        let unseen = self.topology.known_adapters().filter(|(address, own)| {
            let parent = own.vf.as_ref().and_then(|vf| self.topology.adapter(&vf.parent));
            let driver = parent.unwrap_or(own).driver.clone();
            self.unseen_user(address).is_some()
                && drivers::drives_device(module, &Device { driver, ..Device::default() })
        });
        found.extend(on(unseen.map(|(own, _)| Node::Function(own.to_string())), Event::Removed));
        let drives_none = !devices.values().any(|device| drivers::drives_device(module, device));
        // Programs hold ib_uverbs and its like for as long as they have any device open.
        let is_held = used.is_some_and(|used| used.is_held) && drives_none;
        // A module that we do not know may serve any device, and may be the driver of one whose
        // driver is not known either.
        let on_core = self.usage.modules.get("ib_core").map_or(&[][..], |core| &core.holders);
        let is_unknown = drives_none && on_core.contains(module) && !drivers::needs_ib_core(module);
        let may_drive = |device: &Device| {
            is_unknown && !on_core.iter().any(|other| drivers::drives_device(other, device))
        };
        found.extend(devices.iter().map(|(name, device)| match name.clone() {
            name if drivers::drives_device(module, device) || may_drive(device) => {
                (Node::Device(name), Event::Removed)
            }
            name if is_held || is_unknown => (Node::Device(name), Event::CutOff),
            name => (Node::KernelConsumer(name, module.clone()), Event::Removed),
        }));
        found
    }

    fn of_functions(&self, name: &InterfaceName) -> Dependents {
        let Some(functions) = self.usage.functions.get(name) else { return Vec::new() };
        let is_own = |pci: &Option<String>| {
            pci.as_ref().is_some_and(|pci| functions.drivers.contains_key(pci))
        };
        let address = self.interface(name).and_then(|own| own.pci.as_ref());
        let represents = |own: &Interface| {
            own.pci.as_ref() == address && own.role.as_ref().is_some_and(Role::represents_a_vf)
        };
        // Outside switchdev mode, mlx5 has either virtual functions or a bonded device.
        let gives_way = |own: &Device| own.bonded.contains(name) && !own.raw_ethernet;
        let Topology { interfaces, devices, .. } = &*self.topology;
        let interfaces = interfaces.iter().filter(|(_, own)| is_own(&own.pci) || represents(own));
        let devices = devices.iter().filter(|(_, own)| is_own(&own.pci) || gives_way(own));
        let interfaces = interfaces.map(|(name, _)| Node::Interface(name.clone()));
        on(interfaces.chain(devices.map(|(name, _)| Node::Device(name.clone()))), Event::Removed)
    }

    fn of_function(&self, address: &str, event: Event) -> Dependents {
        let Topology { interfaces, devices, .. } = &*self.topology;
        let interfaces = interfaces.iter().filter(|(_, own)| own.pci.as_deref() == Some(address));
        let devices = devices.iter().filter(|(_, own)| own.pci.as_deref() == Some(address));
        let interfaces = interfaces.map(|(name, _)| Node::Interface(name.clone()));
        on(interfaces.chain(devices.map(|(name, _)| Node::Device(name.clone()))), event)
    }

    /// The virtual functions whose traffic passes an Ethernet port, or a representor.
    fn functions_behind(&self, name: &InterfaceName) -> impl Iterator<Item = Node> {
        let own = self.interface(name).filter(|own| own.pci.is_some() && own.ipoib_mode.is_none());
        let on_card = self.usage.functions.iter().filter(move |(physical, _)| {
            own.is_some_and(|own| self.is(physical, |other| other.pci == own.pci))
        });
        let is_behind = move |number| {
            own.and_then(|own| own.role.as_ref()).is_none_or(|role| role.vf() == Some(number))
        };
        let all = on_card.flat_map(|(_, functions)| functions.drivers.keys().enumerate());
        all.filter(move |(number, _)| is_behind(*number))
            .map(|(_, own)| Node::Function(own.clone()))
    }

    fn of_interface(&self, name: &InterfaceName, event: Event) -> Dependents {
        let Some(interface) = self.interface(name) else { return Vec::new() };
        let (index, is_up) = (self.index(), self.is_up(name) != Some(false));
        let node = |name: &InterfaceName| Node::Interface(name.clone());
        let children = self.present(&index.children, name);
        let follows = |own: &Interface| own.kind.as_deref().is_some_and(Interface::follows_parent);
        let followers = children.iter().copied().filter(|child| self.is(child, follows));
        let above = children.iter().copied().chain(self.present(&index.linked, name)).map(node);
        let foreign = self.foreign_links(name);
        let devices = index.devices.get(name).into_iter().flatten();
        let devices = devices.filter_map(|name| self.topology.devices.get_key_value(name));
        let addresses = |version: Option<IpVersion>| {
            let all = interface.known_addresses().iter();
            all.filter(move |address| version.is_none_or(|version| address.version() == version))
                .map(|address| Node::Address(name.clone(), address.network))
        };
        let routes = |version: Option<IpVersion>| {
            let through = move |route: &Route| {
                // A snapshot of format 1 lists no hops.
                let hops = || route.hops.iter().map(|hop| Some(hop.index));
                // A nexthop object outlasts its interface's IP, and so do its routes.
                version.is_none_or(|version| route.version() == version && !route.uses_nexthop)
                    && (route.hops.is_empty() || hops().any(|index| index == interface.index))
            };
            self.routes(name, through)
        };

        match event {
            Event::Removed => {
                let software = devices.filter(|(_, device)| device.software.get().is_some());
                let software = software.map(|(name, _)| Node::Device(name.clone()));
                let own =
                    addresses(None).chain(routes(None)).chain([Node::Functions(name.clone())]);
                let all = own.chain(above).chain(foreign).chain(software);
                [vec![(node(name), Event::CutOff)], on(all, event)].concat()
            }
            Event::Up => {
                [on(followers.map(node), event), vec![(node(name), Event::Carrier)]].concat()
            }
            Event::Down if is_up => {
                let lost = addresses(Some(IpVersion::V6)).chain(routes(None));
                let cut = vec![(node(name), Event::CutOff)];
                [cut, on(lost, Event::Removed), on(followers.map(node).chain(foreign), event)]
                    .concat()
            }
            Event::Carrier => on(above.chain(interface.master.iter().map(node)), event),
            // Neither an InfiniBand port's MTU nor a partition's follows from this one.
            Event::Narrowed if interface.ipoib_mode.is_some() => Vec::new(),
            Event::CutOff | Event::Narrowed if is_up => {
                // A bond fails over when a member has no link, but not when it drops large packets.
                let master = interface.master.iter().filter(|master| {
                    event == Event::Narrowed || !self.has_another_active_member(master, name)
                });
                let devices = devices.map(|(name, _)| Node::Device(name.clone()));
                // What is behind a bridge's ports, such as a container, talks through the bridge.
                let ports = if interface.is("bridge") { self.members(name) } else { Vec::new() };
                let behind = ports.into_iter().flat_map(|port| {
                    self.present(&index.linked, port)
                        .into_iter()
                        .map(node)
                        .chain(self.foreign_links(port))
                });
                let users = devices.chain(addresses(None)).chain(foreign).chain(behind);
                let users = users.chain(self.functions_behind(name));
                // The kernel deletes the nexthop objects of a link that loses its carrier.
                let flushed = self.routes(name, |own| own.uses_nexthop && event == Event::CutOff);
                [on(users.chain(above).chain(master.map(node)), event), on(flushed, Event::Removed)]
                    .concat()
            }
            Event::IpOff(version) => {
                on(addresses(Some(version)).chain(routes(Some(version))), Event::Removed)
            }
            Event::Mtu => {
                let members = if interface.is_bond() { self.members(name) } else { Vec::new() };
                let bridge =
                    interface.master.iter().filter(|own| self.is(own, |own| own.is("bridge")));
                let limited = children.iter().copied().filter(|own| self.mtu_parent(own).is_some());
                let foreign = foreign.filter(|_| interface.ipoib_mode.is_none());
                let linked = self.present(&index.linked, name).into_iter();
                let macsec = linked.filter(|own| self.is(own, |own| own.is("macsec")));
                on(
                    limited.chain(macsec).chain(members).chain(bridge).map(node).chain(foreign),
                    event,
                )
            }
            Event::Down | Event::CutOff | Event::Narrowed => Vec::new(),
        }
    }

    fn of_foreign_link(&self, index: usize, event: Event) -> Dependents {
        let Some(link) = self.usage.attachments.foreign.get(index) else { return Vec::new() };
        if event == Event::Removed {
            return vec![(Node::ForeignLink(index), Event::CutOff)];
        }
        if !link.up || !matches!(event, Event::CutOff | Event::Narrowed) {
            return Vec::new();
        }
        let gids = link
            .lower
            .iter()
            .flat_map(|lower| link.addresses.iter().flat_map(|&address| self.gids(lower, address)));
        on(link.devices.iter().cloned().map(Node::Device).chain(gids), event)
    }

    fn of_address(&self, name: &InterfaceName, network: IpNet, event: Event) -> Dependents {
        let ip = network.addr();
        let addresses = self.interface(name).map(Interface::known_addresses).unwrap_or_default();
        let mut gids = self.gids(name, ip);
        // Every interface has such an address, so it counts only for users known to have it.
        if addresses.iter().any(|address| address.network == network && address.is_built_in()) {
            let known = &self.usage.attachments.rdma_addresses;
            gids.retain(|gid| matches!(gid, Node::Gid(device, _) if known.contains_key(device)));
        }
        if event != Event::Removed {
            return on(gids, event);
        }
        // With its last IPv4 address, an interface loses the way to its gateways.
        let mut others = addresses.iter().filter(|address| address.network != network);
        let is_last = ip.is_ipv4() && !others.any(|address| address.version() == IpVersion::V4);
        let own_index = self.interface(name).and_then(|own| own.index);
        let needs_it = |route: &Route| {
            let mut hops = route.hops.iter().filter(|hop| Some(hop.index) == own_index);
            let has_gateway = hops.any(|hop| hop.gateway.is_some() && !hop.on_link);
            let needs_one = has_gateway && !route.uses_nexthop;
            !route.is_ipv6 && (route.source == Some(ip) || (is_last && needs_one))
        };
        [on(gids, Event::CutOff), on(self.routes(name, needs_it), event)].concat()
    }

    /// A device has a GID for each address of its interface, and of those above it.
    pub(super) fn gids(&self, name: &InterfaceName, address: IpAddr) -> Vec<Node> {
        let carriers = self.beneath(name);
        let devices = carriers.iter().filter_map(|name| self.index().devices.get(name)).flatten();
        let present = devices.filter(|name| self.topology.devices.contains_key(*name));
        present.map(|device| Node::Gid(device.clone(), address)).collect()
    }

    fn foreign_links(&self, lower: &InterfaceName) -> impl Iterator<Item = Node> {
        let all = self.usage.attachments.foreign.iter().enumerate();
        all.filter(move |(_, link)| link.lower.as_ref() == Some(lower))
            .map(|(index, _)| Node::ForeignLink(index))
    }

    fn routes(&self, name: &InterfaceName, picks: impl Fn(&Route) -> bool) -> Vec<Node> {
        let routes = self.usage.attachments.routes.get(name).into_iter().flatten().enumerate();
        let picked = routes.filter(|(_, route)| picks(route));
        picked.map(|(index, _)| Node::Route(name.clone(), index)).collect()
    }

    fn has_another_active_member(&self, master: &InterfaceName, name: &InterfaceName) -> bool {
        let is_active = |own: &Interface| own.up.get() == Some(&true) && own.carrier != Some(false);
        self.is(master, Interface::is_bond)
            && self
                .members(master)
                .into_iter()
                .any(|other| other != name && self.is(other, is_active))
    }
}

fn on(nodes: impl IntoIterator<Item = Node>, event: Event) -> Dependents {
    nodes.into_iter().map(|node| (node, event)).collect()
}
