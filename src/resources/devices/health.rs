//! Reading a port's counters and partition keys, and a device's place and driver.

use std::collections::BTreeSet;
use std::path::Path;

use super::observe::CounterDetail;
use super::ports::Reader;
use crate::model::{
    CARRIER_DOWN_COUNT, CounterKind, Counters, Device, Function, InterfaceName, PKEY_FULL_MEMBER,
    Port, Role, Seen,
};
use crate::sys::bus::NET;
use crate::sys::{Host, identity, pci};

impl Reader<'_> {
    pub fn counters(&self, port: u32) -> Seen<Counters> {
        let is_wanted = |name: &String| match self.detail.counters {
            CounterDetail::All => name != "lifespan",
            _ => CounterKind::of(name).is_fault(),
        };
        let mut counters = Counters::new();
        // Where both folders have a name, that of the standard's counter stands.
        for folder in ["hw_counters", "counters"].map(|own| format!("ports/{port}/{own}")) {
            let names = match self.list(&folder) {
                Seen::Unknown(reason) => return Seen::Unknown(reason),
                names => names.ok().unwrap_or_default(),
            };
            for name in names.into_iter().filter(is_wanted) {
                let text = self.read(&format!("{folder}/{name}"));
                if text != Seen::Absent && !text.get().is_some_and(|own| own.starts_with("N/A")) {
                    counters.insert(name, text.parse(|text| text.parse().ok()));
                }
            }
        }
        Seen::Is(counters)
    }

    pub fn pkeys(&self, port: u32) -> Seen<BTreeSet<u16>> {
        let folder = format!("ports/{port}/pkeys");
        self.list(&folder).and_then(|slots| {
            let mut keys = BTreeSet::new();
            for slot in slots {
                let parse =
                    |text: &str| u16::from_str_radix(text.trim_start_matches("0x"), 16).ok();
                match self.read(&format!("{folder}/{slot}")).parse(parse) {
                    Seen::Is(key) => keys.extend((key & !PKEY_FULL_MEMBER != 0).then_some(key)),
                    Seen::Absent => {}
                    Seen::Unknown(reason) => return Seen::Unknown(reason),
                }
            }
            Seen::Is(keys)
        })
    }

    /// `folder` is its PCI function's.
    pub fn add_place(&self, device: &mut Device, folder: &Path) {
        let physical = self.host.link_name(folder.join("physfn"));
        device.numa = pci::numa_node(self.host, folder);
        device.function = match (&device.role, &physical) {
            (Some(Role::Smi), _) => Seen::Absent,
            (Some(Role::Subfunction(_)), _) => Seen::Is(Function::Subfunction),
            (_, Some(address)) => Seen::Is(Function::Virtual(address.clone())),
            (_, None) => Seen::Is(Function::Physical),
        };
        if self.timed_out.is_none()
            && let Some(depth) = self.detail.pcie
        {
            // A virtual function has no link of its own, and lies beside its physical one.
            let folder =
                physical.as_ref().map_or(folder.to_owned(), |own| folder.with_file_name(own));
            let address = physical.as_ref().or(device.pci.as_ref());
            let path = |address: &String| Seen::Is(pci::path(self.host, &folder, address, depth));
            device.pcie = address.map_or(Seen::Absent, path);
        }
    }
}

/// The flaps of an Ethernet port's interface, or of all the members of its bond.
pub fn add_carrier_counts(host: &Host, device: &mut Device) {
    for port in device.ports.values_mut().filter(|port| port.is_ethernet()) {
        let count = carrier_down_count(host, &device.bonded, port);
        if let (Seen::Is(counters), Some(count)) = (&mut port.counters, count) {
            counters.insert(CARRIER_DOWN_COUNT.to_owned(), Seen::Is(count));
        }
    }
}

fn carrier_down_count(host: &Host, bonded: &[InterfaceName], port: &Port) -> Option<u64> {
    let count = |name: &InterfaceName| {
        host.attribute(format!("{NET}/{name}/{CARRIER_DOWN_COUNT}")).ok()?.parse::<u32>().ok()
    };
    match bonded {
        [] => count(port.own_netdev()?).map(u64::from),
        members => members.iter().map(|name| count(name).map(u64::from)).sum(),
    }
}

/// A driver that came with the kernel has no version of its own.
pub fn driver_version(host: &Host, device: &Device) -> Seen<String> {
    let software = device.software.get().map(|own| own.module().to_string());
    let modules = device.modules.iter().rev().map(ToString::to_string);
    let modules: Vec<_> = modules.chain(device.driver.clone()).chain(software).collect();
    let version = |module| host.attribute(format!("/sys/module/{module}/version")).ok();
    let is_seen =
        || host.is_live() || modules.iter().any(|own| host.exists(format!("/sys/module/{own}")));
    let release =
        || Some(identity::observe(host).kernel).filter(|own| !own.is_empty() && is_seen());
    modules.iter().find_map(version).or_else(release).map_or(Seen::Absent, Seen::Is)
}
