//! Following an event to all that depends on it, and counting what is lost and who is cut off.

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::impact::ByInterface;
use super::{Event, Impact, Node, Planned};
use crate::model::{
    AdapterPart, Cmode, Device, DeviceName, Interface, InterfaceName, IpVersion, Key, ModuleName,
    PciAddress, Port, RdmaMtu, Role, Route, Seen, SoftwareType, SysctlName, Target, User, text,
};

/// The MTU of an interface before and after it is lowered.
pub(super) type Narrowing = Option<(u32, u32)>;

/// What becomes of the objects that a walk removes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Gone,
    /// The first is asked to go, and its hardware stays.
    Withdrawn,
    /// Their driver re-creates them.
    Recreated,
}

/// One walk through the dependents. Nothing is taken out of the host before its end.
struct Walk<'a> {
    host: &'a mut Planned,
    impact: &'a mut Impact,
    start: Node,
    fate: Fate,
    narrowing: Narrowing,
    addresses: Vec<(InterfaceName, IpNet)>,
    routes: Vec<(InterfaceName, usize)>,
    interfaces: Vec<InterfaceName>,
    devices: Vec<DeviceName>,
}

impl Planned {
    pub(super) fn propagate(
        &mut self,
        start: Node,
        event: Event,
        narrowing: Narrowing,
        impact: &mut Impact,
    ) {
        self.walk(start, event, (Fate::Gone, narrowing), impact);
    }

    pub(super) fn walk(
        &mut self,
        start: Node,
        event: Event,
        (fate, narrowing): (Fate, Narrowing),
        impact: &mut Impact,
    ) {
        impact.needs_attachments = true;
        let mut seen = BTreeSet::from([(start.clone(), event)]);
        let mut waiting = VecDeque::from([(start.clone(), event)]);
        let (addresses, routes, interfaces, devices) = Default::default();
        let mut walk = Walk {
            host: self,
            impact,
            start,
            fate,
            narrowing,
            addresses,
            routes,
            interfaces,
            devices,
        };
        while let Some((node, event)) = waiting.pop_front() {
            let mut more = walk.host.dependents(&node, event);
            // Virtual functions go with their hardware's driver, and not with its interface.
            more.retain(|(own, _)| fate == Fate::Gone || !matches!(own, Node::Functions(_)));
            waiting.extend(more.into_iter().filter(|found| seen.insert(found.clone())));
            walk.visit(node, event);
        }
        let without_source = walk.lose_routes();
        walk.lose_addresses();
        walk.remove_objects();
        without_source.iter().for_each(|route| self.lose_route_with_source(route, impact));
    }

    pub(super) fn cut_off_users(
        &self,
        device: &DeviceName,
        picks: impl Fn(&User) -> bool,
        impact: &mut Impact,
    ) {
        impact.needs_users.insert(self.observed_names.get(device).unwrap_or(device).clone());
        let Some(users) = self.usage.users.get(device) else {
            return impact.cut_off.push(format!("users of {device} cannot be ruled out"));
        };
        let users: Vec<_> = users.iter().filter(|user| picks(user)).collect();
        if !users.is_empty() {
            impact.cut_off.push(format!("{device} is in use by {}", text::list(users)));
        }
    }
}

impl Walk<'_> {
    fn visit(&mut self, node: Node, event: Event) {
        match (node, event) {
            (Node::Module(module), _) => self.remove_module(module),
            (Node::Functions(name), _) => self.remove_functions(&name),
            (Node::Function(address), _) => self.cut_off_function(&address, event),
            (Node::Interface(name), Event::Removed) => {
                self.impact.reach.removed.push(Key::Link(name.clone()));
                self.host.drop_routes(|own| own.is_on(&name));
                self.interfaces.push(name);
            }
            (Node::Interface(name), Event::CutOff) => self.cut_off_interface(&name),
            (Node::Interface(name), Event::Down | Event::IpOff(_)) => {
                let version = if let Event::IpOff(version) = event { Some(version) } else { None };
                if version != Some(IpVersion::V4) && self.host.is_up(&name) == Some(true) {
                    self.host.note_deleted_link_local(&name, self.impact);
                }
                if version.is_some() {
                    self.cut_off_peers(&name, version);
                }
                self.host.drop_routes(|own| {
                    own.is_on(&name) && version.is_none_or(|version| own.route.version() == version)
                });
                if self.host.interface(&name).is_some_and(|own| own.addresses.get().is_none()) {
                    let doubt =
                        format!("{name} may lose addresses, which cannot be seen from here");
                    self.impact.losses.push(doubt);
                }
            }
            (Node::ForeignLink(index), _) => self.reach_foreign_link(index, event),
            (Node::Device(name), Event::Removed) => {
                self.host.cut_off_users(&name, |_| true, self.impact);
                self.devices.push(name);
            }
            (Node::Device(name), _) => self.cut_off_device(&name, None),
            (Node::Gid(device, address), _) => self.cut_off_device(&device, Some(address)),
            (Node::KernelConsumer(device, module), _) => self.cut_off_consumer(&device, &module),
            (Node::Address(name, network), Event::Removed) => self.addresses.push((name, network)),
            (Node::Route(name, index), _) => self.routes.push((name, index)),
            (Node::Interface(_) | Node::Address(..), _) => {}
        }
    }

    fn remove_module(&mut self, module: ModuleName) {
        let is_held = self.host.usage.modules.remove(&module).is_some_and(|used| used.is_held);
        // Only the users of its devices hold a software driver, and they are named there.
        if is_held && !SoftwareType::ALL.iter().any(|software| software.module() == module) {
            self.impact.cut_off.push(format!("a process holds {module}"));
        }
        self.impact.reach.removed.push(Key::SettingsIn(module.clone()));
        self.host.unloaded.insert(module);
    }

    fn remove_functions(&mut self, name: &InterfaceName) {
        let Some(functions) = self.host.usage.functions.get(name) else { return };
        if functions.enabled > 0 {
            let count = text::count(functions.enabled.into(), "virtual function");
            self.impact
                .losses
                .push(format!("it deletes the {count} of {name}, which may be in use"));
            self.impact
                .reach
                .removed
                .extend([Key::Functions, Key::Vfs].map(|key| key(name.clone())));
        }
        // A function whose driver restarts keeps their values.
        if self.fate != Fate::Recreated {
            let lost = self.host.lost_in_switchdev(name, |own| own.lost_with_it.as_ref());
            self.impact.irreversible.extend(lost);
        }
        for address in functions.drivers.keys() {
            let parameters = [Cmode::Driverinit, Cmode::Runtime].map(AdapterPart::VfParameters);
            let parts = [AdapterPart::NoDriver].into_iter().chain(parameters);
            self.impact
                .reach
                .removed
                .extend(parts.filter_map(|own| Some(Key::Adapter(address.parse().ok()?, own))));
            if let Some(user) = self.host.unseen_user(address) {
                self.impact.cut_off.push(format!("{address} may be in use {user}"));
                self.impact.irreversible.push(format!("the use of {address} {user}"));
                self.impact.displaced.insert(address.clone());
            }
        }
        self.host.usage.functions.remove(name);
    }

    fn cut_off_function(&mut self, address: &str, event: Event) {
        let Some(user) = self.host.unseen_user(address) else { return };
        self.impact.cut_off.push(format!("{address} may be in use {user}"));
        // What a driver re-creates appears in the host's first namespace.
        if event == Event::Removed
            && self.host.topology.adapter(address).is_some_and(|own| own.is_elsewhere)
        {
            self.impact.irreversible.push(format!("the use of {address} {user}"));
            self.impact.displaced.insert(address.to_owned());
        }
    }

    fn cut_off_interface(&mut self, name: &InterfaceName) {
        self.cut_off_peers(name, None);
        for id in self.host.usage.attachments.nexthops.remove(name).unwrap_or_default() {
            self.impact.irreversible.push(format!("the nexthop object {id} on {name}"));
        }
        // A bond's next member to go may be its last.
        self.host.interface_mut(name).into_iter().for_each(|own| own.carrier = Some(false));
    }

    fn cut_off_peers(&mut self, name: &InterfaceName, version: Option<IpVersion>) {
        let all = self.host.usage.attachments.peers.get(name).into_iter().flatten();
        let peers: Vec<_> =
            all.filter(|peer| version.is_none_or(|own| own == IpVersion::of(peer.ip()))).collect();
        if !peers.is_empty() && self.host.is_up(name) != Some(false) {
            self.impact.cut_peers.extend(peers.iter().copied());
            let peers = text::list(peers);
            self.impact.cut_off.push(format!("{name} carries TCP connections with {peers}"));
        }
    }

    /// rdmactl changes nothing in another namespace, so it cannot put anything back there.
    fn reach_foreign_link(&mut self, index: usize, event: Event) {
        let Some(link) = self.host.usage.attachments.foreign.get(index) else { return };
        match event {
            Event::Removed => self.impact.irreversible.push(link.to_string()),
            Event::Down if link.up && link.is(Interface::follows_parent) => {
                self.impact.irreversible.push(format!("the routes and IPv6 addresses of {link}"));
            }
            Event::CutOff if link.up && !link.peers.is_empty() => {
                let peers = text::list(&link.peers);
                self.impact.cut_off.push(format!("{link} carries TCP connections with {peers}"));
            }
            _ => {}
        }
    }

    /// With an address, only if some user has that one, or may have.
    fn cut_off_device(&mut self, name: &DeviceName, address: Option<IpAddr>) {
        let device = self.host.topology.devices.get(name);
        let still_fits = |(before, after)| {
            let Some(device) = device else { return false };
            if !device.ports.is_empty() && !device.ports.values().any(Port::is_ethernet) {
                return true;
            }
            let carried = |mtu| RdmaMtu::carried_by(mtu, device.headers());
            let active = device.ports.values().filter_map(|port| port.active_mtu.get()).max();
            carried(after) >= active.map_or(carried(before), |&active| active.min(carried(before)))
        };
        let used = self.host.usage.attachments.rdma_addresses.get(name);
        let is_unused = address.zip(used).is_some_and(|(address, used)| !used.contains(&address));
        if !self.narrowing.is_some_and(still_fits) && !is_unused {
            self.host.cut_off_users(name, |_| true, self.impact);
        }
    }

    fn cut_off_consumer(&mut self, device: &DeviceName, module: &ModuleName) {
        let is_own = |user: &User| matches!(user, User::Kernel { module: own } if *own == **module);
        // Where users cannot be seen, only a module that is known to connect is in doubt.
        if self.host.usage.users.contains_key(device) || super::drivers::is_consumer(module) {
            self.host.cut_off_users(device, is_own, self.impact);
        }
        self.impact.needs_users.insert(device.clone());
    }

    /// Returns those that go with their source address, which the routing tables still hold.
    fn lose_routes(&mut self) -> Vec<Route> {
        let (mut lost, mut without_source) = (ByInterface::default(), Vec::new());
        // From the end, so that the other indices stay true.
        self.routes.sort();
        for (name, index) in self.routes.iter().rev() {
            let all = self.host.usage.attachments.routes.get_mut(name);
            let Some(route) = all.filter(|all| *index < all.len()).map(|all| all.remove(*index))
            else {
                continue;
            };
            let has_lost_source = !route.is_ipv6
                && self.addresses.iter().any(|(_, own)| route.source == Some(own.addr()));
            if has_lost_source {
                without_source.push(route.clone());
            } else if let [_] = route.hops[..] {
                self.host
                    .drop_routes(|own| Some(own.route) == route.hop_on(None) && own.is_on(name));
            }
            // A route with several hops is listed once for each, and goes with the last that lives.
            let own_index = self.host.interface(name).and_then(|own| own.index);
            let mut others = self.host.usage.attachments.routes.iter().filter(|(other, _)| {
                let index = self.host.interface(other).and_then(|own| own.index);
                index != own_index
                    && route.hops.iter().any(|hop| Some(hop.index) == index && !hop.dead)
            });
            let lives_on = route.hops.len() > 1 && others.any(|(_, all)| all.contains(&route));
            if lives_on && !has_lost_source && self.interfaces.is_empty() {
                let description = &route.description;
                self.impact.notes.push(format!("the route {description} loses its hop on {name}"));
                // One that died with the last IPv4 address comes alive when the link comes up again.
                let revives = !route.is_ipv6
                    && route.hops.iter().any(|hop| Some(hop.index) == own_index && hop.dead);
                if route.is_ipv6
                    && route.hops.iter().any(|hop| Some(hop.index) == own_index && hop.unreachable)
                {
                    self.host.unreachable_hops.push((name.clone(), description.clone()));
                }
                if route.uses_nexthop || revives {
                    self.impact.irreversible.push(format!("the hop of {description} on {name}"));
                }
                continue;
            }
            let why = route.irreversible.as_ref();
            let why = why.map(|why| format!("the route {} on {name}, as {why}", route.description));
            self.impact.irreversible.extend(why);
            lost.add(name, route.description);
        }
        self.impact.lost_routes.extend(lost.sentences("loses its routes:"));
        without_source
    }

    fn lose_addresses(&mut self) {
        let (mut lost, mut connections) = (ByInterface::default(), Vec::new());
        for (name, network) in &self.addresses {
            let Some(Seen::Is(all)) = self.host.interface_mut(name).map(|own| &mut own.addresses)
            else {
                continue;
            };
            let Some(address) = all.extract_if(.., |own| own.network == *network).last() else {
                continue;
            };
            let is_asked_for = self.start == Node::Address(name.clone(), *network);
            if !address.is_built_in() && !is_asked_for {
                lost.add(name, network);
            }
            self.host.drop_subnet_route(name, &address);
            let peers = self.host.usage.attachments.connections.get(&network.addr());
            self.impact.cut_peers.extend(peers.into_iter().flatten());
            connections.extend(peers.map(|peers| {
                format!("{} has TCP connections with {}", network.addr(), text::list(peers))
            }));
        }
        self.impact.losses.extend(lost.sentences("loses"));
        self.impact.cut_off.extend(connections);
    }

    fn remove_objects(&mut self) {
        let (host, impact) = (&mut *self.host, &mut *self.impact);
        let names = self.devices.iter().map(DeviceName::as_str);
        let names: Vec<_> =
            names.chain(self.interfaces.iter().map(InterfaceName::as_str)).collect();
        if names.is_empty() {
            return;
        }
        let is_asked_for = |name: &str| match &self.start {
            Node::Interface(own) => **own == *name,
            Node::Device(own) => **own == *name,
            _ => false,
        };
        let is_withdrawn = |name: &str| self.fate == Fate::Withdrawn && is_asked_for(name);
        // A function's own interface is back before those that need it.
        let is_back = |name: &str| {
            let is_own =
                |own: &Interface| own.pci.is_some() && own.role.is_none() && own.parent.is_none();
            is_withdrawn(name)
                || (self.fate == Fate::Recreated && host.interface(name).is_some_and(is_own))
        };
        let others: Vec<_> = names.into_iter().filter(|name| !is_asked_for(name)).collect();
        impact
            .losses
            .extend((!others.is_empty()).then(|| format!("it removes {}", text::list(others))));
        for name in &self.interfaces {
            if !host.can_restore(name, |name| {
                !is_back(name) && self.interfaces.iter().any(|own| **own == *name)
            }) {
                impact.irreversible.push(format!("the interface {name}"));
                impact.reach.removed.retain(|key| *key != Key::Link(name.clone()));
                continue;
            }
            host.note_stale_mac(name, impact);
            if host.usage.attachments.filtered.contains(name) {
                impact.irreversible.push(format!("the qdiscs and tc filters on {name}"));
            }
            let own = [Key::Mtu, Key::State, Key::Addresses, Key::Routes, Key::Neighbours];
            impact.reach.removed.extend(own.map(|key| key(name.clone())));
            impact.reach.removed.extend(IpVersion::ALL.map(|own| Key::Sysctls(name.clone(), own)));
            impact.reach.removed.push(Key::Settings(Target::Interface(name.clone())));
        }
        // A master takes its MTU and its MAC address from its members, and a new address drops neighbours.
        let masters =
            self.interfaces.iter().filter_map(|name| host.interface(name)?.master.as_ref());
        for master in masters.filter(|master| !self.interfaces.contains(master)) {
            for name in host.spread(master, Event::Carrier) {
                let sysctl = Key::Sysctl(SysctlName::ipv6(&name, "mtu"));
                impact.reach.removed.extend([
                    Key::Mtu(name.clone()),
                    sysctl,
                    Key::Neighbours(name),
                ]);
            }
        }
        for name in &self.devices {
            let device = host.topology.devices.get(name).filter(|_| !is_withdrawn(name));
            if let Some(what) = device.and_then(|own| lost_for_good(own, self.fate)) {
                impact.irreversible.push(format!("{what} {name}"));
                continue;
            }
            let physical = device.filter(|own| own.is_physical() && self.fate == Fate::Gone);
            if let Some(Ok(address)) =
                physical.and_then(|own| Some(own.pci.as_ref()?.parse::<PciAddress>()))
            {
                let forgotten = [Cmode::Driverinit, Cmode::Runtime].map(AdapterPart::Parameters);
                impact
                    .reach
                    .removed
                    .extend(forgotten.map(|own| Key::Adapter(address.clone(), own)));
            }
            let settings = Key::Settings(Target::Device(name.clone()));
            impact.reach.removed.extend([Key::Device(name.clone()), settings]);
        }
        let topology = Arc::make_mut(&mut host.topology);
        topology.interfaces.retain(|name, _| !self.interfaces.contains(name));
        topology.devices.retain(|name, _| !self.devices.contains(name));
    }
}

/// What to call a device that its driver does not bring back as it was.
fn lost_for_good(device: &Device, fate: Fate) -> Option<&'static str> {
    Some(match device.role {
        Some(Role::Subfunction(_)) => "the subfunction",
        Some(Role::Smi) => "the SMI device",
        _ if device.software.get().is_some() => "the device",
        // mlx5 makes it again only when the bond next changes.
        _ if !device.bonded.is_empty() => "the bonded device",
        _ if device.raw_ethernet && fate == Fate::Gone => {
            "the eswitch mode and devlink settings of"
        }
        _ => return None,
    })
}
