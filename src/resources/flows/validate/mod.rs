//! What is wrong with flows on any host.

mod rule;
mod shadow;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use super::spec::{self, Backend, Flow, Matcher, Spec};
use crate::model::{Code, Finding, KeyPath, Kind};
use crate::sys::mlx5::{self, MISS_PRIORITY, RETURN_PRIORITY};
use crate::sys::steering::Direction;

const RULES_LIMIT: usize = 250_000;
/// One mistake in a generated list is repeated by all of it.
const FINDINGS_PER_MATCHER: usize = 10;

/// Errors, and warnings of rules that can never match.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut all = Vec::new();
    for (name, flow) in spec.present() {
        let key = spec::key(name);
        let mut findings = Vec::from_iter(check_target(flow, &key));
        check_priorities(flow, &key, &mut findings);
        let depths = depths(flow);
        for (name, matcher) in flow.ordered() {
            let key = key.join("matchers").join(name);
            findings.extend(check_rules(flow, matcher, &key, &depths).take(FINDINGS_PER_MATCHER));
        }
        findings.extend(check_size(flow, &key, &depths));
        if findings.is_empty() {
            findings.extend(unreachable(flow, &key, &depths));
            findings.extend(shadow::find(flow, &key));
        }
        all.extend(findings.into_iter().map(|finding| finding.on(Kind::Flow.id(name))));
    }
    all
}

fn check_target(flow: &Flow, key: &KeyPath) -> Option<Finding> {
    let is_tc = flow.backend == Backend::Tc;
    let (misplaced, what) = match flow.backend {
        Backend::Tc if flow.device.is_some() => ("device", "`device`"),
        Backend::Tc if flow.direction == Direction::Fdb => ("direction", "direction `fdb`"),
        Backend::Mlx5Dr if !flow.interface.is_empty() => ("interface", "`interface`"),
        Backend::Mlx5Dr if flow.offload.is_some() => ("offload", "`offload`"),
        _ if flow.interface.is_empty() && flow.device.is_none() => {
            let needed = if is_tc { "interface" } else { "device" };
            let finding =
                Finding::error(Code::FlowIncomplete, format!("the flow has no `{needed}`"));
            return Some(finding.at(key.clone()).hint("name the one that its rules are for"));
        }
        _ => return None,
    };
    let other = if is_tc { Backend::Mlx5Dr } else { Backend::Tc };
    let finding = Finding::error(Code::FlowUnsupported, format!("{} has no {what}", flow.backend));
    Some(finding.at(key.join(misplaced)).hint(format!("remove it, or use `backend: {other}`")))
}

fn check_priorities(flow: &Flow, key: &KeyPath, findings: &mut Vec<Finding>) {
    let is_direct = flow.backend == Backend::Mlx5Dr;
    let returns =
        is_direct && flow.rules().any(|rule| mlx5::needs_return_rule(flow.direction, &rule));
    let mut taken = BTreeMap::new();
    for (name, matcher) in &flow.matchers {
        let key_of = |name| key.join("matchers").join(name);
        let Some(priority) = matcher.priority else {
            let finding = Finding::error(Code::FlowIncomplete, format!("{name} has no `priority`"));
            findings.push(finding.at(key_of(name)).hint("give it one from 1; the lower wins"));
            continue;
        };
        let (last, why) = match matcher.table {
            _ if !is_direct => (u16::MAX, ""),
            0 if returns => (RETURN_PRIORITY - 1, "; packets that pass come back at the next"),
            0 => (RETURN_PRIORITY, "; higher tables have more"),
            _ => (MISS_PRIORITY - 1, "; the next makes a miss pass"),
        };
        let finding = if !(1..=last).contains(&priority) {
            let message = format!("table {} has no priority {priority}", matcher.table);
            let finding = Finding::error(Code::FlowPriority, message);
            finding.at(key_of(name).join("priority")).hint(format!("use 1 to {last}{why}"))
        } else if let Some(first) = taken.insert(matcher.slot(), name) {
            let table = matcher.table;
            let message =
                format!("{first} and {name} both have priority {priority} in table {table}");
            Finding::error(Code::FlowPriority, message)
                .at(key_of(name).join("priority"))
                .at(key_of(first).join("priority"))
                .hint("give the one that should win the lower number")
        } else {
            continue;
        };
        findings.push(finding);
    }
}

/// For each table, the most jumps by which a packet can reach it, if any can.
type Depths = BTreeMap<u16, Option<usize>>;

fn depths(flow: &Flow) -> Depths {
    let tables = flow.matchers.values().map(|matcher| matcher.table);
    let mut depths: Depths = tables.map(|table| (table, (table == 0).then_some(0))).collect();
    for (_, matcher) in flow.ordered() {
        let next = depths.get(&matcher.table).copied().flatten().map(|depth| depth + 1);
        for table in matcher.rules.iter().filter_map(|rule| rule.goto) {
            depths.entry(table).and_modify(|depth| *depth = next.max(*depth));
        }
    }
    depths
}

fn check_rules(
    flow: &Flow,
    matcher: &Matcher,
    key: &KeyPath,
    tables: &Depths,
) -> impl Iterator<Item = Finding> {
    let mut seen = HashMap::with_capacity(matcher.rules.len());
    matcher.rules.iter().enumerate().filter_map(move |(index, written)| {
        let key_of = |index: usize| key.join("rules").join(index);
        let (matching, first) = (&written.matching.0, &matcher.rules.first()?.matching.0);
        if let Some((finding, below)) = rule::check(flow, matcher.table, written, tables) {
            return Some(finding.at(below.iter().fold(key_of(index), |key, name| key.join(name))));
        }
        let (finding, other) = if !matching.mask().eq(first.mask()) {
            let message = format!("{matching} and {first} differ in their fields or masks");
            let hint = "a matcher has one mask; move one of them to a matcher of its own";
            (Finding::error(Code::FlowMaskDiffers, message).hint(hint), 0)
        } else {
            let other = seen.insert(matching, index)?;
            let message = format!("two rules of one matcher match {matching}");
            (Finding::error(Code::FlowDuplicateRule, message).hint("remove one of them"), other)
        };
        Some(finding.at(key_of(index)).at(key_of(other)))
    })
}

fn check_size(flow: &Flow, key: &KeyPath, depths: &Depths) -> Option<Finding> {
    /// The kernel takes more for a loop, and drops the packet.
    const JUMPS_LIMIT: usize = 16;
    let rules: usize = flow.matchers.values().map(|matcher| matcher.rules.len()).sum();
    let jumps = depths.values().flatten().copied().max().unwrap_or(0);
    let (message, hint) = if rules > RULES_LIMIT {
        (format!("the flow has {rules} rules, and the limit is {RULES_LIMIT}"), "split it")
    } else if jumps > JUMPS_LIMIT && flow.backend == Backend::Tc {
        (format!("a packet can take {jumps} jumps, and tc allows {JUMPS_LIMIT}"), "merge tables")
    } else {
        return None;
    };
    Some(Finding::error(Code::FlowTooLarge, message).at(key.clone()).hint(hint))
}

fn unreachable(flow: &Flow, key: &KeyPath, depths: &Depths) -> impl Iterator<Item = Finding> {
    let cut_off = flow.matchers.iter().filter(|(_, matcher)| {
        !matcher.rules.is_empty() && depths.get(&matcher.table) == Some(&None)
    });
    cut_off.map(|(name, matcher)| {
        let table = matcher.table;
        Finding::warning(
            Code::FlowUnreachable,
            format!("no packet reaches {name}, in table {table}"),
        )
        .at(key.join("matchers").join(name).join("table"))
        .hint(format!("lead there from table 0 with `goto: {table}`"))
    })
}
