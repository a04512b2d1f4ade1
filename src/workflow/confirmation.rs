//! `--confirm-within`: an apply that undoes itself unless someone can still log in to keep it.

use std::time::Duration;

use super::{Transaction, damaged, undo, unwritable};
use crate::catalog::Operation;
use crate::engine::{Ending, Record, Store};
use crate::model::{Code, Finding, HostIdentity, Lifetime, Pending, While};
use crate::sys::{Host, clock, detach, identity, syslog};

/// The hidden first argument that makes rdmactl the timer of one apply.
pub const TIMER_ARGUMENT: &str = "__undo-timer";
const POLL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);

pub fn arm(host: &Host, id: u64) -> Result<(), Finding> {
    let description = format!("rdmactl: undo apply {id} unless it is confirmed");
    let started = detach::start(host, &description, &[TIMER_ARGUMENT, &id.to_string()]);
    started.cannot("arm the timer").map_err(|failure| {
        Finding::failed(Code::TimerFailed, failure)
            .hint("fix that, or apply without --confirm-within")
    })
}

/// The time counts from the end of the apply, so that a long one leaves all of it.
pub fn start_countdown(
    transaction: &mut Transaction<'_>,
    limit: Duration,
) -> Result<Finding, Finding> {
    transaction
        .await_confirmation(clock::since_boot().saturating_add(limit))
        .map_err(unwritable)?;
    let finding = Finding::warning(
        Code::Unconfirmed,
        format!("this apply will be undone in {}", humantime::format_duration(limit)),
    );
    Ok(finding.hint("to keep it, log in again and run `rdmactl confirm`"))
}

/// The time that is left to confirm a record, if any is.
pub fn remaining(record: &Record<Operation>, identity: &HostIdentity) -> Option<Duration> {
    if record.header.host.boot_id != identity.boot_id {
        return None;
    }
    Duration::from_millis(record.confirm_by?).checked_sub(clock::since_boot())
}

/// Keeps the apply that awaits confirmation, and gives its id.
pub fn confirm(lock_timeout: Duration) -> Result<u64, Finding> {
    let host = Host::live();
    let store = Store::system(identity::observe(&host));
    let _lock = super::lock(&store, lock_timeout)?;
    let Some((path, record)) = store
        .unfinished::<Operation>()
        .map_err(damaged)?
        .filter(|(_, record)| record.confirm_by.is_some())
    else {
        let finding = Finding::blocker(Code::NothingToConfirm, "no apply awaits confirmation");
        return Err(finding.hint("its time may have run out; see `rdmactl history`"));
    };
    let id = record.header.id;
    let transaction = Transaction::resume(&host, &store, Lifetime::Permanent, &path, record);
    transaction.and_then(|mut transaction| transaction.end(Ending::Applied)).map_err(unwritable)?;
    Ok(id)
}

/// Waits until the apply is confirmed, undone, overdue or dead; in the last two cases, undoes it.
pub fn run_timer(id: u64) {
    let mut host = Host::live();
    // Whoever asked for the timer wants the host back, whatever has started on it since.
    host.allow_disruption = true;
    let store = Store::system(identity::observe(&host));
    detach::announce_ready();
    let mut logged = Vec::new();
    loop {
        let outcome = tick(&host, &store, id);
        let findings = match &outcome {
            Ok(findings) => findings.as_deref().unwrap_or_default(),
            Err(findings) => findings,
        };
        for finding in findings.iter().filter(|finding| !logged.contains(*finding)) {
            syslog::warn(&format!(
                "undo timer of apply {id}: {}: {}",
                finding.code, finding.message
            ));
        }
        match outcome {
            Ok(Some(_)) => return,
            Ok(None) => {}
            Err(findings) => {
                logged = findings;
                std::thread::sleep(RETRY);
            }
        }
    }
}

/// Gives what there is to say once the timer's work is over, and None while it is not.
fn tick(host: &Host, store: &Store, id: u64) -> Result<Option<Vec<Finding>>, Vec<Finding>> {
    let Ok(lock) = store.lock(Duration::from_secs(1)) else {
        std::thread::sleep(POLL);
        return Ok(None);
    };
    let unfinished = store.unfinished::<Operation>().map_err(damaged)?;
    let Some((_, record)) = unfinished.filter(|(_, record)| record.header.id == id) else {
        return Ok(Some(Vec::new()));
    };
    if remaining(&record, store.identity()).is_none() {
        let verdict = undo::recover(host, store, &mut |_| {})?;
        return Ok(Some(verdict.map(|verdict| verdict.plan.findings).unwrap_or_default()));
    }
    drop(lock);
    while let Some(left) = remaining(&record, store.identity())
        && store.pending() == Some(Pending::AwaitingConfirmation)
    {
        std::thread::sleep(left.min(POLL));
    }
    Ok(None)
}
