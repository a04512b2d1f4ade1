//! The RDMA users whose traffic a new route or rule may send to another gateway.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Impact, Planned};
use crate::model::{InterfaceName, PlainRoute, RT_TABLE_MAIN, TableEntry};

#[derive(Clone, Copy)]
pub(super) enum Addition {
    Route(PlainRoute),
    /// For traffic from one address of the interface.
    Rule(IpNet),
}

impl Addition {
    /// Only traffic to this network can take another way.
    pub(super) fn reach(self) -> IpNet {
        match self {
            Self::Route(route) => route.to,
            Self::Rule(IpNet::V4(_)) => IpNet::V4(Default::default()),
            Self::Rule(IpNet::V6(_)) => IpNet::V6(Default::default()),
        }
    }
}

impl Planned {
    /// Makes a change. Where RDMA users connect to is not known, so any network that their
    /// interface reached before counts.
    pub(super) fn guard_gateways(
        &mut self,
        name: &InterfaceName,
        addition: Addition,
        impact: &mut Impact,
        change: impl FnOnce(&mut Self, &mut Impact),
    ) {
        let sources = self.rdma_sources(name, addition);
        if sources.is_empty() {
            return change(self, impact);
        }
        let holders = BTreeSet::from_iter(sources.iter().map(|(holder, _)| holder));
        let networks = BTreeMap::from_iter(
            holders.into_iter().map(|holder| (holder, self.networks_drawn(holder, addition))),
        );
        let gateways = |host: &Self, (holder, from): &(InterfaceName, IpAddr)| {
            let counts =
                |own: &TableEntry| holder != name || own.is_on(name) || own.interface.is_none();
            let all = networks.get(holder).into_iter().flatten().map(|&to| {
                let routing = host.routing()?;
                let route = routing.decision_among(Some(*from), to, counts).route?;
                let hops = routing.hops_of(route).filter(|own| own.is_on(holder));
                Some(BTreeSet::from_iter(hops.map(|own| own.route.via)))
                    .filter(|own| !own.is_empty())
            });
            Vec::from_iter(all)
        };
        let before = Vec::from_iter(sources.iter().map(|own| gateways(self, own)));
        change(self, impact);
        for (source, before) in sources.iter().zip(before) {
            let mut pairs = before.into_iter().zip(gateways(self, source));
            if pairs.any(|(before, after)| before.is_some() && after != before) {
                self.cut_off_addresses(&source.0, |own| own.network.addr() == source.1, impact);
            }
        }
    }

    /// The networks whose traffic from this interface the addition may take.
    fn networks_drawn(&self, holder: &InterfaceName, addition: Addition) -> BTreeSet<IpNet> {
        let (reach, mut networks) = (addition.reach(), BTreeSet::new());
        if let Some(routing) = self.routing() {
            let on = |interface| routing.routes.destinations_on(interface, reach);
            networks.extend(on(Some(holder)).chain(on(None)).filter(|own| reach.contains(own)));
        }
        if let Addition::Route(route) = addition {
            networks.insert(route.to);
        }
        networks
    }

    fn rdma_sources(
        &self,
        name: &InterfaceName,
        addition: Addition,
    ) -> Vec<(InterfaceName, IpAddr)> {
        let is_ipv6 = addition.reach().addr().is_ipv6();
        let mut all = Vec::new();
        match addition {
            Addition::Rule(from) => all.push((name, from.addr())),
            Addition::Route(route) => {
                for holder in self.affected_interfaces(name, &route) {
                    let addresses =
                        self.interface(holder).map_or(&[][..], |own| own.known_addresses());
                    all.extend(addresses.iter().map(|own| (holder, own.network.addr())));
                }
            }
        }
        all.retain(|&(holder, own)| own.is_ipv6() == is_ipv6 && !self.gids(holder, own).is_empty());
        all.into_iter().map(|(holder, own)| (holder.clone(), own)).collect()
    }

    /// The interfaces whose routes may lose traffic to a new one. RDMA traffic is bound to the
    /// interface that has its address. IPv4 then ignores others' routes, and IPv6 does not.
    fn affected_interfaces<'a>(
        &'a self,
        name: &'a InterfaceName,
        route: &PlainRoute,
    ) -> BTreeSet<&'a InterfaceName> {
        let routing = self
            .routing()
            .filter(|own| route.table == RT_TABLE_MAIN || own.rules.may_look_up(route.table));
        let Some(routes) = routing.map(|own| &own.routes) else { return BTreeSet::new() };
        match route.to {
            IpNet::V4(_) => {
                routes.destinations_on(Some(name), route.to).take(1).map(|_| name).collect()
            }
            IpNet::V6(_) => routes.overlapping(route.to).flat_map(|own| &own.interface).collect(),
        }
    }
}
