//! ethtool's netlink. Each setting names its own messages, from linux/ethtool_netlink.h.

use nix::errno::Errno;

use super::{Attributes, Family, Message, Socket, generic};
use crate::model::{Failure, InterfaceName, Seen};
use crate::sys::Host;

/// Every message has its header under this number, as `ETHTOOL_A_RINGS_HEADER` is.
const ETHTOOL_A_HEADER: u16 = 1;
const ETHTOOL_A_HEADER_DEV_NAME: u16 = 2;
const ETHTOOL_A_BITSET_NOMASK: u16 = 1;
const ETHTOOL_A_BITSET_BITS: u16 = 3;
const ETHTOOL_A_BITSET_BITS_BIT: u16 = 1;
const ETHTOOL_A_BITSET_BIT_NAME: u16 = 2;
const ETHTOOL_A_BITSET_BIT_VALUE: u16 = 3;

pub const TOO_OLD: &str = "this kernel has no ethtool netlink, which came with Linux 5.7";

/// Absent where the driver lacks the setting.
pub fn get<T>(
    host: &Host,
    interface: &InterfaceName,
    command: u8,
    parse: impl Fn(Attributes<'_>) -> T,
) -> Seen<T> {
    let reply = host.ethtool(|Ethtool { socket, family }| {
        let query = message(*family, command, interface);
        socket.get(&query, |body| Some(parse(generic::attributes(body))))
    });
    match reply {
        Err(failure) if failure.is(Errno::EOPNOTSUPP) => Seen::Absent,
        reply => reply.into(),
    }
}

pub fn set(
    host: &Host,
    interface: &InterfaceName,
    command: u8,
    fill: impl FnOnce(Message) -> Message,
) -> Result<(), Failure> {
    host.ethtool(|Ethtool { socket, family }| {
        socket.request(&fill(message(*family, command, interface)))
    })
}

/// The named bits of a bit set, in the kernel's order.
pub fn bits(set: Attributes<'_>) -> Vec<(String, bool)> {
    let lists_only_those_set = set.get(ETHTOOL_A_BITSET_NOMASK).is_some();
    let bit = |(_, bit)| {
        let name =
            Attributes(bit).string(ETHTOOL_A_BITSET_BIT_NAME).filter(|own| !own.is_empty())?;
        let is_set =
            lists_only_those_set || Attributes(bit).get(ETHTOOL_A_BITSET_BIT_VALUE).is_some();
        Some((name.to_owned(), is_set))
    };
    set.nest(ETHTOOL_A_BITSET_BITS).into_iter().filter_map(bit).collect()
}

/// Adds a bit set that changes only these bits. With `NOMASK` it would clear all the others.
pub fn with_bits<'a>(
    message: Message,
    kind: u16,
    bits: impl IntoIterator<Item = (&'a String, &'a bool)>,
) -> Message {
    let add = |list: Message, (name, &is_set): (&String, &bool)| {
        list.nest(ETHTOOL_A_BITSET_BITS_BIT, |bit| {
            bit.string(ETHTOOL_A_BITSET_BIT_NAME, name)
                .optional(ETHTOOL_A_BITSET_BIT_VALUE, is_set.then_some(&[]))
        })
    };
    message
        .nest(kind, |set| set.nest(ETHTOOL_A_BITSET_BITS, |list| bits.into_iter().fold(list, add)))
}

fn message(family: u16, command: u8, interface: &InterfaceName) -> Message {
    generic::message(family, command)
        .nest(ETHTOOL_A_HEADER, |header| header.string(ETHTOOL_A_HEADER_DEV_NAME, interface))
}

pub struct Ethtool {
    socket: Socket,
    family: u16,
}

impl Ethtool {
    pub fn open() -> Result<Self, Failure> {
        let mut socket = Socket::open(Family::Generic)?;
        let family =
            generic::family(&mut socket, "ethtool")?.ok_or_else(|| Failure::new(TOO_OLD))?;
        Ok(Self { socket, family })
    }
}
