//! Staying up to converge the host: when the kernel announces a change, and on a timer.

mod backoff;
mod configs;
mod manual_changes;
mod pass;
mod subject;

use std::time::{Duration, Instant};

pub use configs::Origin;

use self::configs::Configs;
use self::pass::{Outcome, Repairer};
use crate::catalog::Operation;
use crate::engine::{Action, Store};
use crate::model::{Code, Failure, Finding};
use crate::resources::flows::holder;
use crate::sys::events::{self, Events};
use crate::sys::identity;
use crate::sys::{Host, namespaces, notify, signals};

/// Events come in bursts. One that is this far from the next ends its burst.
const QUIET: Duration = Duration::from_millis(100);
const BURST_LIMIT: Duration = Duration::from_secs(2);
const NAMESPACE_POLL: Duration = Duration::from_millis(500);
/// How long past `wait` the first repairs may hold up a boot.
const GRACE: Duration = Duration::from_secs(30);

pub struct Options {
    pub origin: Origin,
    /// For drift that the kernel does not announce.
    pub interval: Duration,
    /// How long readiness waits for interfaces, ports and GIDs that lag.
    pub wait: Duration,
}

pub enum Notice<'a> {
    /// Each action has its outcome.
    Repaired(&'a [Action<Operation>]),
    /// Each is told once, for as long as it lasts.
    Found(&'a [Finding]),
    /// One line on what watch itself is doing.
    State(&'a str),
}

/// Returns when a signal asks it to stop.
pub fn run(options: Options, tell: &mut dyn FnMut(Notice<'_>)) -> Result<(), Vec<Finding>> {
    let failed = |failure| vec![Finding::failed(Code::WatchFailed, failure)];
    let store = Store::system(identity::observe(&Host::live()));
    // The history is noted first, so that an apply which ends meanwhile causes a reload.
    let mut repairer = Repairer::new(&store);
    let mut configs = Configs::load(options.origin, tell)?;
    if !identity::is_root() {
        let finding = Finding::blocker(Code::NotRoot, "watching the host needs root");
        return Err(vec![finding.hint("run it with sudo; `check` works without")]);
    }
    let _holder = holder::start().map_err(failed)?;
    let events = Events::listen(store.runtime_folder()).map_err(failed)?;

    let mut ready_by = Some(Instant::now() + options.wait);
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(options.wait + GRACE);
        notify::ready();
    });
    let mut state = String::new();
    while signals::received().is_none() {
        let outcome = repairer.pass(&mut configs, tell);
        if outcome.state != state {
            state.clone_from(&outcome.state);
            notify::status(&state);
            tell(Notice::State(&state));
        }
        if ready_by.take_if(|limit| !outcome.lags || *limit <= Instant::now()).is_some() {
            notify::ready();
        }
        let next = next_pass(&outcome, options.interval, ready_by);
        if sleep(&events, next, &repairer, &outcome).map_err(failed)? == Wake::Reload {
            notify::reloading();
            repairer.start_afresh();
            configs.reload(tell);
            state.clear();
            ready_by = Some(Instant::now());
        }
    }
    notify::stopping();
    Ok(())
}

fn next_pass(outcome: &Outcome, interval: Duration, ready_by: Option<Instant>) -> Instant {
    let now = Instant::now();
    // A port that comes up sends no event that is heard here.
    let boot = ready_by.map(|limit| limit.min(now + Duration::from_secs(1)));
    [outcome.retry_at, boot].into_iter().flatten().fold(now + interval, Instant::min)
}

#[derive(PartialEq)]
enum Wake {
    Look,
    Reload,
}

/// Until there is a reason to look at the host.
fn sleep(
    events: &Events,
    mut until: Instant,
    repairer: &Repairer<'_>,
    outcome: &Outcome,
) -> Result<Wake, Failure> {
    let mut burst_began = None;
    loop {
        if signals::take_hangup() {
            return Ok(Wake::Reload);
        }
        let left = until.saturating_duration_since(Instant::now());
        if left.is_zero() || signals::received().is_some() {
            return Ok(Wake::Look);
        }
        let changed =
            events.wait(outcome.namespaces.as_ref().map_or(left, |_| left.min(NAMESPACE_POLL)))?;
        let has_namespace = || {
            outcome.namespaces.as_ref().is_some_and(|own| *own != namespaces::named(&Host::live()))
        };
        let goes_on = match burst_began {
            None => changed || has_namespace() || repairer.missed_a_command(),
            Some(_) => changed || events::udev_is_busy(),
        };
        if goes_on {
            let now = Instant::now();
            until = (now + QUIET).min(*burst_began.get_or_insert(now) + BURST_LIMIT);
        }
    }
}
