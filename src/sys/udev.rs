//! Waiting for udev, which loads the drivers of new hardware and renames its interfaces.

use std::time::Duration;

use super::{Host, process};

/// Best effort: whatever is still missing afterwards, the next plan finds missing.
pub fn settle(host: &Host) {
    if host.exists("/run/udev/control") {
        let _ = process::run("udevadm", &["settle", "--timeout=20"], Duration::from_secs(25));
    }
}
