//! The sysctls that someone has chosen.

use serde_json::{Map, Value, json};

use super::Observed;
use super::observe::{OF_INTERFACES, OF_THE_HOST};
use crate::model::{InterfaceName, SysctlName};
use crate::resources::common::value;

/// `system.sysctl`. Distributions set `rp_filter` themselves, so that is left out.
pub fn export(observed: &Observed) -> Option<Value> {
    let leaves = OF_INTERFACES.into_iter().filter(|leaf| *leaf != "rp_filter");
    let of_all = leaves.flat_map(|leaf| {
        ["all", "default"].map(|scope| (SysctlName::of_interface("ipv4", scope, leaf), "0"))
    });
    let known =
        OF_THE_HOST.into_iter().map(|(name, initial)| (name.parse(), initial)).chain(of_all);
    let chosen = known.filter_map(|(name, initial)| {
        let name: SysctlName = name.ok()?;
        let live = observed.values.get(&name)?.get().filter(|live| *live != initial)?;
        Some((name.to_string(), live.parse().map(|_: i64| value::shown(live)).ok()?))
    });
    Some(chosen.collect::<Map<_, _>>()).filter(|chosen| !chosen.is_empty()).map(Value::from)
}

/// An interface's `sysctl`: what differs from what a new interface gets.
pub fn export_interface(observed: &Observed, name: &InterfaceName) -> Option<Value> {
    let chosen = OF_INTERFACES.into_iter().filter_map(|leaf| {
        let live = observed.ipv4(name, leaf)?;
        (live != observed.ipv4("default", leaf).unwrap_or(0))
            .then(|| (leaf.to_owned(), live.into()))
    });
    let chosen: Map<_, _> = chosen.collect();
    (!chosen.is_empty()).then(|| json!({"ipv4": chosen}))
}
