//! Links and addresses. The numbers are from linux/rtnetlink.h, if_link.h and if_addr.h.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::errno::Errno;

use super::{Attributes, Message, Socket, field, flags, number, string};
use crate::model::{Address, Failure, Interface, InterfaceName, Seen};

const GET_LINK: u16 = 18;
const SET_LINK: u16 = 19;
const NEW_ADDRESS: u16 = 20;
const DELETE_ADDRESS: u16 = 21;
const GET_ADDRESS: u16 = 22;

mod link {
    pub const HEADER_LENGTH: usize = 16;
    pub const ADDRESS: u16 = 1;
    pub const NAME: u16 = 3;
    pub const MTU: u16 = 4;
    pub const LOWER: u16 = 5;
    pub const MASTER: u16 = 10;
    pub const INFO: u16 = 18;
    pub const INFO_KIND: u16 = 1;
    pub const EXTENSION_MASK: u16 = 29;
    pub const SKIP_STATISTICS: u32 = 1 << 3;
    pub const LOWER_NAMESPACE: u16 = 37;
    pub const MIN_MTU: u16 = 50;
    pub const MAX_MTU: u16 = 51;
    pub const PROPERTIES: u16 = 52;
    pub const PERMANENT_ADDRESS: u16 = 54;
    pub const UP: u32 = 1;
    pub const LOWER_UP: u32 = 1 << 16;
}

mod address {
    pub const HEADER_LENGTH: usize = 8;
    pub const ADDRESS: u16 = 1;
    pub const LOCAL: u16 = 2;
    pub const FLAGS: u16 = 8;
    pub const PROTOCOL: u16 = 11;
    /// IFAPROT_KERNEL_LO, _RA and _LL.
    pub const KERNEL_PROTOCOLS: std::ops::RangeInclusive<u8> = 1..=3;
    pub const TEMPORARY: u32 = 0x1;
    pub const PERMANENT: u32 = 0x80;
    /// NODAD, HOMEADDRESS, MANAGETEMPADDR and NOPREFIXROUTE: those that a user sets.
    pub const SETTABLE: u32 = 0x2 | 0x10 | 0x100 | 0x200;
}

/// An interface, with its neighbours still named by index.
pub struct Link {
    pub name: InterfaceName,
    pub index: u32,
    pub lower: Option<u32>,
    pub master: Option<u32>,
    pub interface: Interface,
}

pub fn links(socket: &mut Socket) -> Result<Vec<Link>, Failure> {
    socket.dump(&link_query(), parse_link)
}

pub fn link(socket: &mut Socket, name: &InterfaceName) -> Result<Option<Link>, Failure> {
    match socket.get(&link_query().string(link::NAME, name), parse_link) {
        Err(failure) if failure.is(Errno::ENODEV) => Ok(None),
        result => result.map(Some),
    }
}

/// The kernel sets the MTU first.
pub fn set_link(
    socket: &mut Socket,
    name: &InterfaceName,
    mtu: Option<u32>,
    up: Option<bool>,
) -> Result<(), Failure> {
    let mut header = [0; link::HEADER_LENGTH];
    header[8..12].copy_from_slice(&u32::from(up == Some(true)).to_ne_bytes());
    header[12..].copy_from_slice(&u32::from(up.is_some()).to_ne_bytes());
    let mut message = Message::new(SET_LINK, 0, &header).string(link::NAME, name);
    if let Some(mtu) = mtu {
        message = message.u32(link::MTU, mtu);
    }
    socket.request(&message)
}

/// Every address, with the index of its interface.
pub fn addresses(socket: &mut Socket) -> Result<Vec<(u32, Address)>, Failure> {
    socket.dump(&Message::new(GET_ADDRESS, 0, &[0; address::HEADER_LENGTH]), parse_address)
}

pub fn add_address(
    socket: &mut Socket,
    index: u32,
    network: IpNet,
    address_flags: u32,
) -> Result<(), Failure> {
    let message =
        address_message(NEW_ADDRESS, flags::NLM_F_CREATE | flags::NLM_F_EXCL, index, network);
    socket.request(&message.u32(address::FLAGS, address_flags))
}

pub fn delete_address(socket: &mut Socket, index: u32, network: IpNet) -> Result<(), Failure> {
    socket.request(&address_message(DELETE_ADDRESS, 0, index, network))
}

fn link_query() -> Message {
    Message::new(GET_LINK, 0, &[0; link::HEADER_LENGTH])
        .u32(link::EXTENSION_MASK, link::SKIP_STATISTICS)
}

fn address_message(kind: u16, flags: u16, index: u32, network: IpNet) -> Message {
    use nix::libc::{AF_INET, AF_INET6, RT_SCOPE_HOST};
    let (family, octets) = match network.addr() {
        IpAddr::V4(address) => (AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (AF_INET6, address.octets().to_vec()),
    };
    let scope = if network.addr().is_loopback() { RT_SCOPE_HOST } else { 0 };
    let header = [[family as u8, network.prefix_len(), 0, scope], index.to_ne_bytes()].concat();
    Message::new(kind, flags, &header)
        .bytes(address::LOCAL, &octets)
        .bytes(address::ADDRESS, &octets)
}

pub fn parse_link(body: &[u8]) -> Option<Link> {
    let index = u32::from_ne_bytes(field(body, 4)?);
    let link_flags = u32::from_ne_bytes(field(body, 8)?);
    let mut interface = Interface {
        index: Some(index),
        link_type: field(body, 2).map(u16::from_ne_bytes),
        up: Seen::Is(link_flags & link::UP != 0),
        carrier: Some(link_flags & link::LOWER_UP != 0),
        ..Interface::default()
    };
    let (mut name, mut lower, mut master, mut current, mut permanent) =
        (None, None, None, None, None);
    let mut lower_is_foreign = false;
    for (kind, value) in Attributes::after(body, link::HEADER_LENGTH) {
        match kind {
            link::NAME => name = string(value),
            link::ADDRESS => current = Some(value),
            link::PERMANENT_ADDRESS => permanent = Some(value),
            link::MTU => interface.mtu = number(value).map_or(Seen::Absent, Seen::Is),
            link::MIN_MTU => interface.min_mtu = number(value),
            link::MAX_MTU => interface.max_mtu = number(value).filter(|&limit| limit != 0),
            link::LOWER => lower = number(value),
            link::LOWER_NAMESPACE => lower_is_foreign = true,
            link::MASTER => master = number(value),
            link::INFO => {
                interface.kind = Attributes(value).string(link::INFO_KIND).map(str::to_owned)
            }
            link::PROPERTIES => {
                let names = Attributes(value).into_iter().filter_map(|(_, name)| string(name));
                interface.alternative_names = names.map(str::to_owned).collect();
            }
            _ => {}
        }
    }
    interface.mac = permanent.or(current).map(hardware_address);
    let lower = lower.filter(|&lower| lower != index && !lower_is_foreign);
    Some(Link { name: name?.parse().ok()?, index, lower, master, interface })
}

fn hardware_address(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from_digit(value.into(), 16).unwrap_or('0');
    bytes.iter().flat_map(|byte| [':', digit(byte >> 4), digit(byte & 15)]).skip(1).collect()
}

pub fn parse_address(body: &[u8]) -> Option<(u32, Address)> {
    let attributes = Attributes::after(body, address::HEADER_LENGTH);
    let octets = attributes.get(address::LOCAL).or(attributes.get(address::ADDRESS))?;
    let ip = super::ip_address(octets)?;
    let address_flags = attributes.u32(address::FLAGS).unwrap_or(u32::from(*body.get(2)?));
    let protocol = attributes.get(address::PROTOCOL).and_then(|value| value.first());
    let configured = match ip {
        IpAddr::V4(_) => true,
        // Before Linux 5.18 nothing marks the kernel's own, so go by their looks too.
        IpAddr::V6(ip) => {
            let automatic = protocol
                .is_some_and(|protocol| address::KERNEL_PROTOCOLS.contains(protocol))
                || address_flags & (address::PERMANENT | address::TEMPORARY) != address::PERMANENT
                || ip.is_loopback()
                || (ip.is_unicast_link_local() && ip.octets()[11..13] == [0xff, 0xfe]);
            !automatic
        }
    };
    let network = IpNet::new(ip, *body.get(1)?).ok()?;
    let index = u32::from_ne_bytes(field(body, 4)?);
    Some((index, Address { network, configured, flags: address_flags & address::SETTABLE }))
}
