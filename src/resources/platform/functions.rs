//! Finding GPUs, and adapters without an RDMA device, among all PCI functions.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::model::{BareAdapter, Gpu, PciPath, Seen, Topology};
use crate::sys::{Host, pci};

const PCI_VENDOR_ID_ATI: u32 = 0x1002;
const PCI_VENDOR_ID_NVIDIA: u32 = 0x10de;
const PCI_VENDOR_ID_MELLANOX: u32 = 0x15b3;
const PCI_CLASS_DISPLAY_VGA: u32 = 0x0300;
const PCI_CLASS_DISPLAY_3D: u32 = 0x0302;
const PCI_CLASS_DISPLAY_OTHER: u32 = 0x0380;
const PCI_CLASS_ACCELERATOR_PROCESSING: u32 = 0x1200;
/// As a network controller, and as a serial bus.
const INFINIBAND_CLASSES: [u32; 2] = [0x0207, 0x0c06];

#[derive(Clone)]
pub struct Listed {
    pub address: String,
    class: u32,
}

impl Listed {
    fn entry(&self) -> PathBuf {
        pci::entry(&self.address)
    }

    pub fn is_network(&self) -> bool {
        pci::functions::is_network(self.class)
    }

    fn id(&self, host: &Host, file: &str) -> Option<u32> {
        pci::id(host, &self.entry(), file)
    }

    fn path(&self, host: &Host, depth: pci::Depth) -> PciPath {
        let folder = host.link_target(self.entry()).and_then(|target| pci::folder_in(&target));
        pci::path(host, &folder.unwrap_or_else(|| self.entry()), &self.address, depth)
    }

    fn driver(&self, host: &Host) -> Option<String> {
        pci::driver::of(host, &self.address)
    }
}

pub fn list(host: &Host) -> Seen<Vec<Listed>> {
    let listed = |address: String| {
        let class = pci::id(host, &pci::entry(&address), "class")? >> 8;
        Some(Listed { address, class })
    };
    pci::functions::addresses(host).map(|all| all.into_iter().filter_map(listed).collect())
}

pub fn gpus(host: &Host, all: &[Listed], depth: pci::Depth) -> Vec<Gpu> {
    const CLASSES: [u32; 4] = [
        PCI_CLASS_DISPLAY_VGA,
        PCI_CLASS_DISPLAY_3D,
        PCI_CLASS_DISPLAY_OTHER,
        PCI_CLASS_ACCELERATOR_PROCESSING,
    ];
    let gpu = |own: &Listed| {
        let (driver, has_display) = (own.driver(host), own.class == PCI_CLASS_DISPLAY_VGA);
        let is_gpu = match own.id(host, "vendor")? {
            PCI_VENDOR_ID_NVIDIA => true,
            // Older servers have an ATI chip for their console.
            PCI_VENDOR_ID_ATI => !has_display || driver.as_deref() == Some("amdgpu"),
            _ => false,
        };
        is_gpu.then(|| Gpu {
            pcie: own.path(host, depth),
            driver,
            numa: pci::numa_node(host, &own.entry()),
            has_display,
        })
    };
    all.iter().filter(|own| CLASSES.contains(&own.class)).filter_map(gpu).collect()
}

/// InfiniBand adapters, Mellanox's others, and any of the model of an adapter that is in use.
pub fn bare_adapters(host: &Host, all: &[Listed], topology: &Topology) -> Vec<BareAdapter> {
    let in_use = topology.devices_in_use().into_iter();
    let used: BTreeSet<_> =
        in_use.filter_map(|own| topology.devices.get(own)?.pci.as_ref()).collect();
    let model = |own: &Listed| own.id(host, "vendor").zip(own.id(host, "device"));
    let models: BTreeSet<_> =
        all.iter().filter(|own| used.contains(&own.address)).filter_map(model).collect();
    let bare = |own: &Listed| {
        // The folder stays when its device is in another network namespace.
        let has_device = host.exists(own.entry().join("infiniband"))
            || topology.devices.values().any(|device| device.pci.as_ref() == Some(&own.address));
        if has_device || host.link_target(own.entry().join("physfn")).is_some() {
            return None;
        }
        let (is_infiniband, model) = (INFINIBAND_CLASSES.contains(&own.class), model(own)?);
        (is_infiniband || model.0 == PCI_VENDOR_ID_MELLANOX || models.contains(&model)).then(|| {
            BareAdapter {
                pcie: own.path(host, pci::Depth::Health),
                driver: own.driver(host),
                numa: pci::numa_node(host, &own.entry()),
                is_infiniband,
                has_like: models.contains(&model),
            }
        })
    };
    all.iter().filter(|own| own.is_network()).filter_map(bare).collect()
}
