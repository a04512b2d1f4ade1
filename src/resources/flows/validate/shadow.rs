//! Rules that can never match, as one earlier rule takes all their packets.
//!
//! An earlier rule shadows a later one if its mask lies within the later one's, and the two agree
//! under it. So a rule costs one lookup for each earlier mask, however many rules that mask has.

use std::collections::HashMap;

use crate::model::{Code, Finding, KeyPath, text};
use crate::resources::flows::spec::{Flow, Matcher};
use crate::sys::steering::Match;

/// Bounds the work. The rules of a table's further masks are checked, but not checked against.
const MASKS_PER_TABLE: usize = 256;

/// A matcher's name, and the index of a rule in it.
type Origin<'a> = (&'a str, usize);

/// The earlier rules that have the mask of `sample`.
struct Group<'a> {
    sample: &'a Match,
    rules: HashMap<&'a Match, Origin<'a>>,
}

/// One warning for each matcher that has shadowed rules.
pub fn find(flow: &Flow, key: &KeyPath) -> Vec<Finding> {
    let mut findings = Vec::new();
    for table in flow.ordered().chunk_by(|(_, first), (_, second)| first.table == second.table) {
        let mut groups = Vec::new();
        for (place, &(name, matcher)) in table.iter().enumerate() {
            findings.extend(check(&groups, name, matcher, key));
            if place + 1 < table.len() {
                remember(&mut groups, name, matcher);
            }
        }
    }
    findings
}

fn check(groups: &[Group<'_>], name: &str, matcher: &Matcher, key: &KeyPath) -> Option<Finding> {
    let sample = &matcher.rules.first()?.matching.0;
    let wider: Vec<_> =
        groups.iter().filter(|group| sample.under_mask_of(group.sample).is_some()).collect();
    let mut shadowed = matcher.rules.iter().enumerate().filter_map(|(index, rule)| {
        let matching = &rule.matching.0;
        let cover = wider
            .iter()
            .find_map(|group| group.rules.get_key_value(&matching.under_mask_of(group.sample)?));
        Some((index, matching, cover?))
    });
    let (index, matching, (cover, &(earlier, earlier_index))) = shadowed.next()?;
    let others = match shadowed.count() {
        0 => String::new(),
        more => format!(" (and so for {} of {name})", text::count(more, "more rule")),
    };
    let key_of = |name, index| key.join("matchers").join(name).join("rules").join(index);
    let message = format!("{matching} never matches, as {cover} in {earlier} comes first{others}");
    let finding = Finding::warning(Code::FlowShadowed, message);
    let hint = format!("give {name} a lower priority number than {earlier}, or remove the rule");
    Some(finding.at(key_of(name, index)).at(key_of(earlier, earlier_index)).hint(hint))
}

fn remember<'a>(groups: &mut Vec<Group<'a>>, name: &'a str, matcher: &'a Matcher) {
    let Some(sample) = matcher.rules.first().map(|rule| &rule.matching.0) else { return };
    let shares_mask = |group: &Group<'_>| group.sample.mask().eq(sample.mask());
    if groups.len() < MASKS_PER_TABLE && !groups.iter().any(shares_mask) {
        groups.push(Group { sample, rules: HashMap::with_capacity(matcher.rules.len()) });
    }
    if let Some(group) = groups.iter_mut().find(|group| shares_mask(group)) {
        for (index, rule) in matcher.rules.iter().enumerate() {
            group.rules.entry(&rule.matching.0).or_insert((name, index));
        }
    }
}
