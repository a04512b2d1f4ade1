//! The `modules` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ModuleName;

pub type Spec = BTreeMap<ModuleName, ModuleSpec>;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModuleSpec {
    /// Whether the module is loaded. The default is `present`.
    pub state: Option<State>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ModuleState")]
pub enum State {
    #[default]
    Present,
    Absent,
    /// Cancels an entry of an earlier file.
    Ignore,
}
