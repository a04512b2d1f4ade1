//! The field `sysctl`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Declared;
use crate::model::{Finding, InterfaceName, KeyPath, SysctlName};
use crate::resources::common::value::KernelValue;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "InterfaceSysctls")]
pub struct Sysctls {
    /// `net.ipv4.conf.<interface>.*`, by the last part of the name.
    pub ipv4: BTreeMap<String, KernelValue>,
    /// `net.ipv6.conf.<interface>.*`, by the last part of the name.
    pub ipv6: BTreeMap<String, KernelValue>,
}

impl Sysctls {
    /// `entry` is the key of the entry that has them.
    pub fn of(
        &self,
        interface: &InterfaceName,
        entry: &KeyPath,
    ) -> Vec<(SysctlName, Declared<KernelValue>)> {
        let named = self.named(interface, entry);
        named.filter_map(|(name, declared)| Some((name.ok()?, declared))).collect()
    }

    pub fn validate(&self, entry: &KeyPath) -> Vec<Finding> {
        let mut seen = BTreeMap::new();
        let errors = self.named("all", entry).filter_map(|(name, declared)| match name {
            Ok(name) => {
                let other = seen.insert(name.clone(), declared.clone())?;
                declared.spelled_twice(&other, name.split().1)
            }
            Err(refusal) => Some(Finding::refused_name(&refusal).at(declared.key)),
        });
        errors.collect()
    }

    fn named(
        &self,
        interface: &str,
        entry: &KeyPath,
    ) -> impl Iterator<Item = (Result<SysctlName, String>, Declared<KernelValue>)> {
        let families = [("ipv4", &self.ipv4), ("ipv6", &self.ipv6)];
        families.into_iter().flat_map(move |(family, values)| {
            values.iter().map(move |(typed, value)| {
                let leaf = typed.to_ascii_lowercase().replace('-', "_");
                let key = entry.join("sysctl").join(family).join(typed);
                (
                    SysctlName::of_interface(family, interface, &leaf),
                    Declared::new(value.clone(), key),
                )
            })
        })
    }
}
