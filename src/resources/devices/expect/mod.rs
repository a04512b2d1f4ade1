//! Expectations: what is checked and never changed. It takes no keys yet.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Detail, DeviceSpec, Entry};
use crate::model::{Context, DeviceName, Draft, Finding, KeyPath, Topology};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PortExpect {}

pub fn validate(_key: &KeyPath, _spec: &DeviceSpec) -> Vec<Finding> {
    Vec::new()
}

/// What must be observed for this entry's expectations.
pub fn detail(_spec: &DeviceSpec) -> Detail {
    Detail::default()
}

pub fn check<Op>(_entry: &Entry<'_>, _context: Context<'_>, _draft: &mut Draft<Op>) {}

/// The ports that must move traffic, each with the key that says so.
pub fn traffic_ports(_entry: &Entry<'_>, _topology: &Topology) -> Vec<(DeviceName, u32, KeyPath)> {
    Vec::new()
}
