//! libibverbs, loaded in a child process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Host;
use crate::model::{DeviceName, Failure, ModerationLimits, RdmaMtu, Seen};

/// What only verbs can tell of a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub active_mtus: BTreeMap<u32, Seen<RdmaMtu>>,
    /// Absent when the device cannot moderate.
    pub cq_moderation: Seen<ModerationLimits>,
}

/// A device that libibverbs does not list is absent; one that it cannot open is unknown.
pub fn query(
    _host: &Host,
    _devices: &[DeviceName],
) -> Result<BTreeMap<DeviceName, Seen<Report>>, Failure> {
    Err(Failure::new("verbs are not read yet"))
}

/// Performs the named child task, if it is one of this module's.
pub fn serve(_name: &str) {}
