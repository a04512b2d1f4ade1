//! Links, through route netlink.

use linux_raw_sys::netlink::{self as raw, RTEXT_FILTER_SKIP_STATS};
use nix::errno::Errno;
use nix::libc::{AF_INET6, ETH_P_8021AD, IFF_LOWER_UP, IFF_NOARP, IFF_RUNNING, IFF_UP};
use serde::{Deserialize, Serialize};

use super::flags::{NLM_F_CREATE, NLM_F_EXCL};
use super::{Attributes, Message, Socket, field, number, string, uapi};
use crate::model::{Failure, Interface, InterfaceName, IpVersion, IpoibMode, LinkLocal, Seen, Tag};

uapi!(u16: IFLA_TXQLEN, IFLA_IFALIAS, RTM_DELLINK, IFLA_VLAN_ID, IFLA_VLAN_PROTOCOL, IFLA_IPOIB_PKEY);
uapi!(u16: RTM_NEWLINK, RTM_GETLINK, RTM_SETLINK, RTM_GETNSID, IFLA_NET_NS_FD);
uapi!(u16: IFLA_ADDRESS, IFLA_IFNAME, IFLA_MTU, IFLA_LINK, IFLA_MASTER, IFLA_LINKINFO, IFLA_GROUP);
uapi!(u16: IFLA_EXT_MASK, IFLA_LINK_NETNSID, IFLA_MIN_MTU, IFLA_MAX_MTU, IFLA_PROP_LIST);
uapi!(u16: IFLA_PERM_ADDRESS, IFLA_INFO_KIND, IFLA_INFO_DATA, IFLA_VXLAN_LINK);
uapi!(u16: IFLA_MACVLAN_MODE, IFLA_MACVLAN_FLAGS, IFLA_VLAN_FLAGS, IFLA_IPOIB_MODE);
uapi!(u16: IPOIB_MODE_CONNECTED, IFLA_AF_SPEC, IFLA_INET6_CONF, IFLA_INET6_TOKEN, IFLA_VXLAN_GROUP6, IFLA_VXLAN_LOCAL6);
uapi!(u16: IFLA_INET6_FLAGS, IFLA_OPERSTATE);
const IF_OPER_TESTING: u8 = 4;
const IF_OPER_DORMANT: u8 = 5;
const IN6_ADDR_GEN_MODE_EUI64: u32 = 0;
const IN6_ADDR_GEN_MODE_NONE: u32 = 1;
const IF_READY: u32 = 0x8000_0000;
const DEVCONF_MTU6: usize = 2;
const DEVCONF_DISABLE_IPV6: usize = 26;
const DEVCONF_ADDR_GEN_MODE: usize = 47;
/// The only flag that a new VLAN has.
const VLAN_FLAG_REORDER_HDR: u32 = 1;
const NETNSA_NSID: u16 = 1;
const NETNSA_FD: u16 = 3;
pub(super) const IFINFOMSG_LENGTH: usize = size_of::<raw::ifinfomsg>();

/// An interface, with its neighbours still named by index.
pub struct Link {
    pub name: InterfaceName,
    pub index: u32,
    /// `IFLA_LINK`: its parent or its peer.
    pub lower: Option<u32>,
    /// The id of the namespace that `lower` is in, unless that is its own.
    pub lower_namespace: Option<u32>,
    pub master: Option<u32>,
    /// It has a carrier, and the kernel has yet to act on that.
    pub is_starting: bool,
    /// It passes traffic. A dormant link, as during 802.1X, is neither starting nor running.
    pub is_running: bool,
    pub is_noarp: bool,
    /// None where IPv6 is off.
    pub ipv6: Option<Ipv6>,
    /// The address that it has now, if its hardware does not give it that.
    pub chosen_address: Option<Vec<u8>>,
    pub address: Option<Vec<u8>>,
    pub definition: Definition,
    pub interface: Interface,
}

#[derive(Clone, Copy)]
pub struct Ipv6 {
    /// It has had a carrier since it came up.
    pub is_ready: bool,
    pub addr_gen_mode: AddrGenMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddrGenMode {
    Eui64,
    None,
    /// From a secret that was set, or a random one.
    StablePrivacy,
}

/// What it takes to add a VLAN, a macvlan or the like to its parent again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    kind: String,
    /// `IFLA_INFO_DATA`.
    data: Vec<(u16, Vec<u8>)>,
    group: u32,
    /// A macvlan has one of its own, and a VLAN may have.
    pub address: Option<Vec<u8>>,
    /// Its queue's length and its alias.
    #[serde(default)]
    others: Vec<(u16, Vec<u8>)>,
}

impl From<Tag> for Definition {
    fn from(tag: Tag) -> Self {
        let native = |kind, value: u16| (kind, value.to_ne_bytes().to_vec());
        let data = match tag {
            Tag::VlanId(id) => vec![native(IFLA_VLAN_ID, id)],
            Tag::ServiceVlanId(id) => {
                vec![
                    native(IFLA_VLAN_ID, id),
                    native(IFLA_VLAN_PROTOCOL, (ETH_P_8021AD as u16).to_be()),
                ]
            }
            Tag::Pkey(key) => vec![native(IFLA_IPOIB_PKEY, key)],
        };
        Self { kind: tag.kind().to_owned(), data, ..Self::default() }
    }
}

pub fn list(socket: &mut Socket) -> Result<Vec<Link>, Failure> {
    socket.dump(&query(), parse)
}

/// The members of a bond, or the ports of a bridge.
pub fn members(socket: &mut Socket, master: u32) -> Result<Vec<Link>, Failure> {
    socket.dump_filtered(&query().u32(IFLA_MASTER, master), parse)
}

/// The indices of the links that `ip token` has given a token. Older kernels list that only along
/// with the statistics.
pub fn with_ipv6_token(socket: &mut Socket) -> Result<Vec<u32>, Failure> {
    socket.dump(&Message::new(RTM_GETLINK, 0, &[0; IFINFOMSG_LENGTH]), |body| {
        let families = Attributes::after(body, IFINFOMSG_LENGTH).nest(IFLA_AF_SPEC);
        let token = families.nest(AF_INET6 as u16).get(IFLA_INET6_TOKEN)?;
        token.iter().any(|&byte| byte != 0).then_some(u32::from_ne_bytes(field(body, 4)?))
    })
}

pub fn get(socket: &mut Socket, name: &str) -> Result<Option<Link>, Failure> {
    match socket.get(&query().string(IFLA_IFNAME, name), parse) {
        Err(failure) if failure.is(Errno::ENODEV) => Ok(None),
        result => result.map(Some),
    }
}

pub fn at_index(socket: &mut Socket, index: u32) -> Result<Link, Failure> {
    socket.get(&Message::new(RTM_GETLINK, 0, &header_of(index)), parse)
}

pub fn require(socket: &mut Socket, name: &InterfaceName) -> Result<Link, Failure> {
    get(socket, name)?.ok_or_else(|| Failure::new(format!("{name} no longer exists")))
}

/// The kernel sets the MTU first.
pub fn set(
    socket: &mut Socket,
    name: &InterfaceName,
    mtu: Option<u32>,
    up: Option<bool>,
) -> Result<(), Failure> {
    socket.request(&change_flag(name, IFF_UP, up).optional_u32(IFLA_MTU, mtu))
}

pub fn set_noarp(socket: &mut Socket, name: &InterfaceName, is_set: bool) -> Result<(), Failure> {
    socket.request(&change_flag(name, IFF_NOARP, Some(is_set)))
}

pub fn set_master(socket: &mut Socket, index: u32, master: u32) -> Result<(), Failure> {
    socket.request(&change(index).u32(IFLA_MASTER, master))
}

pub fn set_address(socket: &mut Socket, index: u32, address: &[u8]) -> Result<(), Failure> {
    socket.request(&change(index).bytes(IFLA_ADDRESS, address))
}

pub fn set_ipoib_mode(socket: &mut Socket, index: u32, mode: IpoibMode) -> Result<(), Failure> {
    let mode = u16::from(mode == IpoibMode::Connected).to_ne_bytes();
    socket.request(&Message::new(RTM_NEWLINK, 0, &header_of(index)).nest(IFLA_LINKINFO, |info| {
        info.string(IFLA_INFO_KIND, "ipoib")
            .nest(IFLA_INFO_DATA, |data| data.bytes(IFLA_IPOIB_MODE, &mode))
    }))
}

pub fn rename(socket: &mut Socket, index: u32, name: &InterfaceName) -> Result<(), Failure> {
    socket.request(&change(index).string(IFLA_IFNAME, name))
}

/// `name` may hold `%d`, for the first free number.
pub fn move_to(socket: &mut Socket, index: u32, namespace: u32, name: &str) -> Result<(), Failure> {
    socket.request(&change(index).u32(IFLA_NET_NS_FD, namespace).string(IFLA_IFNAME, name))
}

pub fn add(
    socket: &mut Socket,
    name: &InterfaceName,
    parent: u32,
    Definition { kind, data, group, address, others }: &Definition,
) -> Result<(), Failure> {
    let message = Message::new(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &[0; IFINFOMSG_LENGTH]);
    let message = message.string(IFLA_IFNAME, name).u32(IFLA_LINK, parent).u32(IFLA_GROUP, *group);
    socket.request(
        &message.optional(IFLA_ADDRESS, address.as_deref()).nest(IFLA_LINKINFO, |info| {
            info.string(IFLA_INFO_KIND, kind).nest(IFLA_INFO_DATA, |nest| nest.all(data))
        }),
    )?;
    if others.is_empty() {
        return Ok(());
    }
    socket.request(
        &Message::new(RTM_SETLINK, 0, &[0; IFINFOMSG_LENGTH]).string(IFLA_IFNAME, name).all(others),
    )
}

pub fn delete(socket: &mut Socket, index: u32) -> Result<(), Failure> {
    socket.request(&Message::new(RTM_DELLINK, 0, &header_of(index)))
}

/// The id by which the socket's namespace knows the one that is open as `descriptor`.
pub fn namespace_id(socket: &mut Socket, descriptor: u32) -> Result<u32, Failure> {
    let query = Message::new(RTM_GETNSID, 0, &[0; 4]).u32(NETNSA_FD, descriptor);
    socket.get(&query, |body| Attributes::after(body, 4).u32(NETNSA_NSID))
}

fn query() -> Message {
    Message::new(RTM_GETLINK, 0, &[0; IFINFOMSG_LENGTH]).u32(IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS)
}

fn change(index: u32) -> Message {
    Message::new(RTM_SETLINK, 0, &header_of(index))
}

fn change_flag(name: &InterfaceName, flag: i32, is_set: Option<bool>) -> Message {
    let mut header = [0; IFINFOMSG_LENGTH];
    header[8..12].copy_from_slice(&(flag * i32::from(is_set == Some(true))).to_ne_bytes());
    header[12..].copy_from_slice(&(flag * i32::from(is_set.is_some())).to_ne_bytes());
    Message::new(RTM_SETLINK, 0, &header).string(IFLA_IFNAME, name)
}

fn header_of(index: u32) -> [u8; IFINFOMSG_LENGTH] {
    let mut header = [0; IFINFOMSG_LENGTH];
    header[4..8].copy_from_slice(&index.to_ne_bytes());
    header
}

pub fn parse(body: &[u8]) -> Option<Link> {
    let index = u32::from_ne_bytes(field(body, 4)?);
    let flags = i32::from_ne_bytes(field(body, 8)?);
    let mut interface = Interface {
        index: Some(index),
        link_type: field(body, 2).map(u16::from_ne_bytes),
        up: Seen::Is(flags & IFF_UP != 0),
        carrier: Some(flags & IFF_LOWER_UP != 0),
        ..Interface::default()
    };
    let (mut name, mut lower, mut lower_namespace, mut master) = (None, None, None, None);
    let (mut current, mut permanent, mut data) = (None, None, Attributes::default());
    let (mut definition, mut ipv6, mut is_held_back) = (Definition::default(), None, false);
    for (kind, value) in Attributes::after(body, IFINFOMSG_LENGTH) {
        match kind {
            IFLA_IFNAME => name = string(value),
            IFLA_ADDRESS => current = Some(value),
            IFLA_PERM_ADDRESS => permanent = Some(value),
            IFLA_MTU => interface.mtu = number(value).map_or(Seen::Absent, Seen::Is),
            IFLA_MIN_MTU => interface.min_mtu = number(value),
            IFLA_MAX_MTU => interface.max_mtu = number(value).filter(|&limit| limit != 0),
            IFLA_LINK => lower = number(value),
            IFLA_LINK_NETNSID => lower_namespace = number(value),
            IFLA_MASTER => master = number(value),
            IFLA_OPERSTATE => is_held_back = matches!(value, [IF_OPER_TESTING | IF_OPER_DORMANT]),
            IFLA_GROUP => definition.group = number(value).unwrap_or_default(),
            IFLA_AF_SPEC => ipv6 = Attributes(value).get(AF_INET6 as u16).map(Attributes),
            IFLA_LINKINFO => {
                interface.kind = Attributes(value).string(IFLA_INFO_KIND).map(str::to_owned);
                data = Attributes(value).nest(IFLA_INFO_DATA);
            }
            IFLA_PROP_LIST => {
                let names = Attributes(value).into_iter().filter_map(|(_, name)| string(name));
                interface.alternative_names = names.map(str::to_owned).collect();
            }
            _ => {}
        }
    }
    interface.has_stale_ipv6 =
        ipv6.is_some() && interface.mtu.get().is_some_and(|&mtu| mtu < IpVersion::V6.least_mtu());
    let ipv6_mtu = ipv6.and_then(|own| devconf(own, DEVCONF_MTU6));
    interface.has_stale_ipv6_mtu = interface.mtu.get().is_some_and(|&mtu| ipv6_mtu > Some(mtu));
    interface.lacks_ipv6 =
        ipv6.is_none() && interface.mtu.get().is_some_and(|&mtu| mtu >= IpVersion::V6.least_mtu());
    let ipv6 = ipv6.and_then(parse_ipv6);
    if let Some(own) = ipv6.filter(|own| own.addr_gen_mode != AddrGenMode::None) {
        let is_awaited = flags & (IFF_UP | IFF_LOWER_UP) == IFF_UP;
        interface.link_local = match own.is_ready {
            true => Some(LinkLocal::Given),
            false => is_awaited.then_some(LinkLocal::Awaited),
        };
    }
    interface.mac = permanent.or(current).map(hardware_address);
    if interface.is("vxlan") {
        lower = data.u32(IFLA_VXLAN_LINK);
        interface.is_over_ipv6 =
            data.get(IFLA_VXLAN_GROUP6).or(data.get(IFLA_VXLAN_LOCAL6)).is_some();
    }
    if interface.is("ipoib") {
        let is_connected = data.get(IFLA_IPOIB_MODE) == Some(&IPOIB_MODE_CONNECTED.to_ne_bytes());
        interface.ipoib_mode =
            Some(if is_connected { IpoibMode::Connected } else { IpoibMode::Datagram });
    }
    let short = |kind| Some(u16::from_ne_bytes(field(data.get(kind)?, 0)?));
    interface.tag = match interface.kind.as_deref() {
        Some("vlan") if short(IFLA_VLAN_PROTOCOL) == Some((ETH_P_8021AD as u16).to_be()) => {
            short(IFLA_VLAN_ID).map(Tag::ServiceVlanId)
        }
        Some("vlan") => short(IFLA_VLAN_ID).map(Tag::VlanId),
        Some("ipoib") => short(IFLA_IPOIB_PKEY).map(Tag::Pkey),
        _ => None,
    };
    if let Some(kind) = Interface::STACKED.into_iter().find(|kind| interface.is(kind)) {
        // The kernel refuses a macvlan's other attributes, which are statistics.
        let is_macvlan = kind.starts_with("mac");
        let settable =
            |own: &u16| !is_macvlan || [IFLA_MACVLAN_MODE, IFLA_MACVLAN_FLAGS].contains(own);
        let data = data.into_iter().filter(|(own, _)| settable(own));
        definition.data = data.map(|(own, value)| (own, value.to_vec())).collect();
        // The kernel lists a VLAN's flags only if it has any, and with a mask that it refuses.
        if kind == "vlan" {
            let listed = definition.data.extract_if(.., |(own, _)| *own == IFLA_VLAN_FLAGS).last();
            let set = listed.and_then(|(_, flags)| number(&flags)).unwrap_or_default();
            definition.data.push((
                IFLA_VLAN_FLAGS,
                [set, set | VLAN_FLAG_REORDER_HDR].map(u32::to_ne_bytes).concat(),
            ));
        }
        let others = Attributes::after(body, IFINFOMSG_LENGTH).into_iter();
        let others = others.filter(|(own, _)| [IFLA_TXQLEN, IFLA_IFALIAS].contains(own));
        definition.others = others.map(|(own, value)| (own, value.to_vec())).collect();
        definition.address = if is_macvlan { current.map(<[u8]>::to_vec) } else { None };
        definition.kind = kind.to_owned();
    }
    let is_chosen = permanent.is_some() && current != permanent;
    Some(Link {
        name: name?.parse().ok()?,
        index,
        lower: lower.filter(|&lower| lower != index || lower_namespace.is_some()),
        lower_namespace,
        master,
        is_starting: flags & (IFF_LOWER_UP | IFF_RUNNING) == IFF_LOWER_UP && !is_held_back,
        is_running: flags & (IFF_LOWER_UP | IFF_RUNNING) == IFF_LOWER_UP | IFF_RUNNING,
        is_noarp: flags & IFF_NOARP != 0,
        ipv6,
        chosen_address: if is_chosen { current.map(<[u8]>::to_vec) } else { None },
        address: current.map(<[u8]>::to_vec),
        definition,
        interface,
    })
}

fn parse_ipv6(attributes: Attributes<'_>) -> Option<Ipv6> {
    let addr_gen_mode = match devconf(attributes, DEVCONF_ADDR_GEN_MODE)? {
        IN6_ADDR_GEN_MODE_EUI64 => AddrGenMode::Eui64,
        IN6_ADDR_GEN_MODE_NONE => AddrGenMode::None,
        _ => AddrGenMode::StablePrivacy,
    };
    let is_ready = attributes.u32(IFLA_INET6_FLAGS)? & IF_READY != 0;
    (devconf(attributes, DEVCONF_DISABLE_IPV6)? == 0).then_some(Ipv6 { is_ready, addr_gen_mode })
}

fn devconf(ipv6: Attributes<'_>, index: usize) -> Option<u32> {
    field(ipv6.get(IFLA_INET6_CONF)?, 4 * index).map(u32::from_ne_bytes)
}

pub fn hardware_address(bytes: &[u8]) -> String {
    let digit = |value: u8| char::from_digit(value.into(), 16).unwrap_or('0');
    bytes.iter().flat_map(|byte| [':', digit(byte >> 4), digit(byte & 15)]).skip(1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const IF_OPER_DOWN: u8 = 2;
    const IF_OPER_UP: u8 = 6;

    #[test]
    fn a_dormant_link_is_neither_starting_nor_running() {
        let state = |running: i32, operstate: u8| {
            let mut body = header_of(2).to_vec();
            body[8..12].copy_from_slice(&(IFF_UP | IFF_LOWER_UP | running).to_ne_bytes());
            for (kind, length, value) in
                [(IFLA_IFNAME, 7, *b"d0\0\0"), (IFLA_OPERSTATE, 5, [operstate, 0, 0, 0])]
            {
                body.extend([length, kind].map(u16::to_ne_bytes).concat());
                body.extend(value);
            }
            parse(&body).map(|own| (own.is_starting, own.is_running)).unwrap()
        };
        assert_eq!(state(0, IF_OPER_DOWN), (true, false));
        assert_eq!(state(0, IF_OPER_DORMANT), (false, false));
        assert_eq!(state(0, IF_OPER_TESTING), (false, false));
        assert_eq!(state(IFF_RUNNING, IF_OPER_UP), (false, true));
    }
}
