//! What a host has.

use serde_json::{Value, json};

use super::{flows, libraries, table};
use crate::catalog::Snapshot;
use crate::model::{Device, Gid, Interface, Port, Seen};

pub fn text(snapshot: &Snapshot, with_libraries: bool) -> String {
    let row = |cells: &[&str]| cells.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>();
    let mut interfaces = vec![row(&["INTERFACE", "STATE", "MTU", "DRIVER", "ADDRESSES"])];
    for (name, interface) in &snapshot.topology.interfaces {
        let networks = interface.addresses.clone().map(|all| {
            all.iter().map(|address| address.network.to_string()).collect::<Vec<_>>().join(" ")
        });
        let driver = interface.driver.as_deref().or(interface.kind_name()).unwrap_or_default();
        interfaces.push(row(&[
            name,
            &cell(&state(interface)),
            &cell(&interface.mtu),
            driver,
            &cell(&networks),
        ]));
    }
    let mut devices = vec![row(&[
        "DEVICE", "DRIVER", "FIRMWARE", "PORT", "STATE", "LINK", "GB/S", "MTU", "NETDEV",
    ])];
    let mut gids = vec![row(&["DEVICE", "PORT", "GID", "TYPE", "ADDRESS", "NETDEV"])];
    for (name, device) in &snapshot.topology.devices {
        let own = row(&[name, &driver(device).unwrap_or_default(), &cell(&device.firmware)]);
        if device.ports.is_empty() {
            devices.push(own.clone());
        }
        for (number, port) in &device.ports {
            let (number, netdev) = (number.to_string(), port.netdev.as_deref().unwrap_or_default());
            let cells = row(&[
                &number,
                &cell(&port.state),
                &cell(&port.link_layer),
                &cell(&port.rate),
                &cell(&port.active_mtu),
                netdev,
            ]);
            devices.push([own.clone(), cells].concat());
            for gid in port.gids.get().into_iter().flatten() {
                let (gid_type, netdev) = (
                    gid.gid_type.as_deref().unwrap_or_default(),
                    gid.netdev.as_deref().unwrap_or_default(),
                );
                gids.push(row(&[
                    name,
                    &number,
                    &gid.index.to_string(),
                    gid_type,
                    &gid.address.to_canonical().to_string(),
                    netdev,
                ]));
            }
        }
    }
    let mut sections: Vec<_> = [interfaces, devices, gids]
        .iter()
        .filter(|rows| rows.len() > 1)
        .map(|rows| table::render(rows))
        .collect();
    if snapshot.topology.devices.is_empty() {
        sections.push("No RDMA devices.\n".to_owned());
    }
    sections.extend(Some(flows::text(&snapshot.flows)).filter(|text| !text.is_empty()));
    if with_libraries {
        sections.push(libraries::text(&snapshot.libfabric, &snapshot.ucx, &snapshot.urma));
    }
    sections.join("\n")
}

/// What is absent or unknown is null.
pub fn json(snapshot: &Snapshot, with_libraries: bool) -> Value {
    let interface = |(name, interface): (_, &Interface)| {
        let addresses = interface
            .addresses
            .get()
            .map(|all| all.iter().map(|address| address.network).collect::<Vec<_>>());
        json!({
            "name": name, "state": interface.up.get().map(|&up| if up { "up" } else { "down" }), "carrier": interface.carrier,
            "mtu": interface.mtu.get(), "kind": interface.kind_name(), "driver": interface.driver, "pci": interface.pci,
            "mac": interface.mac, "parent": interface.parent, "master": interface.master, "addresses": addresses,
        })
    };
    let gid = |gid: &Gid| json!({"index": gid.index, "type": gid.gid_type, "address": gid.address.to_canonical(), "netdev": gid.netdev});
    let port = |(number, port): (&u32, &Port)| {
        json!({
            "port": number, "state": port.state.get(), "physical_state": port.physical_state.get(), "link_layer": port.link_layer.get(),
            "rate": port.rate.get(), "mtu": port.active_mtu.get(), "netdev": port.netdev,
            "gids": port.gids.get().map(|gids| gids.iter().map(gid).collect::<Vec<_>>()),
        })
    };
    let device = |(name, device): (_, &Device)| {
        json!({
            "name": name, "type": device.software.get(), "netdev": device.netdevs().next(), "driver": driver(device), "pci": device.pci,
            "guid": device.guid.get(), "firmware": device.firmware.get(), "description": device.description.get(),
            "ports": device.ports.iter().map(port).collect::<Vec<_>>(),
        })
    };
    let mut status = json!({
        "format": super::json::FORMAT,
        "host": Some(&snapshot.identity.hostname).filter(|name| !name.is_empty()),
        "interfaces": snapshot.topology.interfaces.iter().map(interface).collect::<Vec<_>>(),
        "devices": snapshot.topology.devices.iter().map(device).collect::<Vec<_>>(),
        "flows": flows::json(&snapshot.flows),
    });
    if with_libraries {
        status["libraries"] = libraries::json(&snapshot.libfabric, &snapshot.ucx, &snapshot.urma);
    }
    status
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
