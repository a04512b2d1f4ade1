//! Reading a device's ports, and finding the interface of each.

use std::time::Duration;

use super::bindings::Netdevs;
use super::gids;
use super::observe::{CLASS, CounterDetail, Detail, Interfaces};
use crate::model::{Device, Interface, InterfaceName, LinkLayer, Port, PortState, RdmaMtu, Seen};
use crate::sys::Host;

const NO_ANSWER: &str = "the adapter did not answer";

/// Reads one device's folder.
pub struct Reader<'a> {
    pub host: &'a Host,
    pub folder: String,
    pub interfaces: &'a Interfaces,
    /// What netlink said, if it could be asked.
    pub netdevs: Option<Result<Netdevs, String>>,
    pub detail: Detail,
    /// How long the device was waited for, if it did not answer. Its own files are then not read.
    pub timed_out: Option<Duration>,
}

impl<'a> Reader<'a> {
    pub fn new(host: &'a Host, name: &str, interfaces: &'a Interfaces, detail: Detail) -> Self {
        let folder = format!("{CLASS}/{name}");
        Self { host, folder, interfaces, netdevs: None, detail, timed_out: None }
    }

    pub fn read(&self, file: &str) -> Seen<String> {
        if self.timed_out.is_some() && !file.starts_with("device/") {
            return Seen::Unknown(NO_ANSWER.to_owned());
        }
        match self.host.attribute(format!("{}/{file}", self.folder)) {
            Seen::Is(text) if text.is_empty() => Seen::Absent,
            seen => seen,
        }
    }

    pub fn list(&self, folder: &str) -> Seen<Vec<String>> {
        self.host.list(format!("{}/{folder}", self.folder))
    }

    /// In switchdev mode a device has a port for each possible port of the embedded switch. The
    /// uplink then stands for it, and is the only one that is read.
    pub fn add_ports(&self, device: &mut Device, has_protocol: Option<bool>) {
        let names = self.list("ports").ok().unwrap_or_default();
        let mut numbers: Vec<u32> = names.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        let Some(&last) = numbers.last() else { return };
        let lacks_protocol = has_protocol.map_or_else(
            || numbers.len() > 1 && self.looks_like_a_switch(device, last),
            |has| !has,
        );
        device.raw_ethernet =
            lacks_protocol && self.link_layer(last) == Seen::Is(LinkLayer::Ethernet);
        device.switchdev = device.raw_ethernet && numbers.len() > 1;
        if device.raw_ethernet {
            let mut named = self.netdevs.iter().flatten().flatten();
            let uplink = named.find(|(_, name)| {
                self.interfaces.get(*name).is_some_and(|own| !own.is_representor())
            });
            numbers = vec![uplink.map_or(last, |(&number, _)| number)];
        }
        for number in numbers {
            device.ports.insert(number, self.port(device, number));
        }
    }

    /// For a captured tree, which does not hold the protocol.
    fn looks_like_a_switch(&self, device: &Device, port: u32) -> bool {
        let has_switch = |name: &InterfaceName| {
            self.read(&format!("device/net/{name}/phys_switch_id")).get().is_some()
        };
        self.read(&format!("ports/{port}/gids/0")) == Seen::Absent
            && self.on_same_function(device).any(|(name, _)| has_switch(name))
    }

    fn link_layer(&self, port: u32) -> Seen<LinkLayer> {
        self.read(&format!("ports/{port}/link_layer")).parse(parse_link_layer)
    }

    fn port(&self, device: &Device, number: u32) -> Port {
        let read = |file: &str| self.read(&format!("ports/{number}/{file}"));
        let rate = read("rate");
        let mut port = Port {
            state: read("state").parse(parse_state),
            physical_state: read("phys_state").map(|text| after_number(&text).to_owned()),
            width: rate.get().and_then(|text| parse_width(text)),
            rate: rate.parse(parse_rate),
            link_layer: self.link_layer(number),
            ..Port::default()
        };
        if port.is_infiniband() {
            port.lid = read("lid").get().and_then(|text| parse_lid(text));
        }
        (port.netdev, port.member) = match &device.software {
            Seen::Is(_) => (device.parent.get().cloned(), None),
            _ => self.hardware_netdevs(device, number, &port),
        };
        port.active_mtu = port.derive_mtu(device, self.interfaces);
        if self.detail.counters != CounterDetail::None {
            port.counters = self.counters(number);
        }
        if self.detail.pkeys {
            port.pkeys = self.pkeys(number);
        }
        if self.timed_out.is_some() {
            port.gids = Seen::Unknown(NO_ANSWER.to_owned());
        } else if self.detail.gids {
            let folder = format!("{}/ports/{number}", self.folder);
            port.gids = gids::read(self.host, &folder, (device, &port), self.interfaces);
        }
        port
    }

    /// The interface that has the port's addresses, and the port's own if that is a bond's member.
    fn hardware_netdevs(
        &self,
        device: &Device,
        number: u32,
        port: &Port,
    ) -> (Option<InterfaceName>, Option<InterfaceName>) {
        let of_gid = || {
            let name = self.read(&format!("ports/{number}/gid_attrs/ndevs/0")).ok()?;
            Some(self.interfaces.get_key_value(name.as_str())?.0)
        };
        let sibling = || self.sibling(device, number);
        let own = match &self.netdevs {
            // In another namespace, an interface of ours may have the name that sysfs gives.
            Some(Ok(netdevs)) if port.is_ethernet() => netdevs.get(&number),
            Some(Ok(netdevs)) => netdevs.get(&number).or_else(sibling),
            _ => of_gid().filter(|name| !self.is_bond(name)).or_else(sibling).or_else(of_gid),
        };
        let master = own.and_then(|own| self.interfaces.get(own)?.master.as_ref());
        match master.filter(|&master| self.is_bond(master) && of_gid() == Some(master)) {
            Some(bond) => (Some(bond.clone()), own.cloned()),
            None => (own.cloned(), None),
        }
    }

    fn is_bond(&self, name: &str) -> bool {
        self.interfaces.get(name).is_some_and(Interface::is_bond)
    }

    /// An InfiniBand port names no interface, but its IPoIB one hangs on the same PCI function.
    fn sibling(&self, device: &Device, number: u32) -> Option<&InterfaceName> {
        let is_of_port = |name: &InterfaceName| {
            let port = self
                .read(&format!("device/net/{name}/dev_port"))
                .parse(|text| text.parse::<u32>().ok());
            device.raw_ethernet || Some(port.ok().unwrap_or(0)) == number.checked_sub(1)
        };
        let mut siblings = self.on_same_function(device);
        siblings.find(|(name, own)| own.parent.is_none() && is_of_port(name)).map(|(name, _)| name)
    }

    fn on_same_function(
        &self,
        device: &Device,
    ) -> impl Iterator<Item = (&InterfaceName, &Interface)> {
        let names = self.list("device/net").ok().unwrap_or_default();
        let all = names.into_iter().filter_map(|name| self.interfaces.get_key_value(name.as_str()));
        all.filter(|(_, own)| own.role == device.role)
    }
}

impl Port {
    pub(super) fn derive_mtu(&self, device: &Device, interfaces: &Interfaces) -> Seen<RdmaMtu> {
        match self.own_netdev().and_then(|netdev| interfaces.get(netdev)) {
            Some(interface) if self.is_ethernet() => {
                interface.mtu.clone().map(|mtu| RdmaMtu::carried_by(mtu, device.overhead()))
            }
            _ => Seen::Unknown("only libibverbs on the live host can tell".to_owned()),
        }
    }
}

/// `ACTIVE`, of `4: ACTIVE`.
fn after_number(text: &str) -> &str {
    text.split_once(':').map_or(text, |(_, name)| name).trim()
}

fn parse_state(text: &str) -> Option<PortState> {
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
fn parse_rate(text: &str) -> Option<f64> {
    let number =
        text.split(|character: char| !character.is_ascii_digit() && character != '.').next()?;
    number.parse().ok().filter(|rate: &f64| rate.is_finite())
}

/// The lanes, of the same.
fn parse_width(text: &str) -> Option<u8> {
    text.split_once('(')?.1.split_once('X')?.0.parse().ok()
}

/// A port that never had one shows 0 or the permissive LID.
fn parse_lid(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim_start_matches("0x"), 16)
        .ok()
        .filter(|lid| !matches!(lid, 0 | 0xffff))
}

fn parse_link_layer(text: &str) -> Option<LinkLayer> {
    match text.to_ascii_lowercase().as_str() {
        "infiniband" | "ib" => Some(LinkLayer::Infiniband),
        "ethernet" => Some(LinkLayer::Ethernet),
        "unknown" => Some(LinkLayer::Unknown),
        _ => None,
    }
}
