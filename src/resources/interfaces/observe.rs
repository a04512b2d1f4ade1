//! Reading interfaces: from netlink, which shows the caller's own namespace, or from a captured sysfs.

use std::collections::{BTreeMap, HashMap, HashSet};

use nix::libc::ARPHRD_INFINIBAND;

use crate::model::{Failure, Interface, InterfaceName, IpoibMode, Seen, Tag, While};
use crate::sys::bus::{Hardware, NET};
use crate::sys::netlink::address;
use crate::sys::netlink::link::{self, Link};
use crate::sys::{Host, bus};

type Interfaces = BTreeMap<InterfaceName, Interface>;

const NET_ADDR_STOLEN: &str = "2";
const NET_NAME_RENAMED: &str = "4";

pub fn observe(host: &Host, with_addresses: bool) -> Result<Interfaces, Failure> {
    let mut interfaces = if host.is_live() { from_netlink(host)? } else { from_sysfs(host)? };
    if with_addresses
        && host.is_live()
        && let Err(failure) = add_addresses(host, &mut interfaces)
    {
        interfaces
            .values_mut()
            .for_each(|own| own.addresses = Seen::Unknown(failure.message.clone()));
    }
    for (name, interface) in interfaces
        .iter_mut()
        .filter(|(_, interface)| interface.kind.is_none() || interface.is("ipoib"))
    {
        let Hardware { driver, module, pci, role, .. } =
            bus::hardware(host, &format!("{NET}/{name}"));
        (interface.driver, interface.module, interface.pci, interface.role) =
            (driver, module, pci, role);
        // udev's own renames give other names.
        let stem = name.trim_end_matches(|own: char| own.is_ascii_digit());
        interface.has_chosen_name = with_addresses
            && matches!(stem, "eth" | "ib")
            && host
                .attribute(format!("{NET}/{name}/name_assign_type"))
                .get()
                .is_some_and(|own| own == NET_NAME_RENAMED);
    }
    Ok(interfaces)
}

/// Gives the interfaces that were observed their addresses.
pub fn add_addresses(host: &Host, interfaces: &mut Interfaces) -> Result<(), Failure> {
    let mut by_index: HashMap<_, Vec<_>> = HashMap::new();
    for (index, address) in host.route(address::list).cannot("list the addresses")? {
        by_index.entry(Some(index)).or_default().push(address);
    }
    for interface in interfaces.values_mut() {
        let mut own = by_index.remove(&interface.index).unwrap_or_default();
        own.iter_mut().for_each(|own| address::mark_if_derived(own, interface));
        interface.addresses = Seen::Is(own);
    }
    Ok(())
}

fn from_netlink(host: &Host) -> Result<Interfaces, Failure> {
    let links = host.route(link::list).cannot("list the interfaces")?;
    let names: HashMap<_, _> = links.iter().map(|link| (link.index, link.name.clone())).collect();
    let stale = with_stale_mac(host, &links);
    let interfaces = links.into_iter().map(|link| {
        let mut interface = link.interface;
        interface.has_stale_mac = stale.contains(&link.index);
        let name_of = |index: Option<u32>| names.get(&index?).cloned();
        interface.master = name_of(link.master);
        let lower = if link.lower_namespace.is_none() { name_of(link.lower) } else { None };
        match Interface::STACKED.iter().any(|kind| interface.is(kind)) {
            true => interface.parent = lower,
            false => interface.link = lower,
        }
        (link.name, interface)
    });
    Ok(interfaces.collect())
}

/// The indices of the VLANs that take their parent's MAC address when they next come up.
fn with_stale_mac(host: &Host, links: &[Link]) -> HashSet<u32> {
    let macs: HashMap<_, _> = links.iter().map(|own| (own.index, &own.address)).collect();
    let is_stale = |own: &&Link| {
        own.interface.is("vlan")
            && own.interface.up.get() == Some(&false)
            && own.lower_namespace.is_none()
            && own.lower.and_then(|parent| macs.get(&parent)) != Some(&&own.address)
            && follows_parents_mac(host, &own.name)
    };
    links.iter().filter(is_stale).map(|own| own.index).collect()
}

pub(super) fn follows_parents_mac(host: &Host, vlan: &InterfaceName) -> bool {
    let origin = host.attribute(format!("{NET}/{vlan}/addr_assign_type"));
    origin.get().is_some_and(|own| own == NET_ADDR_STOLEN)
}

fn from_sysfs(host: &Host) -> Result<Interfaces, Failure> {
    let names = match host.list(NET) {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        names => names.ok().unwrap_or_default(),
    };
    let (mut interfaces, mut partitions) = (Interfaces::new(), Vec::new());
    for name in names {
        let folder = format!("{NET}/{name}");
        // Skips `bonding_masters` and dangling links.
        let (Ok(name), Seen::Is(files)) = (name.parse(), host.list(&folder)) else { continue };
        let read = |file: &str| host.attribute(format!("{folder}/{file}"));
        let number = |file: &str| read(file).parse(|text| text.parse::<u32>().ok());
        let events = read("uevent").ok().unwrap_or_default();
        let kind = events.lines().find_map(|line| line.strip_prefix("DEVTYPE=")).map(str::to_owned);
        let index = number("ifindex").ok();
        let is_stacked = kind
            .as_deref()
            .map_or(number("iflink").ok() != index, |kind| Interface::STACKED.contains(&kind));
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
        let link_type = read("type").parse(|text| text.parse().ok()).ok();
        let is_ipoib = link_type == Some(ARPHRD_INFINIBAND) && kind.is_none();
        let mode = match read("mode").get().map(String::as_str) {
            Some("connected") => Some(IpoibMode::Connected),
            Some("datagram") => Some(IpoibMode::Datagram),
            _ => None,
        };
        if is_ipoib && is_stacked {
            partitions.push((Clone::clone(&name), number("iflink").ok()));
        }
        // Of a VLAN, only /proc tells the id.
        let vlan_id = || {
            let text = host.attribute(format!("/proc/net/vlan/{name}")).ok()?;
            text.split_whitespace().skip_while(|word| *word != "VID:").nth(1)?.parse().ok()
        };
        let pkey = || u16::from_str_radix(read("pkey").ok()?.strip_prefix("0x")?, 16).ok();
        let tag = match kind.as_deref() {
            Some("vlan") => vlan_id().map(Tag::VlanId),
            _ => is_ipoib.then(pkey).flatten().map(Tag::Pkey),
        };
        let interface = Interface {
            tag,
            index,
            kind,
            link_type,
            ipoib_mode: mode.filter(|_| is_ipoib),
            up,
            carrier: number("carrier").ok().map(|carrier| carrier != 0),
            mtu: number("mtu"),
            mac,
            parent: if is_stacked { lower } else { None },
            master: host
                .link_name(format!("{folder}/master"))
                .and_then(|master| master.parse().ok()),
            addresses: Seen::Unknown("a captured tree holds no addresses".to_owned()),
            ..Interface::default()
        };
        interfaces.insert(name, interface);
    }
    // A partition has no link to its parent, only its index.
    for (name, index) in partitions {
        let parent = interfaces.iter().find(|(_, own)| index.is_some() && own.index == index);
        if let Some((parent, own)) =
            parent.map(|(name, _)| name.clone()).zip(interfaces.get_mut(&name))
        {
            (own.kind, own.parent) = (Some("ipoib".to_owned()), Some(parent));
        }
    }
    Ok(interfaces)
}
