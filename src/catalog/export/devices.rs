//! The RDMA devices.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Fields, LeftOut, Snapshot, filled, reference, unread_settings};
use crate::model::{Device, DeviceName, KeyPath, Target, Topology};
use crate::resources::devices::expect;
use crate::settings::list::description::OF_RDMA_NDD;
use crate::settings::{self, Subject};

/// What drivers call their devices, before the number.
const DRIVERS_NAMES: [&str; 19] = [
    "bnxt_re",
    "bnxt_re_bond",
    "cxgb4_",
    "efa_",
    "erdma_",
    "hfi1_",
    "hns_",
    "i40iw",
    "ionic_",
    "irdma",
    "mana_",
    "mlx4_",
    "mlx5_",
    "mlx5_bond_",
    "mthca",
    "ocrdma",
    "qedr",
    "qib",
    "vmw_pvrdma",
];

/// `interfaces` is the exported section of that name.
pub fn export(snapshot: &Snapshot, interfaces: &Value, left_out: &mut LeftOut) -> Value {
    let (mut entries, any_is_renamed) = (Fields::new(), any_is_renamed(snapshot));
    for (name, device) in &snapshot.topology.devices {
        let key = KeyPath::new("devices").join(name);
        match (&device.role, device.software.get(), device.parent.known()) {
            (Some(role), ..) => {
                left_out.push((key, format!("it is {role}, which rdmactl does not create")))
            }
            (_, Some(_), Err(_)) => {
                left_out.push((key, "its interface is not in this network namespace".to_owned()))
            }
            _ => {
                let entry =
                    entry(snapshot, (name, device), (any_is_renamed, interfaces), &key, left_out);
                entries.insert(name.to_string(), entry);
            }
        }
    }
    entries.into()
}

fn entry(
    snapshot: &Snapshot,
    (name, device): (&DeviceName, &Device),
    (needs_match, interfaces): (bool, &Value),
    key: &KeyPath,
    left_out: &mut LeftOut,
) -> Value {
    let (topology, target) = (&snapshot.topology, Target::Device(name.clone()));
    let mut settings = settings::export(&snapshot.readings, Subject::of(&target, topology), false);
    if let Some(Value::String(text)) = settings.get_mut("description") {
        let general = |word: &str| match word {
            _ if word == name.as_str() => "{name}".to_owned(),
            _ if word == snapshot.identity.short_hostname() && !word.is_empty() => {
                "{hostname}".to_owned()
            }
            _ => word.to_owned(),
        };
        *text = Vec::from_iter(text.split(' ').map(general)).join(" ");
    }
    // A tree does not tell whether rdma-ndd runs, and most hosts have it.
    let has_rdma_ndd = snapshot.runs_rdma_ndd || snapshot.identity.network_namespace.is_empty();
    settings.retain(|key, value| !(has_rdma_ndd && key == "description" && value == OF_RDMA_NDD));
    left_out.extend(unread_settings(snapshot, &target, key));
    if let Some((software, netdev)) = device.software.get().zip(device.parent.get()) {
        let binding =
            [("type", Some(json!(software))), ("netdev", Some(as_netdev(interfaces, netdev)))];
        return filled(binding).into_iter().chain(settings).collect();
    }
    if device.raw_ethernet
        && !device.pci.as_ref().is_some_and(|own| snapshot.adapters.knows_eswitch(own))
    {
        let why = "it is in switchdev mode or has RoCE turned off, which only root can tell on the host itself";
        left_out.push((key.join("eswitch"), why.to_owned()));
    }
    let selector = needs_match.then(|| selector(topology, device, interfaces)).flatten();
    let (common, of_ports) = match topology.devices_in_use().contains(name) {
        true => expect::export(topology, (name, device), key, left_out),
        false => {
            let why = "it seems to be an onboard device that nobody uses";
            left_out.push((key.join("expect"), why.to_owned()));
            Default::default()
        }
    };
    let mut entry =
        filled([("match", selector.clone()), ("name", selector.map(|_| name.as_str().into()))]);
    entry.extend(settings);
    entry.extend(filled([("expect", Some(common.into()))]));
    let mut entry = Value::from(entry);
    for (number, expect) in of_ports {
        entry["ports"][number.to_string()]["expect"] = expect.into();
    }
    entry
}

/// The kernel does not tell. A driver counts from 0 in the order of the bus, virtual functions last.
/// One rename frees a number, so the others may then have other names on a twin too.
fn any_is_renamed(snapshot: &Snapshot) -> bool {
    let all = snapshot.topology.devices.iter();
    let mut hardware: Vec<_> =
        all.filter(|(_, own)| own.software.get().is_none() && own.role.is_none()).collect();
    let is_virtual = |netdev| snapshot.functions.virtual_functions.contains(netdev);
    hardware.sort_by_key(|(_, own)| (own.netdevs().any(is_virtual), &own.pci));
    let mut next = BTreeMap::new();
    let mut take = |stem: &str, count: u32| {
        let next: &mut u32 = next.entry(stem.to_owned()).or_default();
        std::mem::replace(next, next.saturating_add(count))
    };
    hardware.iter().any(|(name, own)| {
        let Some((stem, number)) = numbered(name) else { return true };
        // A bonded device replaces others, and leaves their numbers unused.
        if !own.bonded.is_empty() {
            take(&stem.replace("_bond", ""), own.bonded.len() as u32);
        }
        stem.contains("bond") == own.bonded.is_empty() || take(stem, 1) != number
    })
}

/// Splits a name such as a driver gives.
fn numbered(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
    let number = name.strip_prefix(stem)?.parse().ok()?;
    DRIVERS_NAMES.contains(&stem).then_some((stem, number))
}

/// What finds the device under any name. Only its GUID differs on a like host.
fn selector(topology: &Topology, device: &Device, interfaces: &Value) -> Option<Value> {
    let on_function =
        topology.devices.values().filter(|own| own.pci == device.pci && own.role.is_none());
    let pci =
        device.pci.as_ref().filter(|_| on_function.count() == 1).map(|pci| json!({"pci": pci}));
    pci.or_else(|| Some(json!({"netdev": as_netdev(interfaces, device.own_netdev()?)})))
        .or_else(|| Some(json!({"guid": device.guid.get()?})))
}

fn as_netdev(interfaces: &Value, name: &str) -> Value {
    reference(interfaces, name).unwrap_or_else(|| literally(name).into())
}

/// A name, for a field that would read `*` or `[` in it as a glob.
fn literally(name: &str) -> String {
    match name.contains(['*', '?', '[', '{']) {
        true => globset::escape(&name.replace('\\', "\\\\")),
        false => name.to_owned(),
    }
}
