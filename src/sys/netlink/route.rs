//! Saving the routes that the kernel drops with a link or an address, and putting them back.

use std::net::IpAddr;

use ipnet::IpNet;
use linux_raw_sys::netlink::{self as raw, RTM_F_CLONED, rtattr_type_t};
use nix::errno::Errno;
use nix::libc::{AF_INET, AF_INET6, RTA_CACHEINFO, RTA_DST, RTA_GATEWAY, RTA_MULTIPATH};
use nix::libc::{RT_TABLE_MAIN, RTA_OIF, RTA_PREFSRC, RTA_PRIORITY, RTA_SRC, RTA_TABLE};

use super::flags::{NLM_F_APPEND, NLM_F_CREATE};
use super::{
    Attributes, Message, Socket, address, family, field, ip_address, number, octets, uapi,
};
use crate::model::{Address, Failure, Hop, Route};
use crate::sys::clock;

uapi!(u16: RTM_NEWROUTE, RTM_DELROUTE, RTM_GETROUTE);
uapi!(u8: RTPROT_REDIRECT, RTPROT_KERNEL, RTPROT_RA, RTN_UNICAST, RTNH_F_DEAD, RTNH_F_ONLINK);
const RTA_EXPIRES: u16 = rtattr_type_t::RTA_EXPIRES as u16;
const RTA_NH_ID: u16 = rtattr_type_t::RTA_NH_ID as u16;
const RTMSG_LENGTH: usize = size_of::<raw::rtmsg>();
const RTNEXTHOP_LENGTH: usize = size_of::<raw::rtnexthop>();
const USER_HZ: u64 = 100;

/// The routes that would not come back by themselves, given all addresses by interface index.
/// Those without a gateway come first, as the others may need them.
pub fn configured(
    socket: &mut Socket,
    addresses: &[(u32, Address)],
) -> Result<Vec<Route>, Failure> {
    let all = socket.dump(&Message::new(RTM_GETROUTE, 0, &[0; RTMSG_LENGTH]), parse)?;
    Ok(pick_configured(all, addresses))
}

/// Those of them that go through an interface, or take their source address from it.
pub fn of_interface(socket: &mut Socket, index: u32) -> Result<Vec<Route>, Failure> {
    let own = address::of_interface(socket, index)?;
    // Listing all routes is slow on a large host, and needless for an interface that has none.
    if !own.iter().any(Address::is_assigned) {
        let query = Message::new(RTM_GETROUTE, 0, &[0; RTMSG_LENGTH]).u32(RTA_OIF, index);
        if pick_configured(socket.dump_filtered(&query, parse)?, &[]).is_empty() {
            return Ok(Vec::new());
        }
    }
    let own: Vec<_> = own.into_iter().map(|address| (index, address)).collect();
    let mut routes = configured(socket, &own)?;
    routes.retain(|route| interfaces(route, &own).any(|other| other == index));
    Ok(routes)
}

/// The indices of the interfaces that a route depends on.
pub fn interfaces(route: &Route, addresses: &[(u32, Address)]) -> impl Iterator<Item = u32> {
    let holders = addresses.iter().filter(|(_, own)| Some(own.network.addr()) == route.source);
    route.hops.iter().map(|hop| hop.index).chain(holders.map(|(index, _)| *index))
}

/// The index of the interface that packets to this address leave by.
pub fn lookup(socket: &mut Socket, from: Option<IpAddr>, to: IpAddr) -> Result<u32, Failure> {
    let mut header = [0; RTMSG_LENGTH];
    (header[0], header[1]) = (family(to), IpNet::from(to).prefix_len());
    header[2] = from.map_or(0, |from| IpNet::from(from).prefix_len());
    let query = Message::new(RTM_GETROUTE, 0, &header)
        .bytes(RTA_DST, &octets(to))
        .optional(RTA_SRC, from.map(octets).as_deref());
    socket.get(&query, |body| Attributes::after(body, RTMSG_LENGTH).u32(RTA_OIF))
}

/// Those of `wanted` that the kernel lacks. Each hop of an IPv6 route is a route of its own to the
/// kernel, which may have some of them.
pub fn missing(socket: &mut Socket, wanted: &[Route]) -> Result<Vec<Route>, Failure> {
    let present = socket.dump(&Message::new(RTM_GETROUTE, 0, &[0; RTMSG_LENGTH]), parse)?;
    let present = present.iter().flat_map(parts).map(|route| identity(&route));
    let present: std::collections::BTreeSet<_> = present.collect();
    let now = clock::since_boot().as_secs();
    let wanted = wanted.iter().filter(|route| route.valid_until.is_none_or(|until| until > now));
    Ok(wanted.flat_map(parts).filter(|route| !present.contains(&identity(route))).collect())
}

pub fn add(socket: &mut Socket, route: &Route) -> Result<(), Failure> {
    let message = |kind, flags| Message::new(kind, flags, &route.header).all(&route.attributes);
    let left = route.valid_until.map(|until| until.saturating_sub(clock::since_boot().as_secs()));
    let place = if route.is_first { 0 } else { NLM_F_APPEND };
    let addition = message(RTM_NEWROUTE, NLM_F_CREATE | place)
        .optional_u32(RTA_EXPIRES, left.and_then(|seconds| seconds.try_into().ok()));
    match socket.request(&addition) {
        // The kernel edits an IPv6 route in place when its source address goes or its link's MTU changes.
        Err(failure) if failure.is(Errno::EEXIST) && route.is_ipv6 => {
            socket.request(&message(RTM_DELROUTE, 0)).and_then(|()| socket.request(&addition))
        }
        added => added,
    }
}

/// What tells a route from all others of its interface.
pub fn name(route: &Route) -> String {
    let number = |kind| attribute(route, kind).and_then(number).unwrap_or_default();
    format!("{} table {} metric {}", route.description, number(RTA_TABLE), number(RTA_PRIORITY))
}

/// Gives the route the indices that its interfaces have now.
pub fn follow(route: &mut Route, follow: impl Fn(&mut u32)) {
    let rewrite = |bytes: &mut [u8]| {
        let Some(bytes) = bytes.first_chunk_mut() else { return };
        let mut index = u32::from_ne_bytes(*bytes);
        follow(&mut index);
        *bytes = index.to_ne_bytes();
    };
    for (kind, value) in &mut route.attributes {
        match *kind {
            RTA_OIF => rewrite(value),
            RTA_MULTIPATH => *value = edit_hops(value, |hop| rewrite(&mut hop[4..])),
            _ => {}
        }
    }
    route.hops.iter_mut().for_each(|hop| follow(&mut hop.index));
}

fn pick_configured(mut all: Vec<Route>, addresses: &[(u32, Address)]) -> Vec<Route> {
    let lookup_key = |route: &Route| {
        let numbers = [RTA_TABLE, RTA_PRIORITY].map(|kind| attribute(route, kind).and_then(number));
        (destination(route), numbers)
    };
    for same_key in
        all.chunk_by_mut(|one, next| !one.is_ipv6 && lookup_key(one) == lookup_key(next))
    {
        if let [first, _, ..] = same_key {
            first.is_first = true;
        }
    }
    let is_direct = |route: &Route| route.hops.iter().all(|hop| hop.gateway.is_none());
    let direct = all.iter().filter(|route| is_direct(route));
    let direct: Vec<_> =
        direct.filter_map(|route| Some((route.hops.first()?.index, destination(route)?))).collect();
    let is_reachable = |hop: &Hop| {
        let covers = |gateway| {
            direct.iter().any(|(index, net)| *index == hop.index && net.contains(&gateway))
        };
        let is_link_local =
            matches!(hop.gateway, Some(IpAddr::V6(ip)) if ip.is_unicast_link_local());
        hop.on_link || is_link_local || hop.gateway.is_none_or(covers)
    };
    let is_in_main = |route: &Route| route.header[4] == RT_TABLE_MAIN;
    let is_copy_of_main = |route: &Route| {
        let is_like =
            |other: &Route| other.hops == route.hops && other.description == route.description;
        route.header[7] == RTN_UNICAST
            && all.iter().any(|other| is_in_main(other) && is_like(other))
    };
    let is_configured = |route: &Route| match route.header[5] {
        // Source routing copies the route of a subnet into a table of its own.
        RTPROT_KERNEL if !is_in_main(route) && is_copy_of_main(route) => true,
        // NetworkManager adds the route of a subnet itself, in the kernel's name.
        RTPROT_KERNEL => addresses.iter().any(|(index, own)| {
            !address::has_prefix_route(own)
                && route.header[7] == RTN_UNICAST
                && destination(route) == Some(own.subnet())
                && route.hops.iter().any(|hop| hop.index == *index)
        }),
        protocol => ![RTPROT_REDIRECT, RTPROT_RA].contains(&protocol),
    };
    let mut routes: Vec<_> = all.iter().filter(|route| is_configured(route)).cloned().collect();
    for route in &mut routes {
        let obstacle = match () {
            () if route.uses_nexthop => "it uses a nexthop object",
            () if route.hops.iter().any(|hop| hop.dead) => "one of its interfaces is down",
            () if !route.hops.iter().all(is_reachable) => "no subnet holds its gateway",
            () => continue,
        };
        route.irreversible = Some(obstacle.to_owned());
    }
    routes.sort_by_key(|route| !is_direct(route));
    routes
}

fn attribute(route: &Route, kind: u16) -> Option<&[u8]> {
    route.attributes.iter().find(|(own, _)| *own == kind).map(|(_, value)| value.as_slice())
}

fn destination(route: &Route) -> Option<IpNet> {
    let any = if route.is_ipv6 { IpAddr::from([0; 16]) } else { IpAddr::from([0; 4]) };
    IpNet::new(attribute(route, RTA_DST).and_then(ip_address).unwrap_or(any), route.header[1]).ok()
}

/// Each `struct rtnexthop` of `RTA_MULTIPATH`, with its attributes.
fn hops(mut multipath: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from(u16::from_ne_bytes(field(multipath, 0)?));
        let (hop, rest) = multipath.split_at_checked(length.max(RTNEXTHOP_LENGTH))?;
        multipath = rest;
        Some(hop)
    })
}

fn edit_hops(multipath: &[u8], edit: impl Fn(&mut [u8])) -> Vec<u8> {
    let mut edited: Vec<_> = hops(multipath).map(<[u8]>::to_vec).collect();
    edited.iter_mut().for_each(|hop| edit(hop));
    edited.concat()
}

/// An IPv6 route as one for each hop.
fn parts(route: &Route) -> Vec<Route> {
    let multipath = attribute(route, RTA_MULTIPATH);
    let (true, Some(multipath)) = (route.is_ipv6, multipath) else { return vec![route.clone()] };
    let part = |(bytes, hop): (&[u8], &Hop)| {
        let mut part = Route { hops: vec![hop.clone()], ..route.clone() };
        part.attributes.retain(|(kind, _)| *kind != RTA_MULTIPATH);
        part.attributes.push((RTA_MULTIPATH, bytes.to_vec()));
        part
    };
    hops(multipath).zip(&route.hops).map(part).collect()
}

/// Equal for two routes that are the same to the kernel, however it lists them.
fn identity(route: &Route) -> impl Ord + use<> {
    let is_of_hop = |kind: &u16| [RTA_OIF, RTA_GATEWAY, RTA_MULTIPATH].contains(kind);
    let mut others = route.attributes.clone();
    others.retain(|(kind, _)| !is_of_hop(kind));
    others.sort();
    let hops: Vec<_> = route.hops.iter().map(|hop| (hop.index, hop.gateway)).collect();
    (route.header[..8].to_vec(), others, hops)
}

pub fn parse(body: &[u8]) -> Option<Route> {
    let header: [u8; RTMSG_LENGTH] = field(body, 0)?;
    let attributes = Attributes::after(body, RTMSG_LENGTH).into_iter();
    from_message(header, attributes.map(|(kind, value)| (kind, value.to_vec())).collect())
}

/// The route that `struct rtmsg` and its attributes describe.
pub fn from_message(header: [u8; RTMSG_LENGTH], attributes: Vec<(u16, Vec<u8>)>) -> Option<Route> {
    let flags = u32::from_ne_bytes(field(&header, 8)?);
    let is_ipv6 = i32::from(header[0]) == AF_INET6;
    if flags & RTM_F_CLONED != 0 || !(is_ipv6 || i32::from(header[0]) == AF_INET) {
        return None;
    }
    let mut route = Route { is_ipv6, header, attributes, ..Route::default() };
    let ip_in = |kind| attribute(&route, kind).and_then(ip_address);
    let hop = |index, gateway, flags: u8| {
        let [on_link, dead] = [RTNH_F_ONLINK, RTNH_F_DEAD].map(|flag| flags & flag != 0);
        Hop { index, gateway, on_link, dead }
    };
    let several = hops(attribute(&route, RTA_MULTIPATH).unwrap_or_default()).filter_map(|bytes| {
        let gateway = Attributes::after(bytes, RTNEXTHOP_LENGTH).get(RTA_GATEWAY);
        Some(hop(number(bytes.get(4..)?)?, gateway.and_then(ip_address), *bytes.get(2)?))
    });
    let single = attribute(&route, RTA_OIF).and_then(number);
    let single = single.map(|index| hop(index, ip_in(RTA_GATEWAY), flags as u8));
    let hops: Vec<_> = several.chain(single).collect();
    let mut description =
        ip_in(RTA_DST).map_or("default".to_owned(), |ip| format!("{ip}/{}", header[1]));
    description.extend(hops.iter().filter_map(|hop| Some(format!(" via {}", hop.gateway?))));
    let ticks = attribute(&route, RTA_CACHEINFO).and_then(|info| number(info.get(8..)?));
    let valid_until = ticks
        .filter(|&ticks| ticks > 0)
        .map(|ticks| clock::since_boot().as_secs() + u64::from(ticks) / USER_HZ);
    let (source, uses_nexthop) = (ip_in(RTA_PREFSRC), attribute(&route, RTA_NH_ID).is_some());
    route = Route { description, hops, source, valid_until, uses_nexthop, ..route };

    // RTNH_F_ONLINK is the only flag that a user sets.
    route.header[8..].copy_from_slice(&(flags & u32::from(RTNH_F_ONLINK)).to_ne_bytes());
    route.attributes.retain(|(kind, _)| *kind != RTA_CACHEINFO);
    for (_, value) in route.attributes.iter_mut().filter(|(kind, _)| *kind == RTA_MULTIPATH) {
        *value = edit_hops(value, |hop| hop[2] &= RTNH_F_ONLINK);
    }
    Some(route)
}
