//! What must hold before a child loads libibverbs, and the variables that it gets.

use crate::model::Failure;
use crate::sys::Host;

/// Those of the caller's variables that choose which libibverbs and which providers load, so that
/// rdmactl sees what the caller's programs see.
pub fn variables() -> Vec<(String, String)> {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    let chooses = |name: &str| {
        name == "LD_LIBRARY_PATH" || name.starts_with("RDMAV_") || name.starts_with("IBV_")
    };
    std::env::vars_os().filter_map(text).filter(|(name, _)| chooses(name)).collect()
}

/// Listing devices would load `ib_uverbs`, and observing must load nothing.
pub fn require_module(host: &Host) -> Result<(), Failure> {
    host.require_live()?;
    if host.exists("/sys/class/infiniband_verbs") {
        return Ok(());
    }
    Err(Failure::new("ib_uverbs is not loaded")
        .hint("declare `modules: [ib_uverbs]`, or run `modprobe ib_uverbs`"))
}
