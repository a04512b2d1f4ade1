//! Reading interfaces: from netlink, which shows the caller's own namespace, or from a captured sysfs.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::model::{Failure, Interface, InterfaceName, Seen, While};
use crate::sys::netlink::route;
use crate::sys::netlink::routes::{self, Route};
use crate::sys::{Host, bus, sockets};

type Interfaces = BTreeMap<InterfaceName, Interface>;

/// The kinds that ride on another interface, and cannot exceed its MTU.
const STACKED: [&str; 5] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap"];

/// What taking a link down would lose or cut off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub routes: BTreeMap<InterfaceName, Vec<Route>>,
    /// The far ends of established TCP connections.
    pub peers: BTreeMap<InterfaceName, Vec<SocketAddr>>,
}

pub fn observe(host: &Host, with_addresses: bool) -> Result<Interfaces, Failure> {
    let mut interfaces =
        if host.is_live() { from_netlink(host, with_addresses)? } else { from_sysfs(host)? };
    for (name, interface) in interfaces
        .iter_mut()
        .filter(|(_, interface)| interface.kind.is_none() || interface.is("ipoib"))
    {
        (interface.driver, interface.pci) = bus::hardware(host, &format!("/sys/class/net/{name}"));
    }
    Ok(interfaces)
}

pub fn observe_attachments(host: &Host, interfaces: &Interfaces) -> Result<Observed, Failure> {
    let mut observed = Observed::default();
    if !host.is_live() {
        return Ok(observed);
    }
    let names: HashMap<_, _> =
        interfaces.iter().map(|(name, interface)| (interface.index, name)).collect();
    for (index, route) in host.route(routes::configured).cannot("list the routes")? {
        if let Some(&name) = names.get(&Some(index)) {
            observed.routes.entry(name.clone()).or_default().push(route);
        }
    }
    let holders: HashMap<_, _> = interfaces
        .iter()
        .flat_map(|(name, interface)| {
            interface
                .addresses
                .get()
                .into_iter()
                .flatten()
                .map(move |address| (address.network.addr(), name))
        })
        .collect();
    for (local, remote) in sockets::connections(host) {
        if let Some(&name) = holders.get(&local.ip()) {
            observed.peers.entry(name.clone()).or_default().push(remote);
        }
    }
    Ok(observed)
}

fn from_netlink(host: &Host, with_addresses: bool) -> Result<Interfaces, Failure> {
    let links = host.route(route::links).cannot("list the interfaces")?;
    let names: HashMap<_, _> = links.iter().map(|link| (link.index, link.name.clone())).collect();
    let mut addresses = with_addresses.then(|| {
        let mut by_index: HashMap<_, Vec<_>> = HashMap::new();
        for (index, address) in host.route(route::addresses).cannot("list the addresses")? {
            by_index.entry(index).or_default().push(address);
        }
        Ok::<_, Failure>(by_index)
    });
    let interfaces = links.into_iter().map(|link| {
        let mut interface = link.interface;
        let name_of = |index: Option<u32>| names.get(&index?).cloned();
        interface.master = name_of(link.master);
        interface.parent =
            name_of(link.lower).filter(|_| STACKED.iter().any(|kind| interface.is(kind)));
        if let Some(addresses) = &mut addresses {
            interface.addresses =
                addresses.as_mut().map(|all| all.remove(&link.index).unwrap_or_default()).into();
        }
        (link.name, interface)
    });
    Ok(interfaces.collect())
}

fn from_sysfs(host: &Host) -> Result<Interfaces, Failure> {
    let names = match host.list("/sys/class/net") {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        names => names.ok().unwrap_or_default(),
    };
    let mut interfaces = Interfaces::new();
    for name in names {
        let folder = format!("/sys/class/net/{name}");
        // Passes over `bonding_masters` and dangling links.
        let (Ok(name), Seen::Is(files)) = (name.parse(), host.list(&folder)) else { continue };
        let read = |file: &str| host.attribute(format!("{folder}/{file}"));
        let number = |file: &str| read(file).parse(|text| text.parse::<u32>().ok());
        let events = read("uevent").ok().unwrap_or_default();
        let kind = events.lines().find_map(|line| line.strip_prefix("DEVTYPE=")).map(str::to_owned);
        let index = number("ifindex").ok();
        let is_stacked =
            kind.as_deref().map_or(number("iflink").ok() != index, |kind| STACKED.contains(&kind));
        let lower = files.iter().find_map(|file| file.strip_prefix("lower_")?.parse().ok());
        let up = match read("flags")
            .parse(|text| u32::from_str_radix(text.trim_start_matches("0x"), 16).ok())
        {
            Seen::Absent if read("operstate").get().is_some_and(|state| state == "up") => {
                Seen::Is(true)
            }
            flags => flags.map(|flags| flags & 1 != 0),
        };
        let mac = read("bonding_slave/perm_hwaddr")
            .ok()
            .or(read("address").ok())
            .filter(|mac| !mac.is_empty());
        let interface = Interface {
            index,
            kind,
            link_type: read("type").parse(|text| text.parse().ok()).ok(),
            up,
            carrier: number("carrier").ok().map(|carrier| carrier != 0),
            mtu: number("mtu"),
            mac,
            parent: lower.filter(|_| is_stacked),
            master: host
                .link_name(format!("{folder}/master"))
                .and_then(|master| master.parse().ok()),
            addresses: Seen::Unknown("a captured tree holds no addresses".to_owned()),
            ..Interface::default()
        };
        interfaces.insert(name, interface);
    }
    Ok(interfaces)
}
