//! The RDMA devices that came with a host's ordinary network ports, and that nobody means to use.

use std::collections::BTreeSet;

use super::{Device, DeviceName, Port, PortState, Role, Seen, Topology};

/// Drivers that offer RDMA on any of their NICs, whether or not it was bought for that.
const GENERAL_DRIVERS: [&str; 8] =
    ["be2net", "bnxt_en", "cxgb4", "hns3", "i40e", "ice", "idpf", "qede"];
/// Gb/s. From this rate, such a NIC is taken for an adapter.
const ADAPTER_RATE: f64 = 100.0;
/// Gb/s. Up to this rate, any Ethernet NIC is taken for the management port of an InfiniBand host.
const MANAGEMENT_RATE: f64 = 25.0;

impl Topology {
    /// All but SMI devices, and onboard ones beside a real adapter.
    pub fn devices_in_use(&self) -> BTreeSet<&DeviceName> {
        let devices = || self.devices.iter().filter(|(_, device)| device.role != Some(Role::Smi));
        let hardware = || devices().filter(|(_, device)| device.software == Seen::Absent);
        let has_adapter = hardware().any(|(_, device)| !is_general(device));
        let infiniband: BTreeSet<_> = hardware()
            .filter(|(_, device)| device.ports.values().any(Port::is_infiniband))
            .map(|(name, device)| device.model(name))
            .collect();
        let is_onboard = |name: &DeviceName, device: &Device| {
            let is_slow = device.ports.values().all(Port::is_ethernet)
                && best_rate(device).is_some_and(|rate| rate <= MANAGEMENT_RATE);
            device.software == Seen::Absent
                && ((has_adapter && is_general(device))
                    || (is_slow
                        && !infiniband.is_empty()
                        && !infiniband.contains(&device.model(name))))
        };
        devices().filter(|(name, device)| !is_onboard(name, device)).map(|(name, _)| name).collect()
    }
}

fn is_general(device: &Device) -> bool {
    let is_listed =
        device.driver.as_deref().is_some_and(|driver| GENERAL_DRIVERS.contains(&driver));
    (is_listed || device.iwarp) && best_rate(device).is_none_or(|rate| rate < ADAPTER_RATE)
}

/// A port without a link reports a made-up rate.
fn best_rate(device: &Device) -> Option<f64> {
    let linked = device.ports.values().filter(|port| !port.is(PortState::Down));
    linked.filter_map(|port| port.rate.get().copied()).reduce(f64::max)
}
