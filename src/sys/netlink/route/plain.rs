//! Routes with one hop and no options, as a config declares them.

use nix::libc::{
    RT_SCOPE_LINK, RT_SCOPE_UNIVERSE, RT_TABLE_LOCAL, RT_TABLE_UNSPEC, RTN_THROW, RTN_UNICAST,
};
use nix::libc::{RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PREF, RTA_PRIORITY, RTA_TABLE};

use super::{RTM_DELROUTE, RTM_NEWROUTE, RTMSG_LENGTH, parse, query_through};
use crate::model::{
    Failure, Hop, InterfaceName, OWN_PROTOCOL, PlainRoute, Route, RouteForm, RoutePlace, TableEntry,
};
use crate::sys::netlink::flags::{NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL};
use crate::sys::netlink::{Attributes, Message, Socket, family, octets};

const PLAIN_ATTRIBUTES: [u16; 6] =
    [RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PREF, RTA_PRIORITY, RTA_TABLE];

/// One for each hop. Local routes, and those for one source or one type of service, give none.
pub fn entries(route: &Route, name_of: impl Fn(u32) -> Option<InterfaceName>) -> Vec<TableEntry> {
    let [_, _, source_length, tos, _, protocol, _, kind, flags @ ..] = route.header;
    if route.table() == u32::from(RT_TABLE_LOCAL) || source_length != 0 || tos != 0 {
        return Vec::new();
    }
    let has_options = flags != [0; 4]
        || route.valid_until.is_some()
        || route.attributes.iter().any(|(kind, _)| !PLAIN_ATTRIBUTES.contains(kind));
    let form = match (kind, route.hops.len(), has_options) {
        (RTN_UNICAST, 1, false) => RouteForm::Plain,
        (RTN_UNICAST, 1, true) => RouteForm::WithOptions,
        (RTN_THROW, ..) => RouteForm::Throw,
        _ => RouteForm::Other,
    };
    let entry = |hop: Option<&Hop>| {
        let interface = hop.and_then(|hop| name_of(hop.index));
        Some(TableEntry {
            route: route.hop_on(hop)?,
            interface,
            protocol,
            form,
            source: route.source,
        })
    };
    match kind == RTN_UNICAST && !route.hops.is_empty() {
        true => route.hops.iter().filter_map(|hop| entry(Some(hop))).collect(),
        false => Vec::from_iter(entry(None)),
    }
}

/// The protocols of the routes through the interface that are this route.
pub fn protocols(socket: &mut Socket, index: u32, route: &PlainRoute) -> Result<Vec<u8>, Failure> {
    let is_it = |own: &Route| {
        own.hops.iter().any(|hop| hop.index == index && own.hop_on(Some(hop)) == Some(*route))
    };
    let destination = octets(route.to.addr());
    // The kernel lists all routes of the interface, and most need not be parsed.
    socket.dump_filtered(&query_through(family(route.to.addr()), index), |body| {
        if Attributes::after(body, RTMSG_LENGTH).get(RTA_DST).is_some_and(|own| own != destination)
        {
            return None;
        }
        parse(body).filter(is_it).map(|own| own.header[5])
    })
}

/// One that is to be alone fails if the table has a route with its destination and metric.
pub fn add(
    socket: &mut Socket,
    index: u32,
    route: &PlainRoute,
    place: RoutePlace,
) -> Result<(), Failure> {
    let place = match place {
        RoutePlace::Alone => NLM_F_EXCL,
        RoutePlace::First => 0,
        RoutePlace::Later => NLM_F_APPEND,
    };
    socket.request(&message(RTM_NEWROUTE, NLM_F_CREATE | place, index, route))
}

/// Only one that rdmactl added.
pub fn delete(socket: &mut Socket, index: u32, route: &PlainRoute) -> Result<(), Failure> {
    socket.request(&message(RTM_DELROUTE, 0, index, route))
}

fn message(kind: u16, flags: u16, index: u32, route: &PlainRoute) -> Message {
    let PlainRoute { to, via, table, metric } = *route;
    let scope = if via.is_some() { RT_SCOPE_UNIVERSE } else { RT_SCOPE_LINK };
    let mut header = [0; RTMSG_LENGTH];
    (header[0], header[1]) = (family(to.addr()), to.prefix_len());
    header[4..8].copy_from_slice(&[RT_TABLE_UNSPEC, OWN_PROTOCOL, scope, RTN_UNICAST]);
    Message::new(kind, flags, &header)
        .bytes(RTA_DST, &octets(to.addr()))
        .optional(RTA_GATEWAY, via.map(octets).as_deref())
        .u32(RTA_OIF, index)
        .u32(RTA_TABLE, table)
        .u32(RTA_PRIORITY, metric)
}
