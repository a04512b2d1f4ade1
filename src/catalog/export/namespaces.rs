//! The devices in named network namespaces, and their interfaces.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{LeftOut, Snapshot, devices, interfaces};
use crate::model::{KeyPath, Seen};

/// Adds to the exported sections. Each entry goes by its PCI address, as names repeat among namespaces.
pub fn add(
    outer: &Snapshot,
    all_devices: &mut Value,
    all_interfaces: &mut Value,
    left_out: &mut LeftOut,
) {
    for (namespace, found) in outer.namespaces.get().into_iter().flatten() {
        let mut inside = match found {
            Seen::Is(inside) => inside.clone(),
            Seen::Unknown(reason)
                if outer.topology.known_adapters().any(|(_, own)| own.is_elsewhere) =>
            {
                left_out.push((
                    KeyPath::new("devices"),
                    format!("the namespace {namespace} may hold some, and {reason}"),
                ));
                continue;
            }
            _ => continue,
        };
        let topology = Arc::make_mut(&mut inside.topology);
        topology
            .devices
            .retain(|name, own| !outer.topology.devices.contains_key(name) && own.pci.is_some());
        let interfaces = interfaces::export(&inside, &mut LeftOut::new());
        let devices = devices::export(&inside, &interfaces, &mut LeftOut::new());
        for (name, own) in &inside.topology.devices {
            let (Some(entry), Some(pci)) = (devices.get(name.as_str()), &own.pci) else { continue };
            all_devices[name.as_str()] = matched(entry, pci);
            all_devices[name.as_str()]["namespace"] = json!(namespace);
            let own =
                Vec::from_iter(inside.topology.interfaces_at(pci, &own.role).map(|(name, _)| name));
            if let Some((name, entry)) =
                own.first().and_then(|name| Some((name, interfaces.get(name.as_str())?)))
            {
                all_interfaces[format!("{namespace}-{name}")] = matched(entry, pci);
            }
            for upper in
                own.iter().flat_map(|own| inside.topology.with_uppers(own).into_iter().skip(1))
            {
                left_out.push((
                    KeyPath::new("interfaces").join(upper),
                    format!("it is in the namespace {namespace}"),
                ));
            }
        }
    }
}

fn matched(entry: &Value, pci: &str) -> Value {
    let fields = entry.as_object().into_iter().flatten().filter(|(key, _)| *key != "match");
    [("match".to_owned(), json!({"pci": pci}))]
        .into_iter()
        .chain(fields.map(|(key, own)| (key.clone(), own.clone())))
        .collect()
}
