//! Telling the routes that someone configured from those that the kernel derives from addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use nix::libc::{RT_TABLE_LOCAL, RT_TABLE_MAIN, RTA_METRICS};

use crate::model::{Address, Hop, IP6_RT_PRIO_ADDRCONF, PlainRoute, Route, is_link_local};
use crate::sys::netlink::{address, uapi};

uapi!(u8: RTPROT_REDIRECT, RTPROT_KERNEL, RTPROT_RA, RTN_UNICAST, RTN_LOCAL);

/// Addresses with the indices of their interfaces, by each network to which they may bring a route.
pub struct Prefixes<'a>(BTreeMap<IpNet, Vec<(u32, &'a Address)>>);

impl<'a> Prefixes<'a> {
    pub fn of(addresses: impl Iterator<Item = (u32, &'a Address)>) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (index, address) in addresses {
            let mut networks = vec![address.subnet()];
            // With a peer, IPv6 adds a route for each end.
            if let Some(peer @ IpAddr::V6(_)) = address.peer {
                networks.extend([address.network.trunc(), peer.into()]);
            }
            networks.into_iter().for_each(|own| all.entry(own).or_default().push((index, address)));
        }
        Self(all)
    }

    /// Whether it is the route that the kernel adds with one of the addresses.
    pub fn bring(&self, route: &Route) -> bool {
        let brings_it = |&(index, address): &(u32, &Address)| {
            address::has_prefix_route(address)
                && route.hops.iter().any(|hop| hop.index == index)
                && (route.is_ipv6 || route.source == Some(address.network.addr()))
                && route.metric() == PlainRoute::of_address(address).metric
        };
        is_plain(route) && self.at_destination_of(route).iter().any(brings_it)
    }

    fn at_destination_of(&self, route: &Route) -> &[(u32, &'a Address)] {
        route.destination().and_then(|own| self.0.get(&own)).map_or(&[], Vec::as_slice)
    }
}

/// The routes that would not come back by themselves, given all addresses by interface index.
/// Those without a gateway come first, as the others may need them.
pub fn pick_configured(mut all: Vec<Route>, addresses: &[(u32, Address)]) -> Vec<Route> {
    let lookup_key = |route: &Route| (route.destination(), route.table(), route.metric());
    for same_key in
        all.chunk_by_mut(|one, next| !one.is_ipv6 && lookup_key(one) == lookup_key(next))
    {
        if let [first, _, ..] = same_key {
            first.is_first = true;
        }
    }
    let direct = all.iter().filter(|route| is_direct(route));
    let direct: Vec<_> = direct
        .filter_map(|route| Some((route.hops.first()?.index, route.table(), route.destination()?)))
        .collect();
    // The kernel looks for a gateway in the route's own table, and then with no source address.
    let is_reachable = |table: u32, hop: &Hop| {
        let tables = [table, RT_TABLE_MAIN.into()];
        let covers = |gateway| {
            direct.iter().any(|(index, table, net)| {
                *index == hop.index && tables.contains(table) && net.contains(&gateway)
            })
        };
        let is_link_local =
            matches!(hop.gateway, Some(IpAddr::V6(ip)) if ip.is_unicast_link_local());
        hop.on_link || is_link_local || hop.gateway.is_none_or(covers)
    };
    // An interface that is in no VRF has its local routes in the local table, and its subnets in main.
    let local =
        all.iter().filter(|own| own.header[7] == RTN_LOCAL && own.header[4] == RT_TABLE_LOCAL);
    let outside_vrfs = BTreeSet::from_iter(local.flat_map(|own| &own.hops).map(|hop| hop.index));
    let is_copy_of_main = |route: &Route| {
        let is_like =
            |other: &Route| other.hops == route.hops && other.description == route.description;
        let is_outside_vrfs = route.header[4] != RT_TABLE_LOCAL
            && route.hops.iter().any(|hop| outside_vrfs.contains(&hop.index));
        !is_in_main(route)
            && (is_outside_vrfs || all.iter().any(|other| is_in_main(other) && is_like(other)))
    };
    let prefixes = Prefixes::of(addresses.iter().map(|(index, own)| (*index, own)));
    let is_configured = |route: &Route| match route.header[5] {
        // People and network managers add routes in the kernel's name too.
        RTPROT_KERNEL => {
            route.header[7] == RTN_UNICAST
                && (is_copy_of_main(route) || !is_derived(route, &prefixes))
        }
        protocol => ![RTPROT_REDIRECT, RTPROT_RA].contains(&protocol),
    };
    let mut routes: Vec<_> = all.iter().filter(|route| is_configured(route)).cloned().collect();
    for route in &mut routes {
        let table = route.table();
        route.hops.iter_mut().for_each(|hop| hop.unreachable = !is_reachable(table, hop));
        let reason = match () {
            () if route.uses_nexthop => "it uses a nexthop object",
            () if route.hops.iter().any(|hop| hop.dead) => "one of its interfaces is down",
            () if route.hops.iter().any(|hop| hop.unreachable) => "no subnet holds its gateway",
            () => continue,
        };
        route.irreversible = Some(reason.to_owned());
    }
    routes.sort_by_key(|route| !is_direct(route));
    routes
}

/// Given an interface's routes: the main table, or that of its VRF, which has its local routes too.
pub fn table_of_prefixes(routes: &[Route]) -> u32 {
    let local = routes
        .iter()
        .find(|route| route.header[5] == RTPROT_KERNEL && route.header[7] == RTN_LOCAL);
    local
        .map(Route::table)
        .filter(|&table| table != u32::from(RT_TABLE_LOCAL))
        .unwrap_or(RT_TABLE_MAIN.into())
}

fn is_in_main(route: &Route) -> bool {
    route.header[4] == RT_TABLE_MAIN
}

/// As the kernel makes them: with no gateway, and no MTU or the like of its own.
pub fn is_plain(route: &Route) -> bool {
    (route.header[5], route.header[7]) == (RTPROT_KERNEL, RTN_UNICAST)
        && is_direct(route)
        && route.attribute(RTA_METRICS).is_none()
}

/// IPv6 also derives the link-local subnet's route, and those of router advertisements.
fn is_derived(route: &Route, prefixes: &Prefixes<'_>) -> bool {
    let is_managers = |(_, own): &(u32, &Address)| {
        !address::has_prefix_route(own) && route.destination() == Some(own.subnet())
    };
    let has_usual_metric = route.metric() == IP6_RT_PRIO_ADDRCONF;
    let is_automatic = route.valid_until.is_some()
        || (has_usual_metric && !prefixes.at_destination_of(route).iter().any(is_managers))
        || route.destination().is_some_and(|own| {
            is_link_local(own.addr()) || own.addr().is_multicast() || own.addr().is_loopback()
        });
    (route.is_ipv6 && is_automatic && is_plain(route)) || prefixes.bring(route)
}

fn is_direct(route: &Route) -> bool {
    route.hops.iter().all(|hop| hop.gateway.is_none())
}
