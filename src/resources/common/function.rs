//! The conditions of a `match` that are about the PCI function.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::any_of::AnyOf;
use super::reference::NameOrReference;
use crate::model::{Function, InterfaceName, Pattern, PciAddress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum FunctionKind {
    Physical,
    Virtual,
    Subfunction,
}

pub type Parents = Option<AnyOf<NameOrReference<Pattern>>>;

/// What the conditions that name other objects stand for.
#[derive(Default)]
pub struct Related {
    pub netdevs: Vec<InterfaceName>,
    /// Those that `parent` and `vf` allow. None if neither is given.
    pub functions: Option<BTreeSet<PciAddress>>,
}

impl FunctionKind {
    pub fn of(function: &Function) -> Self {
        match function {
            Function::Physical => Self::Physical,
            Function::Virtual(_) => Self::Virtual,
            Function::Subfunction => Self::Subfunction,
        }
    }
}

impl Related {
    pub fn allows_function(&self, address: Option<&str>) -> bool {
        self.functions.as_ref().is_none_or(|all| address.is_some_and(|own| all.contains(own)))
    }
}
