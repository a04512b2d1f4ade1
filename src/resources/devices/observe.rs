//! Reading RDMA devices from sysfs, RDMA netlink and verbs.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use super::bindings::{Netdevs, Netlink};
use super::gids;
use crate::model::{
    Device, DeviceName, Failure, Interface, InterfaceName, LinkLayer, Port, PortState, RdmaMtu,
    Seen, SoftwareType,
};
use crate::sys::{Host, bus, verbs};

type Interfaces = BTreeMap<InterfaceName, Interface>;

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

pub fn observe(
    host: &Host,
    interfaces: &Interfaces,
    detail: Detail,
) -> Result<BTreeMap<DeviceName, Device>, Failure> {
    let names = match host.inodes(CLASS) {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        names => names.ok().unwrap_or_default(),
    };
    let mut netlink = if names.is_empty() { None } else { Netlink::open(host) };
    let mut devices = BTreeMap::new();
    for (name, inode) in names {
        let Ok(name) = name.parse::<DeviceName>() else { continue };
        let folder = format!("{CLASS}/{name}");
        let software = software(host, &folder);
        let named =
            software.get().and_then(|(_, netdev)| interfaces.get_key_value(netdev.as_ref()?));
        let netdevs = netlink.as_mut().and_then(|netlink| netlink.netdevs(&name, named));
        let device = Reader { host, folder, interfaces, netdevs, detail }.device(software);
        let instance = host.is_live().then_some(inode);
        devices.extend(device.map(|device| (name, Device { instance, ..device })));
    }
    if detail.verbs && !devices.is_empty() {
        add_verbs(host, &mut devices);
    }
    Ok(devices)
}

/// Tells a device from a later one of its name, as sysfs does not reuse inode numbers.
pub fn instance(host: &Host, name: &DeviceName) -> Option<u64> {
    let link = host.locate(CLASS).ok()?.join(name.as_str());
    link.symlink_metadata().ok().map(|metadata| metadata.ino())
}

/// What a device is, and the interface that sysfs names for it, in whatever namespace that is.
pub fn software(host: &Host, folder: &str) -> Seen<(SoftwareType, Option<InterfaceName>)> {
    let read = |file: &str| host.attribute(format!("{folder}/{file}"));
    match read("parent") {
        Seen::Absent
            if read("node_desc").get().is_some_and(|text| text.starts_with("Software iWARP")) =>
        {
            let netdev = read("ports/1/gid_attrs/ndevs/0").ok().and_then(|name| name.parse().ok());
            Seen::Is((SoftwareType::Siw, netdev))
        }
        Seen::Absent => Seen::Absent,
        parent => Seen::Is((SoftwareType::Rxe, parent.ok().and_then(|name| name.parse().ok()))),
    }
}

struct Reader<'a> {
    host: &'a Host,
    folder: String,
    interfaces: &'a Interfaces,
    /// What netlink said, if it could be asked.
    netdevs: Option<Result<Netdevs, String>>,
    detail: Detail,
}

impl Reader<'_> {
    fn read(&self, file: &str) -> Seen<String> {
        match self.host.attribute(format!("{}/{file}", self.folder)) {
            Seen::Is(text) if text.is_empty() => Seen::Absent,
            seen => seen,
        }
    }

    /// None for a dangling link.
    fn device(&self, software: Seen<(SoftwareType, Option<InterfaceName>)>) -> Option<Device> {
        let mut device = Device {
            software: software.clone().map(|(software, _)| software),
            ..Device::default()
        };
        device.parent = software.and_then(|(_, named)| match (&self.netdevs, named) {
            (Some(Err(reason)), _) => Seen::Unknown(reason.clone()),
            (Some(Ok(netdevs)), _) => netdevs.get(&1).cloned().map_or(Seen::Absent, Seen::Is),
            (None, Some(named)) if self.interfaces.contains_key(&named) => Seen::Is(named),
            (None, Some(_)) => Seen::Absent,
            (None, None) => Seen::Unknown(format!("{}/parent cannot be read", self.folder)),
        });
        let is_software = device.software.get().is_some();
        if is_software && !self.detail.attributes && !self.detail.gids {
            let mut port = Port {
                link_layer: Seen::Is(LinkLayer::Ethernet),
                netdev: device.parent.get().cloned(),
                ..Port::default()
            };
            port.active_mtu = self.derived_mtu(&device, &port);
            device.ports.insert(1, port);
            return Some(device);
        }

        self.host.metadata(&self.folder).ok().filter(std::fs::Metadata::is_dir)?;
        if !is_software {
            (device.driver, device.pci) = bus::hardware(self.host, &self.folder);
            device.board = self.read("board_id").ok().or_else(|| self.read("hca_type").ok());
            device.iwarp = self.read("node_type").get().is_some_and(|text| text.contains("RNIC"));
        }
        device.guid = self.read("node_guid");
        device.firmware = self.read("fw_ver");
        device.description = self.read("node_desc");
        let numbers = self.host.list(format!("{}/ports", self.folder)).ok().unwrap_or_default();
        for number in numbers.iter().filter_map(|number| number.parse().ok()) {
            device.ports.insert(number, self.port(&device, number));
        }
        Some(device)
    }

    fn port(&self, device: &Device, number: u32) -> Port {
        let read = |file: &str| self.read(&format!("ports/{number}/{file}"));
        let mut port = Port {
            state: read("state").parse(parse_state),
            physical_state: read("phys_state").map(|text| after_number(&text).to_owned()),
            rate: read("rate").parse(parse_rate),
            link_layer: read("link_layer").parse(parse_link_layer),
            netdev: device.parent.get().cloned().or_else(|| self.hardware_netdev(device, number)),
            ..Port::default()
        };
        port.active_mtu = self.derived_mtu(device, &port);
        if self.detail.gids {
            port.gids = gids::read(
                self.host,
                &format!("{}/ports/{number}", self.folder),
                port.netdev.as_ref(),
                self.interfaces,
            );
        }
        port
    }

    fn hardware_netdev(&self, device: &Device, number: u32) -> Option<InterfaceName> {
        let known = |name: &str| self.interfaces.get_key_value(name).map(|(name, _)| name.clone());
        let from_netlink =
            self.netdevs.as_ref().and_then(|netdevs| netdevs.as_ref().ok()?.get(&number).cloned());
        if from_netlink.is_some() || device.software.get().is_some() {
            return from_netlink;
        }
        // An InfiniBand port names no interface, but its IPoIB one hangs on the same PCI function.
        self.read(&format!("ports/{number}/gid_attrs/ndevs/0"))
            .ok()
            .and_then(|name| known(&name))
            .or_else(|| {
                let siblings = self.host.list(format!("{}/device/net", self.folder)).ok()?;
                let port_of = |name: &String| {
                    self.read(&format!("device/net/{name}/dev_port"))
                        .parse(|text| text.parse::<u32>().ok())
                        .ok()
                };
                known(
                    siblings
                        .iter()
                        .find(|name| Some(port_of(name).unwrap_or(0)) == number.checked_sub(1))?,
                )
            })
    }

    fn derived_mtu(&self, device: &Device, port: &Port) -> Seen<RdmaMtu> {
        let interface = port.netdev.as_ref().and_then(|netdev| self.interfaces.get(netdev));
        match interface {
            Some(interface) if port.link_layer == Seen::Is(LinkLayer::Ethernet) => {
                interface.mtu.clone().map(|mtu| RdmaMtu::carried_by(mtu, device.overhead()))
            }
            _ => Seen::Unknown("only libibverbs on the live host can tell".to_owned()),
        }
    }
}

fn add_verbs(host: &Host, devices: &mut BTreeMap<DeviceName, Device>) {
    let names: Vec<_> = devices.keys().cloned().collect();
    let mut reports = host.require_live().and_then(|()| verbs::query(host, &names));
    for (name, device) in devices {
        let report = match &mut reports {
            Ok(reports) => reports.remove(name).unwrap_or(Seen::Absent),
            Err(failure) => {
                (device.in_verbs, device.cq_moderation) = (
                    Seen::Unknown(failure.message.clone()),
                    Seen::Unknown(failure.message.clone()),
                );
                continue;
            }
        };
        device.in_verbs = Seen::Is(!matches!(report, Seen::Absent));
        match report {
            Seen::Is(report) => {
                device.cq_moderation = report.cq_moderation;
                for (number, mtu) in
                    report.active_mtus.into_iter().filter(|(_, mtu)| mtu.get().is_some())
                {
                    device.ports.entry(number).or_default().active_mtu = mtu;
                }
            }
            Seen::Absent => {
                device.cq_moderation =
                    Seen::Unknown("libibverbs has no provider for the device".to_owned())
            }
            Seen::Unknown(reason) => device.cq_moderation = Seen::Unknown(reason),
        }
    }
}

/// `ACTIVE`, of `4: ACTIVE`.
fn after_number(text: &str) -> &str {
    text.split_once(':').map_or(text, |(_, name)| name).trim()
}

pub fn parse_state(text: &str) -> Option<PortState> {
    Some(match after_number(text).to_ascii_lowercase().as_str() {
        "down" | "1" => PortState::Down,
        "init" | "2" => PortState::Init,
        "armed" | "3" => PortState::Armed,
        "active" | "4" => PortState::Active,
        "active_defer" | "5" => PortState::ActiveDefer,
        _ => return None,
    })
}

/// Gb/s, of `2.5 Gb/sec (1X SDR)`.
pub fn parse_rate(text: &str) -> Option<f64> {
    let number =
        text.split(|character: char| !character.is_ascii_digit() && character != '.').next()?;
    number.parse().ok().filter(|rate: &f64| rate.is_finite())
}

fn parse_link_layer(text: &str) -> Option<LinkLayer> {
    match text.to_ascii_lowercase().as_str() {
        "infiniband" | "ib" => Some(LinkLayer::Infiniband),
        "ethernet" => Some(LinkLayer::Ethernet),
        _ => None,
    }
}
