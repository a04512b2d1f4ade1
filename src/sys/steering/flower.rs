//! Requests about flower filters. The numbers are from linux/rtnetlink.h, pkt_cls.h and tc_gact.h.

use super::field::{Field, SCTP, TCP};
use super::filter::serial_of;
use super::{Direction, Edit, Filter, Hook, Key, Mark, Match, Offload, Term, Verdict};
use crate::sys::netlink::{Message, flags};

const NEW_FILTER: u16 = 44;
const DELETE_FILTER: u16 = 45;
const GET_FILTER: u16 = 46;

pub const HEADER_LENGTH: usize = 20;
pub const KIND: u16 = 1;
pub const OPTIONS: u16 = 2;
pub const CHAIN: u16 = 11;
/// Filters are hung for every protocol, with the ethertype among their keys. One priority can
/// then hold IPv4 and IPv6, and a VLAN tag does not let a packet slip past an IP rule.
pub const ALL_PROTOCOLS: u16 = 3u16.to_be();

pub mod option {
    pub const ACTIONS: u16 = 3;
    pub const ETHERTYPE: u16 = 8;
    pub const FLAGS: u16 = 22;
    pub const VLAN_ID: u16 = 23;
    pub const VLAN_PRIORITY: u16 = 24;
    pub const VLAN_ETHERTYPE: u16 = 25;
    pub const TOS: u16 = 73;
    pub const TOS_MASK: u16 = 74;
    pub const HARDWARE_COUNT: u16 = 86;
    pub const SKIP_HARDWARE: u32 = 1;
    pub const SKIP_SOFTWARE: u32 = 2;
    pub const IN_HARDWARE: u32 = 4;
}

pub mod action {
    pub const KIND: u16 = 1;
    pub const OPTIONS: u16 = 2;
    pub const STATISTICS: u16 = 4;
    pub const COOKIE: u16 = 6;
    pub const FLAGS: u16 = 7;
    pub const PARAMETERS: u16 = 2;
    pub const PROBABILITY: u16 = 3;
    pub const PASS: u32 = 0;
    pub const DROP: u32 = 2;
    pub const GOTO: u32 = 2 << 28;
}

/// Big-endian keys: each one's field, attribute, and mask attribute if it has one.
pub const KEYS: [(Field, u16, Option<u16>); 15] = [
    (Field::DstMac, 4, Some(5)),
    (Field::SrcMac, 6, Some(7)),
    (Field::Protocol, 9, None),
    (Field::SrcIpv4, 10, Some(11)),
    (Field::DstIpv4, 12, Some(13)),
    (Field::SrcIpv6, 14, Some(15)),
    (Field::DstIpv6, 16, Some(17)),
    (Field::TcpFlags, 71, Some(72)),
    (Field::Ttl, 75, Some(76)),
    // The ports of TCP, UDP and SCTP, in that order.
    (Field::SrcPort, 18, Some(35)),
    (Field::DstPort, 19, Some(36)),
    (Field::SrcPort, 20, Some(37)),
    (Field::DstPort, 21, Some(38)),
    (Field::SrcPort, 41, Some(39)),
    (Field::DstPort, 42, Some(40)),
];

/// `struct tcmsg`.
pub fn header(index: u32, handle: u32, parent: u32, info: u32) -> Vec<u8> {
    [0, index, handle, parent, info].map(u32::to_ne_bytes).concat()
}

fn parent(hook: Hook) -> u32 {
    if hook.direction == Direction::Tx { 0xffff_fff3 } else { 0xffff_fff2 }
}

pub fn query(hook: Hook) -> Message {
    Message::new(GET_FILTER, 0, &header(hook.index, 0, parent(hook), 0))
}

pub fn request(hook: Hook, mark: Mark, edit: &Edit) -> Message {
    let filter = edit.filter();
    let info = u32::from(filter.rule.priority) << 16 | u32::from(ALL_PROTOCOLS);
    let (kind, flags) = match edit {
        Edit::Add(_) => (NEW_FILTER, flags::NLM_F_CREATE | flags::NLM_F_EXCL),
        Edit::Replace(_) => (NEW_FILTER, flags::NLM_F_REPLACE),
        Edit::Remove(_) => (DELETE_FILTER, 0),
    };
    let message = Message::new(kind, flags, &header(hook.index, filter.handle, parent(hook), info))
        .bytes(KIND, b"flower\0")
        .u32(CHAIN, filter.rule.table);
    if kind == DELETE_FILTER {
        return message;
    }
    let offload = match filter.offload {
        Offload::Auto => 0,
        Offload::Required => option::SKIP_SOFTWARE,
        Offload::Never => option::SKIP_HARDWARE,
    };
    message.nest(OPTIONS, |options| {
        keys(options, &filter.rule.matching)
            .u32(option::FLAGS, offload)
            .nest(option::ACTIONS, |actions| actions.nest(1, |first| verdict(first, mark, filter)))
    })
}

fn keys(mut options: Message, matching: &Match) -> Message {
    const VLAN: u16 = 0x8100;
    let bits = |field| matching.term(Key::Outer(field)).map(|term| term.bits);
    let tagged = bits(Field::VlanId).or(bits(Field::VlanPriority)).is_some();
    if tagged {
        options = options.bytes(option::ETHERTYPE, &VLAN.to_be_bytes());
    }
    let (dscp, ecn) = (bits(Field::Dscp), bits(Field::Ecn));
    if dscp.or(ecn).is_some() {
        let tos = |part: fn(super::Masked) -> u128| {
            [(dscp.map_or(0, part) << 2 | ecn.map_or(0, part)) as u8]
        };
        options = options
            .bytes(option::TOS, &tos(|bits| bits.value))
            .bytes(option::TOS_MASK, &tos(|bits| bits.mask));
    }
    let transport = match bits(Field::Protocol).map(|bits| bits.value) {
        Some(TCP) => 0,
        Some(SCTP) => 2,
        _ => 1,
    };
    for &Term { key, bits } in matching.terms() {
        let Key::Outer(field) = key else { continue };
        options = match field {
            Field::VlanId => options.bytes(option::VLAN_ID, &(bits.value as u16).to_ne_bytes()),
            Field::VlanPriority => options.bytes(option::VLAN_PRIORITY, &[bits.value as u8]),
            Field::Ethertype => {
                let kind = if tagged { option::VLAN_ETHERTYPE } else { option::ETHERTYPE };
                big_endian(options, kind, field, bits.value)
            }
            _ => {
                let is_port = matches!(field, Field::SrcPort | Field::DstPort);
                let mut known = KEYS.iter().filter(|(known, ..)| *known == field);
                match known.nth(if is_port { transport } else { 0 }) {
                    Some(&(_, kind, Some(mask))) => {
                        let options = big_endian(options, kind, field, bits.value);
                        big_endian(options, mask, field, bits.mask)
                    }
                    Some(&(_, kind, None)) => big_endian(options, kind, field, bits.value),
                    None => options,
                }
            }
        };
    }
    options
}

fn big_endian(options: Message, kind: u16, field: Field, value: u128) -> Message {
    let unused = 16 - field.width().div_ceil(8) as usize;
    options.bytes(kind, value.to_be_bytes().split_at(unused).1)
}

fn verdict(mut message: Message, mark: Mark, filter: &Filter) -> Message {
    /// Counters for each CPU spare a busy rule a lock, but on a large host they would take
    /// gigabytes for a long list of rules.
    const RULES_WITH_COUNTERS_PER_CPU: u32 = 1024;
    const NO_COUNTERS_PER_CPU: u32 = 1;

    let code = match filter.rule.verdict {
        Verdict::Drop => action::DROP,
        Verdict::Goto(chain) => action::GOTO | chain,
        Verdict::Pass | Verdict::Vport(_) => action::PASS,
    };
    // struct tc_gact: index, capabilities, action, references, bindings.
    let parameters = [0, 0, code, 0, 0].map(u32::to_ne_bytes);
    message = message
        .bytes(action::KIND, b"gact\0")
        .nest(action::OPTIONS, |gact| gact.bytes(action::PARAMETERS, parameters.as_flattened()));
    if serial_of(filter.handle) > RULES_WITH_COUNTERS_PER_CPU {
        let value_and_selector = [NO_COUNTERS_PER_CPU.to_ne_bytes(); 2];
        message = message.bytes(action::FLAGS, value_and_selector.as_flattened());
    }
    if filter.unmarked { message } else { message.bytes(action::COOKIE, &mark.cookie()) }
}
