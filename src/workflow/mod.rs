//! The jobs that commands are made of: observing and planning, applying, and undoing.

mod apply;
mod assess;
mod confirmation;
mod guard;
mod namespaces;
mod obstacles;
mod saved_plan;
#[cfg(test)]
mod tests;
mod undo;

pub use apply::{ApplyOptions, Operator, apply};
pub use assess::{Assessment, PlanOptions, assess, observe, plan};
pub use confirmation::{TIMER_ARGUMENT, confirm, run_timer};
pub use saved_plan::SavedPlan;
pub use undo::{RevertOptions, revert};

use crate::catalog::Operation;
use crate::engine;
use crate::model::{Code, Failure, Finding};

pub type Plan = engine::Plan<Operation>;
pub type Verdict = engine::Verdict<Operation>;
pub type Event<'a> = engine::Event<'a, Operation>;
type Transaction<'a> = engine::Transaction<'a, Operation, crate::sys::Host>;

/// Takes the one writer's lock, which only root can.
fn lock(store: &engine::Store, timeout: std::time::Duration) -> Result<engine::Lock, Finding> {
    if !crate::sys::identity::is_root() {
        return Err(Finding::blocker(Code::NotRoot, "changing the host needs root")
            .hint("run it with sudo; `plan` and `check` work without"));
    }
    store.lock(timeout).map_err(|failure| match failure.is(nix::errno::Errno::EWOULDBLOCK) {
        true => Finding::failed(Code::LockHeld, failure),
        false => unwritable(failure),
    })
}

fn unwritable(failure: Failure) -> Finding {
    Finding::failed(
        Code::JournalUnwritable,
        failure.or_hint("make room there, or make it writable"),
    )
}

fn damaged(failure: Failure) -> Finding {
    Finding::failed(Code::StateDamaged, failure)
}
