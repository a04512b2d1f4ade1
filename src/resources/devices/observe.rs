//! Reading RDMA devices from sysfs, RDMA netlink and verbs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::bindings::Netlink;
use super::ports::Reader;
use super::{bonds, hardware, health};
use crate::model::{
    Device, DeviceName, Failure, Interface, InterfaceName, LinkLayer, Port, Role, Seen,
    SoftwareType,
};
use crate::sys::bus::Hardware;
use crate::sys::netlink::rdma::Registered;
use crate::sys::{Host, bus, namespaces, pci, sockets, software, verbs};

pub(super) type Interfaces = BTreeMap<InterfaceName, Interface>;
pub(super) type Devices = BTreeMap<DeviceName, Device>;

pub const CLASS: &str = "/sys/class/infiniband";

/// What to read beyond names and bindings. A hardware device's attributes are always read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// GUID, firmware, and each port's state and rate.
    pub attributes: bool,
    pub gids: bool,
    /// The real MTU and the moderation limits. This starts a child process.
    pub verbs: bool,
    pub counters: CounterDetail,
    pub pkeys: bool,
    pub pcie: Option<pci::Depth>,
    pub driver_version: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CounterDetail {
    #[default]
    None,
    Faults,
    All,
}

impl Detail {
    /// All but its health.
    pub fn state() -> Self {
        Self { attributes: true, gids: true, verbs: true, ..Self::default() }
    }

    pub fn counters(counters: CounterDetail) -> Self {
        Self { attributes: true, counters, pcie: Some(pci::Depth::Health), ..Self::default() }
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            attributes: self.attributes | other.attributes,
            gids: self.gids | other.gids,
            verbs: self.verbs | other.verbs,
            counters: self.counters.max(other.counters),
            pkeys: self.pkeys | other.pkeys,
            pcie: self.pcie.max(other.pcie),
            driver_version: self.driver_version | other.driver_version,
        }
    }
}

pub fn observe(host: &Host, interfaces: &Interfaces, detail: Detail) -> Result<Devices, Failure> {
    let names = match host.inodes(CLASS) {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        names => names.ok().unwrap_or_default(),
    };
    let inodes: BTreeMap<DeviceName, u64> =
        names.into_iter().filter_map(|(name, inode)| Some((name.parse().ok()?, inode))).collect();
    let mut netlink = if inodes.is_empty() { None } else { Netlink::open(host) };
    let (mut devices, mut adapters) = (Devices::new(), Vec::new());
    for name in inodes.keys() {
        let Seen::Is((software, named)) = software::identify(host, name) else {
            let registered = netlink.as_ref().and_then(|netlink| netlink.device(name));
            adapters.push((name.clone(), registered.cloned()));
            continue;
        };
        let own = named.as_ref().and_then(|netdev| interfaces.get_key_value(netdev));
        let netdevs = netlink.as_mut().and_then(|netlink| netlink.netdevs(name, own));
        let reader = Reader { netdevs, ..Reader::new(host, name, interfaces, detail) };
        devices.extend(read_software(&reader, software, named).map(|own| (name.clone(), own)));
    }
    devices.append(&mut hardware::read(host, adapters, interfaces, detail)?);
    bonds::mark_bonded(&mut devices, interfaces);
    for (name, device) in &mut devices {
        device.instance = inodes.get(name).copied().filter(|_| host.is_live());
        if detail.counters != CounterDetail::None {
            health::add_carrier_counts(host, device);
        }
        if detail.driver_version {
            device.driver_version = health::driver_version(host, device);
        }
    }
    mark_without_socket(host, &mut devices);
    if detail.verbs {
        add_verbs(host, &mut devices, |_| true);
    } else if host.is_live() {
        let doubtful = devices.iter().filter(|(_, own)| may_miss_mtu(own, interfaces));
        let doubtful = Vec::from_iter(doubtful.map(|(name, _)| name.clone()));
        if !doubtful.is_empty() {
            add_verbs(host, &mut devices, |name| doubtful.contains(name));
        }
    }
    Ok(devices)
}

/// An ipvlan follows its parent's MTU without `NETDEV_CHANGEMTU`, and rxe then keeps its own.
pub(super) fn may_miss_mtu(device: &Device, interfaces: &Interfaces) -> bool {
    device.software == Seen::Is(SoftwareType::Rxe)
        && device.parent.get().and_then(|own| interfaces.get(own)).is_some_and(Interface::is_ipvlan)
}

/// Tells a device from a later one of its name, as sysfs does not reuse inode numbers.
pub fn instance(host: &Host, name: &DeviceName) -> Option<u64> {
    let link = host.locate(CLASS).ok()?.join(name.as_str());
    link.symlink_metadata().ok().map(|metadata| metadata.ino())
}

/// `named` is the interface that sysfs names for it.
fn read_software(
    reader: &Reader<'_>,
    software: SoftwareType,
    named: Option<InterfaceName>,
) -> Option<Device> {
    let Reader { folder, interfaces, netdevs, detail, .. } = reader;
    let parent = match (netdevs, named) {
        (Some(Err(reason)), _) => Seen::Unknown(reason.clone()),
        (Some(Ok(netdevs)), _) => netdevs.get(&1).cloned().map_or(Seen::Absent, Seen::Is),
        (None, Some(named)) if interfaces.contains_key(&named) => Seen::Is(named),
        (None, Some(_)) => Seen::Absent,
        (None, None) => Seen::Unknown(format!("{folder} does not name it")),
    };
    let mut device = Device { software: Seen::Is(software), parent, ..Device::default() };
    if detail.attributes || detail.gids {
        (device.function, device.numa, device.pcie) = (Seen::Absent, Seen::Absent, Seen::Absent);
        return with_attributes(reader, device, None);
    }
    let mut port = Port {
        link_layer: Seen::Is(LinkLayer::Ethernet),
        netdev: device.parent.get().cloned(),
        ..Port::default()
    };
    port.active_mtu = port.derive_mtu(&device, interfaces);
    device.ports.insert(1, port);
    Some(device)
}

pub(super) fn read_hardware(
    reader: &Reader<'_>,
    registered: Option<&Registered>,
) -> Option<Device> {
    let Reader { host, folder, detail, timed_out, .. } = reader;
    let Hardware { driver, module, pci, pci_folder, role } = bus::hardware(host, folder);
    let pci_folder = pci_folder.unwrap_or_else(|| format!("{folder}/device").into());
    let board = reader.read("board_id").ok();
    let mut device = Device {
        pci_device: board.is_none().then(|| pci::id(host, &pci_folder, "device")).flatten(),
        software: Seen::Absent,
        parent: Seen::Absent,
        driver,
        pci,
        modules: module.into_iter().chain(bus::rdma_modules(host, folder)).collect(),
        role: registered.filter(|own| own.is_smi).map(|_| Role::Smi).or(role),
        board: board.or_else(|| reader.read("hca_type").ok()),
        iwarp: reader.read("node_type").get().is_some_and(|text| text.contains("RNIC")),
        timed_out: *timed_out,
        ..Device::default()
    };
    reader.add_place(&mut device, &pci_folder);
    if detail.pcie == Some(pci::Depth::Health) {
        device.system_guid = reader.read("sys_image_guid").ok();
    }
    with_attributes(reader, device, registered.map(|own| own.has_protocol))
}

/// None for a dangling link.
fn with_attributes(
    reader: &Reader<'_>,
    mut device: Device,
    has_protocol: Option<bool>,
) -> Option<Device> {
    reader.host.metadata(&reader.folder).ok().filter(std::fs::Metadata::is_dir)?;
    device.guid = reader.read("node_guid");
    device.firmware = reader.read("fw_ver");
    device.description = reader.read("node_desc");
    reader.add_ports(&mut device, has_protocol);
    Some(device)
}

/// A kernel whose rxe works in any network namespace opens a socket in each that has a device.
fn mark_without_socket(host: &Host, devices: &mut Devices) {
    let is_our_rxe = |own: &&mut Device| {
        own.software == Seen::Is(SoftwareType::Rxe) && own.parent.get().is_some()
    };
    let mut ours = devices.values_mut().filter(is_our_rxe).peekable();
    if ours.peek().is_some()
        && namespaces::is_own_secondary(host)
        && !sockets::udp_port_is_bound(host, sockets::ROCE_PORT)
    {
        ours.for_each(|device| device.lacks_socket = true);
    }
}

/// Opens the devices that `picks` picks, in a child process.
pub fn add_verbs(host: &Host, devices: &mut Devices, picks: impl Fn(&DeviceName) -> bool) {
    let can_open = |name: &DeviceName, device: &Device| {
        picks(name) && device.role != Some(Role::Smi) && device.timed_out.is_none()
    };
    let picked: Vec<_> =
        devices.iter_mut().filter(|(name, device)| can_open(name, device)).collect();
    let names: Vec<_> = picked.iter().map(|(name, _)| (*name).clone()).collect();
    let mut reports = host.require_live().and_then(|()| verbs::query(host, &names));
    for (name, device) in picked {
        let report = match &mut reports {
            Ok(reports) => reports.remove(name).unwrap_or(Seen::Absent),
            Err(failure) => {
                device.in_verbs = Seen::Unknown(failure.message.clone());
                device.cq_moderation = Seen::Unknown(failure.message.clone());
                continue;
            }
        };
        device.in_verbs = Seen::Is(!matches!(report, Seen::Absent));
        match report {
            Seen::Is(mut report) => {
                device.cq_moderation = report.cq_moderation;
                for (number, port) in &mut device.ports {
                    if let Some(mtu @ Seen::Is(_)) = report.active_mtus.remove(number) {
                        port.active_mtu = mtu;
                    }
                }
            }
            Seen::Absent => {
                device.missing_node =
                    verbs::node_path(host, name).filter(|path| !host.exists(path));
                device.cq_moderation = Seen::Unknown(match &device.missing_node {
                    Some(path) => format!("there is no {path}"),
                    None => "libibverbs has no provider for the device".to_owned(),
                });
            }
            Seen::Unknown(reason) => device.cq_moderation = Seen::Unknown(reason),
        }
    }
}
