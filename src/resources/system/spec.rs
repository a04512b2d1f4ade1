//! The `system` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::expect::Expect;
use super::memlock::Limit;
use crate::model::Declared;
use crate::model::{Finding, KeyPath, PLAN_LIMIT, SysctlName};
use crate::resources::common::value::KernelValue;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "System")]
pub struct Spec {
    /// Whether every network namespace sees every RDMA device, or each device belongs to one.
    pub netns_mode: Option<NetnsMode>,
    /// The memory that logins and services may lock: `unlimited`, a size such as 64GiB, or KiB.
    pub memlock: Option<Limit>,
    /// Sysctls by name, such as net.core.rmem_max.
    pub sysctl: BTreeMap<String, KernelValue>,
    /// What is only checked.
    pub expect: Option<Expect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum NetnsMode {
    Shared,
    Exclusive,
}

impl NetnsMode {
    pub fn shared_if(shared: bool) -> Self {
        if shared { Self::Shared } else { Self::Exclusive }
    }
}

impl Spec {
    pub fn sysctls(&self) -> impl Iterator<Item = (SysctlName, Declared<KernelValue>)> {
        self.sysctl.iter().filter_map(|(typed, value)| {
            Some((typed.parse().ok()?, Declared::new(value.clone(), sysctl_key(typed))))
        })
    }
}

fn sysctl_key(typed: &str) -> KeyPath {
    KeyPath::new("system").join("sysctl").join(typed)
}

/// The errors that hold on any host.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let refusals = spec.sysctl.keys().filter_map(|typed| {
        Some(Finding::refused_name(&typed.parse::<SysctlName>().err()?).at(sysctl_key(typed)))
    });
    refusals.take(PLAN_LIMIT).collect()
}
