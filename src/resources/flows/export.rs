//! The recorded flows that are in force, as a config section.

use serde_json::{Map, Value, json};

use super::inventory::Deployment;
use super::observe::Observed;
use super::record::Record;
use super::spec::Backend;
use crate::sys::mlx5::buffer::Buffers;
use crate::sys::steering::value::Shown;
use crate::sys::steering::{Direction, Key, Match, Offload, Rule, Term, Verdict};

/// The section that describes this host, if there is anything to say.
pub fn export(observed: &Observed) -> Option<Value> {
    let deployments = observed.deployments();
    let flows =
        deployments.chunk_by(|first, second| first.flow == second.flow).filter_map(|places| {
            let first = places.first()?;
            Some((first.flow.clone(), flow(first, places, observed.records.get(&first.flow)?)))
        });
    Some(flows.collect::<Map<_, _>>()).filter(|flows| !flows.is_empty()).map(Value::Object)
}

fn flow(first: &Deployment<'_>, places: &[Deployment<'_>], record: &Record) -> Value {
    let targets: Vec<_> = places.iter().map(|place| place.target).collect();
    let mut flow = match (first.backend, targets.len()) {
        (Backend::Tc, 1) => json!({"interface": first.target}),
        (Backend::Tc, _) => json!({"interface": targets}),
        (Backend::Mlx5Dr, _) => json!({"backend": first.backend, "device": first.target}),
    };
    if first.direction != Direction::Rx {
        flow["direction"] = json!(first.direction);
    }
    if let Some(offload) = first.offload.filter(|&offload| offload != Offload::Auto) {
        flow["offload"] = json!(offload);
    }
    let heading = |slot @ (table, priority): (u32, u16)| {
        let mut matcher = if table == 0 { json!({}) } else { json!({"table": table}) };
        matcher["priority"] = json!(priority);
        if let Some(hint) = record.matcher(slot).and_then(|matcher| matcher.size_hint) {
            matcher["size-hint"] = json!(hint);
        }
        matcher
    };
    let mut matchers: Map<_, _> = record
        .matchers
        .iter()
        .map(|matcher| (matcher.name.clone(), heading(matcher.slot)))
        .collect();
    for entries in first.entries.chunk_by(|first, second| first.matcher == second.matcher) {
        let Some(entry) = entries.first() else { continue };
        let rules =
            entries.iter().filter(|entry| !entry.edited).map(|entry| written_rule(entry.rule));
        let matcher = matchers.entry(&entry.matcher).or_insert_with(|| heading(entry.rule.slot()));
        matcher["rules"] = rules.collect();
    }
    flow["matchers"] = matchers.into();
    flow
}

/// A rule as a config gives it.
pub fn written_rule(rule: &Rule) -> Value {
    let mut written = json!({"match": written_match(&rule.matching)});
    if let Some(tag) = rule.tag {
        written["tag"] = json!(tag);
    }
    let (key, value) = match rule.verdict {
        Verdict::Pass => ("action", json!("pass")),
        Verdict::Drop => ("action", json!("drop")),
        Verdict::Goto(table) => ("goto", json!(table)),
        Verdict::Vport(vport) => ("vport", json!(vport)),
    };
    written[key] = value;
    written
}

fn written_match(matching: &Match) -> Value {
    let mut written = json!({});
    for Term { key, bits } in matching.written() {
        let Some(field) = key.field() else { continue };
        let shown = Shown(field, bits).to_string();
        let headers =
            if matches!(key, Key::Inner(_)) { &mut written["inner"] } else { &mut written };
        headers[field.name()] = shown.parse::<u32>().map_or_else(|_| shown.into(), Value::from);
    }
    if matching.terms().iter().any(|term| term.key.field().is_none()) {
        let raw = Buffers::raw(matching);
        let length = raw.mask.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let [mask, value] = [raw.mask, raw.value].map(|bytes| {
            bytes.iter().take(length).map(|byte| format!("{byte:02x}")).collect::<String>()
        });
        written["raw"] = json!({"criteria": raw.criteria(), "mask": mask, "value": value});
    }
    written
}
