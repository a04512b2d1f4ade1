//! A host as a config: its RDMA stack and the interfaces under it, without what is unknown.

mod devices;
mod interfaces;
mod lossless;
mod namespaces;
mod routing;

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Snapshot;
use crate::model::{KeyPath, Kind, Owner, Seen, Target};
use crate::resources::{adapters, flows, libfabric, modules, nccl, system, ucx, urma};

type Fields = Map<String, Value>;

/// What the host has and a config of it lacks: where it would stand, and why it does not.
pub type LeftOut = Vec<(KeyPath, String)>;

/// The modules that someone chooses to load: drivers, gateways for programs, and protocols.
const CHOSEN_MODULES: [&str; 27] = [
    "bnxt_re",
    "efa",
    "erdma",
    "hfi1",
    "hns_roce_hw_v2",
    "ib_ipoib",
    "ib_iser",
    "ib_isert",
    "ib_qib",
    "ib_srp",
    "ib_srpt",
    "ib_umad",
    "ib_uverbs",
    "ionic_rdma",
    "irdma",
    "iw_cxgb4",
    "mana_ib",
    "mlx4_ib",
    "mlx5_ib",
    "nvidia_peermem",
    "nvme_rdma",
    "nvmet_rdma",
    "qedr",
    "rdma_rxe",
    "rdma_ucm",
    "rpcrdma",
    "siw",
];
/// Those that come along, and are worth a line only for their parameters.
const SUPPORTING_MODULES: [&str; 4] = ["ib_core", "mlx4_core", "mlx5_core", "rdma_cm"];

pub fn export(snapshot: &Snapshot, left_out: &mut LeftOut) -> Value {
    let owner = owner(snapshot);
    let mut flows = flows::export(&snapshot.flows);
    let mut interfaces = interfaces::export(snapshot, left_out);
    let mut devices = devices::export(snapshot, &interfaces, left_out);
    lossless::condense(snapshot, &mut devices, &mut interfaces);
    namespaces::add(snapshot, &mut devices, &mut interfaces, left_out);
    if let Some(Value::Object(flows)) = &mut flows {
        for target in flows.values_mut().filter_map(|flow| flow.get_mut("interface")) {
            let names = match target {
                Value::Array(names) => names.as_mut_slice(),
                name => std::slice::from_mut(name),
            };
            for name in names {
                if let Some(entry) = name.as_str().and_then(|own| reference(&interfaces, own)) {
                    *name = entry;
                }
            }
        }
        let foreign = snapshot.owned.iter().filter(|record| record.owner != owner);
        for record in foreign.filter(|record| record.resource.kind == Kind::Flow) {
            if flows.shift_remove(&record.resource.name).is_some() {
                let key = KeyPath::new("flows").join(&record.resource.name);
                left_out.push((key, format!("it belongs to the owner {}", record.owner)));
            }
        }
    }
    filled([
        ("version", Some(1.into())),
        ("owner", (owner != Owner::default()).then(|| json!(owner))),
        ("modules", Some(modules(snapshot))),
        ("adapters", Some(adapters::export(&snapshot.adapters, &snapshot.topology))),
        ("interfaces", Some(interfaces)),
        ("devices", Some(devices)),
        ("system", system::export(&snapshot.system)),
        ("flows", flows),
        ("libfabric", libfabric::export(&snapshot.libfabric, &owner)),
        ("nccl", snapshot.nccl.as_ref().and_then(|own| nccl::export(own, &owner))),
        ("ucx", ucx::export(&snapshot.ucx, &owner)),
        ("urma", urma::export(&snapshot.urma)),
    ])
    .into()
}

/// An interface whose entry has a `match` may have another name on a twin.
fn reference(interfaces: &Value, name: &str) -> Option<Value> {
    interfaces.get(name)?.get("match").map(|_| json!({"ref": name}))
}

/// The fields that have something to say.
fn filled<const N: usize>(fields: [(&str, Option<Value>); N]) -> Fields {
    let says_something = |value: &Value| *value != json!({}) && *value != json!([]);
    let filled =
        fields.into_iter().filter_map(|(key, value)| Some((key, value.filter(says_something)?)));
    filled.map(|(key, value)| (key.to_owned(), value)).collect()
}

/// The settings of an interface, or of a device and its ports, that could not be read.
fn unread_settings(snapshot: &Snapshot, of: &Target, key: &KeyPath) -> LeftOut {
    // A captured tree holds none at all, which the export says once.
    if snapshot.identity.network_namespace.is_empty() {
        return Vec::new();
    }
    let own = snapshot.readings.0.iter().filter(|(target, _)| target.resource() == of.resource());
    let unread =
        own.flat_map(|(_, settings)| settings).filter_map(|(setting, reading)| match reading {
            Seen::Unknown(reason) => Some((key.join(setting), reason.clone())),
            _ => None,
        });
    unread.collect()
}

/// A config has one owner, so it is the one with the most on this host.
fn owner(snapshot: &Snapshot) -> Owner {
    let owners: BTreeSet<_> = snapshot.owned.iter().map(|record| &record.owner).collect();
    let share =
        |owner: &&Owner| snapshot.owned.iter().filter(|record| record.owner == **owner).count();
    owners.into_iter().max_by_key(share).cloned().unwrap_or_default()
}

fn modules(snapshot: &Snapshot) -> Value {
    let software = snapshot.topology.devices.values().filter_map(|device| device.software.get());
    let implied: BTreeSet<_> = software.flat_map(|software| software.implied_modules()).collect();
    let entries = snapshot.modules.modules.iter().filter_map(|(name, module)| {
        let is_chosen = CHOSEN_MODULES.contains(&name.as_str());
        let is_driver = snapshot.topology.devices.values().any(|own| own.modules.contains(name));
        let is_related = is_chosen || is_driver || SUPPORTING_MODULES.contains(&name.as_str());
        let parameters = if is_related { modules::export_parameters(module) } else { None };
        let entry = match (&module.presence, parameters) {
            (Seen::Absent, _) if implied.contains(name) => json!({"state": "absent"}),
            (Seen::Is(_), Some(parameters)) => json!({"parameters": parameters}),
            (Seen::Is(_), None) if is_chosen && !implied.contains(name) => json!({}),
            _ => return None,
        };
        Some((name.to_string(), entry))
    });
    let entries: Fields = entries.collect();
    match entries.values().all(|entry| *entry == json!({})) {
        true => entries.keys().cloned().collect(),
        false => entries.into(),
    }
}
