//! Observing a host, and planning against what was seen.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Plan, guard, namespaces};
use crate::catalog::namespaces::Placement;
use crate::catalog::{self, Links, Operation, Scope, Snapshot, Spec};
use crate::config::{self, Merged};
use crate::engine::{Selection, Store, Undoable as _};
use crate::model::{
    Code, Draft, Failure, Finding, Kind, Pending, SavedCounters, Severity, Step, Topology,
};
use crate::resolve::Claimed;
use crate::resources::devices;
use crate::sys::{Host, identity, signals};
use crate::{probe, resolve};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanOptions {
    pub prune: bool,
    pub only: Vec<Selection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<Selection>,
    /// Counters count from this reading.
    #[serde(skip)]
    pub since: Option<Arc<SavedCounters>>,
}

pub struct Assessment {
    pub snapshot: Snapshot,
    pub plan: Plan,
}

/// The host, and rdmactl's own records of it.
pub fn observe(host: &Host, spec: &Spec, scope: Scope) -> Result<Snapshot, Failure> {
    let (identity, nothing) = (identity::observe(host), Spec::default());
    let spec = if spec.too_large_to_plan().is_some() { &nothing } else { spec };
    if !host.is_live() {
        return Snapshot::observe(host, spec, scope, identity, Vec::new());
    }
    let store = Store::system(identity.clone());
    let pending = store.pending();
    let owned = store.owned();
    let journal = (pending == Some(Pending::Interrupted) && identity::is_root())
        .then(|| store.unfinished::<Operation>());
    let damaged_state = owned.as_ref().err().cloned().or(journal.and_then(Result::err));
    Ok(Snapshot {
        pending,
        damaged_state,
        ..Snapshot::observe(host, spec, scope, identity, owned.unwrap_or_default())?
    })
}

/// A pure function of the config and the snapshot.
pub fn plan(config: &Merged<'_>, snapshot: &Snapshot, options: &PlanOptions) -> Plan {
    let mut plan = unguarded_plan(config, snapshot, options);
    let impacts = guard::play(snapshot, &guard::operations(&plan));
    guard::mark(&mut plan, impacts);
    plan
}

fn unguarded_plan(config: &Merged<'_>, present: &Snapshot, options: &PlanOptions) -> Plan {
    if let Some(finding) = config.spec().too_large_to_plan() {
        return Plan::of_findings(vec![finding]);
    }
    let placement = Placement::of(config.spec(), present);
    let yaml =
        if config.spec().persists() { config::to_yaml(&config.to_value()) } else { String::new() };
    let mut plan = plan_here(
        (&placement.outer, &namespaces::claimed(&placement)),
        present,
        options,
        &yaml,
        |snapshot, steps, draft| {
            draft.findings.extend(config.warnings().iter().cloned());
            draft.findings.extend(placement.findings.iter().cloned());
            draft.findings.extend(state_findings(snapshot));
            for named in [("--only", &options.only[..]), ("--exclude", &options.exclude)] {
                draft.findings.extend(unknown_selections(
                    named,
                    config.spec(),
                    snapshot,
                    steps,
                    draft,
                ));
            }
        },
    );
    namespaces::add_plans(&mut plan, &placement, present, options);
    config.locate(&mut plan.findings);
    plan
}

/// The links to change, and the host as that leaves it.
fn with_final_links<'a>(
    spec: (&Spec, &Claimed),
    present: &'a Snapshot,
    prune: bool,
) -> (Cow<'a, Snapshot>, Links) {
    let links = resolve::links(spec, present, prune);
    let after = if links.changes.is_empty() {
        Cow::Borrowed(present)
    } else {
        Cow::Owned(present.after(&links.changes))
    };
    (after, links)
}

/// For one network namespace. `finish` may add findings before the steps are ordered.
pub(super) fn plan_here(
    spec: (&Spec, &Claimed),
    present: &Snapshot,
    options: &PlanOptions,
    config_yaml: &str,
    finish: impl FnOnce(&Snapshot, &[Step<Operation>], &mut Draft<Operation>),
) -> Plan {
    let (snapshot, links) = &with_final_links(spec, present, options.prune);
    let mut draft = Draft::new(snapshot.planned());
    draft.is_selective = !options.only.is_empty() || !options.exclude.is_empty();
    let desired = resolve::resolve(spec, (snapshot, links), options.prune, &mut draft);
    catalog::draft(
        spec.0,
        &desired,
        (snapshot, links, &present.topology),
        (options.prune, options.since.as_deref()),
        config_yaml,
        &mut draft,
    );
    if desired.restarts_a_driver {
        resolve::add_contradictions_after_restart(
            spec,
            (snapshot, links),
            options.prune,
            &mut draft,
        );
    }
    let steps = draft.take_steps();
    finish(snapshot, &steps, &mut draft);
    Plan::new(steps, draft, [&options.only, &options.exclude], |fact| snapshot.holds(fact))
}

/// Observes and plans, again and again while `waits_for` picks a finding and `wait` has not passed.
pub fn assess(
    host: &Host,
    config: &Merged<'_>,
    options: &PlanOptions,
    scope: Scope,
    wait: Duration,
    waits_for: impl Fn(&Finding) -> bool,
) -> Result<Assessment, Failure> {
    let (began, mut retries) = (Instant::now(), 0..3);
    loop {
        let mut snapshot = observe(host, config.spec(), scope)?;
        let mut plan = unguarded_plan(config, &snapshot, options);
        // What is renamed while it is read seems to lack all that was read after that.
        if host.is_live()
            && plan.is_blocked()
            && is_outdated(host, &snapshot)
            && retries.next().is_some()
        {
            continue;
        }
        let remaining = wait.saturating_sub(began.elapsed());
        if host.is_live()
            && !remaining.is_zero()
            && signals::received().is_none()
            && plan.findings.iter().any(&waits_for)
        {
            std::thread::sleep(remaining.min(Duration::from_millis(250)));
            continue;
        }
        let impacts = guard::impacts(host, &mut snapshot, &guard::operations(&plan))?;
        guard::mark(&mut plan, impacts);
        config.locate(&mut plan.findings);
        return Ok(Assessment { snapshot, plan });
    }
}

/// Whether an interface or a device has come or gone since it was observed, or has another name.
fn is_outdated(host: &Host, snapshot: &Snapshot) -> bool {
    let Ok(present) = Operation::all_objects(host, &[]) else { return false };
    let present = BTreeMap::from_iter(present.into_iter().map(|own| (own.resource, own.instance)));
    let Topology { interfaces, devices, .. } = &*snapshot.topology;
    if present.len() != interfaces.len() + devices.len() {
        return true;
    }
    let interfaces =
        interfaces.iter().map(|(name, own)| (Kind::Interface.id(name), own.index.map(u64::from)));
    let devices = devices.iter().map(|(name, own)| (Kind::Device.id(name), own.instance));
    interfaces.chain(devices).any(|(resource, instance)| {
        present.get(&resource).is_none_or(|&now| instance.is_some_and(|then| then != now))
    })
}

impl Assessment {
    /// Something that the config names is not there yet.
    pub fn is_absence(finding: &Finding) -> bool {
        resolve::ABSENCE_CODES.contains(&finding.code)
    }

    /// That, unless it is a namespace, which may come with a container at any time.
    pub fn is_absent_hardware(finding: &Finding) -> bool {
        Self::is_absence(finding) && finding.code != Code::NamespaceMissing
    }

    /// That, or a port, a GID or the like is not as expected yet.
    pub fn is_lag(finding: &Finding) -> bool {
        Self::is_absence(finding) || finding.severity == Severity::Unmet
    }

    /// Sends real traffic through each port that has `expect: {traffic: true}`.
    pub fn probe_traffic(
        &mut self,
        host: &Host,
        config: &Merged<'_>,
        options: &PlanOptions,
    ) -> Result<(), Failure> {
        let placement = Placement::of(config.spec(), &self.snapshot);
        self.plan.findings.extend(traffic_findings(
            host,
            &placement.outer,
            &self.snapshot,
            options,
        )?);
        for (name, inner, snapshot) in namespaces::narrowed(&placement, &self.snapshot) {
            let found = crate::sys::namespaces::enter(host, name, |host| {
                traffic_findings(host, &inner.spec, &snapshot, options)
            })?;
            self.plan
                .findings
                .extend(found.into_iter().flatten().map(|own| namespaces::found_in(name, own)));
        }
        config.locate(&mut self.plan.findings);
        Ok(())
    }
}

fn traffic_findings(
    host: &Host,
    spec: &Spec,
    present: &Snapshot,
    options: &PlanOptions,
) -> Result<Vec<Finding>, Failure> {
    let (snapshot, links) = &with_final_links((spec, &[]), present, false);
    let desired = resolve::resolve((spec, &[]), (snapshot, links), false, &mut Draft::default());
    let mut ports: Vec<_> = desired
        .devices
        .entries
        .iter()
        .filter(|entry| entry.spec.namespace.is_none())
        .flat_map(|entry| {
            let ports = devices::expect::traffic_ports(entry, &present.topology);
            let label = Kind::Device.id(entry.key.keys().last().unwrap_or_default());
            let is_wanted = !options.exclude.iter().any(|own| own.covers(&label));
            ports.into_iter().filter(move |_| is_wanted).map(|(device, port, key)| {
                (device, port, devices::expect::level(entry.spec, &key), key)
            })
        })
        .collect();
    let is_selected = |device: &str| {
        let covers = |own: &Selection| own.covers(&Kind::Device.id(device));
        (options.only.is_empty() || options.only.iter().any(covers))
            && !options.exclude.iter().any(covers)
    };
    ports.retain(|(device, ..)| is_selected(device));
    if ports.is_empty() {
        return Ok(Vec::new());
    }
    let topology = catalog::topology(host, |name| ports.iter().any(|(own, ..)| own == name))?;
    let probed = ports.into_iter().filter_map(|(device, port, level, key)| {
        Some(level.weigh(probe::traffic(host, &topology, &device, port)?.at(key)))
    });
    Ok(probed.collect())
}

fn state_findings(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let pending = snapshot.pending.as_ref().map(|pending| match pending {
        Pending::Interrupted => Finding::pending(
            Code::Interrupted,
            "an earlier apply was interrupted, and may have left half a change",
        )
        .hint("the next `apply` undoes it first, and then converges; `revert` only undoes it"),
        Pending::Running(process) => {
            Finding::warning(Code::ApplyRunning, format!("{process} is changing the host"))
                .hint("look again when it has finished")
        }
        Pending::AwaitingConfirmation => Finding::warning(
            Code::Unconfirmed,
            "the last apply will be undone unless it is confirmed",
        )
        .hint("keep it with `rdmactl confirm`, or undo it now with `rdmactl revert`"),
    });
    let silent = snapshot.topology.devices.iter().filter_map(|(name, own)| own.timeout(name));
    silent.chain(pending).chain(snapshot.damaged_state.clone().map(super::damaged))
}

/// A mistyped `--only` would select nothing, and pass for "in sync". A mistyped `--exclude`
/// would change what was to be spared.
fn unknown_selections(
    (flag, selections): (&str, &[Selection]),
    spec: &Spec,
    snapshot: &Snapshot,
    steps: &[Step<Operation>],
    draft: &Draft<Operation>,
) -> Vec<Finding> {
    let others =
        || snapshot.namespaces.get().into_iter().flatten().filter_map(|(_, own)| own.get());
    let topologies = || [snapshot].into_iter().chain(others()).map(|own| &own.topology);
    let is_known = |selection: &Selection, name: &str| {
        let planned = steps
            .iter()
            .map(|step| &step.resource)
            .chain(draft.findings.iter().filter_map(|finding| finding.resource.as_ref()));
        let mut resources = planned.chain(draft.reliances.iter().flat_map(|(from, on)| [from, on]));
        resources.any(|resource| selection.covers(resource))
            || match selection.kind {
                Kind::Module => spec.modules.contains_key(name),
                Kind::Interface => {
                    topologies().any(|own| own.interfaces.contains_key(name))
                        || spec.interfaces.contains_key(name)
                }
                Kind::Device => {
                    topologies().any(|own| own.devices.contains_key(name))
                        || spec.devices.contains_key(name)
                }
                Kind::Adapter => {
                    snapshot.topology.adapter(name).is_some() || spec.adapters.contains_key(name)
                }
                _ => true,
            }
    };
    let unknown = selections
        .iter()
        .filter(|selection| selection.name.as_ref().is_some_and(|name| !is_known(selection, name)));
    let finding = |selection: &Selection| {
        Finding::unknown(
            Code::UnknownSelection,
            format!(
                "{flag} {} names nothing in the config or on the host",
                String::from(selection.clone())
            ),
        )
        .hint("give the name as a plan shows it")
    };
    unknown.map(finding).collect()
}
