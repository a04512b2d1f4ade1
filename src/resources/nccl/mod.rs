//! The `nccl` section: a block in /etc/nccl.conf, which NCCL and RCCL read as a program starts.

mod plan;
mod spec;

use std::path::Path;

pub use plan::plan;
use serde::{Deserialize, Serialize};
pub use spec::{IB_TC, Spec, validate};

use super::common::block::environment::{self, Variable};
use super::common::block::text::Dialect;
use super::common::block::{Blocks, SharedFiles};
use crate::model::{Kind, Observing, Owner};
use crate::sys::Host;

const PATH: &str = "/etc/nccl.conf";
const BLOCKS: Blocks = Blocks { kind: Kind::Nccl, dialect: Dialect::FirstWins };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    files: SharedFiles,
    /// What NCCL reads before that file.
    earlier: Vec<Variable>,
}

/// None if nothing asks for it.
pub fn observe(host: &Host, spec: Option<&Spec>, observing: Observing<'_>) -> Option<Observed> {
    if spec.is_none() && !observing.everything && observing.ours(Kind::Nccl).next().is_none() {
        return None;
    }
    let declared = spec.map(Spec::settings).unwrap_or_default();
    let home = || Some(format!("{}/.nccl.conf", host.variable("HOME")?));
    let own_file = Vec::from_iter(host.variable("NCCL_CONF_FILE").or_else(home));
    let is_wanted = |name: &str| name.starts_with("NCCL_") || declared.contains_key(name);
    Some(Observed {
        files: BLOCKS.observe(host, [Path::new(PATH)], observing),
        earlier: environment::observe(host, &own_file, is_wanted),
    })
}

/// The section that describes this host, if there is anything to say.
pub fn export(observed: &Observed, owner: &Owner) -> Option<serde_json::Value> {
    let settings = BLOCKS.export(observed.files.get(Path::new(PATH))?, owner)?;
    Some(serde_json::json!({"settings": settings}))
}
