//! Whether RDMA devices are shared between network namespaces.

use serde::{Deserialize, Serialize};

use super::NetnsMode;
use crate::model::Seen;
use crate::sys::{Host, namespaces};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// Absent while ib_core is not loaded.
    pub mode: Seen<NetnsMode>,
    /// What holds each of the other namespaces. Any of them keeps the mode from changing.
    pub others: Vec<String>,
}

pub fn observe(host: &Host, wanted: Option<NetnsMode>, everything: bool) -> Observed {
    if wanted.is_none() && !everything {
        return Observed::default();
    }
    let mode = mode(host);
    let may_change = mode.get().is_some_and(|&mode| Some(mode) != wanted);
    Observed { mode, others: if may_change { namespaces::others(host) } else { Vec::new() } }
}

/// The parameter follows what netlink sets, and reading it cannot load the module.
pub fn mode(host: &Host) -> Seen<NetnsMode> {
    host.attribute("/sys/module/ib_core/parameters/netns_mode").parse(|text| match text {
        "Y" | "1" => Some(NetnsMode::Shared),
        "N" | "0" => Some(NetnsMode::Exclusive),
        _ => None,
    })
}
