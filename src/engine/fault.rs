//! Faults for the tests, chosen by `RDMACTL_FAULT=KIND:STEP[,KIND:STEP]`. Not in release builds.

use crate::model::Failure;

#[derive(Clone, Copy, PartialEq)]
pub enum Point {
    BeforeRun,
    AfterRun,
    BeforeUndo,
}

#[cfg(not(debug_assertions))]
pub fn reach(_: Point, _: usize) -> Result<(), Failure> {
    Ok(())
}

/// `index` counts from 0, and the variable from 1.
#[cfg(debug_assertions)]
pub fn reach(point: Point, index: usize) -> Result<(), Failure> {
    use nix::sys::signal::{Signal, raise};

    let faults = std::env::var("RDMACTL_FAULT").unwrap_or_default();
    let here = faults
        .split(',')
        .filter_map(|fault| fault.split_once(':'))
        .filter(|(_, step)| step.parse() == Ok(index + 1));
    for (kind, _) in here {
        match (kind, point) {
            ("fail", Point::AfterRun)
            | ("fail-before", Point::BeforeRun)
            | ("fail-undo", Point::BeforeUndo) => {
                return Err(Failure::new("a fault was injected"));
            }
            ("kill", Point::AfterRun)
            | ("kill-before", Point::BeforeRun)
            | ("kill-undo", Point::BeforeUndo) => {
                raise(Signal::SIGKILL)?;
            }
            ("stop", Point::BeforeRun) => raise(Signal::SIGSTOP)?,
            _ => {}
        }
    }
    Ok(())
}
