//! Undoing an apply from its journal: after a crash, at its deadline, or on request.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Event, Plan, Transaction, Verdict, confirmation, damaged, unwritable};
use crate::catalog::Operation;
use crate::engine::{self, Action, Ending, Outcome, Status, Store};
use crate::model::{Code, Finding, HostIdentity, Operation as _, Step, Verification};
use crate::sys::{Host, identity, signals};

type Record = engine::Record<Operation>;

/// Undoes an apply that never ended, if there is one. The caller holds the lock.
pub fn recover(
    host: &Host,
    store: &Store,
    identity: &HostIdentity,
    tell: &mut dyn FnMut(Event<'_>),
) -> Result<Option<Verdict>, Finding> {
    let Some((path, record)) = store.unfinished::<Operation>().map_err(damaged)? else {
        return Ok(None);
    };
    let id = record.header.id;
    // It died between its last line and its move into the history.
    if let Some(ending) = record.ending {
        let mut transaction =
            Transaction::resume(host, store, true, &identity.boot_id, &path, record)
                .map_err(unwritable)?;
        return transaction.end(ending).map(|()| None).map_err(unwritable);
    }
    if let Some(remaining) = confirmation::remaining(&record, identity) {
        let message =
            format!("apply {id} awaits confirmation for another {} s", remaining.as_secs());
        return Err(Finding::blocker(Code::Unconfirmed, message)
            .hint("keep it with `rdmactl confirm`, or undo it with `rdmactl revert`"));
    }
    let (ending, fate) = match record.confirm_by {
        Some(_) => (Ending::Unconfirmed, "was never confirmed"),
        None => (Ending::Recovered, "was interrupted"),
    };
    let mut verdict = undo(host, store, identity, &path, record, ending, tell)?;
    let how = if verdict.left_changes { "could not be undone in full" } else { "has been undone" };
    verdict
        .plan
        .findings
        .push(Finding::warning(Code::Recovered, format!("apply {id} {fate}, and {how}")));
    Ok(Some(verdict))
}

/// Undoes the last apply whose changes still stand.
pub fn revert(
    allow_disruption: bool,
    lock_timeout: Duration,
    tell: &mut dyn FnMut(Event<'_>),
) -> Verdict {
    let mut host = Host::live();
    host.allow_disruption = allow_disruption;
    let (identity, store) = (identity::observe(&host), Store::system());
    let mut revert = || {
        let _lock = super::lock(&store, lock_timeout).map_err(|finding| vec![finding])?;
        let (path, record) = last_standing(&store).map_err(|finding| vec![finding])?;
        let same_kernel =
            same_kernel(&host, &record, &identity).map_err(|finding| vec![finding])?;
        let mut objections = Vec::new();
        if record.ending == Some(Ending::Applied) {
            objections.extend(moved(&host, &record, same_kernel));
        }
        if !allow_disruption && same_kernel {
            objections.extend(disruptions(&host, &record));
        }
        match objections.is_empty() {
            true => undo(&host, &store, &identity, &path, record, Ending::Reverted, tell)
                .map_err(|finding| vec![finding]),
            false => Err(objections),
        }
    };
    revert().unwrap_or_else(|findings| {
        Verdict::refused(&identity.hostname, Plan::of_findings(findings))
    })
}

fn last_standing(store: &Store) -> Result<(PathBuf, Record), Finding> {
    if let Some(unfinished) = store.unfinished().map_err(damaged)? {
        return Ok(unfinished);
    }
    for (_, path) in store.history().map_err(damaged)?.into_iter().rev() {
        let record: Record = Store::read(&path).map_err(damaged)?;
        if matches!(record.ending, None | Some(Ending::Applied | Ending::Incomplete)) {
            return Ok((path, record));
        }
    }
    Err(Finding::blocker(Code::NothingToRevert, "there is no apply to undo")
        .hint("`rdmactl history` lists past applies"))
}

/// Whether the kernel state that a record speaks of is the one that this process sees.
fn same_kernel(host: &Host, record: &Record, identity: &HostIdentity) -> Result<bool, Finding> {
    let (then, now) = (&record.header.host, identity);
    if then.boot_id != now.boot_id || then.network_namespace == now.network_namespace {
        return Ok(then.boot_id == now.boot_id);
    }
    if !identity::namespace_exists(host, &then.network_namespace) {
        return Ok(false);
    }
    let message = format!(
        "apply {} ran in another network namespace, {}",
        record.header.id, then.network_namespace
    );
    Err(Finding::blocker(Code::ForeignNamespace, message)
        .hint("run `rdmactl revert` in that namespace"))
}

fn moved(host: &Host, record: &Record, same_kernel: bool) -> Vec<Finding> {
    let id = record.header.id;
    let lasting = record.steps.iter().filter(|step| !step.transient && !step.undo.is_empty());
    let mut checked =
        lasting.filter(|step| same_kernel || step.operation.outlives_boot()).peekable();
    let hint = "revert would overwrite that; apply the former config instead";
    if checked.peek().is_none() && !same_kernel {
        return vec![
            Finding::blocker(
                Code::HostMoved,
                format!("the host has rebooted since apply {id}, which changed no file"),
            )
            .hint(hint),
        ];
    }
    let finding = |step: &Step<Operation>| {
        let found = match step.operation.verify(host) {
            Ok(Verification::Reached) => return None,
            Ok(Verification::Differs(found)) => found,
            Err(failure) => failure.message,
        };
        let message = format!("{} has changed since apply {id}: {found}", step.resource);
        Some(Finding::blocker(Code::HostMoved, message).on(step.resource.clone()).hint(hint))
    };
    checked.filter_map(finding).collect()
}

fn disruptions(host: &Host, record: &Record) -> Vec<Finding> {
    let standing = record
        .steps
        .iter()
        .take(record.started)
        .enumerate()
        .filter(|(index, _)| !record.undone.contains(index));
    let operations =
        standing.flat_map(|(_, step)| step.undo.iter().map(move |operation| (step, operation)));
    let finding = |(step, operation): (&Step<Operation>, &Operation)| {
        let why = operation
            .disruption(host)
            .filter(|_| operation.verify(host) != Ok(Verification::Reached))?;
        let finding =
            Finding::blocker(Code::Disruptive, format!("to {operation} is disruptive: {why}"))
                .on(step.resource.clone());
        Some(finding.hint("stop what would be cut off, or pass --allow-disruption"))
    };
    operations.filter_map(finding).collect()
}

fn undo(
    host: &Host,
    store: &Store,
    identity: &HostIdentity,
    path: &Path,
    record: Record,
    ending: Ending,
    tell: &mut dyn FnMut(Event<'_>),
) -> Result<Verdict, Finding> {
    let same_kernel = same_kernel(host, &record, identity)?;
    let undone_before = record.undone.clone();
    let mut transaction =
        Transaction::resume(host, store, same_kernel, &identity.boot_id, path, record)
            .map_err(unwritable)?;
    signals::defer();
    let mut findings = transaction.undo(tell);
    let left_changes = !findings.is_empty();
    findings.extend(
        transaction
            .end(if left_changes { Ending::Incomplete } else { ending })
            .err()
            .map(unwritable),
    );
    // Their keys are of a config that is not at hand.
    findings.iter_mut().for_each(|finding| finding.keys.clear());

    let record = transaction.record();
    let counts = |step: &Step<Operation>| {
        step.undo.iter().any(|operation| same_kernel || operation.outlives_boot())
    };
    let steps = record
        .steps
        .iter()
        .enumerate()
        .take(record.started)
        .filter(|(index, step)| counts(step) && !undone_before.contains(index));
    let actions: Vec<_> = steps
        .map(|(index, step)| {
            let outcome =
                if record.undone.contains(&index) { Outcome::Undone } else { Outcome::Failed };
            Action { id: index + 1, step: step.clone(), depends_on: Vec::new(), outcome }
        })
        .collect();
    let status = if findings.is_empty() { Status::InSync } else { Status::Failed };
    Ok(Verdict {
        status,
        changed: !actions.is_empty(),
        left_changes,
        ..Verdict::observed(&identity.hostname, Plan { actions, findings })
    })
}
