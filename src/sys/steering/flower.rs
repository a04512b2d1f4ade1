//! Requests about flower filters.

use super::constants::*;
use super::field::{Field, SCTP, TCP};
use super::filter::serial_of;
use super::{Direction, Edit, Filter, Hook, Key, Mark, Match, Offload, Term, Verdict};
use crate::sys::netlink::{Message, flags};

/// Of `struct tcmsg`.
pub const HEADER_LENGTH: usize = 20;
/// Filters are hung for every protocol, with the ethertype among their keys. One priority can
/// then hold IPv4 and IPv6, and a VLAN tag does not let a packet slip past an IP rule.
pub const ALL_PROTOCOLS: u16 = ETH_P_ALL.to_be();

/// Big-endian keys: each one's field, attribute, and mask attribute if it has one.
pub const KEYS: [(Field, u16, Option<u16>); 15] = [
    (Field::DstMac, TCA_FLOWER_KEY_ETH_DST, Some(TCA_FLOWER_KEY_ETH_DST_MASK)),
    (Field::SrcMac, TCA_FLOWER_KEY_ETH_SRC, Some(TCA_FLOWER_KEY_ETH_SRC_MASK)),
    (Field::Protocol, TCA_FLOWER_KEY_IP_PROTO, None),
    (Field::SrcIpv4, TCA_FLOWER_KEY_IPV4_SRC, Some(TCA_FLOWER_KEY_IPV4_SRC_MASK)),
    (Field::DstIpv4, TCA_FLOWER_KEY_IPV4_DST, Some(TCA_FLOWER_KEY_IPV4_DST_MASK)),
    (Field::SrcIpv6, TCA_FLOWER_KEY_IPV6_SRC, Some(TCA_FLOWER_KEY_IPV6_SRC_MASK)),
    (Field::DstIpv6, TCA_FLOWER_KEY_IPV6_DST, Some(TCA_FLOWER_KEY_IPV6_DST_MASK)),
    (Field::TcpFlags, TCA_FLOWER_KEY_TCP_FLAGS, Some(TCA_FLOWER_KEY_TCP_FLAGS_MASK)),
    (Field::Ttl, TCA_FLOWER_KEY_IP_TTL, Some(TCA_FLOWER_KEY_IP_TTL_MASK)),
    // The ports of TCP, UDP and SCTP, in that order.
    (Field::SrcPort, TCA_FLOWER_KEY_TCP_SRC, Some(TCA_FLOWER_KEY_TCP_SRC_MASK)),
    (Field::DstPort, TCA_FLOWER_KEY_TCP_DST, Some(TCA_FLOWER_KEY_TCP_DST_MASK)),
    (Field::SrcPort, TCA_FLOWER_KEY_UDP_SRC, Some(TCA_FLOWER_KEY_UDP_SRC_MASK)),
    (Field::DstPort, TCA_FLOWER_KEY_UDP_DST, Some(TCA_FLOWER_KEY_UDP_DST_MASK)),
    (Field::SrcPort, TCA_FLOWER_KEY_SCTP_SRC, Some(TCA_FLOWER_KEY_SCTP_SRC_MASK)),
    (Field::DstPort, TCA_FLOWER_KEY_SCTP_DST, Some(TCA_FLOWER_KEY_SCTP_DST_MASK)),
];

/// `struct tcmsg`.
pub fn header(index: u32, handle: u32, parent: u32, info: u32) -> Vec<u8> {
    [0, index, handle, parent, info].map(u32::to_ne_bytes).concat()
}

fn parent(hook: Hook) -> u32 {
    let minor = if hook.direction == Direction::Tx { TC_H_MIN_EGRESS } else { TC_H_MIN_INGRESS };
    TC_H_CLSACT & TC_H_MAJ_MASK | minor
}

pub fn query(hook: Hook) -> Message {
    Message::new(RTM_GETTFILTER, 0, &header(hook.index, 0, parent(hook), 0))
}

pub fn request(hook: Hook, mark: Mark, edit: &Edit) -> Message {
    let filter = edit.filter();
    let info = u32::from(filter.rule.priority) << 16 | u32::from(ALL_PROTOCOLS);
    let (kind, flags) = match edit {
        Edit::Add(_) => (RTM_NEWTFILTER, flags::NLM_F_CREATE | flags::NLM_F_EXCL),
        Edit::Replace(_) => (RTM_NEWTFILTER, flags::NLM_F_REPLACE),
        Edit::Remove(_) => (RTM_DELTFILTER, 0),
    };
    let message = Message::new(kind, flags, &header(hook.index, filter.handle, parent(hook), info))
        .bytes(TCA_KIND, b"flower\0")
        .u32(TCA_CHAIN, filter.rule.table);
    if kind == RTM_DELTFILTER {
        return message;
    }
    let offload = match filter.offload {
        Offload::Auto => 0,
        Offload::Required => TCA_CLS_FLAGS_SKIP_SW,
        Offload::Never => TCA_CLS_FLAGS_SKIP_HW,
    };
    message.nest(TCA_OPTIONS, |options| {
        keys(options, &filter.rule.matching)
            .u32(TCA_FLOWER_FLAGS, offload)
            .nest(TCA_FLOWER_ACT, |actions| actions.nest(1, |first| verdict(first, mark, filter)))
    })
}

fn keys(mut options: Message, matching: &Match) -> Message {
    let bits = |field| matching.term(Key::Outer(field)).map(|term| term.bits);
    let tagged = bits(Field::VlanId).or(bits(Field::VlanPriority)).is_some();
    if tagged {
        options = options.bytes(TCA_FLOWER_KEY_ETH_TYPE, &ETH_P_8021Q.to_be_bytes());
    }
    let (dscp, ecn) = (bits(Field::Dscp), bits(Field::Ecn));
    if dscp.or(ecn).is_some() {
        let tos = |part: fn(super::Masked) -> u128| {
            [(dscp.map_or(0, part) << 2 | ecn.map_or(0, part)) as u8]
        };
        options = options
            .bytes(TCA_FLOWER_KEY_IP_TOS, &tos(|bits| bits.value))
            .bytes(TCA_FLOWER_KEY_IP_TOS_MASK, &tos(|bits| bits.mask));
    }
    let transport = match bits(Field::Protocol).map(|bits| bits.value) {
        Some(TCP) => 0,
        Some(SCTP) => 2,
        _ => 1,
    };
    for &Term { key, bits } in matching.terms() {
        let Key::Outer(field) = key else { continue };
        options = match field {
            Field::VlanId => {
                options.bytes(TCA_FLOWER_KEY_VLAN_ID, &(bits.value as u16).to_ne_bytes())
            }
            Field::VlanPriority => options.bytes(TCA_FLOWER_KEY_VLAN_PRIO, &[bits.value as u8]),
            Field::Ethertype => {
                let kind =
                    if tagged { TCA_FLOWER_KEY_VLAN_ETH_TYPE } else { TCA_FLOWER_KEY_ETH_TYPE };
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

    let code = match filter.rule.verdict {
        Verdict::Drop => TC_ACT_SHOT,
        Verdict::Goto(chain) => TC_ACT_GOTO_CHAIN | chain,
        Verdict::Pass | Verdict::Vport(_) => TC_ACT_OK,
    };
    // struct tc_gact: index, capabilities, action, references, bindings.
    let parameters = [0, 0, code, 0, 0].map(u32::to_ne_bytes);
    message = message
        .bytes(TCA_ACT_KIND, b"gact\0")
        .nest(TCA_ACT_OPTIONS, |gact| gact.bytes(TCA_GACT_PARMS, parameters.as_flattened()));
    if serial_of(filter.handle) > RULES_WITH_COUNTERS_PER_CPU {
        let value_and_selector = [TCA_ACT_FLAGS_NO_PERCPU_STATS.to_ne_bytes(); 2];
        message = message.bytes(TCA_ACT_FLAGS, value_and_selector.as_flattened());
    }
    if filter.unmarked { message } else { message.bytes(TCA_ACT_COOKIE, &mark.cookie()) }
}
