use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::sys::steering::{Field, Key, Masked, Match, Offload, Rule, Term};

/// A packet is just its port.
const PACKETS: std::ops::Range<u128> = 0..8;

fn filter(table: u32, priority: u16, value: u128, mask: u128, verdict: Verdict) -> Filter {
    let term = Term { key: Key::Outer(Field::DstPort), bits: Masked { value, mask } };
    let rule =
        Rule { table, priority, matching: Match::new(vec![term]).unwrap(), verdict, tag: None };
    Filter { rule, handle: 0, offload: Offload::Auto, unmarked: false }
}

/// Filters in the order of their creation, edited as strictly as the kernel does it.
#[derive(Clone, Default)]
struct Kernel(Vec<Filter>);

impl Kernel {
    fn edit(&mut self, edit: &Edit) {
        let new = edit.filter();
        let beside = |old: &Filter| old.rule.slot() == new.rule.slot();
        let place = self.0.iter().position(|old| beside(old) && old.handle == new.handle);
        match (edit, place) {
            (Edit::Add(_), None) => {
                assert!(
                    !self.0.iter().any(|old| beside(old) && old.rule.matching == new.rule.matching)
                );
                self.0.push(new.clone());
            }
            (Edit::Replace(_), Some(place)) => {
                assert_eq!(self.0[place].rule.matching, new.rule.matching);
                self.0[place] = new.clone();
            }
            (Edit::Remove(_), Some(place)) => drop(self.0.remove(place)),
            _ => panic!("the kernel refuses {edit:?}"),
        }
    }

    fn verdict(&self, table: u32, packet: u128) -> Verdict {
        let rules = self.0.iter().map(|filter| &filter.rule).filter(|rule| rule.table == table);
        let hits = rules.filter(|rule| {
            rule.matching.terms().iter().all(|term| packet & term.bits.mask == term.bits.value)
        });
        match hits.min_by_key(|rule| rule.priority).map_or(Verdict::Pass, |rule| rule.verdict) {
            Verdict::Goto(next) => self.verdict(next, packet),
            verdict => verdict,
        }
    }

    fn edits_toward(&self, wanted: &[Filter]) -> Vec<Edit> {
        let mark = Mark::of("test");
        let present = Update::new(mark, &[], &self.0).result;
        phases(mark, &present, wanted, &BTreeSet::new()).concat()
    }

    fn with(filters: &[Filter]) -> Self {
        let mut kernel = Self::default();
        kernel.edits_toward(filters).iter().for_each(|edit| kernel.edit(edit));
        kernel
    }

    /// Checks every packet after every edit. Stops early, as a crash would, after `limit` edits.
    fn update(&mut self, wanted: &[Filter], limit: usize, old: &Self, new: &Self) {
        for edit in self.edits_toward(wanted).iter().take(limit) {
            self.edit(edit);
            for packet in PACKETS {
                let allowed = [old.verdict(0, packet), new.verdict(0, packet)];
                assert!(
                    allowed.contains(&self.verdict(0, packet)),
                    "packet {packet} after {edit:?}"
                );
            }
        }
    }
}

/// Up to four tables of up to three matchers, each with any mask.
fn flows() -> impl Strategy<Value = Vec<Filter>> {
    let matcher = (0..8u128, prop::collection::btree_map(0..8u128, 0..5u32, 0..4));
    prop::collection::btree_map((0..4u32, 1..4u16), matcher, 0..9).prop_map(|matchers| {
        let mut filters = Vec::new();
        for ((table, priority), (mask, rules)) in matchers {
            let rules: BTreeMap<_, _> =
                rules.into_iter().map(|(value, to)| (value & mask, to)).collect();
            filters.extend(rules.into_iter().map(|(value, to)| {
                let verdict = match to {
                    1..4 if to > table => Verdict::Goto(to),
                    _ if to % 2 == 0 => Verdict::Drop,
                    _ => Verdict::Pass,
                };
                filter(table, priority, value, mask, verdict)
            }));
        }
        filters
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, ..Default::default() })]

    #[test]
    fn every_packet_keeps_its_old_or_new_verdict_throughout(old in flows(), new in flows()) {
        let (before, after) = (Kernel::with(&old), Kernel::with(&new));
        let mut kernel = before.clone();
        kernel.update(&new, usize::MAX, &before, &after);
        prop_assert_eq!(kernel.edits_toward(&new), []);
    }

    #[test]
    fn undoing_an_interrupted_update_opens_no_gap(old in flows(), new in flows(), limit in 0..30usize) {
        let (before, after) = (Kernel::with(&old), Kernel::with(&new));
        let mut kernel = before.clone();
        kernel.update(&new, limit, &before, &after);
        kernel.update(&before.0, usize::MAX, &before, &after);
        prop_assert_eq!(kernel.edits_toward(&old), []);
    }
}

#[test]
fn changing_one_rule_of_many_takes_one_edit() {
    let mut filters = vec![filter(0, 1, 0, 0, Verdict::Goto(1))];
    filters.extend((0..1000).map(|port| filter(1, 1, port, 0xffff, Verdict::Pass)));
    let kernel = Kernel::with(&filters);

    filters[500].rule.verdict = Verdict::Drop;
    assert!(matches!(kernel.edits_toward(&filters)[..], [Edit::Replace(_)]));
    filters.remove(500);
    assert!(matches!(kernel.edits_toward(&filters)[..], [Edit::Remove(_)]));
}
