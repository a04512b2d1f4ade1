//! The interfaces that carry RDMA, and those with virtual functions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Fields, LeftOut, Snapshot, filled, reference, routing, unread_settings};
use crate::model::{
    Address, Interface, InterfaceName, IpoibMode, KeyPath, Sublink, Tag, Target, Topology, text,
};
use crate::resources::{interfaces, system};
use crate::settings::{self, Subject};

const ETH_DATA_LEN: u32 = 1500;

pub fn export(snapshot: &Snapshot, left_out: &mut LeftOut) -> Value {
    let topology = &snapshot.topology;
    let related = related(topology);
    let mut entries = Fields::new();
    for (name, own) in &topology.interfaces {
        let (target, key) =
            (Target::Interface(name.clone()), KeyPath::new("interfaces").join(name));
        if let Some(role) = &own.role {
            let why = format!("it is {role}, so its state, MTU and addresses are not stated");
            let is_as_new = own.up.get() != Some(&true)
                && own.mtu.get().is_none_or(|&mtu| mtu == ETH_DATA_LEN)
                && own.master.is_none()
                && !own.known_addresses().iter().any(Address::is_assigned);
            left_out.extend((!is_as_new).then_some((key, why)));
            continue;
        }
        let is_related = related.contains(name);
        let mut settings = interfaces::sriov::export(&snapshot.functions, name, own);
        settings.extend(settings::export(
            &snapshot.readings,
            Subject::of(&target, topology),
            is_related && own.driver.is_some(),
        ));
        if is_related || !settings.is_empty() {
            let mut entry = entry(snapshot, name, own);
            left_out.extend(
                routing::export(snapshot, name, own, &mut entry)
                    .map(|why| (key.join("routes"), why)),
            );
            entry.extend(settings);
            entries.insert(name.to_string(), entry.into());
            left_out.extend(
                beyond_a_config(snapshot, name, own).map(|(field, why)| (key.join(field), why)),
            );
            left_out.extend(unread_settings(snapshot, &target, &key));
        }
    }
    let mut entries = Value::from(entries);
    for (name, own) in &topology.interfaces {
        let parent = own.parent.as_ref().and_then(|parent| reference(&entries, parent));
        if let Some((slot, parent)) =
            entries.get_mut(name.as_str()).and_then(|own| own.get_mut("parent")).zip(parent)
        {
            *slot = parent;
        }
    }
    entries
}

/// The devices' own, those that give them GIDs, IPoIB's partitions, and the parents of all these.
fn related(topology: &Topology) -> BTreeSet<&InterfaceName> {
    let ports = topology.devices.values().flat_map(|device| device.ports.values());
    let above =
        ports.flat_map(|port| port.gids.get().into_iter().flatten()).flat_map(|gid| &gid.netdev);
    let own = topology.devices.values().flat_map(|device| device.netdevs());
    let ipoib = topology.interfaces.iter().filter(|(_, own)| own.is("ipoib")).map(|(name, _)| name);
    let members = topology.devices.values().flat_map(|device| &device.bonded);
    let mut related: BTreeSet<_> = own.chain(above).chain(ipoib).chain(members).collect();
    let parents = related.iter().filter_map(|&name| topology.interfaces.get(name)?.parent.as_ref());
    related.extend(parents.collect::<Vec<_>>());
    related
}

fn entry(snapshot: &Snapshot, name: &InterfaceName, interface: &Interface) -> Fields {
    let chosen = interface.known_addresses().iter().filter(|address| is_chosen(address));
    let (pci, link) = (address_to_match(snapshot, name, interface), link(name, interface));
    let is_connected = interface.ipoib_mode == Some(IpoibMode::Connected);
    let (vlan_id, pkey) = match link.as_ref().map(|own| own.tag) {
        Some(Tag::VlanId(id)) => (Some(json!(id)), None),
        Some(Tag::Pkey(key)) => (None, Some(json!(format!("{key:#06x}")))),
        _ => (None, None),
    };
    filled([
        ("match", pci.map(|pci| json!({"pci": pci}))),
        ("name", pci.filter(|_| is_renamed(name, interface)).map(|_| json!(name))),
        ("type", link.as_ref().map(|own| own.tag.kind().into())),
        ("parent", link.as_ref().map(|own| json!(own.parent))),
        ("vlan-id", vlan_id),
        ("pkey", pkey),
        ("ipoib-mode", is_connected.then(|| json!(IpoibMode::Connected))),
        ("state", interface.up.get().map(|&up| interfaces::State::from(up).to_string().into())),
        ("mtu", interface.mtu.get().map(|&mtu| mtu.into())),
        ("addresses", Some(chosen.map(|address| address.network.to_string()).collect())),
        ("sysctl", system::sysctl::export_interface(&snapshot.system.sysctls, name)),
    ])
}

/// What a config can make again.
fn link(name: &InterfaceName, interface: &Interface) -> Option<Sublink> {
    let link = interface.sublink().filter(|own| matches!(own.tag, Tag::VlanId(1..) | Tag::Pkey(_)));
    link.filter(|_| interface.is_sublink() && InterfaceName::chosen(name).is_ok())
}

/// A twin has other names for an interface that someone renamed, and numbers virtual functions as they come.
fn address_to_match<'a>(
    snapshot: &Snapshot,
    name: &InterfaceName,
    interface: &'a Interface,
) -> Option<&'a String> {
    let may_differ =
        is_renamed(name, interface) || snapshot.functions.virtual_functions.contains(name);
    let is_alone = || {
        let all = snapshot.topology.interfaces.values();
        all.filter(|own| own.pci == interface.pci && own.role.is_none() && own.parent.is_none())
            .count()
            == 1
    };
    interface.pci.as_ref().filter(|_| may_differ && interface.parent.is_none() && is_alone())
}

/// Whether its name is neither the kernel's own, nor one that udev could have made of its place.
fn is_renamed(name: &str, interface: &Interface) -> bool {
    let Some((slot, function)) = interface.pci.as_ref().and_then(|own| own.rsplit_once('.')) else {
        return false;
    };
    let number_after = |letter: char| {
        let (_, after) = name.split_once(letter)?;
        let digits = after.split(|own: char| !own.is_ascii_digit()).next()?;
        digits.parse::<u32>().ok()
    };
    let bus = slot.rsplit(':').nth(1).and_then(|own| u32::from_str_radix(own, 16).ok());
    // With ARI the name has more than the function's three bits. A virtual function is named after its
    // parent, and `enx` after a MAC address.
    let has_other_function = number_after('f').is_some_and(|own| (own % 8).to_string() != function);
    let has_other_bus = matches!(name.get(..3), Some("enp" | "ibp")) && number_after('p') != bus;
    !(Interface::is_usual_name(name) || name.starts_with("enx"))
        || interface.has_chosen_name
        || (!name.contains(['v', 'x']) && (has_other_function || has_other_bus))
}

fn is_chosen(address: &Address) -> bool {
    address.configured && !address.network.addr().is_loopback() && !is_self_assigned(address)
}

fn is_self_assigned(address: &Address) -> bool {
    address.network.addr().is_ipv4() && !address.is_routable()
}

/// What the interface has that no config can state, by the field that it would be.
fn beyond_a_config(
    snapshot: &Snapshot,
    name: &InterfaceName,
    interface: &Interface,
) -> impl Iterator<Item = (&'static str, String)> {
    let is_made = interface.kind.as_ref().filter(|_| {
        interface.driver.is_none() && interface.pci.is_none() && link(name, interface).is_none()
    });
    let kind = is_made.map(|kind| {
        let members = snapshot
            .topology
            .interfaces
            .iter()
            .filter(|(_, own)| own.master.as_ref() == Some(name));
        let members: Vec<_> = members.map(|(name, _)| name).collect();
        let place = match &interface.parent {
            Some(parent) => format!(" on {parent}"),
            None if members.is_empty() => String::new(),
            None => format!(" of {}", text::list(members)),
        };
        let why = if interface.is_sublink() && interface.tag.is_none() {
            ", whose id is not known"
        } else {
            ""
        };
        ("type", format!("rdmactl does not create this {kind}{place}{why}, so make it first"))
    });
    let addresses =
        interface.known_addresses().iter().filter(|own| own.is_assigned()).filter_map(move |own| {
            let has_options = own.peer.is_some()
                || own.metric.is_some()
                || own.flags != 0
                || own.label.as_ref().is_some_and(|label| **label != **name);
            let why = match () {
                () if own.leased => "is a lease, and expires",
                () if is_self_assigned(own) => "is one that the host gave itself",
                () if has_options => "is stated without its peer, label, metric and flags",
                () => return None,
            };
            Some(("addresses", format!("{} {why}", own.network)))
        });
    let mtu = interface.mtu.known().err().map(|reason| ("mtu", reason.to_owned()));
    let renamed = (is_renamed(name, interface)
        && interface.parent.is_none()
        && address_to_match(snapshot, name, interface).is_none())
    .then(|| {
        ("name", "no PCI address tells it from the other interfaces of its function".to_owned())
    });
    kind.into_iter().chain(renamed).chain(mtu).chain(addresses)
}
