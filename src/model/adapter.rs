//! A PCI function, which need have no interface and no RDMA device. Snapshots store these, so
//! fields may only be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PciAddress;

pub type Adapters = BTreeMap<PciAddress, Adapter>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Adapter {
    pub vendor: Option<u32>,
    pub device: Option<u32>,
    pub driver: Option<String>,
    /// The others are GPUs and disks, which matter for the bridges above them.
    pub is_network: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vf: Option<VirtualFunction>,
    /// Its RDMA device or its interface is in another network namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_elsewhere: bool,
    /// Its interface is, wherever its RDMA device is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_interface_elsewhere: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VirtualFunction {
    pub parent: PciAddress,
    pub number: u16,
}

/// When a devlink parameter takes effect. The numbers are the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cmode {
    Runtime = 0,
    /// With the next reload.
    Driverinit = 1,
    /// With the next boot. The adapter stores it.
    Permanent = 2,
}

/// A part of a PCI function's state that is read as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdapterPart {
    ReadRequest,
    /// Of a bridge.
    Acs,
    Eswitch,
    Parameters(Cmode),
    /// These keys.
    Firmware(Vec<String>),
    /// That it has a driver.
    Driver,
    /// These two are of a virtual function, and can be restored only once that is there.
    NoDriver,
    VfParameters(Cmode),
}

/// Whether the driver lends the function to a virtual machine, or to a program such as DPDK.
pub fn is_vfio(driver: &str) -> bool {
    driver.contains("vfio")
}

impl Adapter {
    pub fn is_driven_by(&self, driver: &str) -> bool {
        self.driver.as_deref() == Some(driver)
    }

    /// Whether mstconfig knows it.
    pub fn is_mellanox(&self) -> bool {
        const PCI_VENDOR_ID_MELLANOX: u32 = 0x15b3;
        self.vendor == Some(PCI_VENDOR_ID_MELLANOX) || self.is_mlx5()
    }

    pub fn is_mlx5(&self) -> bool {
        self.is_driven_by("mlx5_core")
    }
}
