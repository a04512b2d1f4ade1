//! The limit on locked memory: PAM's for logins, systemd's for services, and the live ones.

use serde_json::json;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{Code, Finding, Kind, Seen};
use crate::resources::system::memlock::{Limit, Observed};

/// What the kernel and systemd give when nothing is configured.
const USUAL: Limit = Limit::Kibibytes(8 << 10);
/// The least that is not told of. Tests on a software device get by with the usual limit.
const ENOUGH_FOR_SOFTWARE: Limit = Limit::Kibibytes(1 << 10);
const ENOUGH_FOR_HARDWARE: Limit = Limit::Kibibytes(1 << 20);

/// One cause explains the rest, so only the first is told.
pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let Some(observed) = &snapshot.system.memlock else { return Vec::new() };
    let problem =
        mismatch(observed).or_else(|| not_live(observed)).or_else(|| low(snapshot, observed));
    Vec::from_iter(problem)
}

fn with_limit(finding: Finding, limit: Limit) -> Problem {
    let finding = finding.on(Kind::System.id("memlock"));
    Problem::with_fix(
        finding.hint("`system.memlock` sets the limit for both logins and services"),
        json!({"system": {"memlock": limit}}),
    )
}

fn mismatch(observed: &Observed) -> Option<Problem> {
    let (logins, services) = (&observed.logins.soft, &observed.services.soft);
    let (message, limit) = match (logins, services) {
        (Some((ours, file)), Some((theirs, other))) if ours != theirs => (
            format!("memlock is {ours} for logins ({file}), but {theirs} for services ({other})"),
            *ours.max(theirs),
        ),
        (Some((limit, file)), None) => {
            // Without systemd, services inherit the limits of pid 1.
            let init = if observed.manager == Seen::Absent { observed.init.get() } else { None };
            let found = observed.manager.get().or(init).map_or(USUAL, |limits| limits.soft);
            let found = Some(found).filter(|found| found < limit)?;
            (format!("memlock is {limit} for logins ({file}), but services get {found}"), *limit)
        }
        (None, Some((limit, file))) => {
            let found = Some(observed.process.get()?.soft).filter(|found| found < limit)?;
            let message = format!(
                "memlock is {limit} for services ({file}), but not for logins: this process has {found}"
            );
            (message, *limit)
        }
        _ => return None,
    };
    Some(with_limit(Finding::warning(Code::MemlockMismatch, message), limit))
}

fn not_live(observed: &Observed) -> Option<Problem> {
    let lagging = [
        (
            &observed.services.soft,
            &observed.manager,
            "the running systemd gives services",
            "run `systemctl daemon-reexec`, and restart the services that use RDMA",
        ),
        (
            &observed.logins.soft,
            &observed.process,
            "this process has",
            "log in again, or restart the service or container that it runs in",
        ),
    ];
    lagging.into_iter().find_map(|(configured, live, holder, hint)| {
        let (limit, file) = configured.as_ref()?;
        let found = Some(live.get()?.soft).filter(|found| found < limit)?;
        let message = format!("memlock is {limit} in {file}, but {holder} {found}");
        let finding = Finding::warning(Code::MemlockNotLive, message);
        Some(finding.on(Kind::System.id("memlock")).hint(hint).into())
    })
}

fn low(snapshot: &Snapshot, observed: &Observed) -> Option<Problem> {
    let needs = snapshot.topology.devices.values().map(|device| match device.software {
        Seen::Is(_) => ENOUGH_FOR_SOFTWARE,
        _ => ENOUGH_FOR_HARDWARE,
    });
    let enough = needs.max()?;
    let found = Some(observed.process.get()?.soft).filter(|&found| found < enough)?;
    let message =
        format!("memlock is {found}, so programs that are not root cannot register more memory");
    Some(with_limit(Finding::warning(Code::MemlockLow, message), Limit::Unlimited))
}
