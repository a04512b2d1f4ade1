//! Addresses, through route netlink.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use linux_raw_sys::netlink::{
    self as raw, IFA_F_DEPRECATED, IFA_F_HOMEADDRESS, IFA_F_MANAGETEMPADDR, IFA_F_MCAUTOJOIN,
    IFA_F_NODAD, IFA_F_NOPREFIXROUTE, IFA_F_STABLE_PRIVACY, IFA_F_TEMPORARY,
};
use nix::libc::RT_SCOPE_HOST;
use nix::sys::utsname::uname;

use super::flags::{NLM_F_CREATE, NLM_F_REPLACE};
use super::link::Link;
use super::{Attributes, Message, Socket, family, field, ip_address, octets, uapi};
use crate::model::{Address, Failure, Interface};
use crate::sys::clock;

uapi!(u16: RTM_NEWADDR, RTM_DELADDR, RTM_GETADDR);
uapi!(u16: IFA_ADDRESS, IFA_LOCAL, IFA_LABEL, IFA_BROADCAST, IFA_CACHEINFO, IFA_FLAGS);
uapi!(u16: IFA_RT_PRIORITY, IFA_PROTO);
uapi!(u8: IFAPROT_KERNEL_LO, IFAPROT_KERNEL_RA, IFAPROT_KERNEL_LL);
const IFADDRMSG_LENGTH: usize = size_of::<raw::ifaddrmsg>();
const INFINITY_LIFE_TIME: u32 = u32::MAX;
/// The flags that a user sets.
const SETTABLE: u32 =
    IFA_F_NODAD | IFA_F_HOMEADDRESS | IFA_F_MANAGETEMPADDR | IFA_F_NOPREFIXROUTE | IFA_F_MCAUTOJOIN;

/// It came with Linux 5.18.
static HAS_IFA_PROTO: LazyLock<bool> = LazyLock::new(|| {
    let release =
        uname().map(|own| own.release().to_string_lossy().into_owned()).unwrap_or_default();
    let numbers: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
    numbers >= vec![5, 18]
});

/// Every address, with the index of its interface.
pub fn list(socket: &mut Socket) -> Result<Vec<(u32, Address)>, Failure> {
    socket.dump(&Message::new(RTM_GETADDR, 0, &[0; IFADDRMSG_LENGTH]), parse)
}

/// The oldest IPv4 address comes first, and the newest IPv6 address.
pub fn of_interface(socket: &mut Socket, index: u32) -> Result<Vec<Address>, Failure> {
    let query = Message::new(RTM_GETADDR, 0, &[[0; 4], index.to_ne_bytes()].concat());
    socket.dump_filtered(&query, |body| parse(body).filter(|own| own.0 == index).map(|own| own.1))
}

/// The same, after `mark_if_derived`.
pub fn of_link(socket: &mut Socket, link: &Link) -> Result<Vec<Address>, Failure> {
    let mut addresses = of_interface(socket, link.index)?;
    addresses.iter_mut().for_each(|own| mark_if_derived(own, &link.interface));
    Ok(addresses)
}

/// Before Linux 5.18, only its likeness to the hardware address marks the link-local address that
/// the kernel gives to an IPoIB interface or an ipvlan.
pub fn mark_if_derived(address: &mut Address, interface: &Interface) {
    let (IpAddr::V6(ip), Some(mac)) = (address.network.addr(), &interface.mac) else { return };
    if !ip.is_unicast_link_local() {
        return;
    }
    let identifier = ip.to_bits() as u64;
    let bytes_from =
        |first| u64::from_str_radix(&mac.split(':').skip(first).collect::<String>(), 16);
    let is_derived = match interface.ipoib_mode {
        Some(_) => bytes_from(12).is_ok_and(|guid| guid | 2 << 56 == identifier),
        // Its `dev_id` stands in the middle.
        None => {
            interface.is_ipvlan()
                && bytes_from(0) == Ok(identifier >> 40 << 24 | identifier & 0xff_ffff)
        }
    };
    if is_derived {
        (address.configured, address.leased) = (false, false);
    }
}

/// Where the interface has the address already, this gives it the lifetime.
pub fn add(socket: &mut Socket, index: u32, address: &Address) -> Result<(), Failure> {
    let now = clock::since_boot().as_secs();
    let left = |until: Option<u64>| {
        let seconds = until.map(|until| until.saturating_sub(now));
        seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(INFINITY_LIFE_TIME)
    };
    let valid = left(address.valid_until).max(1);
    let lifetimes = [left(address.preferred_until).min(valid), valid, 0, 0].map(u32::to_ne_bytes);
    let label = address.label.as_ref().map(|label| format!("{label}\0"));
    let message = message(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, index, address)
        .u32(IFA_FLAGS, address.flags)
        .bytes(IFA_CACHEINFO, &lifetimes.concat())
        .optional(IFA_BROADCAST, address.broadcast.map(octets).as_deref())
        .optional(IFA_LABEL, label.as_ref().map(String::as_bytes))
        .optional(IFA_PROTO, address.protocol.as_ref().map(std::slice::from_ref))
        .optional_u32(IFA_RT_PRIORITY, address.metric);
    socket.request(&message)
}

pub fn delete(socket: &mut Socket, index: u32, address: &Address) -> Result<(), Failure> {
    socket.request(&message(RTM_DELADDR, 0, index, address))
}

pub fn has_prefix_route(address: &Address) -> bool {
    address.flags & IFA_F_NOPREFIXROUTE == 0
}

fn message(kind: u16, flags: u16, index: u32, address: &Address) -> Message {
    let (ip, prefix) = (address.network.addr(), address.network.prefix_len());
    let scope = address.scope.unwrap_or(if ip.is_loopback() { RT_SCOPE_HOST } else { 0 });
    Message::new(kind, flags, &[[family(ip), prefix, 0, scope], index.to_ne_bytes()].concat())
        .bytes(IFA_LOCAL, &octets(ip))
        .bytes(IFA_ADDRESS, &octets(address.peer.unwrap_or(ip)))
}

pub fn parse(body: &[u8]) -> Option<(u32, Address)> {
    let [_, prefix, short_flags, scope] = field(body, 0)?;
    let attributes = Attributes::after(body, IFADDRMSG_LENGTH);
    let ip_in = |kind| attributes.get(kind).and_then(ip_address);
    let ip = ip_in(IFA_LOCAL).or(ip_in(IFA_ADDRESS))?;
    let flags = attributes.u32(IFA_FLAGS).unwrap_or(short_flags.into());
    let protocol = attributes.get(IFA_PROTO).and_then(|value| value.first().copied());
    let until = |offset| {
        let seconds = u32::from_ne_bytes(field(attributes.get(IFA_CACHEINFO)?, offset)?);
        (seconds != INFINITY_LIFE_TIME).then(|| clock::since_boot().as_secs() + u64::from(seconds))
    };
    // Where no protocol marks the kernel's own, go by their looks.
    let is_kernels = matches!(ip, IpAddr::V6(ip)
        if matches!(protocol, Some(IFAPROT_KERNEL_LO | IFAPROT_KERNEL_RA | IFAPROT_KERNEL_LL))
            || flags & (IFA_F_TEMPORARY | IFA_F_STABLE_PRIVACY) != 0
            || ip.is_loopback()
            || (!*HAS_IFA_PROTO && ip.is_unicast_link_local() && ip.octets()[11..13] == [0xff, 0xfe]));
    let valid_until = until(4);
    let address = Address {
        network: IpNet::new(ip, prefix).ok()?,
        configured: !is_kernels && valid_until.is_none(),
        leased: !is_kernels && valid_until.is_some(),
        flags: flags & SETTABLE,
        peer: ip_in(IFA_ADDRESS).filter(|&peer| peer != ip),
        broadcast: ip_in(IFA_BROADCAST),
        label: attributes.string(IFA_LABEL).map(str::to_owned),
        metric: attributes.u32(IFA_RT_PRIORITY),
        scope: (scope != 0).then_some(scope),
        protocol,
        valid_until,
        preferred_until: if flags & IFA_F_DEPRECATED == 0 { until(0) } else { Some(0) },
    };
    Some((u32::from_ne_bytes(field(body, 4)?), address))
}
