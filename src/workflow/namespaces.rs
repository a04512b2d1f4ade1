//! Joining the plans of the named network namespaces to the caller's.

use std::collections::{BTreeMap, BTreeSet};

use super::assess::plan_here;
use super::{Plan, PlanOptions, guard};
use crate::catalog::namespaces::{Inner, Placement};
use crate::catalog::select::key;
use crate::catalog::{Operation, Snapshot};
use crate::engine::{Action, Outcome, Selection};
use crate::model::{Code, DeviceName, Finding, KeyPath, Kind, NamespaceName, Step, Verb};
use crate::resources::devices::Move;

pub fn claimed(placement: &Placement<'_>) -> Vec<(NamespaceName, DeviceName, KeyPath)> {
    let all = placement.inner.iter();
    all.flat_map(|(namespace, own)| {
        own.claimed.iter().map(move |(name, key)| (namespace.clone(), name.clone(), key.clone()))
    })
    .collect()
}

/// Each namespace, as its entries see it.
pub fn narrowed<'a>(
    placement: &'a Placement<'_>,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a NamespaceName, &'a Inner, Snapshot)> {
    placement.inner.iter().filter_map(|(name, inner)| {
        Some((
            name,
            inner,
            Snapshot { topology: inner.topology.clone(), ..snapshot.namespace(name).ok()?.clone() },
        ))
    })
}

pub fn found_in(namespace: &NamespaceName, finding: Finding) -> Finding {
    Finding { message: format!("in the namespace {namespace}, {}", finding.message), ..finding }
}

pub fn add_plans(
    plan: &mut Plan,
    placement: &Placement<'_>,
    snapshot: &Snapshot,
    options: &PlanOptions,
) {
    if placement.inner.is_empty() {
        return;
    }
    let mut unsettled = take_back(plan, placement, snapshot, options);
    unsettled.extend(plan.actions.iter().filter_map(|own| match &own.step.operation {
        Operation::Move(own) => own.to.clone(),
        _ => None,
    }));
    for (name, inner, snapshot) in narrowed(placement, snapshot) {
        if unsettled.contains(name) {
            let interfaces =
                inner.spec.interfaces.keys().map(|own| (Kind::Interface, own.as_str()));
            for label in
                interfaces.chain(inner.spec.devices.keys().map(|own| (Kind::Device, own.as_str())))
            {
                defer(plan, label.0, &key(label), name);
            }
            continue;
        }
        let Plan { actions, findings } =
            plan_here((&inner.spec, &[]), &snapshot, options, "", |_, _, _| {});
        plan.findings.extend(findings.into_iter().map(|own| found_in(name, own)));
        let offset = plan.actions.iter().map(|own| own.id).max().unwrap_or(0);
        plan.actions.extend(actions.into_iter().map(|own| {
            let mut step = Step { operation: own.step.operation.inside(name), ..own.step };
            step.undo = step.undo.into_iter().map(|own| own.inside(name)).collect();
            shifted(Action { step: step.note(format!("in the namespace {name}")), ..own }, offset)
        }));
    }
    plan.findings.sort_by_key(|finding| finding.severity);
}

/// A driver re-creates a function's objects in the host's first namespace, and what they had inside
/// would be lost. So they come back first, by a step that can be undone. Gives the namespaces they leave.
fn take_back(
    plan: &mut Plan,
    placement: &Placement<'_>,
    snapshot: &Snapshot,
    options: &PlanOptions,
) -> BTreeSet<NamespaceName> {
    let impacts = guard::play(snapshot, &guard::operations(plan));
    let (mut steps, mut needed_by, mut left) =
        (Vec::new(), BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for (namespace, inner) in &placement.inner {
        let Some(inside) = snapshot.namespace(namespace).ok() else { continue };
        for (name, entry) in inner.claimed.iter().chain(&inner.misplaced) {
            let Some(device) = inside.topology.devices.get(name) else { continue };
            let Some(Ok(address)) =
                device.pci.as_ref().map(|own| own.parse::<crate::model::PciAddress>())
            else {
                continue;
            };
            let causes = Vec::from_iter(
                plan.actions
                    .iter()
                    .zip(&impacts)
                    .filter(|(_, own)| own.displaced.contains(&*address))
                    .map(|own| own.0),
            );
            let resource = Kind::Device.id(name);
            let label = Kind::Device.id(entry.keys().last().unwrap_or_default());
            let names_it = |all: &[Selection]| {
                all.iter().any(|own| own.covers(&resource) || own.covers(&label))
            };
            let is_chosen =
                (options.only.is_empty() || names_it(&options.only)) && !names_it(&options.exclude);
            let reason = match causes.first() {
                Some(cause) => format!("to {}", cause.step.operation),
                None if inner.misplaced.contains_key(name) && is_chosen => {
                    "it is to go to another".to_owned()
                }
                None => continue,
            };
            let interfaces = Vec::from_iter(
                inside.topology.interfaces_at(&address, &device.role).map(|own| own.0),
            );
            let away = Move {
                address: address.clone(),
                role: device.role.clone(),
                device: true,
                interfaces: !interfaces.is_empty(),
                to: Some(namespace.clone()),
                former_name: None,
            };
            let step = Step::new(
                Verb::Update,
                resource,
                Operation::from(away.back(&[])).inside(namespace),
            );
            let step = step
                .undo(away.with_names(&interfaces))
                .entry(entry)
                .change("namespace", namespace, ())
                .reason(reason);
            steps.push(Step {
                transient: true,
                ..step.disruptive(format!("{namespace} loses {name}"))
            });
            causes.iter().for_each(|own| needed_by.entry(own.id).or_default().push(steps.len()));
            left.insert(namespace.clone());
            defer(plan, Kind::Device, entry, namespace);
        }
    }
    let offset = steps.len();
    let later = std::mem::take(&mut plan.actions).into_iter().map(|own| {
        let needed = needed_by.remove(&own.id).unwrap_or_default();
        let own = shifted(own, offset);
        Action { depends_on: [needed, own.depends_on].concat(), ..own }
    });
    let first = steps.into_iter().zip(1..).map(|(step, id)| Action {
        id,
        step,
        depends_on: Vec::new(),
        outcome: Outcome::Planned,
    });
    plan.actions = first.chain(later).collect();
    left
}

fn defer(plan: &mut Plan, kind: Kind, entry: &KeyPath, namespace: &NamespaceName) {
    if !plan
        .findings
        .iter()
        .any(|own| own.code == Code::Deferred && own.keys.iter().any(|own| own.entry() == *entry))
    {
        let finding = Finding::deferred(
            Code::Deferred,
            format!("{entry} is planned once the namespace {namespace} has its devices"),
        );
        plan.findings
            .push(finding.on(kind.id(entry.keys().last().unwrap_or_default())).at(entry.clone()));
    }
}

fn shifted(action: Action<Operation>, offset: usize) -> Action<Operation> {
    Action {
        id: action.id + offset,
        depends_on: action.depends_on.iter().map(|own| own + offset).collect(),
        ..action
    }
}
