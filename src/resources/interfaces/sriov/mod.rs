//! The number of virtual functions of a physical one.

mod observe;
mod operation;
mod plan;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::observe::{Observed, export, observe, virtual_function_driver};
pub use self::operation::{SetFunctions, record};
pub use self::plan::{Wanted, plan};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sriov {
    /// How many virtual functions are enabled.
    pub vfs: Option<u16>,
}
