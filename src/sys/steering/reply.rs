//! Reading the kernel's dumps of qdiscs and filters. Pure, and total on any bytes.

use super::constants::*;
use super::flower::{ALL_PROTOCOLS, HEADER_LENGTH, KEYS};
use super::{
    Direction, Field, Filter, Installed, Key, Mark, Masked, Match, Occupant, Offload, Qdisc,
    Representable, Rule, Term, Traffic, Verdict,
};
use crate::sys::netlink::{Attributes, field, number, string};

/// A qdisc that sits in an ingress slot, with the index of its interface.
pub fn parse_qdisc(body: &[u8]) -> Option<(u32, Qdisc)> {
    const BLOCKS: [(u16, Direction); 2] =
        [(TCA_INGRESS_BLOCK, Direction::Rx), (TCA_EGRESS_BLOCK, Direction::Tx)];
    if u32::from_ne_bytes(field(body, 12)?) != TC_H_CLSACT {
        return None;
    }
    let attributes = Attributes::after(body, HEADER_LENGTH);
    let shared = BLOCKS.into_iter().filter(|&(block, _)| attributes.get(block).is_some());
    let qdisc = Qdisc {
        kind: attributes.string(TCA_KIND)?.to_owned(),
        shared: shared.map(|(_, direction)| direction).collect(),
    };
    Some((u32::from_ne_bytes(field(body, 4)?), qdisc))
}

#[derive(Debug, PartialEq)]
pub enum Entry {
    Installed(Installed),
    Foreign(Occupant),
}

/// None for the heading of a priority that may hold our filters.
pub fn parse_filter(body: &[u8]) -> Option<Entry> {
    let handle = u32::from_ne_bytes(field(body, 8)?);
    let info = u32::from_ne_bytes(field(body, 16)?);
    let priority = (info >> 16) as u16;
    let (mut kind, mut chain, mut options) = ("", 0, Attributes::default());
    for (attribute, value) in Attributes::after(body, HEADER_LENGTH) {
        match attribute {
            TCA_KIND => kind = string(value)?,
            TCA_CHAIN => chain = number(value)?,
            TCA_OPTIONS => options = Attributes(value),
            _ => {}
        }
    }
    let foreign = || Some(Entry::Foreign(Occupant { chain, priority, kind: kind.to_owned() }));
    if kind != "flower" || info as u16 != ALL_PROTOCOLS {
        return foreign();
    }
    if handle == 0 {
        return None;
    }
    let options = parse_options(options);
    let actions = parse_actions(options.actions);
    if actions.mark.is_none() && !Mark::any_has_handle(handle) {
        return foreign();
    }
    let matching = Match::new(options.terms).ok();
    let legibility = match actions.verdict {
        _ if options.other_keys || matching.is_none() => Representable::OtherKeys,
        None => Representable::OtherActions,
        Some(_) => Representable::Whole,
    };
    let offload = match options.flags & (TCA_CLS_FLAGS_SKIP_HW | TCA_CLS_FLAGS_SKIP_SW) {
        0 => Offload::Auto,
        TCA_CLS_FLAGS_SKIP_HW => Offload::Never,
        _ => Offload::Required,
    };
    let verdict = actions.verdict.unwrap_or(Verdict::Pass);
    let matching = matching.unwrap_or_default();
    let rule = Rule { table: chain, priority, matching, verdict, tag: None };
    Some(Entry::Installed(Installed {
        filter: Filter { rule, handle, offload, unmarked: actions.mark.is_none() },
        mark: actions.mark,
        legibility,
        in_hardware: options.flags & TCA_CLS_FLAGS_IN_HW != 0,
        traffic: actions.traffic,
    }))
}

#[derive(Default)]
struct Options<'a> {
    terms: Vec<Term>,
    other_keys: bool,
    flags: u32,
    actions: Attributes<'a>,
}

fn parse_options(attributes: Attributes<'_>) -> Options<'_> {
    let mut options = Options { terms: Vec::with_capacity(8), ..Options::default() };
    let mut tos = Masked { value: 0, mask: 0 };
    let (mut tagged, mut tag_is_matched) = (false, false);
    for (kind, bytes) in attributes {
        let value = || bytes.iter().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let mut exact = |field: Field, value: u128| {
            options.terms.push(Term::exact(Key::Outer(field), value & field.full_mask()));
        };
        tag_is_matched |= matches!(kind, TCA_FLOWER_KEY_VLAN_ID | TCA_FLOWER_KEY_VLAN_PRIO);
        match kind {
            TCA_FLOWER_ACT => options.actions = Attributes(bytes),
            TCA_FLOWER_FLAGS => options.flags = number(bytes).unwrap_or(0),
            TCA_FLOWER_IN_HW_COUNT => {}
            // Under a tag, both of these give the ethertype that follows it.
            TCA_FLOWER_KEY_ETH_TYPE => exact(Field::Ethertype, value()),
            TCA_FLOWER_KEY_VLAN_ETH_TYPE => tagged = true,
            TCA_FLOWER_KEY_VLAN_ID => {
                exact(Field::VlanId, field(bytes, 0).map_or(0, u16::from_ne_bytes).into());
            }
            TCA_FLOWER_KEY_VLAN_PRIO => exact(Field::VlanPriority, value()),
            TCA_FLOWER_KEY_IP_TOS => tos.value = value() & 0xff,
            TCA_FLOWER_KEY_IP_TOS_MASK => tos.mask = value() & 0xff,
            _ => match KEYS.iter().find(|&&(_, key, mask)| key == kind || mask == Some(kind)) {
                Some(&(field, key, _)) if key == kind => exact(field, value()),
                // A mask follows its value.
                Some(&(field, ..)) => match options.terms.last_mut() {
                    Some(term) if term.key == Key::Outer(field) && value() <= field.full_mask() => {
                        term.bits = Masked { value: term.bits.value & value(), mask: value() };
                    }
                    _ => options.other_keys = true,
                },
                None => options.other_keys = true,
            },
        }
    }
    options.other_keys |= tagged && !tag_is_matched;
    for (field, shift) in [(Field::Dscp, 2), (Field::Ecn, 0)] {
        let mask = tos.mask >> shift & field.full_mask();
        let bits = Masked { value: tos.value >> shift & mask, mask };
        options.terms.extend((mask != 0).then_some(Term { key: Key::Outer(field), bits }));
    }
    options
}

#[derive(Default)]
struct Actions {
    mark: Option<Mark>,
    /// None unless the actions are one plain verdict.
    verdict: Option<Verdict>,
    traffic: Traffic,
}

fn parse_actions(list: Attributes<'_>) -> Actions {
    let mut actions = Actions::default();
    for (place, (_, attributes)) in list.into_iter().enumerate() {
        let (mut is_generic, mut verdict) = (false, None);
        for (kind, value) in Attributes(attributes) {
            match kind {
                TCA_ACT_KIND => is_generic = value == b"gact\0",
                TCA_ACT_OPTIONS => verdict = parse_verdict(Attributes(value)),
                TCA_ACT_COOKIE => actions.mark = actions.mark.or(Mark::from_cookie(value)),
                TCA_ACT_STATS if place == 0 => {
                    actions.traffic = parse_traffic(Attributes(value)).unwrap_or_default();
                }
                _ => {}
            }
        }
        actions.verdict = if is_generic && place == 0 { verdict } else { None };
    }
    actions
}

fn parse_verdict(options: Attributes<'_>) -> Option<Verdict> {
    if options.get(TCA_GACT_PROB).is_some() {
        return None;
    }
    match u32::from_ne_bytes(field(options.get(TCA_GACT_PARMS)?, 8)?) {
        TC_ACT_OK => Some(Verdict::Pass),
        TC_ACT_SHOT => Some(Verdict::Drop),
        code => (code & !TC_ACT_EXT_VAL_MASK == TC_ACT_GOTO_CHAIN)
            .then_some(Verdict::Goto(code & TC_ACT_EXT_VAL_MASK)),
    }
}

fn parse_traffic(statistics: Attributes<'_>) -> Option<Traffic> {
    let mut rest = statistics.into_iter().skip_while(|&(kind, _)| kind != TCA_STATS_BASIC);
    let (_, basic) = rest.next()?;
    // A wide count further on would belong to the hardware's share.
    let packets = match rest.find(|&(kind, _)| kind != TCA_STATS_PAD) {
        Some((TCA_STATS_PKT64, wide)) => u64::from_ne_bytes(field(wide, 0)?),
        _ => u32::from_ne_bytes(field(basic, 8)?).into(),
    };
    Some(Traffic { packets, bytes: u64::from_ne_bytes(field(basic, 0)?) })
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[rustfmt::skip]
    const FILTER: [u8; 180] = [
        0, 0, 0, 0, 5, 0, 0, 0, 1, 0, 0, 0, 0xf2, 0xff, 0xff, 0xff, // interface 5; handle 1; rx
        0, 3, 2, 0,                                                 // all protocols; priority 2
        11, 0, 1, 0, b'f', b'l', b'o', b'w', b'e', b'r', 0, 0,
        8, 0, 11, 0, 1, 0, 0, 0,                                    // chain 1
        140, 0, 2, 0,                                               // options
        6, 0, 8, 0, 8, 0, 0, 0,  5, 0, 9, 0, 17, 0, 0, 0,           // IPv4; UDP
        6, 0, 21, 0, 0x12, 0xb7, 0, 0,  6, 0, 38, 0, 0xff, 0, 0, 0, // port 4791, under 0xff00
        8, 0, 22, 0, 6, 0, 0, 0,                                    // only in hardware, and there
        96, 0, 3, 0,  92, 0, 1, 0,                                  // actions; the first
        9, 0, 1, 0, b'g', b'a', b'c', b't', 0, 0, 0, 0,
        28, 0, 4, 0,  20, 0, 1, 0,                                  // statistics; basic
        200, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0,  4, 0, 6, 0, // 200 bytes, 3 packets; padding
        20, 0, 6, 0, b'r', b'd', b'm', b'a', b'c', b't', b'l', b':', 0, 0, 0, 0, 0, 0, 0, 9,
        28, 0, 2, 0,  24, 0, 2, 0,                                  // options; parameters
        1, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0x20, 1, 0, 0, 0, 1, 0, 0, 0, // goto chain 4
    ];

    fn installed(body: &[u8]) -> Installed {
        match parse_filter(body) {
            Some(Entry::Installed(installed)) => installed,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn reads_a_filter_of_ours() {
        let Installed { filter, mark, legibility, in_hardware, traffic } = installed(&FILTER);
        assert_eq!(
            filter.rule.matching.to_string(),
            "{ip-version: 4, protocol: udp, dst-port: 0x1200/0xff00}"
        );
        assert_eq!((filter.rule.slot(), filter.rule.verdict), ((1, 2), Verdict::Goto(4)));
        assert_eq!((filter.offload, in_hardware), (Offload::Required, true));
        assert_eq!(mark.unwrap().to_string(), "000000000009");
        assert_eq!(
            (legibility, traffic),
            (Representable::Whole, Traffic { packets: 3, bytes: 200 })
        );
    }

    #[test]
    fn a_key_or_action_that_no_rule_has_is_not_overlooked() {
        let with = |offset: usize, byte| {
            let mut body = FILTER;
            body[offset] = byte;
            body
        };
        assert_eq!(installed(&with(54, 49)).legibility, Representable::OtherKeys);
        assert_eq!(installed(&with(171, 0x10)).legibility, Representable::OtherActions);
        assert!(matches!(parse_filter(&with(136, b'x')), Some(Entry::Foreign(_))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn whatever_a_damaged_reply_gives_can_be_stored(
            damage in prop::collection::vec((0..FILTER.len(), any::<u8>()), 1..4),
        ) {
            let mut body = FILTER;
            damage.into_iter().for_each(|(offset, byte)| body[offset] = byte);
            if let Some(Entry::Installed(installed)) = parse_filter(&body) {
                let stored = serde_json::to_string(&installed).unwrap();
                prop_assert_eq!(serde_json::from_str::<Installed>(&stored).unwrap(), installed);
            }
        }
    }
}
