//! Routes and rules that come and go, and the connections that then take another way.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::gateways::Addition;
use super::{Event, Impact, Node, Planned};
use crate::model::{
    Address, InterfaceName, IpVersion, Key, OWN_PROTOCOL, PlainRoute, RTPROT_KERNEL, Route,
    RouteForm, RoutePlace, Routing, Rule, TableEntry, text,
};

/// A TCP connection. One that the host only forwards has no local address.
pub(super) type Connection = (Option<IpAddr>, SocketAddr);

/// What a change of routes bears on.
pub(super) struct Rerouting {
    /// Only connections to these networks can take another way.
    peers: Vec<IpNet>,
    /// It puts back what the owner had, and a flap or another manager took.
    is_repair: bool,
}

impl Rerouting {
    pub(super) fn to(peers: Vec<IpNet>) -> Self {
        Self { peers, is_repair: false }
    }

    fn any() -> Self {
        Self::to(vec![IpNet::V4(Default::default()), IpNet::V6(Default::default())])
    }
}

impl Planned {
    /// None where it was not observed.
    pub fn routing(&self) -> Option<&Routing> {
        self.usage.attachments.routing.as_ref()
    }

    pub(super) fn add_route(
        &mut self,
        name: &InterfaceName,
        route: PlainRoute,
        is_repair: bool,
        impact: &mut Impact,
    ) {
        impact.changes.push(Key::Routes(name.clone()));
        self.reroute_by(name, Addition::Route(route), is_repair, impact, |host, _| {
            host.insert_route(name, route, OWN_PROTOCOL)
        });
    }

    /// Adds a route or a rule of an interface.
    fn reroute_by(
        &mut self,
        name: &InterfaceName,
        addition: Addition,
        is_repair: bool,
        impact: &mut Impact,
        change: impl FnOnce(&mut Self, &mut Impact),
    ) {
        self.reroute(
            Rerouting { peers: vec![addition.reach()], is_repair },
            impact,
            |host, impact| match is_repair {
                true => change(host, impact),
                false => host.guard_gateways(name, addition, impact, change),
            },
        );
    }

    pub(super) fn delete_route(
        &mut self,
        name: &InterfaceName,
        route: PlainRoute,
        impact: &mut Impact,
    ) {
        impact.changes.push(Key::Routes(name.clone()));
        impact.needs_attachments = true;
        if self.routing().is_some_and(|routing| !routing.routes.has(name, &route)) {
            return;
        }
        // IPv6 adds a route behind all others with its key.
        let place = self.routing().map(|routing| routing.place_of(name, &route));
        if route.version() == IpVersion::V6 && place == Some(RoutePlace::First) {
            impact.irreversible.push(format!("the first place of the route {route} on {name}"));
        }
        self.reroute(Rerouting::to(vec![route.to]), impact, |host, _| {
            host.usage
                .attachments
                .routing
                .iter_mut()
                .for_each(|own| own.routes.remove(name, &route))
        });
        let saved = self.usage.attachments.routes.get_mut(name).into_iter();
        for own in saved.flat_map(|all| all.extract_if(.., |own| own.hop_on(None) == Some(route))) {
            let why = own.irreversible.map(|why| format!("the route {route} on {name}, as {why}"));
            impact.irreversible.extend(why);
        }
        self.cut_off_addresses(name, |own| own.version() == route.version(), impact);
    }

    /// The kernel deletes a route with its source address, whichever interfaces its hops are on.
    pub(super) fn lose_route_with_source(&mut self, route: &Route, impact: &mut Impact) {
        let hops = Vec::from_iter(route.hops.iter().filter_map(|hop| {
            let mut all = self.topology.interfaces.iter();
            let (name, _) = all.find(|(_, own)| own.index == Some(hop.index))?;
            Some((name.clone(), route.hop_on(Some(hop))?))
        }));
        let is_it = |own: &TableEntry| {
            hops.iter().any(|(name, route)| own.route == *route && own.is_on(name))
        };
        let reach = Rerouting::to(Vec::from_iter(route.destination()));
        self.reroute(reach, impact, |host, _| host.drop_routes(is_it));
        for (name, _) in &hops {
            self.cut_off_addresses(name, |own| own.version() == route.version(), impact);
        }
    }

    pub(super) fn delete_address(
        &mut self,
        name: &InterfaceName,
        (network, peer): (IpNet, Option<IpAddr>),
        is_undo: bool,
        impact: &mut Impact,
    ) {
        let addresses = self.interface(name).map_or(&[][..], |own| own.known_addresses());
        let of_ipv4 = addresses.iter().filter(|own| own.version() == IpVersion::V4);
        // The model does not tell the peers of one address apart, and takes them all away.
        let ends_ipv4 = BTreeSet::from_iter(of_ipv4.map(|own| own.network)) == [network].into();
        let promoted = Address::secondaries_of(addresses, network, peer).next().cloned();
        match promoted {
            // Where the kernel cannot be told to promote the others, it deletes them.
            Some(_) => Self::bear_on_addresses(name, impact),
            None => Self::bear_on_address(name, network, impact),
        }
        let needs_it =
            |own: &TableEntry| network.addr().is_ipv4() && own.source == Some(network.addr());
        let routes = self
            .routing()
            .into_iter()
            .flat_map(|own| own.routes.iter())
            .filter(|own| needs_it(own));
        impact.changes.extend(routes.map(|own| Key::Table(own.route.table, own.route.to)));
        self.reroute(Rerouting::any(), impact, |host, impact| {
            host.propagate(Node::Address(name.clone(), network), Event::Removed, None, impact);
            if ends_ipv4 && !is_undo {
                let off = Event::IpOff(IpVersion::V4);
                host.propagate(Node::Interface(name.clone()), off, None, impact);
            }
            if !host.topology.interfaces.keys().any(|name| host.has_address(name, network.addr())) {
                host.drop_routes(|own| needs_it(own) && own.protocol != RTPROT_KERNEL);
            }
        });
        if let Some(promoted) = promoted {
            self.add_subnet_routes(name, |own| *own == promoted, impact);
        }
    }

    /// Packets to an address of this host never leave it.
    pub(super) fn take_peers_address(&self, address: IpAddr, impact: &mut Impact) {
        impact.needs_attachments = true;
        let connections = self.routed_connections(&[address.into()]);
        let peers = BTreeSet::from_iter(connections.into_iter().map(|(_, peer)| peer));
        if !peers.is_empty() {
            let list = text::list(&peers);
            impact.cut_off.push(format!("TCP connections with {list} no longer leave this host"));
            impact.cut_peers.extend(peers);
        }
    }

    pub(super) fn add_rule(
        &mut self,
        name: &InterfaceName,
        rule: Rule,
        is_repair: bool,
        impact: &mut Impact,
    ) {
        impact.changes.push(Key::Routes(name.clone()));
        self.reroute_by(name, Addition::Rule(rule.from), is_repair, impact, |host, _| {
            host.usage.attachments.routing.iter_mut().for_each(|own| own.rules.add(rule));
        });
    }

    pub(super) fn delete_rule(&mut self, name: &InterfaceName, rule: Rule, impact: &mut Impact) {
        impact.changes.push(Key::Routes(name.clone()));
        impact.needs_attachments = true;
        if self.routing().is_some_and(|routing| !routing.rules.beside(&rule).contains(&&rule)) {
            return;
        }
        // The kernel adds a rule behind all others of its priority.
        let rules = self.routing().into_iter().flat_map(|routing| routing.rules.beside(&rule));
        let mut later = rules.skip_while(|own| **own != rule).skip(1).filter(|own| {
            (own.version(), own.priority) == (rule.version(), rule.priority)
                && (own.is_inverted || own.from.contains(&rule.from))
        });
        let overtaking =
            later.next().map(|own| format!("the place of the rule {rule} before {own}"));
        impact.irreversible.extend(overtaking);
        self.reroute(Rerouting::any(), impact, |host, _| {
            let routing = host.usage.attachments.routing.iter_mut();
            routing.for_each(|routing| routing.rules.remove(&rule));
        });
        self.cut_off_addresses(name, |own| rule.from.contains(&own.network.addr()), impact);
    }

    /// Makes a change, and counts as cut off each connection that then leaves by another way.
    pub(super) fn reroute(
        &mut self,
        reach: Rerouting,
        impact: &mut Impact,
        change: impl FnOnce(&mut Self, &mut Impact),
    ) {
        impact.needs_attachments = true;
        let connections = self.routed_connections(&reach.peers);
        let before: Vec<_> = connections.iter().map(|own| self.route_of(*own).cloned()).collect();
        change(self, impact);
        let (mut lost, mut moved) = (Vec::new(), Vec::new());
        for (&(local, peer), before) in connections.iter().zip(before) {
            let Some(before) = before.filter(|_| !impact.cut_peers.contains(&peer)) else {
                continue;
            };
            let Some(now) = self.route_of((local, peer)) else {
                lost.push(peer);
                continue;
            };
            let is_same_way = now.has_hop_of(&before);
            let is_home = |own: &TableEntry| {
                local
                    .zip(own.interface.as_ref())
                    .is_some_and(|(ip, name)| self.has_address(name, ip))
            };
            let is_safe = match self.usage.attachments.caller == Some(peer) {
                true => {
                    is_same_way
                        && self.routing().is_some_and(|routing| {
                            routing.routes.with_key_of(&before.route).any(|own| *own == before)
                        })
                }
                // The interface with its address reaches its subnet, and a gateway that it had before.
                false => {
                    is_same_way
                        || (is_home(now)
                            && !is_home(&before)
                            && (now.route.via.is_none() || reach.is_repair))
                }
            };
            moved.extend((!is_safe).then_some(peer));
        }
        for (peers, fate) in [(lost, "lose their route"), (moved, "take another route")] {
            if !peers.is_empty() {
                impact.cut_off.push(format!("TCP connections with {} {fate}", text::list(&peers)));
                impact.cut_peers.extend(peers);
            }
        }
    }

    pub(super) fn drop_routes(&mut self, picks: impl Fn(&TableEntry) -> bool) {
        let routing = self.usage.attachments.routing.iter_mut();
        routing.for_each(|routing| routing.routes.retain(|own| !picks(own)));
    }

    /// With its last IPv4 address, an interface loses all its IPv4 routes.
    pub(super) fn drop_subnet_route(&mut self, name: &InterfaceName, gone: &Address) {
        let others = self.interface(name).map_or(&[][..], |own| own.known_addresses());
        let is_last = gone.version() == IpVersion::V4
            && others.iter().all(|own| own.version() != IpVersion::V4);
        let subnet = others.iter().all(|own| own.subnet() != gone.subnet()).then(|| gone.subnet());
        self.drop_routes(|own| {
            let is_derived = own.protocol == RTPROT_KERNEL && Some(own.route.to) == subnet;
            own.is_on(name) && (is_derived || (is_last && own.route.version() == IpVersion::V4))
        });
    }

    pub(super) fn insert_route(&mut self, name: &InterfaceName, route: PlainRoute, protocol: u8) {
        if let Some(Routing { routes, .. }) = &mut self.usage.attachments.routing
            && !routes.has(name, &route)
        {
            // Only an undo adds one of ours beside another with its key, and it may come first.
            match protocol {
                OWN_PROTOCOL => routes.prepend(table_entry(name, route, protocol)),
                _ => routes.append(table_entry(name, route, protocol)),
            }
        }
    }

    /// Where RDMA users connect to is not known, so any on these addresses may need the route.
    pub(super) fn cut_off_addresses(
        &mut self,
        name: &InterfaceName,
        picks: impl Fn(&Address) -> bool,
        impact: &mut Impact,
    ) {
        let addresses = self.interface(name).map_or(&[][..], |own| own.known_addresses());
        let picked = addresses.iter().filter(|own| !own.is_built_in() && picks(own));
        for network in Vec::from_iter(picked.map(|own| own.network)) {
            self.propagate(Node::Address(name.clone(), network), Event::CutOff, None, impact);
        }
    }

    /// Those that leave the host for these networks. A link-local peer needs no route.
    pub(super) fn routed_connections(&self, networks: &[IpNet]) -> Vec<Connection> {
        let attachments = &self.usage.attachments;
        let own = attachments.connections.iter();
        let mut all: Vec<_> = own
            .flat_map(|(&local, peers)| peers.iter().map(move |&peer| (Some(local), peer)))
            .collect();
        let known: BTreeSet<_> = all.iter().map(|(_, peer)| *peer).collect();
        let forwarded = attachments.peers.values().flatten().filter(|peer| !known.contains(peer));
        all.extend(forwarded.map(|&peer| (None, peer)));
        all.retain(|(_, peer)| networks.iter().any(|own| own.contains(&peer.ip())));
        let addresses = self.topology.interfaces.values().flat_map(|own| own.known_addresses());
        // A socket keeps its address while a flap or another manager has taken that away.
        let addresses = addresses.map(|own| own.network.addr());
        let local = LazyCell::new(|| {
            BTreeSet::from_iter(addresses.chain(attachments.connections.keys().copied()))
        });
        all.retain(|(_, peer)| {
            let is_on_link = matches!(peer.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local());
            !peer.ip().is_loopback() && !is_on_link && !local.contains(&peer.ip())
        });
        all
    }

    fn route_of(&self, (local, peer): Connection) -> Option<&TableEntry> {
        self.routing()?.lookup(local, peer.ip())
    }

    pub(super) fn has_address(&self, name: &str, ip: IpAddr) -> bool {
        self.is(name, |own| own.known_addresses().iter().any(|own| own.network.addr() == ip))
    }
}

fn table_entry(name: &InterfaceName, route: PlainRoute, protocol: u8) -> TableEntry {
    TableEntry {
        route,
        interface: Some(name.clone()),
        protocol,
        form: RouteForm::Plain,
        source: None,
    }
}
