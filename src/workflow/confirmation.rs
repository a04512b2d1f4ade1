//! `--confirm-within`: an apply that undoes itself unless someone can still log in to keep it.

use std::time::Duration;

use super::{Transaction, damaged, undo, unwritable};
use crate::catalog::Operation;
use crate::engine::{Ending, Record, Store};
use crate::model::{Code, Finding, HostIdentity, Pending, While};
use crate::sys::{Host, detach, identity};

/// The hidden first argument that makes rdmactl the timer of one apply.
pub const TIMER_ARGUMENT: &str = "__undo-timer";
const POLL: Duration = Duration::from_millis(250);

pub fn arm(host: &Host, id: u64) -> Result<(), Finding> {
    let description = format!("rdmactl: undo apply {id} unless it is confirmed");
    let started = detach::start(host, &description, &[TIMER_ARGUMENT, &id.to_string()]);
    started.cannot("arm the timer").map_err(|failure| {
        Finding::failed(Code::TimerFailed, failure)
            .hint("see to that, or apply without --confirm-within")
    })
}

/// The time counts from the end of the apply, so that a long one leaves all of it.
pub fn start_countdown(
    transaction: &mut Transaction<'_>,
    limit: Duration,
) -> Result<Finding, Finding> {
    transaction
        .await_confirmation(detach::boot_clock().saturating_add(limit))
        .map_err(unwritable)?;
    let finding = Finding::warning(
        Code::Unconfirmed,
        format!("this apply will be undone in {}", humantime::format_duration(limit)),
    );
    Ok(finding.hint("keep it with `rdmactl confirm`, best from a new login"))
}

/// The time that is left to confirm a record, if any is.
pub fn remaining(record: &Record<Operation>, identity: &HostIdentity) -> Option<Duration> {
    let deadline = Duration::from_millis(
        record.confirm_by.filter(|_| record.header.host.boot_id == identity.boot_id)?,
    );
    deadline.checked_sub(detach::boot_clock())
}

/// Keeps the apply that awaits confirmation, and gives its id.
pub fn confirm(lock_timeout: Duration) -> Result<u64, Finding> {
    let (host, store) = (Host::live(), Store::system());
    let _lock = super::lock(&store, lock_timeout)?;
    let Some((path, record)) = store
        .unfinished::<Operation>()
        .map_err(damaged)?
        .filter(|(_, record)| record.confirm_by.is_some())
    else {
        let finding = Finding::blocker(Code::NothingToConfirm, "no apply awaits confirmation");
        return Err(finding.hint("its time may have run out; `rdmactl history` tells"));
    };
    let id = record.header.id;
    let transaction =
        Transaction::resume(&host, &store, true, &identity::observe(&host).boot_id, &path, record);
    transaction.and_then(|mut transaction| transaction.end(Ending::Applied)).map_err(unwritable)?;
    Ok(id)
}

/// Waits until the apply is confirmed, undone, overdue or dead; in the last two cases, undoes it.
pub fn run_timer(id: u64) {
    let mut host = Host::live();
    // Whoever asked for the timer wants the host back, whatever has started on it since.
    host.allow_disruption = true;
    let (identity, store) = (identity::observe(&host), Store::system());
    detach::announce_ready();
    loop {
        let Ok(lock) = store.lock(Duration::from_secs(1)) else {
            std::thread::sleep(POLL);
            continue;
        };
        let Some((_, record)) = store
            .unfinished::<Operation>()
            .ok()
            .flatten()
            .filter(|(_, record)| record.header.id == id)
        else {
            return;
        };
        if remaining(&record, &identity).is_none() {
            // The history tells how it went.
            let _ = undo::recover(&host, &store, &identity, &mut |_| {});
            return;
        }
        drop(lock);
        while let Some(left) = remaining(&record, &identity)
            .filter(|_| store.pending() == Some(Pending::AwaitingConfirmation))
        {
            std::thread::sleep(left.min(POLL));
        }
    }
}
