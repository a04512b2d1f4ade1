//! Reading what bears on the adapters' health, besides their devices. None of it is ever changed.

mod alarms;
mod device_lists;
mod functions;
mod gpudirect;

use crate::model::{HostIdentity, Iommu, Platform, Seen, Topology};
use crate::sys::{Host, pci};

/// What to read.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// The IOMMU and the kernel's command line.
    pub boot: bool,
    pub hypervisor: bool,
    pub gpus: bool,
    /// The GPUs' links, and the adapters that have no device.
    pub bus: bool,
    pub log: bool,
    pub device_lists: bool,
}

impl Needs {
    pub const ALL: Self =
        Self { boot: true, hypervisor: true, gpus: true, bus: true, log: true, device_lists: true };
}

pub fn observe(
    host: &Host,
    needs: Needs,
    identity: &HostIdentity,
    topology: &Topology,
) -> Platform {
    let mut platform =
        Platform { is_virtual: needs.hypervisor && is_virtual(host), ..Platform::default() };
    if needs.boot {
        platform.iommu = iommu(host, topology);
        platform.cmdline = host.attribute("/proc/cmdline");
    }
    if needs.gpus || needs.bus {
        let all = functions::list(host);
        let depth = if needs.bus { pci::Depth::Health } else { pci::Depth::Addresses };
        platform.gpus = all.clone().map(|all| functions::gpus(host, &all, depth));
        platform.gpudirect =
            platform.gpus.clone().and_then(|gpus| gpudirect::observe(host, &gpus, identity));
        if needs.bus
            && let Some(all) = all.get()
        {
            let network = all.iter().filter(|own| own.is_network());
            platform.network_functions = Seen::Is(network.map(|own| own.address.clone()).collect());
            platform.bare_adapters = functions::bare_adapters(host, all, topology);
        }
    }
    if needs.log {
        platform.log = alarms::observe(host);
    }
    if needs.device_lists {
        platform.device_lists = device_lists::observe(host);
    }
    platform
}

/// As it is for the adapters, or on a host with none for any function.
fn iommu(host: &Host, topology: &Topology) -> Seen<Iommu> {
    const GROUPS: &str = "/sys/kernel/iommu_groups";
    let adapters = topology.devices.iter().filter(|(_, device)| device.pci.is_some());
    let mut groups: Vec<_> = adapters
        .map(|(name, _)| format!("/sys/class/infiniband/{name}/device/iommu_group"))
        .filter(|group| host.link_target(group).is_some() || host.exists(group))
        .collect();
    if groups.is_empty() {
        match host.list(GROUPS) {
            Seen::Is(all) if topology.devices.values().all(|own| own.pci.is_none()) => {
                groups.extend(all.iter().map(|group| format!("{GROUPS}/{group}")));
            }
            Seen::Is(_) => {}
            Seen::Absent if host.is_live() => {}
            other => return other.map(|_| Iommu::Off),
        }
    }
    let mut found = Iommu::Off;
    for group in groups {
        match host.attribute(format!("{group}/type")) {
            Seen::Is(kind) if kind == "identity" => found = Iommu::Passthrough,
            Seen::Is(kind) if kind.starts_with("DMA") => return Seen::Is(Iommu::On),
            // A group that vfio has taken tells nothing of the others.
            Seen::Is(_) => {}
            other => return other.map(|_| found),
        }
    }
    Seen::Is(found)
}

/// x86 processors have a flag for it. Elsewhere the firmware's product name tells.
fn is_virtual(host: &Host) -> bool {
    use std::io::{BufRead, BufReader, Read};
    let has_flag = || {
        let lines = BufReader::new(host.open("/proc/cpuinfo").ok()?.take(16 << 10)).lines();
        let flags = lines.map_while(Result::ok).find(|line| line.starts_with("flags"))?;
        flags.split(' ').find(|flag| *flag == "hypervisor").map(drop)
    };
    let dmi = |file| host.attribute(format!("/sys/class/dmi/id/{file}")).ok().unwrap_or_default();
    let (vendor, product) = (dmi("sys_vendor"), dmi("product_name"));
    vendor == "QEMU"
        || ["Virtual", "VMware", "KVM"].iter().any(|word| product.contains(word))
        || (vendor == "Amazon EC2" && !product.contains("metal"))
        || has_flag().is_some()
}
