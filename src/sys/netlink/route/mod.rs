//! Saving the routes that the kernel drops with a link or an address, and putting them back.

mod lookup;
mod origin;
pub mod plain;

use std::collections::BTreeMap;

use linux_raw_sys::netlink::{self as raw, RTM_F_CLONED, rtattr_type_t};
use nix::errno::Errno;
use nix::libc::{AF_INET, AF_INET6, AF_UNSPEC, RTA_CACHEINFO, RTA_DST, RTA_GATEWAY, RTA_MULTIPATH};
use nix::libc::{RTA_OIF, RTA_PREFSRC};

pub use self::lookup::{exists_by, lookup};
pub use self::origin::pick_configured;
use self::origin::{Prefixes, is_plain, table_of_prefixes};
use super::flags::{NLM_F_APPEND, NLM_F_CREATE};
use super::{Attributes, Message, Socket, field, ip_address, link, number, uapi};
use crate::model::{Address, Failure, Hop, Route};
use crate::sys::clock;

uapi!(u16: RTM_NEWROUTE, RTM_DELROUTE, RTM_GETROUTE);
uapi!(u8: RTNH_F_DEAD, RTNH_F_ONLINK, RTNH_F_LINKDOWN);
const RTA_EXPIRES: u16 = rtattr_type_t::RTA_EXPIRES as u16;
const RTA_NH_ID: u16 = rtattr_type_t::RTA_NH_ID as u16;
const RTMSG_LENGTH: usize = size_of::<raw::rtmsg>();
const RTNEXTHOP_LENGTH: usize = size_of::<raw::rtnexthop>();
const USER_HZ: u64 = 100;

/// Of all tables.
pub fn list(socket: &mut Socket) -> Result<Vec<Route>, Failure> {
    socket.dump(&Message::new(RTM_GETROUTE, 0, &[0; RTMSG_LENGTH]), parse)
}

/// The configured routes that go through an interface, or take their source address from it.
pub fn of_interface(
    socket: &mut Socket,
    index: u32,
    own: &[Address],
) -> Result<Vec<Route>, Failure> {
    // Listing all routes is slow on a large host, and needless for an interface that has none.
    if !own.iter().any(Address::is_assigned)
        && pick_configured(through(socket, index)?, &[]).is_empty()
    {
        return Ok(Vec::new());
    }
    let own: Vec<_> = own.iter().map(|address| (index, address.clone())).collect();
    let mut routes = pick_configured(list(socket)?, &own);
    // Whether another interface's plain route is derived takes that one's addresses to tell.
    routes.retain(|route| {
        let addresses = if is_plain(route) { &[] } else { own.as_slice() };
        interfaces(route, addresses).any(|other| other == index)
    });
    Ok(routes)
}

/// What can be added again of a route. Each hop of an IPv6 route can be by itself.
pub fn restorable(route: Route) -> Vec<Route> {
    if route.irreversible.is_none() {
        return vec![route];
    }
    if route.uses_nexthop || route.hops.iter().any(|hop| hop.dead) {
        return Vec::new();
    }
    let mut parts = parts(&route);
    parts.retain(|part| !part.hops.iter().any(|hop| hop.unreachable));
    parts
}

/// The routes to these addresses' subnets that the kernel added with them.
pub fn of_prefixes(
    socket: &mut Socket,
    index: u32,
    addresses: &[Address],
) -> Result<Vec<Route>, Failure> {
    let mut routes = through(socket, index)?;
    let table = table_of_prefixes(&routes);
    let prefixes = Prefixes::of(addresses.iter().map(|own| (index, own)));
    routes.retain(|route| route.table() == table && prefixes.bring(route));
    Ok(routes)
}

pub fn delete(socket: &mut Socket, route: &Route) -> Result<(), Failure> {
    socket.request(&Message::new(RTM_DELROUTE, 0, &route.header).all(&route.attributes))
}

fn through(socket: &mut Socket, index: u32) -> Result<Vec<Route>, Failure> {
    socket.dump_filtered(&query_through(AF_UNSPEC as u8, index), parse)
}

fn query_through(family: u8, index: u32) -> Message {
    let mut header = [0; RTMSG_LENGTH];
    header[0] = family;
    Message::new(RTM_GETROUTE, 0, &header).u32(RTA_OIF, index)
}

/// The indices of the interfaces that a route depends on.
pub fn interfaces(route: &Route, addresses: &[(u32, Address)]) -> impl Iterator<Item = u32> {
    let sources = addresses.iter().filter(|(_, own)| Some(own.network.addr()) == route.source);
    route.hops.iter().map(|hop| hop.index).chain(sources.map(|(index, _)| *index))
}

/// Those of `wanted` that the kernel lacks. Each hop of an IPv6 route is a route of its own to the
/// kernel, which may have some of them.
pub fn missing(socket: &mut Socket, wanted: &[Route]) -> Result<Vec<Route>, Failure> {
    let present = list(socket)?;
    let present = BTreeMap::from_iter(
        present
            .iter()
            .flat_map(parts)
            .map(|own| (identity(&own), own.is_ipv6 && own.hops.iter().any(|hop| hop.dead))),
    );
    let now = clock::since_boot().as_secs();
    let wanted = wanted.iter().filter(|route| route.valid_until.is_none_or(|until| until > now));
    let is_missing = |route: &Route| match present.get(&identity(route)) {
        Some(&is_dead) => is_dead && route.hops.iter().any(|hop| stays_dead(socket, hop)),
        None => true,
    };
    Ok(wanted.flat_map(parts).filter(is_missing).collect())
}

/// IPv6 revives a hop only when its link is up and has a carrier, and never on a bond's member.
/// `hop` is as it was before.
fn stays_dead(socket: &mut Socket, hop: &Hop) -> bool {
    let Ok(link) = link::at_index(socket, hop.index) else { return false };
    let mut master = || link::at_index(socket, link.master?).ok();
    link.interface.up.get() == Some(&true)
        && (hop.link_down || master().is_some_and(|own| own.interface.is_bond()))
}

pub fn add(socket: &mut Socket, route: &Route) -> Result<(), Failure> {
    let left = route.valid_until.map(|until| until.saturating_sub(clock::since_boot().as_secs()));
    let place = if route.is_first { 0 } else { NLM_F_APPEND };
    let addition = Message::new(RTM_NEWROUTE, NLM_F_CREATE | place, &route.header)
        .all(&route.attributes)
        .optional_u32(RTA_EXPIRES, left.and_then(|seconds| seconds.try_into().ok()));
    match socket.request(&addition) {
        // The kernel edits an IPv6 route in place when its source address goes or its link's MTU changes.
        Err(failure) if failure.is(Errno::EEXIST) && route.is_ipv6 => {
            delete(socket, route).and_then(|()| socket.request(&addition))
        }
        added => added,
    }
}

/// What tells a route from all others of its interface.
pub fn name(route: &Route) -> String {
    format!("{} table {} metric {}", route.description, route.table(), route.metric())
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
    let multipath = route.attribute(RTA_MULTIPATH);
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
    let ip_in = |kind| route.attribute(kind).and_then(ip_address);
    let hop = |index, gateway, flags: u8| {
        let [on_link, dead, link_down] =
            [RTNH_F_ONLINK, RTNH_F_DEAD, RTNH_F_LINKDOWN].map(|flag| flags & flag != 0);
        Hop { index, gateway, on_link, dead, link_down, unreachable: false }
    };
    let several = hops(route.attribute(RTA_MULTIPATH).unwrap_or_default()).filter_map(|bytes| {
        let gateway = Attributes::after(bytes, RTNEXTHOP_LENGTH).get(RTA_GATEWAY);
        Some(hop(number(bytes.get(4..)?)?, gateway.and_then(ip_address), *bytes.get(2)?))
    });
    let single = route.attribute(RTA_OIF).and_then(number);
    let single = single.map(|index| hop(index, ip_in(RTA_GATEWAY), flags as u8));
    let hops: Vec<_> = several.chain(single).collect();
    let mut description =
        ip_in(RTA_DST).map_or("default".to_owned(), |ip| format!("{ip}/{}", header[1]));
    description.extend(hops.iter().filter_map(|hop| Some(format!(" via {}", hop.gateway?))));
    let ticks = route.attribute(RTA_CACHEINFO).and_then(|info| number(info.get(8..)?));
    let valid_until = ticks
        .filter(|&ticks| ticks > 0)
        .map(|ticks| clock::since_boot().as_secs() + u64::from(ticks) / USER_HZ);
    let (source, uses_nexthop) = (ip_in(RTA_PREFSRC), route.attribute(RTA_NH_ID).is_some());
    route = Route { description, hops, source, valid_until, uses_nexthop, ..route };

    // RTNH_F_ONLINK is the only flag that a user sets.
    route.header[8..].copy_from_slice(&(flags & u32::from(RTNH_F_ONLINK)).to_ne_bytes());
    route.attributes.retain(|(kind, _)| *kind != RTA_CACHEINFO);
    for (_, value) in route.attributes.iter_mut().filter(|(kind, _)| *kind == RTA_MULTIPATH) {
        *value = edit_hops(value, |hop| hop[2] &= RTNH_F_ONLINK);
    }
    Some(route)
}
