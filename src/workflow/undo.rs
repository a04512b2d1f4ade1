//! Undoing an apply from its journal: after a failure, a crash, at its deadline, or on request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Event, Plan, Transaction, Verdict, confirmation, damaged, guard, unwritable};
use crate::catalog::{self, Operation, Snapshot};
use crate::engine::{self, Action, AtRisk, Ending, Outcome, Status, Store};
use crate::model::{Code, Failure, Finding, Impact, Lifetime, Operation as _, Severity, Step};
use crate::sys::{Host, identity, namespaces, signals};

type Record = engine::Record<Operation>;

pub struct RevertOptions {
    pub allow_disruption: bool,
    /// End the apply even if something cannot be restored.
    pub skip_failed: bool,
    pub lock_timeout: Duration,
    pub dry_run: bool,
}

/// The operations of an undo, each with the index of its step and with what it would cost.
pub struct Preview(Vec<(usize, Operation, Impact)>);

impl Preview {
    pub fn of(host: &Host, transaction: &Transaction<'_>) -> Result<Self, Failure> {
        let mut steps = transaction.preview_undo()?;
        catalog::limit_moves_back(host, steps.iter_mut().map(|(_, own)| own))?;
        let effects: Vec<_> = steps.iter().flat_map(|(_, own)| own.effects()).collect();
        let mut snapshot = Snapshot::for_effects(host, effects.iter())?;
        let impacts =
            guard::impacts(host, &mut snapshot, &Vec::from_iter(steps.iter().map(|(_, own)| own)))?;
        Ok(Self(
            steps
                .into_iter()
                .zip(impacts)
                .map(|((step, own), impact)| (step, own, impact))
                .collect(),
        ))
    }

    pub fn at_risk(self) -> AtRisk {
        let mut keys = AtRisk::new();
        for (step, _, impact) in self.0 {
            keys.entry(step).or_default().extend(impact.reach.keys);
        }
        keys.values_mut().for_each(drop_repeats);
        keys
    }

    /// The steps that cannot be undone, and need not be, as all that they changed is gone.
    fn obsolete_steps(&self, record: &Record) -> BTreeSet<usize> {
        let with_work = BTreeSet::from_iter(self.0.iter().map(|(step, ..)| *step));
        let is_obsolete =
            |own: &usize| !with_work.contains(own) && !record.undo_of(*own).is_empty();
        record.standing().into_iter().filter(is_obsolete).collect()
    }

    fn refusals(&self, record: &Record, reasons: impl Fn(&Impact) -> Vec<String>) -> Vec<Finding> {
        let refusal = |(step, operation, impact): &(usize, Operation, Impact)| {
            let reasons = Some(with_lost_routes(reasons(impact), impact))
                .filter(|reasons| !reasons.is_empty())?;
            Some(guard::refusal(operation, &reasons).on(record.steps.get(*step)?.resource.clone()))
        };
        self.0.iter().filter_map(refusal).collect()
    }
}

/// Keeps the order.
fn drop_repeats<T: Ord + Clone>(items: &mut Vec<T>) {
    let mut seen = BTreeSet::new();
    items.retain(|own| seen.insert(own.clone()));
}

/// An undo has no undo, so a route that goes with it is gone for good.
fn with_lost_routes(reasons: Vec<String>, impact: &Impact) -> Vec<String> {
    [reasons, impact.lost_routes.clone()].concat()
}

/// The actions that a revert would undo, each with why its undo is disruptive.
fn dry_run(
    store: &Store,
    transaction: &Transaction<'_>,
    preview: &Preview,
    findings: Vec<Finding>,
) -> Verdict {
    let record = transaction.record();
    let obsolete = preview.obsolete_steps(record);
    let action = |index: usize| {
        let impacts = preview.0.iter().filter(|(step, ..)| *step == index);
        let mut disruptions = Vec::from_iter(
            impacts.flat_map(|(.., own)| with_lost_routes(guard::reasons(own), own)),
        );
        drop_repeats(&mut disruptions);
        let step = Step { disruptions, ..record.steps.get(index)?.clone() };
        let outcome = if obsolete.contains(&index) { Outcome::Skipped } else { Outcome::Planned };
        Some(Action { id: index + 1, step, depends_on: Vec::new(), outcome })
    };
    let lasting =
        record.standing().into_iter().rev().filter(|&index| transaction.is_in_force(index));
    let plan = Plan { actions: lasting.filter_map(action).collect(), findings };
    let conclude = if plan.is_blocked() { Verdict::refused } else { Verdict::observed };
    conclude(&store.identity().hostname, plan)
}

/// Undoes an apply that never ended, if there is one. The caller holds the lock.
pub fn recover(
    host: &Host,
    store: &Store,
    tell: &mut dyn FnMut(Event<'_>),
) -> Result<Option<Verdict>, Vec<Finding>> {
    let Some((path, record)) = store.unfinished::<Operation>().map_err(damaged)? else {
        return Ok(None);
    };
    let id = record.header.id;
    // It died between its last line and its move into the history.
    if let Some(ending) = record.ending {
        let transaction = Transaction::resume(host, store, Lifetime::Permanent, &path, record);
        transaction.and_then(|mut own| own.end(ending)).map_err(unwritable)?;
        return Ok(None);
    }
    if let Some(remaining) = confirmation::remaining(&record, store.identity()) {
        let message =
            format!("apply {id} awaits confirmation for another {} s", remaining.as_secs());
        let hint = "keep it with `rdmactl confirm`, or undo it with `rdmactl revert`";
        return Err(Finding::blocker(Code::Unconfirmed, message).hint(hint).into());
    }
    let (ending, fate) = match record.confirm_by {
        Some(_) => (Ending::Unconfirmed, "was never confirmed"),
        None => (Ending::Recovered, "was interrupted"),
    };
    let transaction = resume(host, store, &path, record)?;
    let preview = Preview::of(host, &transaction).map_err(unobserved)?;
    // Nobody chose what a dead apply left, so only its users count, and what cannot be put back.
    let mut refusals = preview.refusals(transaction.record(), guard::lasting_reasons);
    if !refusals.is_empty() && !host.allow_disruption {
        let message = format!("apply {id} {fate}, and must be undone first");
        refusals.push(
            Finding::pending(Code::Interrupted, message).hint("`rdmactl revert` only undoes it"),
        );
        return Err(refusals);
    }
    let mut verdict = undo((host, store), transaction, preview, [ending, Ending::Incomplete], tell);
    let is_whole = !verdict.left_changes && !has_losses(&verdict.plan.findings);
    let how = if is_whole { "has been undone" } else { "could not be undone in full" };
    verdict
        .plan
        .findings
        .push(Finding::warning(Code::Recovered, format!("apply {id} {fate}, and {how}")));
    Ok(Some(verdict))
}

/// Undoes the last apply whose changes still stand.
pub fn revert(options: &RevertOptions, tell: &mut dyn FnMut(Event<'_>)) -> Verdict {
    let mut host = Host::live();
    host.allow_disruption = options.allow_disruption;
    let store = Store::system(identity::observe(&host));
    let mut revert = || {
        let _lock = super::lock(&store, options.lock_timeout)?;
        let (path, record) = last_standing(&store)?;
        let transaction = resume(&host, &store, &path, record)?;
        let preview = Preview::of(&host, &transaction).map_err(unobserved)?;
        let mut objections = moved(&transaction).map_err(unobserved)?;
        if options.dry_run {
            return Ok(dry_run(&store, &transaction, &preview, objections));
        }
        if !options.allow_disruption {
            objections.extend(preview.refusals(transaction.record(), guard::reasons));
        }
        let otherwise = if options.skip_failed { Ending::Reverted } else { Ending::Incomplete };
        match objections.is_empty() {
            true => {
                Ok(undo((&host, &store), transaction, preview, [Ending::Reverted, otherwise], tell))
            }
            false => Err(objections),
        }
    };
    revert().unwrap_or_else(|findings| {
        Verdict::refused(&store.identity().hostname, Plan::of_findings(findings))
    })
}

pub fn has_losses(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.code == Code::NotRestored)
}

fn last_standing(store: &Store) -> Result<(PathBuf, Record), Finding> {
    if let Some(unfinished) = store.unfinished().map_err(damaged)? {
        return Ok(unfinished);
    }
    for (_, path) in store.history().map_err(damaged)?.into_iter().rev() {
        let record: Record = store.read(&path).map_err(damaged)?;
        if matches!(record.ending, None | Some(Ending::Applied | Ending::Incomplete)) {
            return Ok((path, record));
        }
    }
    Err(Finding::blocker(Code::NothingToRevert, "there is no apply to undo")
        .hint("`rdmactl history` lists past applies"))
}

fn resume<'a>(
    host: &'a Host,
    store: &'a Store,
    path: &Path,
    record: Record,
) -> Result<Transaction<'a>, Finding> {
    let (then, now) = (&record.header.host, store.identity());
    let lasting = match () {
        () if then.boot_id != now.boot_id => Lifetime::Permanent,
        () if then.shares_namespace(now) => Lifetime::Namespace,
        () if !namespaces::exists(host, then) => Lifetime::Boot,
        () => {
            let message = format!(
                "apply {} ran in another network namespace, {}",
                record.header.id, then.network_namespace
            );
            return Err(Finding::blocker(Code::ForeignNamespace, message)
                .hint("run `rdmactl revert` in that namespace"));
        }
    };
    Transaction::resume(host, store, lasting, path, record).map_err(unwritable)
}

fn moved(transaction: &Transaction<'_>) -> Result<Vec<Finding>, Failure> {
    let record = transaction.record();
    let changed = if record.ending == Some(Ending::Applied) {
        transaction.changed_since()?
    } else {
        Vec::new()
    };
    let finding = |(index, found): (usize, String)| {
        let resource = &record.steps.get(index)?.resource;
        let message = format!("{resource} has changed since apply {}: {found}", record.header.id);
        let hint = "revert would overwrite that; apply the former config instead";
        Some(Finding::blocker(Code::HostMoved, message).on(resource.clone()).hint(hint))
    };
    Ok(changed.into_iter().filter_map(finding).collect())
}

fn unobserved(failure: Failure) -> Finding {
    Finding::unobserved("the host's state", &failure.message)
}

/// The first ending is for an undo that succeeds.
fn undo(
    (host, store): (&Host, &Store),
    mut transaction: Transaction<'_>,
    preview: Preview,
    [ending, otherwise]: [Ending; 2],
    tell: &mut dyn FnMut(Event<'_>),
) -> Verdict {
    let (lasting, ended): (Vec<_>, Vec<_>) = transaction
        .record()
        .standing()
        .into_iter()
        .rev()
        .partition(|&index| transaction.is_in_force(index));
    let obsolete = preview.obsolete_steps(transaction.record());
    signals::defer();
    let mut findings = transaction.undo(Some(&preview.at_risk()), tell);
    let left_changes = findings.iter().any(|finding| finding.severity == Severity::Blocker);
    // The host is back all the same.
    if let Err(failure) = transaction.end(if left_changes { otherwise } else { ending }) {
        findings.push(Finding { severity: Severity::Warning, ..unwritable(failure) });
    }
    // Their keys are of a config that is not at hand.
    findings.iter_mut().for_each(|finding| finding.keys.clear());

    let record = transaction.record();
    if !ended.is_empty() {
        let is_same_boot = record.header.host.boot_id == store.identity().boot_id;
        let end = if is_same_boot { "its network namespace" } else { "the last reboot" };
        let message = format!(
            "what apply {} changed in the kernel was already lost with {end}",
            record.header.id
        );
        findings.push(
            Finding::warning(Code::ObjectGone, message).hint("there was no need to undo that"),
        );
    }
    for step in lasting
        .iter()
        .filter_map(|&index| record.steps.get(index))
        .filter(|own| own.operation.awaits_reboot(host))
    {
        let message = format!(
            "the former firmware settings of {} are live after a reboot",
            step.resource.name
        );
        findings.push(
            Finding::pending(Code::FirmwarePending, message)
                .on(step.resource.clone())
                .hint("reboot the host")
                .needing_reboot(),
        );
    }
    let action = |index: usize| {
        let outcome = match record.undone.contains(&index) {
            true if obsolete.contains(&index) => Outcome::Skipped,
            true => Outcome::Undone,
            false => Outcome::Failed,
        };
        Some(Action {
            id: index + 1,
            step: record.steps.get(index)?.clone(),
            depends_on: Vec::new(),
            outcome,
        })
    };
    let actions: Vec<_> = lasting.into_iter().filter_map(action).collect();
    Verdict {
        status: if left_changes { Status::Failed } else { Status::InSync },
        changed: actions.iter().any(|own| own.outcome != Outcome::Skipped),
        left_changes,
        ..Verdict::observed(&store.identity().hostname, Plan { actions, findings })
    }
}
