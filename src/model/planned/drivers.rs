//! Which module drives an interface or a device.

use crate::model::{Device, Interface, ModuleName};

/// RDMA drivers whose devices hang on a function that a driver of another family has.
const FOREIGN_FAMILIES: [(&str, &str); 6] = [
    ("irdma", "ice"),
    ("irdma", "i40e"),
    ("qedr", "qede"),
    ("ocrdma", "be2net"),
    ("iw_cxgb4", "cxgb4"),
    ("hns_roce_hw_v2", "hns3"),
];

pub fn drives_interface(module: &ModuleName, interface: &Interface) -> bool {
    let of_kind = interface.kind.as_deref().map(|kind| match kind {
        "vlan" => "8021q",
        "bond" => "bonding",
        "ipoib" => "ib_ipoib",
        other => other,
    });
    let driver = interface.driver.as_deref();
    (module.as_str(), driver) == ("mlx4_en", Some("mlx4_core"))
        || [driver, of_kind].contains(&Some(module))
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
    *module == ModuleName::ib_core() || device.driver.as_deref().is_some_and(is_own)
}

/// Whether it is one of the kernel's own users of RDMA devices.
pub fn is_consumer(module: &ModuleName) -> bool {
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
    CONSUMERS.contains(&module.as_str())
}
