//! Telling the routes that someone configured from those that the kernel derives from addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use nix::libc::{RT_TABLE_LOCAL, RT_TABLE_MAIN, RTA_METRICS};

use crate::model::{Address, Hop, IpVersion, Route, is_link_local};
use crate::sys::netlink::{address, uapi};

uapi!(u8: RTPROT_REDIRECT, RTPROT_KERNEL, RTPROT_RA, RTN_UNICAST, RTN_LOCAL);
const IP6_RT_PRIO_ADDRCONF: u32 = 256;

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
    let is_configured = |route: &Route| match route.header[5] {
        // People and network managers add routes in the kernel's name too.
        RTPROT_KERNEL => {
            route.header[7] == RTN_UNICAST
                && (is_copy_of_main(route) || !is_derived(route, addresses))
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

/// Whether it is the route to its subnet that the kernel adds with this address.
pub fn is_prefix_route(route: &Route, index: u32, address: &Address) -> bool {
    let usual = if address.version() == IpVersion::V6 { IP6_RT_PRIO_ADDRCONF } else { 0 };
    // With a peer, IPv6 adds a route for each end.
    let is_of_address = |network: IpNet| {
        network == address.subnet()
            || (route.is_ipv6 && network == address.network.trunc())
            || (route.is_ipv6 && address.peer.is_some_and(|peer| network == IpNet::from(peer)))
    };
    is_plain(route)
        && address::has_prefix_route(address)
        && route.hops.iter().any(|hop| hop.index == index)
        && route.destination().is_some_and(is_of_address)
        && (route.is_ipv6 || route.source == Some(address.network.addr()))
        && route.metric() == address.metric.unwrap_or(usual)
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
fn is_derived(route: &Route, addresses: &[(u32, Address)]) -> bool {
    let is_managers = |(_, own): &(u32, Address)| {
        !address::has_prefix_route(own) && route.destination() == Some(own.subnet())
    };
    let has_usual_metric = route.metric() == IP6_RT_PRIO_ADDRCONF;
    let is_automatic = route.valid_until.is_some()
        || (has_usual_metric && !addresses.iter().any(is_managers))
        || route.destination().is_some_and(|own| {
            is_link_local(own.addr()) || own.addr().is_multicast() || own.addr().is_loopback()
        });
    (route.is_ipv6 && is_automatic && is_plain(route))
        || addresses.iter().any(|(index, own)| is_prefix_route(route, *index, own))
}

fn is_direct(route: &Route) -> bool {
    route.hops.iter().all(|hop| hop.gateway.is_none())
}
