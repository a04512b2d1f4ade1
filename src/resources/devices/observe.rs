//! Reading RDMA devices from sysfs, RDMA netlink and verbs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use super::bindings::Netlink;
use super::bonds;
use super::ports::Reader;
use crate::model::{
    Device, DeviceName, Failure, Interface, InterfaceName, LinkLayer, Port, Role, Seen,
    SoftwareType,
};
use crate::sys::bus::Hardware;
use crate::sys::netlink::rdma::Registered;
use crate::sys::{Host, bus, namespaces, sockets, software, verbs};

pub(super) type Interfaces = BTreeMap<InterfaceName, Interface>;
type Devices = BTreeMap<DeviceName, Device>;

pub const CLASS: &str = "/sys/class/infiniband";

/// What to read beyond names and bindings. A hardware device's attributes are always read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// GUID, firmware, and each port's state and rate.
    pub attributes: bool,
    pub gids: bool,
    /// The real MTU and the moderation limits. This starts a child process.
    pub verbs: bool,
}

impl Detail {
    pub const ALL: Self = Self { attributes: true, gids: true, verbs: true };

    pub fn union(self, other: Self) -> Self {
        Self {
            attributes: self.attributes | other.attributes,
            gids: self.gids | other.gids,
            verbs: self.verbs | other.verbs,
        }
    }
}

pub fn observe(host: &Host, interfaces: &Interfaces, detail: Detail) -> Result<Devices, Failure> {
    let names = match host.inodes(CLASS) {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        names => names.ok().unwrap_or_default(),
    };
    let mut netlink = if names.is_empty() { None } else { Netlink::open(host) };
    let mut devices = Devices::new();
    for (name, inode) in names {
        let Ok(name) = name.parse::<DeviceName>() else { continue };
        let software = software::identify(host, &name);
        let named =
            software.get().and_then(|(_, netdev)| interfaces.get_key_value(netdev.as_ref()?));
        let netdevs = netlink.as_mut().and_then(|netlink| netlink.netdevs(&name, named));
        let reader =
            Reader { host, folder: format!("{CLASS}/{name}"), interfaces, netdevs, detail };
        let registered = netlink.as_ref().and_then(|netlink| netlink.device(&name));
        let device = read_device(&reader, software, registered);
        let instance = host.is_live().then_some(inode);
        devices.extend(device.map(|device| (name, Device { instance, ..device })));
    }
    bonds::mark_bonded(&mut devices, interfaces);
    mark_without_socket(host, &mut devices);
    if detail.verbs {
        add_verbs(host, &mut devices, |_| true);
    }
    Ok(devices)
}

/// Tells a device from a later one of its name, as sysfs does not reuse inode numbers.
pub fn instance(host: &Host, name: &DeviceName) -> Option<u64> {
    let link = host.locate(CLASS).ok()?.join(name.as_str());
    link.symlink_metadata().ok().map(|metadata| metadata.ino())
}

/// None for a dangling link.
fn read_device(
    reader: &Reader<'_>,
    software: Seen<(SoftwareType, Option<InterfaceName>)>,
    registered: Option<&Registered>,
) -> Option<Device> {
    let Reader { host, folder, interfaces, netdevs, detail } = reader;
    let mut device =
        Device { software: software.clone().map(|(software, _)| software), ..Device::default() };
    device.parent = software.and_then(|(_, named)| match (netdevs, named) {
        (Some(Err(reason)), _) => Seen::Unknown(reason.clone()),
        (Some(Ok(netdevs)), _) => netdevs.get(&1).cloned().map_or(Seen::Absent, Seen::Is),
        (None, Some(named)) if interfaces.contains_key(&named) => Seen::Is(named),
        (None, Some(_)) => Seen::Absent,
        (None, None) => Seen::Unknown(format!("{folder} does not name it")),
    });
    let is_software = device.software.get().is_some();
    if is_software && !detail.attributes && !detail.gids {
        let mut port = Port {
            link_layer: Seen::Is(LinkLayer::Ethernet),
            netdev: device.parent.get().cloned(),
            ..Port::default()
        };
        port.active_mtu = port.derive_mtu(&device, interfaces);
        device.ports.insert(1, port);
        return Some(device);
    }
    host.metadata(folder).ok().filter(std::fs::Metadata::is_dir)?;
    if !is_software {
        let Hardware { driver, module, pci, role } = bus::hardware(host, folder);
        (device.driver, device.pci) = (driver, pci);
        device.modules = module.into_iter().chain(bus::rdma_modules(host, folder)).collect();
        device.role = registered.filter(|own| own.is_smi).map(|_| Role::Smi).or(role);
        device.board = reader.read("board_id").ok().or_else(|| reader.read("hca_type").ok());
        device.iwarp = reader.read("node_type").get().is_some_and(|text| text.contains("RNIC"));
    }
    device.guid = reader.read("node_guid");
    device.firmware = reader.read("fw_ver");
    device.description = reader.read("node_desc");
    reader.add_ports(&mut device, registered.map(|own| own.has_protocol));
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
    let can_open =
        |name: &DeviceName, device: &Device| picks(name) && device.role != Some(Role::Smi);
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
