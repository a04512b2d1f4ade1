//! Saving the routes that the kernel drops with a link, and putting them back.

use serde::{Deserialize, Serialize};

use super::{Attributes, Message, Socket, flags, ip_address};
use crate::model::Failure;

const NEW_ROUTE: u16 = 24;
const GET_ROUTE: u16 = 26;
const HEADER_LENGTH: usize = 12;
const DESTINATION: u16 = 1;
const OUTPUT: u16 = 4;
const GATEWAY: u16 = 5;
const CACHE_INFO: u16 = 12;
/// RTPROT_REDIRECT, _KERNEL and _RA: these come back by themselves.
const AUTOMATIC: [u8; 3] = [1, 2, 9];
/// RTNH_F_ONLINK, the only flag that a user sets.
const ON_LINK: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Route {
    /// Like `0.0.0.0/0 via 192.0.2.254`.
    pub description: String,
    pub is_ipv6: bool,
    /// The kernel's own message, less what varies; it takes that back as it gave it.
    header: [u8; HEADER_LENGTH],
    attributes: Vec<(u16, Vec<u8>)>,
}

/// The routes that someone added, with the index of their interface. Those without a gateway come
/// first, as the others may rest on them.
pub fn configured(socket: &mut Socket) -> Result<Vec<(u32, Route)>, Failure> {
    let mut routes = socket.dump(&Message::new(GET_ROUTE, 0, &[0; HEADER_LENGTH]), parse)?;
    routes.sort_by_key(|(_, route)| route.attributes.iter().any(|(kind, _)| *kind == GATEWAY));
    Ok(routes)
}

pub fn add(socket: &mut Socket, route: &Route) -> Result<(), Failure> {
    let message = Message::new(NEW_ROUTE, flags::NLM_F_CREATE, &route.header);
    socket.request(
        &route
            .attributes
            .iter()
            .fold(message, |message, (kind, value)| message.bytes(*kind, value)),
    )
}

pub fn parse(body: &[u8]) -> Option<(u32, Route)> {
    let mut header: [u8; HEADER_LENGTH] = super::field(body, 0)?;
    let [family, prefix, _, _, _, protocol, ..] = header;
    let is_ipv6 = i32::from(family) == nix::libc::AF_INET6;
    if AUTOMATIC.contains(&protocol) || !(is_ipv6 || i32::from(family) == nix::libc::AF_INET) {
        return None;
    }
    let route_flags = u32::from_ne_bytes(super::field(body, 8)?) & ON_LINK;
    header[8..].copy_from_slice(&route_flags.to_ne_bytes());
    let attributes = Attributes::after(body, HEADER_LENGTH);
    let address = |kind| attributes.get(kind).and_then(ip_address);
    let destination =
        address(DESTINATION).map_or("default".to_owned(), |address| format!("{address}/{prefix}"));
    let via = address(GATEWAY).map(|gateway| format!(" via {gateway}")).unwrap_or_default();
    let kept = attributes.into_iter().filter(|(kind, _)| *kind != CACHE_INFO);
    let kept = kept.map(|(kind, value)| (kind, value.to_vec())).collect();
    Some((
        attributes.u32(OUTPUT)?,
        Route { description: destination + &via, is_ipv6, header, attributes: kept },
    ))
}
