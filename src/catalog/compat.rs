//! Format 1 of journals and snapshots, in which each setting had a form of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::{DeviceName, InterfaceName, Route, Seen, Target};
use crate::settings::Readings;
use crate::sys::netlink::route;

/// The fields of `coalesce` that format 1 holds as 0 or 1.
const SWITCHES: [&str; 4] = ["adaptive-rx", "adaptive-tx", "cqe-mode-rx", "cqe-mode-tx"];

/// Today's operations for one of a journal. What is not understood is left for the decoder to refuse.
pub fn upgrade_operation(old: Value) -> Vec<Value> {
    let set = |target: String, key: &str, value: Value| json!({"set": {"target": target, "key": key, "value": value}});
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let restore =
        |own: &Value, what: Value| json!({"restore": {"name": own["name"], "what": what}});
    let Some((kind, variant, own)) = only_entry(&old)
        .and_then(|(kind, inner)| only_entry(inner).map(|(variant, own)| (kind, variant, own)))
    else {
        return vec![old];
    };
    vec![match (kind, variant) {
        ("interface", "add_address") => {
            let address =
                json!({"network": own["network"], "configured": true, "flags": own["flags"]});
            json!({"interface": {"add_address": {"name": own["name"], "address": address}}})
        }
        ("interface", "add_routes") => {
            let routes = own["routes"].as_array().into_iter().flatten();
            return routes.map(|old| restore(own, json!({"routes": [with_hops(old)]}))).collect();
        }
        ("interface_setting", "await") => restore(own, json!({"hardware": {"pci": null}})),
        ("interface_setting", "set_functions") => json!({"functions": own}),
        ("interface_setting", "set_coalescing") => {
            let values = switches(own["values"].clone(), |number| (number != 0).into());
            set(format!("interface/{}", text(&own["name"])), "coalesce", values)
        }
        ("device_setting", "set_roce") => {
            let mut values = own["values"].as_object().cloned().unwrap_or_default();
            values.retain(|_, value| !value.is_null());
            set(format!("device/{}/{}", text(&own["device"]), own["port"]), "roce", values.into())
        }
        ("device_setting", "set_moderation") => set(
            format!("device/{}", text(&own["device"])),
            "adaptive-moderation",
            own["adaptive"].clone(),
        ),
        _ => old,
    }]
}

fn only_entry(value: &Value) -> Option<(&str, &Value)> {
    value.as_object()?.iter().next().map(|(key, value)| (key.as_str(), value))
}

fn with_hops(old: &Value) -> Value {
    let parsed = Route::deserialize(old)
        .ok()
        .and_then(|own| route::from_message(own.header, own.attributes));
    parsed.map_or(Value::Null, |route| json!(route))
}

fn switches(mut fields: Value, convert: impl Fn(&Value) -> Value) -> Value {
    for name in SWITCHES {
        if let Some(value) = fields.get_mut(name) {
            *value = convert(value);
        }
    }
    fields
}

/// Where a snapshot keeps the three settings that it had before it had `readings`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OldSettings {
    interface_settings: OldInterfaces,
    device_settings: BTreeMap<DeviceName, OldDevice>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct OldInterfaces {
    coalescing: BTreeMap<InterfaceName, Seen<Map<String, Value>>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct OldDevice {
    adaptive_moderation: Seen<Value>,
    roce: BTreeMap<u32, Seen<Value>>,
}

impl OldSettings {
    pub fn take_from(readings: &mut Readings) -> Self {
        let mut old = Self::default();
        for (target, own) in &mut readings.0 {
            let mut take = |key| Some(own.remove(key)?.map(|reading| reading.value));
            match target {
                Target::Interface(name) => {
                    let Some(seen) = take("coalesce") else { continue };
                    let seen = if seen == Seen::Absent { Seen::Is(json!({})) } else { seen };
                    let numbers = seen.map(|own| switches(own, |on| u8::from(on == true).into()));
                    let fields = numbers.map(|own| own.as_object().cloned().unwrap_or_default());
                    old.interface_settings.coalescing.insert(name.clone(), fields);
                }
                Target::Device(name) => {
                    let Some(seen) = take("adaptive-moderation") else { continue };
                    old.device_settings.entry(name.clone()).or_default().adaptive_moderation = seen;
                }
                Target::Port(name, port) => {
                    let Some(seen) = take("roce") else { continue };
                    old.device_settings.entry(name.clone()).or_default().roce.insert(*port, seen);
                }
            }
        }
        readings.0.retain(|_, own| !own.is_empty());
        old
    }

    /// Into the JSON of the rest of the snapshot.
    pub fn write_to(self, snapshot: &mut Value) {
        snapshot["interface_settings"]["coalescing"] = json!(self.interface_settings.coalescing);
        snapshot["device_settings"] = json!(self.device_settings);
    }

    pub fn add_to(self, readings: &mut Readings) {
        for (name, seen) in self.interface_settings.coalescing {
            let fields = seen.map(|own| switches(own.into(), |number| (number != 0).into()));
            readings.insert(Target::Interface(name), "coalesce", fields.map(Into::into));
        }
        for (name, own) in self.device_settings {
            for (port, seen) in own.roce {
                readings.insert(Target::Port(name.clone(), port), "roce", seen.map(Into::into));
            }
            readings.insert(
                Target::Device(name),
                "adaptive-moderation",
                own.adaptive_moderation.map(Into::into),
            );
        }
    }
}
