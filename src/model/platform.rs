//! What bears on the health of a host's adapters, besides their RDMA devices. Snapshots store
//! these, so fields may only be added.

use serde::{Deserialize, Serialize};

use super::{Device, Distance, PciPath, Seen};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Platform {
    /// A hypervisor may have invented the PCIe hierarchy.
    pub is_virtual: bool,
    pub iommu: Seen<Iommu>,
    /// The kernel's command line.
    pub cmdline: Seen<String>,
    /// The addresses of all network functions.
    pub network_functions: Seen<Vec<String>>,
    pub gpus: Seen<Vec<Gpu>>,
    /// How an adapter reaches their memory: `dma-buf`, or a module's name.
    pub gpudirect: Seen<String>,
    /// The physical network functions that have no RDMA device in any namespace, and should.
    pub bare_adapters: Vec<BareAdapter>,
    pub log: Seen<AlarmLog>,
    pub device_lists: Vec<DeviceList>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Iommu {
    Off,
    /// It translates the adapters' addresses.
    On,
    Passthrough,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub pcie: PciPath,
    pub driver: Option<String>,
    pub numa: Seen<u32>,
    /// It is a display controller, as a workstation's is.
    pub has_display: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BareAdapter {
    pub pcie: PciPath,
    pub driver: Option<String>,
    pub numa: Seen<u32>,
    pub is_infiniband: bool,
    /// An adapter of its model is in use.
    pub has_like: bool,
}

/// What adapters' drivers have written to the kernel's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlarmLog {
    /// The number of the log's last record.
    pub last_sequence: Option<u64>,
    /// The last of each kind, for each function.
    pub alarms: Vec<Alarm>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub address: String,
    pub kind: AlarmKind,
    pub sequence: u64,
    pub text: String,
    /// A later record says that it is over.
    pub has_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlarmKind {
    CommandTimeout,
    HealthCompromised,
    SlotPower,
    HighTemperature,
}

/// A setting of NCCL or UCX that names devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceList {
    pub variable: DeviceVariable,
    pub value: String,
    /// Such as `/etc/nccl.conf:3`.
    pub place: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::Display,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DeviceVariable {
    NcclIbHca,
    NcclSocketIfname,
    UcxNetDevices,
}

/// One name in such a variable.
pub struct ListedDevice<'a> {
    pub typed: &'a str,
    is_exact: bool,
}

impl DeviceVariable {
    /// Empty where the value does not tell which it takes.
    pub fn items(self, value: &str) -> Vec<ListedDevice<'_>> {
        let is_ucx = self == Self::UcxNetDevices;
        // A list of exclusions may name anything, and only a shell knows what a variable holds.
        if value.starts_with('^') || value.contains('$') || (is_ucx && value.contains(['*', '['])) {
            return Vec::new();
        }
        // Without `=`, NCCL takes each name for a prefix.
        let is_exact = is_ucx || value.starts_with('=');
        let items =
            value.trim_start_matches('=').split(',').filter(|own| !own.is_empty() && *own != "all");
        items.map(|typed| ListedDevice { typed, is_exact }).collect()
    }
}

impl ListedDevice<'_> {
    pub fn names(&self, name: &str) -> bool {
        let own = self.typed.split_once(':').map_or(self.typed, |(own, _)| own);
        if self.is_exact { name == own } else { name.starts_with(own) }
    }

    pub fn names_port(&self, device: &str, number: u32) -> bool {
        let port = self.typed.split_once(':').and_then(|(_, port)| port.parse().ok());
        self.names(device) && port.is_none_or(|port: u32| port == number)
    }
}

impl Gpu {
    /// What it shares with a device: absent if not even a NUMA node.
    pub fn distance(&self, device: &Device) -> Seen<Distance> {
        let path = match device.pcie.known() {
            Ok(path) => path,
            Err(reason) => return Seen::Unknown(reason.to_owned()),
        };
        match (self.numa.get(), device.numa.get()) {
            _ if path.ports_towards(&self.pcie).is_some() => Seen::Is(Distance::Switch),
            _ if path.root.is_some() && path.root == self.pcie.root => {
                Seen::Is(Distance::RootComplex)
            }
            (Some(own), Some(other)) if own == other => Seen::Is(Distance::Numa),
            (Some(_), Some(_)) => Seen::Absent,
            _ => Seen::Unknown("the host does not report their NUMA nodes".to_owned()),
        }
    }
}

impl Platform {
    /// The cause, and its fix.
    pub fn why_no_gpudirect(&self) -> (&'static str, &'static str) {
        let gpus = self.gpus.get().map_or(&[][..], Vec::as_slice);
        let has = |driver| gpus.iter().any(|gpu| gpu.driver.as_deref() == Some(driver));
        match () {
            () if gpus.is_empty() => ("the host has no GPU", "look for it with `lspci`"),
            () if has("nvidia") => (
                "there is neither a peer-memory module nor dma-buf",
                "load nvidia_peermem, or use NVIDIA's open driver on Linux 5.12 or later",
            ),
            () if has("amdgpu") => {
                ("this kernel has no dma-buf for RDMA", "use Linux 5.12 or later")
            }
            () => ("no GPU has its vendor's driver", "load nvidia or amdgpu"),
        }
    }

    /// What the nearest GPU shares with a device.
    pub fn gpu_distance(&self, device: &Device) -> Seen<Distance> {
        self.gpus.clone().and_then(|gpus| {
            let rank = |distance: &Seen<Distance>| match distance {
                Seen::Is(own) => (0, Some(*own)),
                Seen::Unknown(_) => (1, None),
                Seen::Absent => (2, None),
            };
            gpus.iter().map(|gpu| gpu.distance(device)).min_by_key(rank).unwrap_or(Seen::Absent)
        })
    }
}
