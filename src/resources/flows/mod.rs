//! The `flows` section. It takes no keys yet.

pub mod holder;

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::file::FileOperation;
use crate::model::{self, Context, Draft, Failure, Finding, Observing, Position};
use crate::sys::Host;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Flows")]
pub struct Spec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {}

/// The errors that hold on any host.
pub fn validate(_spec: &Spec) -> Vec<Finding> {
    Vec::new()
}

pub fn observe(_host: &Host, _spec: Option<&Spec>, _observing: Observing<'_>) -> Observed {
    Observed {}
}

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    _spec: Option<&Spec>,
    _observed: &Observed,
    _context: Context<'_>,
    _draft: &mut Draft<Op>,
) {
}

/// The section that describes this host, if there is anything to say.
pub fn export(_observed: &Observed) -> Option<serde_json::Value> {
    None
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
