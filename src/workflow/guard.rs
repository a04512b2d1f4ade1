//! Telling what operations would cost. A plan and an undo are asked in the same way.

use std::collections::{BTreeMap, BTreeSet};

use super::Plan;
use crate::catalog::{Operation, Snapshot};
use crate::model::{Code, Failure, Finding, Impact, NamespaceName, Operation as _, text};
use crate::resources::devices::Move;
use crate::sys::{Host, namespaces, pci};

/// Plays the operations in order, each in its namespace. On a live host, it first observes what
/// the answers depend on.
pub fn impacts(
    host: &Host,
    snapshot: &mut Snapshot,
    operations: &[&Operation],
) -> Result<Vec<Impact>, Failure> {
    if !host.is_live() {
        return Ok(play(snapshot, operations));
    }
    let mut impacts = impacts_here(host, snapshot, operations)?;
    for (namespace, (places, inner)) in by_namespace(operations) {
        let effects = Vec::from_iter(inner.iter().flat_map(|own| own.effects()));
        let found = namespaces::enter(host, namespace, |host| {
            impacts_here(host, &mut Snapshot::for_effects(host, effects.iter())?, &inner)
        })?;
        replace(&mut impacts, namespace, places, found.unwrap_or_default());
    }
    for (impact, operation) in impacts.iter_mut().zip(operations) {
        impact.cut_off.extend(user_left_behind(host, operation));
    }
    Ok(impacts)
}

/// A move back can take a device from an interface that stays in a namespace which we cannot enter.
fn user_left_behind(host: &Host, operation: &Operation) -> Option<String> {
    let Operation::Inside(inside) = operation else { return None };
    let Operation::Move(Move {
        address,
        to: None,
        device: true,
        interfaces: false,
        role: None,
        ..
    }) = &*inside.operation
    else {
        return None;
    };
    pci::functions::has_elsewhere(host, address, "net")
        .then(|| format!("{address} may be in use in another network namespace"))
}

/// The same with only what the snapshot holds.
pub fn play(snapshot: &Snapshot, operations: &[&Operation]) -> Vec<Impact> {
    let mut impacts = play_here(snapshot, operations);
    for (namespace, (places, inner)) in by_namespace(operations) {
        let found = snapshot.namespace(namespace).map(|own| play_here(own, &inner));
        replace(&mut impacts, namespace, places, found.ok().unwrap_or_default());
    }
    impacts
}

/// The operations in each other namespace, and their places among all.
fn by_namespace<'a>(
    operations: &[&'a Operation],
) -> BTreeMap<&'a NamespaceName, (Vec<usize>, Vec<&'a Operation>)> {
    let mut all = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (place, own) in operations.iter().enumerate() {
        if let Operation::Inside(own) = own {
            all.entry(&own.namespace).or_default().extend([(place, &*own.operation)]);
        }
    }
    all
}

fn replace(
    impacts: &mut [Impact],
    namespace: &NamespaceName,
    places: Vec<usize>,
    inner: Vec<Impact>,
) {
    for (place, own) in places.into_iter().zip(inner) {
        impacts[place] = Impact { reach: own.reach.inside(namespace), ..own };
    }
}

fn impacts_here(
    host: &Host,
    snapshot: &mut Snapshot,
    operations: &[&Operation],
) -> Result<Vec<Impact>, Failure> {
    let mut impacts = play_here(snapshot, operations);
    if impacts.iter().any(|impact| impact.needs_attachments) {
        snapshot.observe_attachments(host)?;
        impacts = play_here(snapshot, operations);
    }
    let devices: BTreeSet<_> = impacts.iter().flat_map(|impact| &impact.needs_users).collect();
    if !devices.is_empty() {
        snapshot.observe_users(host, &Vec::from_iter(devices.into_iter().cloned()));
        impacts = play_here(snapshot, operations);
    }
    Ok(impacts)
}

fn play_here(snapshot: &Snapshot, operations: &[&Operation]) -> Vec<Impact> {
    let mut planned = snapshot.planned();
    let play = |operation: &&Operation| {
        let objects = operation.objects().iter().filter_map(|own| planned.object(own)).collect();
        let mut impact = planned.play(&operation.effects());
        impact.reach.objects = objects;
        impact
    };
    operations.iter().map(play).collect()
}

pub fn operations(plan: &Plan) -> Vec<&Operation> {
    plan.actions.iter().map(|action| &action.step.operation).collect()
}

/// Writes into each action what it costs, and what must be recorded before it runs.
pub fn mark(plan: &mut Plan, impacts: Vec<Impact>) {
    for (action, mut impact) in plan.actions.iter_mut().zip(impacts) {
        let step = &mut action.step;
        impact.irreversible.append(&mut step.irreversible);
        if let Some(caller) = impact.cuts_caller {
            let message = format!(
                "the action \"{}\" cuts off the SSH connection from {} that runs this command",
                step.operation,
                caller.ip()
            );
            let hint = "run it from a console or over another route; `apply --confirm-within` undoes it unless you can confirm";
            plan.findings
                .push(step.blame(Finding::warning(Code::OwnConnection, message)).hint(hint));
        }
        step.disruptions.extend(reasons(&impact));
        step.notes.extend(impact.notes.into_iter().chain(impact.lost_routes));
        step.notes.extend_from_slice(&impact.stays_after_undo);
        step.undo_may_miss.extend(impact.undo_may_miss.into_iter().chain(impact.stays_after_undo));
        step.recreates = !impact.reach.kept.is_empty();
        (step.irreversible, step.reach) = (impact.irreversible, impact.reach);
    }
}

/// Why an operation with this impact needs `--allow-disruption`.
pub fn reasons(impact: &Impact) -> Vec<String> {
    [impact.losses.clone(), lasting_reasons(impact)].concat()
}

/// Those of them that applying the config again does not make good.
pub fn lasting_reasons(impact: &Impact) -> Vec<String> {
    let irreversible = &impact.irreversible;
    let irreversible = (!irreversible.is_empty())
        .then(|| format!("no undo restores {}", text::list(irreversible)));
    impact.cut_off.iter().cloned().chain(irreversible).collect()
}

pub fn refusal(operation: &Operation, reasons: &[String]) -> Finding {
    Finding::blocker(
        Code::Disruptive,
        format!("refusing to {operation}, which is disruptive: {}", reasons.join("; ")),
    )
    .hint("if programs are named, stop them first; or pass --allow-disruption to do it anyway")
}
