//! Time that no change of the date moves.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from)
}
