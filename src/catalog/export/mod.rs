//! A host as a config: its RDMA stack and the interfaces under it, without what is unknown.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Snapshot;
use crate::model::{Device, DeviceName, Interface, InterfaceName, Kind, Owner, Seen, Target};
use crate::resources::{devices, flows, interfaces, libfabric, modules, system, ucx, urma};
use crate::settings::{self, Subject};

type Fields = Map<String, Value>;

/// The modules that someone chooses to load: drivers, gateways for programs, and protocols.
const CHOSEN_MODULES: [&str; 26] = [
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

pub fn export(snapshot: &Snapshot) -> Value {
    let owner = owner(snapshot);
    let mut flows = flows::export(&snapshot.flows);
    if let Some(Value::Object(flows)) = &mut flows {
        let foreign = snapshot.owned.iter().filter(|record| record.owner != owner);
        for record in foreign.filter(|record| record.resource.kind == Kind::Flow) {
            flows.shift_remove(&record.resource.name);
        }
    }
    let devices = snapshot.topology.devices.iter();
    let devices =
        devices.filter_map(|(name, own)| Some((name.to_string(), device(snapshot, name, own)?)));
    filled([
        ("version", Some(1.into())),
        ("owner", (owner != Owner::default()).then(|| json!(owner))),
        ("modules", Some(modules(snapshot))),
        ("interfaces", Some(interfaces(snapshot))),
        ("devices", Some(devices.collect())),
        ("system", system::export(&snapshot.system)),
        ("flows", flows),
        ("libfabric", libfabric::export(&snapshot.libfabric, &owner)),
        ("ucx", ucx::export(&snapshot.ucx, &owner)),
        ("urma", urma::export(&snapshot.urma)),
    ])
    .into()
}

/// The fields that have something to say.
fn filled<const N: usize>(fields: [(&str, Option<Value>); N]) -> Fields {
    let says_something = |value: &Value| *value != json!({}) && *value != json!([]);
    let filled =
        fields.into_iter().filter_map(|(key, value)| Some((key, value.filter(says_something)?)));
    filled.map(|(key, value)| (key.to_owned(), value)).collect()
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
        let is_related = is_chosen || SUPPORTING_MODULES.contains(&name.as_str());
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

fn interfaces(snapshot: &Snapshot) -> Value {
    let topology = &snapshot.topology;
    let ports = topology.devices.values().flat_map(|device| device.ports.values());
    let above =
        ports.flat_map(|port| port.gids.get().into_iter().flatten()).flat_map(|gid| &gid.netdev);
    let own = topology.devices.values().flat_map(Device::netdevs);
    let mut related: BTreeSet<_> = own.chain(above).collect();
    let parents = related.iter().filter_map(|&name| topology.interfaces.get(name)?.parent.as_ref());
    related.extend(parents.collect::<Vec<_>>());

    let entries = topology.interfaces.iter().filter_map(|(name, own)| {
        let subject = Subject { target: &Target::Interface(name.clone()), device: None };
        let mut settings = interfaces::sriov::export(&snapshot.functions, name);
        settings.extend(settings::export(&snapshot.readings, subject));
        (related.contains(name) || !settings.is_empty()).then(|| {
            let mut entry = interface(snapshot, name, own);
            entry.extend(settings);
            (name.to_string(), Value::from(entry))
        })
    });
    entries.collect()
}

fn interface(snapshot: &Snapshot, name: &InterfaceName, interface: &Interface) -> Fields {
    let addresses = interface.addresses.get().into_iter().flatten();
    let chosen =
        addresses.filter(|address| address.configured && !address.network.addr().is_loopback());
    filled([
        ("state", interface.up.get().map(|&up| interfaces::State::from(up).to_string().into())),
        ("mtu", interface.mtu.get().map(|&mtu| mtu.into())),
        ("addresses", Some(chosen.map(|address| address.network.to_string()).collect())),
        ("sysctl", system::sysctl::export_interface(&snapshot.system.sysctls, name)),
    ])
}

/// None for a software device that belongs to another network namespace.
fn device(snapshot: &Snapshot, name: &DeviceName, device: &Device) -> Option<Value> {
    let subject = Subject { target: &Target::Device(name.clone()), device: Some(device) };
    let mut entry = settings::export(&snapshot.readings, subject);
    if let Some(software) = device.software.get() {
        let binding = [
            ("type", Some(json!(software))),
            ("netdev", Some(literally(device.parent.get()?).into())),
        ];
        return Some(filled(binding).into_iter().chain(entry).collect());
    }
    let (common, of_ports) = devices::expect::export(device);
    entry.extend(filled([("expect", Some(common.into()))]));
    let mut entry = Value::from(entry);
    for (number, expect) in of_ports {
        entry["ports"][number.to_string()]["expect"] = expect.into();
    }
    Some(entry)
}

/// A name, for a field that would read `*` or `[` in it as a glob.
fn literally(name: &str) -> String {
    match name.contains(['*', '?', '[', '{']) {
        true => globset::escape(&name.replace('\\', "\\\\")),
        false => name.to_owned(),
    }
}
