//! An interface's virtual functions as a config.

use serde_json::{Map, json};

use super::Observed;
use super::settings::hides_unset_mac;
use crate::model::{Interface, InterfaceName, Seen};
use crate::sys::netlink::vf::{LinkState, Value};

/// The field `sriov`, if any function is enabled.
pub fn export(
    observed: &Observed,
    name: &InterfaceName,
    interface: &Interface,
) -> Map<String, serde_json::Value> {
    let functions = observed.sriov.get(name).and_then(Seen::get);
    let Some(vfs) = functions.map(|own| own.enabled).filter(|&own| own > 0) else {
        return Map::new();
    };
    let mut sriov = json!({"vfs": vfs});
    let settings = observed.settings.get(name).and_then(Seen::get);
    let is_mlx5 = interface.driver.as_deref() == Some("mlx5_core");
    let is_chosen = |value: &&Value| match **value {
        Value::Mac(_) if hides_unset_mac(interface.driver.as_deref()) => false,
        Value::Mac(_) | Value::NodeGuid(_) => value.is_set_address(),
        Value::Vlan { id, .. } => id != 0,
        Value::SpoofCheck(on) => on == is_mlx5,
        Value::Trust(on) => on,
        Value::LinkState(state) => {
            state != LinkState::Auto && !settings.is_some_and(|own| own.is_switchdev && is_mlx5)
        }
        Value::PortGuid(_) | Value::Rate { .. } => false,
    };
    for (number, values) in settings.iter().flat_map(|own| &own.noted) {
        for value in values.iter().filter(is_chosen) {
            sriov["functions"][number.to_string()][value.field()] = value.to_json();
        }
    }
    Map::from_iter([("sriov".to_owned(), sriov)])
}
