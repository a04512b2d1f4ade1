//! The host as the rxe_cfg script sees it. Its rules differ from `status`'s, and callers rely on them.

use std::collections::{BTreeMap, BTreeSet};

use nix::libc::ARPHRD_ETHER;

use crate::model::{DeviceName, Interface, InterfaceName, RdmaMtu, Seen, Topology};
use crate::report::rxe::Row;
use crate::sys::Host;

pub fn is_ethernet(interface: &Interface) -> bool {
    interface.link_type == Some(ARPHRD_ETHER)
}

/// Each RDMA device on Ethernet, with one interface: of a card's several, the last by name.
pub fn bindings(host: &Host, topology: &Topology) -> Vec<(InterfaceName, DeviceName)> {
    let binding = |device: &DeviceName| {
        let folder = format!("/sys/class/infiniband/{device}");
        let parent = host.attribute(format!("{folder}/parent")).ok();
        let name = parent.or_else(|| host.list(format!("{folder}/device/net")).ok()?.pop())?;
        let (name, interface) = topology.interfaces.get_key_value(name.as_str())?;
        is_ethernet(interface).then(|| (name.clone(), device.clone()))
    };
    topology.devices.keys().filter_map(binding).collect()
}

pub fn rows(host: &Host, topology: &Topology) -> Vec<Row> {
    let devices: BTreeMap<_, _> = bindings(host, topology).into_iter().collect();
    let openable = devices_with_a_node(host);
    let row = |(name, interface): (&InterfaceName, &Interface)| {
        let read = |file: &str| host.attribute(format!("/sys/class/net/{name}/{file}")).ok();
        let virtual_kind = || {
            let events = host.attribute(format!("/sys/devices/virtual/net/{name}/uevent")).ok()?;
            let kind = events.lines().find_map(|line| line.strip_prefix("DEVTYPE="));
            Some(kind.unwrap_or("virtual").to_owned())
        };
        let mut addresses = interface.addresses.get().into_iter().flatten();
        let device = devices.get(name);
        Row {
            name: name.to_string(),
            carrier: read("carrier").as_deref() == Some("1"),
            driver: host
                .link_name(format!("/sys/class/net/{name}/device/driver"))
                .or_else(virtual_kind),
            megabits: read("speed").and_then(|speed| speed.parse().ok()),
            mtu: interface.mtu.get().copied(),
            address: addresses.find_map(|own| Some(own.network.addr()).filter(|own| own.is_ipv4())),
            device: device.map(DeviceName::to_string),
            rdma_mtu: device
                .filter(|device| openable.contains(device.as_str()))
                .map_or(Seen::Absent, |device| rdma_mtu(host, topology, device)),
        }
    };
    topology.interfaces.iter().filter(|(_, interface)| is_ethernet(interface)).map(row).collect()
}

fn devices_with_a_node(host: &Host) -> BTreeSet<String> {
    const CLASS: &str = "/sys/class/infiniband_verbs";
    let nodes = host.list(CLASS).ok().unwrap_or_default().into_iter();
    // A capture holds no /dev.
    let nodes =
        nodes.filter(|node| !host.is_live() || host.exists(format!("/dev/infiniband/{node}")));
    nodes.filter_map(|node| host.attribute(format!("{CLASS}/{node}/ibdev")).ok()).collect()
}

fn rdma_mtu(host: &Host, topology: &Topology, name: &DeviceName) -> Seen<RdmaMtu> {
    let device = topology.devices.get(name);
    let device = device.filter(|device| !host.is_live() || device.in_verbs == Seen::Is(true));
    let mtu = device.and_then(|device| device.ports.values().next()?.active_mtu.get());
    mtu.copied().ok_or("libibverbs cannot tell").into()
}
