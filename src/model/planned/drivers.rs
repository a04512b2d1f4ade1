//! Which module drives an interface or a device.

use crate::model::{Device, ForeignLink, Interface, ModuleName, SoftwareType};

/// RDMA drivers whose devices hang on a function that a driver of another family has.
const FOREIGN_FAMILIES: [(&str, &str); 10] = [
    ("irdma", "ice"),
    ("irdma", "i40e"),
    ("irdma", "idpf"),
    ("i40iw", "i40e"),
    ("ionic_rdma", "ionic"),
    ("qedr", "qede"),
    ("ocrdma", "be2net"),
    ("iw_cxgb4", "cxgb4"),
    ("hns_roce_hw_v2", "hns3"),
    ("usnic_verbs", "enic"),
];

/// The other drivers of RDMA hardware.
const DRIVERS: [&str; 11] = [
    "bnxt_re",
    "efa",
    "erdma",
    "hfi1",
    "ib_mthca",
    "ib_qib",
    "mana_ib",
    "mlx4_ib",
    "mlx5_ib",
    "rdmavt",
    "vmw_pvrdma",
];

/// The kernel's own users of RDMA devices.
const CONSUMERS: [&str; 9] = [
    "nvme_rdma",
    "nvmet_rdma",
    "rpcrdma",
    "ib_iser",
    "ib_isert",
    "ib_srp",
    "ib_srpt",
    "rds_rdma",
    "smc",
];

/// The rest of the RDMA core.
const CORE: [&str; 7] =
    ["ib_cm", "ib_ipoib", "ib_umad", "ib_uverbs", "iw_cm", "rdma_cm", "rdma_ucm"];

pub fn drives_interface(module: &ModuleName, interface: &Interface) -> bool {
    let of_kind = interface.kind.as_deref().map(|kind| match kind {
        "vlan" => "8021q",
        "bond" => "bonding",
        "ipoib" => "ib_ipoib",
        other => other,
    });
    let driver = interface.driver.as_deref().map(family_module);
    (module.as_str(), driver) == ("mlx4_en", Some("mlx4_core"))
        || [driver, of_kind, interface.module.as_deref()].contains(&Some(module))
}

pub fn drives_foreign_link(module: &ModuleName, link: &ForeignLink) -> bool {
    let (kind, driver) = (link.kind.clone(), link.driver.clone());
    drives_interface(module, &Interface { kind, driver, ..Interface::default() })
}

pub fn drives_device(module: &ModuleName, device: &Device) -> bool {
    if let Some(software) = device.software.get() {
        return software.module() == *module;
    }
    let family = module.strip_suffix("_ib").or(module.strip_suffix("_re"));
    let is_own = |driver: &str| {
        driver == module.as_str()
            || family.is_some_and(|family| driver.split('_').next() == Some(family))
            || FOREIGN_FAMILIES.contains(&(module.as_str(), driver))
    };
    *module == ModuleName::ib_core()
        || device.modules.contains(module)
        || device.driver.as_deref().map(family_module).is_some_and(is_own)
}

/// An auxiliary driver's name begins with its module's, as in `mlx5_core.sf`.
fn family_module(driver: &str) -> &str {
    driver.split('.').next().unwrap_or(driver)
}

pub fn is_consumer(module: &ModuleName) -> bool {
    CONSUMERS.contains(&module.as_str())
}

/// Whether it is one of the kernel's RDMA modules, none of which works without ib_core.
pub fn needs_ib_core(module: &ModuleName) -> bool {
    let name = module.as_str();
    [&DRIVERS[..], &CONSUMERS, &CORE].iter().any(|names| names.contains(&name))
        || FOREIGN_FAMILIES.iter().any(|(own, _)| *own == name)
        || SoftwareType::ALL.iter().any(|software| software.module() == *module)
}
