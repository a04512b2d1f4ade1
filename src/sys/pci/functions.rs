//! Listing the PCI functions that a config can pick.

use super::{DEVICES, driver, entry, id};
use crate::model::{Adapter, Adapters, PciAddress, Seen, VirtualFunction};
use crate::sys::Host;

const PCI_BASE_CLASS_STORAGE: u32 = 0x01;
const PCI_BASE_CLASS_NETWORK: u32 = 0x02;
const PCI_BASE_CLASS_DISPLAY: u32 = 0x03;
const PCI_BASE_CLASS_ACCELERATOR: u32 = 0x12;
const PCI_CLASS_SERIAL_INFINIBAND: u32 = 0x0c06;

/// `class` is without the programming interface.
pub fn is_network(class: u32) -> bool {
    class >> 8 == PCI_BASE_CLASS_NETWORK || class == PCI_CLASS_SERIAL_INFINIBAND
}

pub fn addresses(host: &Host) -> Seen<Vec<String>> {
    match host.list(DEVICES) {
        Seen::Absent if !host.is_live() => Seen::Unknown(format!("there is no {DEVICES}")),
        Seen::Absent => Seen::Is(Vec::new()),
        addresses => addresses,
    }
}

/// Network adapters, GPUs and disks.
pub fn list(host: &Host) -> Seen<Adapters> {
    addresses(host).map(|all| {
        let all = all.into_iter().flat_map(|own| own.parse::<PciAddress>());
        let mut adapters: Adapters =
            all.filter_map(|own| Some((own.clone(), read(host, &own)?))).collect();
        let parents = Vec::from_iter(adapters.keys().cloned());
        for parent in parents {
            for (address, number) in virtual_functions(host, &parent).into_iter().zip(0..) {
                let vf = VirtualFunction { parent: parent.clone(), number };
                adapters.entry(address).and_modify(|own| own.vf = Some(vf));
            }
        }
        adapters
    })
}

/// In the order of their numbers.
pub fn virtual_functions(host: &Host, parent: &str) -> Vec<PciAddress> {
    let address =
        |number| host.link_name(entry(parent).join(format!("virtfn{number}")))?.parse().ok();
    (0..u16::MAX).map_while(address).collect()
}

/// The names of a function's entries in a class such as `net`. Empty if they are in another
/// network namespace, and absent if it has none.
pub fn entries(host: &Host, address: &str, class: &str) -> Seen<Vec<String>> {
    host.list(entry(address).join(class))
}

/// Whether its interface or its RDMA device is in another network namespace.
pub fn is_elsewhere(host: &Host, address: &str) -> bool {
    ["net", "infiniband"].iter().any(|class| has_elsewhere(host, address, class))
}

pub fn has_elsewhere(host: &Host, address: &str, class: &str) -> bool {
    entries(host, address, class).get().is_some_and(Vec::is_empty)
}

/// The bridges above a function, from the root down.
pub fn bridges_above(host: &Host, address: &str) -> Vec<PciAddress> {
    let folder = host.canonical(entry(address)).unwrap_or_default();
    let above = folder.parent().into_iter().flatten();
    above
        .filter_map(|own| own.to_str().filter(|own| super::is_address(own))?.parse().ok())
        .collect()
}

fn read(host: &Host, address: &PciAddress) -> Option<Adapter> {
    const OTHERS: [u32; 3] =
        [PCI_BASE_CLASS_STORAGE, PCI_BASE_CLASS_DISPLAY, PCI_BASE_CLASS_ACCELERATOR];
    let folder = entry(address);
    let class = id(host, &folder, "class")? >> 8;
    (is_network(class) || OTHERS.contains(&(class >> 8))).then(|| Adapter {
        vendor: id(host, &folder, "vendor"),
        device: id(host, &folder, "device"),
        driver: driver::of(host, address),
        is_network: is_network(class),
        vf: None,
        is_elsewhere: is_elsewhere(host, address),
        has_interface_elsewhere: has_elsewhere(host, address, "net"),
    })
}
