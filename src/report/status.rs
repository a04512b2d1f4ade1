//! What a host has.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{flows, libraries, qos, table};
use crate::catalog::Snapshot;
use crate::model::text::{list, printable};
use crate::model::{
    Device, DeviceName, Gid, Interface, InterfaceName, Port, Seen, Target, Topology, User,
};
use crate::probe::{NODE_HINT, PROVIDER_HINT, usable_gid};

type Rows = Vec<Vec<String>>;

pub fn text(snapshot: &Snapshot, with_libraries: bool) -> String {
    let topology = &snapshot.topology;
    let tables = [
        interfaces(topology),
        devices(topology),
        places(snapshot),
        qos::rows(snapshot),
        gids(topology),
    ];
    let filled = tables.iter().filter(|rows| rows.len() > 1);
    let mut sections: Vec<_> = filled.map(|rows| table::render(rows)).collect();
    sections.extend([notes(topology), flows::text(&snapshot.flows)]);
    if with_libraries {
        sections.push(libraries::text(&snapshot.libfabric, &snapshot.ucx, &snapshot.urma));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|&cell| cell.to_owned()).collect()
}

fn interfaces(topology: &Topology) -> Rows {
    let mut rows = vec![row(&["INTERFACE", "STATE", "MTU", "DRIVER", "ADDRESSES"])];
    for (name, interface) in &topology.interfaces {
        let networks = interface.addresses.clone().map(|all| {
            all.iter().map(|address| address.network.to_string()).collect::<Vec<_>>().join(" ")
        });
        let driver = interface.driver.as_deref().or(interface.kind_name()).unwrap_or_default();
        rows.push(row(&[
            name,
            &cell(&state(interface)),
            &cell(&interface.mtu),
            driver,
            &cell(&networks),
        ]));
    }
    rows
}

fn devices(topology: &Topology) -> Rows {
    let mut rows = vec![row(&[
        "DEVICE",
        "DRIVER",
        "FIRMWARE",
        "PORT",
        "STATE",
        "LINK",
        "GBIT/S",
        "MTU",
        "NETDEV",
        "CQ MODERATION",
    ])];
    for (name, device) in &topology.devices {
        let own = row(&[name, &driver(device).unwrap_or_default(), &cell(&device.firmware)]);
        if device.ports.is_empty() {
            rows.push(own.clone());
        }
        let moderation = match &device.cq_moderation {
            Seen::Is(most) => format!("up to {}us, count {}", most.period_microseconds, most.count),
            Seen::Absent => "unsupported".to_owned(),
            Seen::Unknown(_) => "unknown".to_owned(),
        };
        for (number, port) in &device.ports {
            let cells = row(&[
                &number.to_string(),
                &cell(&port.state),
                &cell(&port.link_layer),
                &cell(&port.rate),
                &cell(&port.active_mtu),
                port.netdev.as_deref().unwrap_or_default(),
                &moderation,
            ]);
            rows.push([own.clone(), cells].concat());
        }
    }
    rows
}

fn places(snapshot: &Snapshot) -> Rows {
    let mut rows = vec![row(&["DEVICE", "PCI", "NUMA", "PORT", "WIDTH", "LID", "TOS", "USERS"])];
    for (name, device, number, port) in snapshot.topology.ports() {
        let users = match users(snapshot, name) {
            None => "unknown".to_owned(),
            Some(users) if users.is_empty() => String::new(),
            Some(users) => list(users),
        };
        rows.push(row(&[
            name,
            device.pci.as_deref().unwrap_or_default(),
            &cell(&device.numa),
            &number.to_string(),
            &port.width.map(|lanes| format!("{lanes}x")).unwrap_or_default(),
            &port.lid.map(|lid| lid.to_string()).unwrap_or_default(),
            &if device.is_roce(port) { cell(&tos(snapshot, name, number)) } else { String::new() },
            &users,
        ]));
    }
    rows
}

/// None unless some are seen, or all can be ruled out.
fn users<'a>(snapshot: &'a Snapshot, name: &DeviceName) -> Option<Vec<&'a User>> {
    let all = snapshot.users.get(name)?;
    let seen: Vec<_> = all.iter().filter(|user| !matches!(user, User::Unseen(_))).collect();
    (all.is_empty() || !seen.is_empty()).then_some(seen)
}

fn tos(snapshot: &Snapshot, name: &DeviceName, port: u32) -> Seen<u64> {
    let reading = snapshot.readings.get(&Target::Port(name.clone(), port), "roce");
    reading
        .and_then(|own| own.value.get("tos").and_then(Value::as_u64).map_or(Seen::Absent, Seen::Is))
}

/// The kernel has one name for two types, and the link layer tells which it is.
fn gid_type<'a>(gid: &'a Gid, port: &Port) -> &'a str {
    match gid.gid_type.as_deref().unwrap_or_default() {
        "IB/RoCE v1" if port.is_ethernet() => "RoCE v1",
        "IB/RoCE v1" => "IB",
        other => other,
    }
}

fn gids(topology: &Topology) -> Rows {
    let mut rows = vec![row(&["DEVICE", "PORT", "GID", "TYPE", "ADDRESS", "NETDEV", "USE"])];
    for (name, device) in &topology.devices {
        for (&number, port) in &device.ports {
            let usable = usable_gid(topology, name, number);
            rows.extend(port.gids.get().into_iter().flatten().map(|gid| {
                row(&[
                    name,
                    &number.to_string(),
                    &gid.index.to_string(),
                    gid_type(gid, port),
                    &gid.address.to_canonical().to_string(),
                    gid.netdev.as_deref().unwrap_or_default(),
                    if usable == Some(gid.index) { "usable" } else { "" },
                ])
            }));
        }
    }
    rows
}

fn notes(topology: &Topology) -> String {
    if topology.devices.is_empty() {
        return "No RDMA devices.\n".to_owned();
    }
    let mut unlisted: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, device) in &topology.devices {
        if let Some(hint) = why_unlisted(device) {
            unlisted.entry(hint).or_default().push(name);
        }
    }
    let note = |(hint, names)| {
        format!("{}\n", printable(&format!("libibverbs does not list {}: {hint}.", list(names))))
    };
    unlisted.into_iter().map(note).collect()
}

fn why_unlisted(device: &Device) -> Option<String> {
    (device.in_verbs == Seen::Is(false)).then(|| match &device.missing_node {
        Some(path) => format!("there is no {path}; {NODE_HINT}"),
        None => PROVIDER_HINT.to_owned(),
    })
}

/// What is absent or unknown is null.
pub fn json(host: &str, snapshot: &Snapshot, with_libraries: bool) -> Value {
    let topology = &snapshot.topology;
    let devices = topology.devices.iter().map(|(name, device)| device_json(snapshot, name, device));
    let mut status = json!({
        "format": super::json::FORMAT,
        "host": Some(host).filter(|name| !name.is_empty()),
        "interfaces": Value::from_iter(topology.interfaces.iter().map(interface_json)),
        "devices": Value::from_iter(devices),
        "flows": flows::json(&snapshot.flows),
    });
    if with_libraries {
        status["libraries"] = libraries::json(&snapshot.libfabric, &snapshot.ucx, &snapshot.urma);
    }
    status
}

fn interface_json((name, interface): (&InterfaceName, &Interface)) -> Value {
    let addresses = interface.addresses.get();
    json!({
        "name": name,
        "state": interface.up.get().map(|&up| if up { "up" } else { "down" }),
        "carrier": interface.carrier,
        "mtu": interface.mtu.get(),
        "kind": interface.kind_name(),
        "driver": interface.driver,
        "pci": interface.pci,
        "mac": interface.mac,
        "parent": interface.parent,
        "master": interface.master,
        "addresses": addresses.map(|all| Vec::from_iter(all.iter().map(|address| address.network))),
    })
}

fn device_json(snapshot: &Snapshot, name: &DeviceName, device: &Device) -> Value {
    let moderation = match &device.cq_moderation {
        Seen::Is(most) => json!({
            "supported": true,
            "max_period_us": most.period_microseconds,
            "max_count": most.count,
        }),
        Seen::Absent => json!({"supported": false}),
        Seen::Unknown(_) => Value::Null,
    };
    let port = |(&number, port)| {
        let tos = tos(snapshot, name, number).ok();
        let mut json = port_json(number, port, usable_gid(&snapshot.topology, name, number), tos);
        json["qos"] = qos::json(snapshot, name, number);
        json
    };
    let user = |user: &User| match user {
        User::Process { pid, command } => json!({"pid": pid, "command": command}),
        User::Kernel { module } => json!({"module": module}),
        User::Unseen(_) => Value::Null,
    };
    json!({
        "name": name,
        "type": device.software.get(),
        "netdev": device.netdevs().next(),
        "driver": driver(device),
        "pci": device.pci,
        "numa": device.numa.get(),
        "users": users(snapshot, name).map(|all| Value::from_iter(all.into_iter().map(user))),
        "guid": device.guid.get(),
        "board": device.board,
        "firmware": device.firmware.get(),
        "description": device.description.get(),
        "in_verbs": device.in_verbs.get(),
        "hint": why_unlisted(device),
        "cq_moderation": moderation,
        "ports": Value::from_iter(device.ports.iter().map(port)),
    })
}

fn port_json(number: u32, port: &Port, usable: Option<u32>, tos: Option<u64>) -> Value {
    let gid = |gid: &Gid| {
        let address = gid.address.to_canonical();
        json!({"index": gid.index, "type": gid.gid_type, "address": address, "netdev": gid.netdev})
    };
    let gids = port.gids.get();
    json!({
        "port": number,
        "state": port.state.get(),
        "physical_state": port.physical_state.get(),
        "link_layer": port.link_layer.get(),
        "rate": port.rate.get(),
        "width": port.width,
        "lid": port.lid,
        "tos": tos,
        "mtu": port.active_mtu.get(),
        "netdev": port.netdev,
        "gids": gids.map(|gids| Value::from_iter(gids.iter().map(gid))),
        "usable_gid": gids.into_iter().flatten().find(|gid| Some(gid.index) == usable).map(gid),
    })
}

fn cell<T: ToString>(seen: &Seen<T>) -> String {
    match seen {
        Seen::Is(value) => value.to_string(),
        Seen::Absent => String::new(),
        Seen::Unknown(_) => "unknown".to_owned(),
    }
}

fn state(interface: &Interface) -> Seen<&'static str> {
    interface.up.clone().map(|up| match (up, interface.carrier) {
        (false, _) => "down",
        (true, Some(false)) => "no carrier",
        (true, _) => "up",
    })
}

fn driver(device: &Device) -> Option<String> {
    device.software.get().map(ToString::to_string).or_else(|| device.driver.clone())
}
