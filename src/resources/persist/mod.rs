//! What makes `persist: true` survive a reboot: a copy of the config, and a service that applies it.
//!
//! Each owner has a copy of its own. They share the service, which goes with the last of them.

mod observe;
mod operation;
mod plan;
mod unit;

use std::path::{Path, PathBuf};

pub use observe::{Observed, observe};
pub use operation::Operation;
pub use plan::{plan, service_to_start};

use crate::model::{KeyPath, Owner, Step};
use crate::sys::Host;

/// A folder of its own, so that no copy is merged with another or with the files that it came from.
const COPIES: &str = "/etc/rdmactl/persisted";

/// Each owner's persisted config.
pub fn copies(host: &Host) -> Vec<PathBuf> {
    copies_among(host.list(COPIES).ok().unwrap_or_default())
}

/// Whether this kind planned the step.
pub fn plans<Op>(step: &Step<Op>) -> bool {
    step.entry == Some(key())
}

fn copies_among(names: Vec<String>) -> Vec<PathBuf> {
    let names = names.into_iter().filter(|name| name.ends_with(".yaml"));
    names.map(|name| Path::new(COPIES).join(name)).collect()
}

pub fn copy_of(owner: &Owner) -> PathBuf {
    Path::new(COPIES).join(format!("{owner}.yaml"))
}

fn key() -> KeyPath {
    KeyPath::new("persist")
}
