//! Adapters that are silent, gone or without a device, and those with mixed firmware or no GUID.

use std::collections::{BTreeMap, BTreeSet};

use super::{Problem, resource_at};
use crate::catalog::Snapshot;
use crate::model::{
    BareAdapter, Code, Device, Finding, Function, Kind, Port, SavedCounters, Seen, Severity,
    is_link_local, text,
};

/// Drivers that hand a function to a virtual machine or to a program.
const PASS_THROUGH: [&str; 4] = ["vfio", "stub", "uio", "pciback"];
/// Mellanox's drivers of adapters, each with the module that adds RDMA.
pub const RDMA_DRIVERS: [(&str, &str); 2] = [("mlx5_core", "mlx5_ib"), ("mlx4_core", "mlx4_ib")];

pub fn lost(snapshot: &Snapshot, since: Option<&SavedCounters>) -> Vec<Problem> {
    let (devices, bare) = (&snapshot.topology.devices, &snapshot.platform.bare_adapters);
    let silent = devices.iter().filter_map(|(name, device)| device.timeout(name));
    let mut findings: Vec<_> =
        silent.map(|finding| Finding { severity: Severity::Warning, ..finding }).collect();

    let paths = devices.values().filter_map(|device| device.pcie.get());
    let functions = paths.chain(bare.iter().map(|own| &own.pcie)).map(|path| &path.function);
    let dead: BTreeSet<_> = functions.filter(|own| own.is_gone).map(|own| &own.address).collect();
    findings.extend(dead.into_iter().map(|address| {
        let resource = resource_at(snapshot, address);
        gone(format!("{} has fallen off the PCIe bus: {address} reads as all ones", resource.name))
            .on(resource)
    }));
    for (name, saved) in
        since.iter().flat_map(|own| &own.devices).filter(|(_, own)| own.is_physical)
    {
        let Some(address) = saved.pci.as_ref() else { continue };
        if snapshot.platform.network_functions.get().is_some_and(|all| !all.contains(address)) {
            let message =
                format!("{name} has left the PCIe bus since the saved reading: {address} is gone");
            findings.push(gone(message).on(Kind::Device.id(name)));
        }
    }
    findings.extend(bare.iter().filter_map(|adapter| without_device(snapshot, adapter)));
    findings.into_iter().map(Problem::from).collect()
}

fn gone(message: String) -> Finding {
    let hint = "look at `dmesg`; power-cycle the host, and reseat the card if it happens again";
    Finding::warning(Code::AdapterGone, message).hint(hint)
}

fn without_device(snapshot: &Snapshot, adapter: &BareAdapter) -> Option<Finding> {
    let (topology, address) = (&snapshot.topology, &adapter.pcie.function.address);
    let is_here = |name: &_| {
        topology.interfaces.get(name).is_some_and(|own| own.pci.as_ref() == Some(address))
    };
    // In a container the bond is not seen, and the name of the card's device tells.
    let is_bonded = topology.devices.iter().any(|(name, device)| {
        device.bonded.iter().any(is_here)
            || (name.contains("bond")
                && device.card().is_some_and(|card| address.starts_with(card)))
    });
    // Beside adapters that work, an Ethernet card of another model is the management port.
    let is_meant = adapter.is_infiniband
        || adapter.has_like
        || !topology.devices.values().any(Device::is_physical);
    if adapter.pcie.function.is_gone || is_bonded || !is_meant {
        return None;
    }
    let (cause, hint) = match adapter.driver.as_deref() {
        None => {
            ("no driver is bound to it".to_owned(), "look at `dmesg` for why its driver failed")
        }
        Some(driver) if PASS_THROUGH.iter().any(|own| driver.contains(own)) => return None,
        Some(driver) => {
            let module =
                RDMA_DRIVERS.iter().find(|(own, _)| *own == driver).map(|(_, module)| *module);
            let module = module.and_then(|name| snapshot.modules.modules.get(name));
            let serves_others = topology.devices.values().any(|own| own.driver == adapter.driver);
            // An Ethernet card whose RDMA driver is not loaded is `driver-not-loaded`, or is not for RDMA.
            let is_loaded = module.is_some_and(|own| own.presence.get().is_some());
            if !(adapter.is_infiniband || serves_others || is_loaded) {
                return None;
            }
            let hint = "load its RDMA driver, and look at `dmesg` and `devlink dev param show`";
            (format!("{driver} has not created one"), hint)
        }
    };
    let message = format!("the adapter at {address} has no RDMA device: {cause}");
    Some(Finding::warning(Code::NoRdmaDevice, message).on(Kind::Adapter.id(address)).hint(hint))
}

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    zero_guids(snapshot).chain(mixed_firmware(snapshot)).map(Problem::from).collect()
}

/// An Ethernet function has none until it is given a MAC address, which matters once it is used.
fn zero_guids(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let has_address = |port: &Port| {
        let mut gids = port.gids.get().into_iter().flatten();
        gids.any(|gid| !is_link_local(gid.address.to_canonical()))
    };
    let needs_guid = move |device: &Device| {
        let is_virtual = matches!(device.function, Seen::Is(Function::Virtual(_)));
        device.ports.values().any(|port| port.is_infiniband() || (is_virtual && has_address(port)))
    };
    let is_zero = |guid: &String| guid.chars().all(|own| matches!(own, '0' | ':'));
    let devices = snapshot.topology.devices.iter();
    let zero =
        devices.filter(move |(_, own)| own.guid.get().is_some_and(is_zero) && needs_guid(own));
    zero.map(|(name, device)| {
        let hint = match device.ports.values().any(Port::is_infiniband) {
            true => "on its physical function's interface, run `ip link set DEV vf N node_guid GUID port_guid GUID`, then rebind it",
            false => "on its physical function's interface, run `ip link set DEV vf N mac MAC`, then rebind it",
        };
        let message = format!("{name} is a virtual function whose GUID is zero");
        Finding::warning(Code::ZeroGuid, message).on(Kind::Device.id(name)).hint(hint)
    })
}

fn mixed_firmware(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let mut models: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    let in_use = snapshot.topology.devices_in_use();
    for (name, device) in snapshot.topology.devices.iter().filter(|(name, _)| in_use.contains(name))
    {
        if let Some((model, firmware)) = device.model(name).zip(device.firmware.get()) {
            models.entry(model).or_default().entry(firmware).or_default().push(name);
        }
    }
    models.retain(|_, versions| versions.len() > 1);
    models.into_iter().map(|(model, versions)| {
        let camps =
            versions.iter().map(|(version, names)| format!("{version} on {}", text::list(names)));
        let camps = camps.collect::<Vec<_>>().join("; ");
        let message = format!("the {model} adapters run different firmware: {camps}");
        let hint =
            "install one version with the vendor's tool; it runs after a reset of the adapter";
        Finding::warning(Code::FirmwareMixed, message).hint(hint)
    })
}
