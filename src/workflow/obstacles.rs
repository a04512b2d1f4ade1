//! What keeps a plan, or a part of it, from running.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Plan, guard};
use crate::catalog::Operation;
use crate::model::{Change, Code, Finding, KeyPath, Kind, Operation as _, Step, Verification};
use crate::sys::Host;

/// A blocker for each disruptive action.
pub fn disruptions(plan: &Plan) -> impl Iterator<Item = Finding> {
    plan.actions
        .iter()
        .map(|action| &action.step)
        .filter(|step| step.is_disruptive())
        .map(|step| step.blame(guard::refusal(&step.operation, &step.disruptions)))
}

/// A later round may add only harmless actions that `is_expected` allows. Any other action means
/// that a change did not hold.
pub fn objections(
    host: &Host,
    plan: &Plan,
    is_expected: impl Fn(&Step<Operation>) -> bool,
) -> Vec<Finding> {
    let steps = plan.actions.iter().map(|action| &action.step);
    let unexpected = steps.filter(|step| !is_expected(step)).map(|step| {
        let message = format!("after the apply, {} {}", step.resource.name, lack(step));
        let finding = Finding::blocker(Code::NotConverged, message);
        step.blame(finding).hint(match step.operation.verify(host) {
            Ok(Verification::Limited(why)) => why,
            _ => "another manager may be undoing the change, or the kernel adjusts the value"
                .to_owned(),
        })
    });
    let later = disruptions(plan).map(|finding| {
        finding.hint("the first plan could not show this action; make the change in two applies")
    });
    unexpected.chain(later).collect()
}

/// Such as "does not have 10.0.2.11/24".
fn lack(step: &Step<Operation>) -> String {
    let describe = |Change { field, before, after }: &Change| match (before, after) {
        (Value::Null, Value::String(wanted)) if field == "addresses" => {
            format!("does not have {wanted}")
        }
        (Value::String(found), Value::Null) if field == "addresses" => format!("still has {found}"),
        _ => format!("has {field} {}, not {}", Change::shown(before), Change::shown(after)),
    };
    match &step.changes[..] {
        [] => format!("still needs the action \"{}\"", step.operation),
        changes => Vec::from_iter(changes.iter().map(describe)).join(", and "),
    }
}

/// Drops the actions that a blocker touches, and the disruptive ones.
pub fn leave_out_obstacles(plan: &mut Plan) {
    let refused: Vec<_> = disruptions(plan).collect();
    plan.findings.extend(refused);
    let stopping = plan.findings.iter().filter(|finding| finding.stops_apply());
    let resources: BTreeSet<_> =
        stopping.clone().filter_map(|finding| finding.resource.clone()).collect();
    // An entry for many objects goes on for those that are fine, unless the blocker is about none.
    let vague: BTreeSet<_> = stopping
        .filter(|finding| {
            finding.resource.as_ref().is_none_or(|resource| resource.kind == Kind::Module)
        })
        .flat_map(|finding| &finding.keys)
        .map(KeyPath::entry)
        .collect();
    plan.drop_actions(|step| {
        step.is_disruptive()
            || resources.contains(&step.resource)
            || step.entry.as_ref().is_some_and(|entry| vague.contains(entry))
    });
}
