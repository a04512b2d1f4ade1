//! What makes `persist: true` survive a reboot. It does nothing yet.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::common::file::FileOperation;
use crate::model::{self, Context, Draft, Failure, Finding, Observing, Position};
use crate::sys::Host;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {}

const COPIES: &str = "/etc/rdmactl/persisted";

/// Each owner's persisted config.
pub fn copies(host: &Host) -> Vec<std::path::PathBuf> {
    let names = host.list(COPIES).ok().unwrap_or_default();
    let names = names.into_iter().filter(|name| name.ends_with(".yaml"));
    names.map(|name| std::path::Path::new(COPIES).join(name)).collect()
}

/// Whether this kind planned the step.
pub fn plans<Op>(step: &model::Step<Op>) -> bool {
    step.entry == Some(model::KeyPath::new("persist"))
}

pub fn observe(_host: &Host, _observing: Observing<'_>) -> Observed {
    Observed {}
}

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    _config_yaml: &str,
    _observed: &Observed,
    _context: Context<'_>,
    _draft: &mut Draft<Op>,
) {
}

impl Display for Operation {
    fn fmt(&self, _formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

impl model::Operation<Host> for Operation {
    fn position(&self, _host: &Host) -> Result<Position, Failure> {
        match *self {}
    }

    fn run(&self, _host: &Host) -> Result<(), Failure> {
        match *self {}
    }
}
