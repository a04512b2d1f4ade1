//! Reading the used slots of a port's GID table, and few of its 1,024 others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};

use crate::model::{Address, Device, Gid, Interface, InterfaceName, Port, Seen};
use crate::sys::Host;

/// The kernel fills the first free slot, so holes are short unless many addresses were removed.
/// A longer one is crossed while an address of the interface is still unaccounted for.
const EMPTY_RUN: u32 = 8;
const SLOTS: u32 = 1024;

pub fn read(
    host: &Host,
    port: &str,
    (device, state): (&Device, &Port),
    interfaces: &BTreeMap<InterfaceName, Interface>,
) -> Seen<Vec<Gid>> {
    let slot = |index: u32| {
        host.attribute(format!("{port}/gids/{index}")).map(|text| {
            let address = text.parse::<Ipv6Addr>().ok().filter(is_used)?;
            let attribute = |folder: &str| {
                host.attribute(format!("{port}/gid_attrs/{folder}/{index}"))
                    .ok()
                    .filter(|text| !text.is_empty())
            };
            Some(Gid {
                index,
                address,
                gid_type: attribute("types"),
                netdev: attribute("ndevs").and_then(|name| name.parse().ok()),
            })
        })
    };
    if !host.is_live() {
        return host.list(format!("{port}/gids")).map(|names| {
            let indexes: BTreeSet<u32> =
                names.iter().filter_map(|name| name.parse().ok()).collect();
            indexes.into_iter().filter_map(|index| slot(index).ok().flatten()).collect()
        });
    }

    let is_roce = device.is_roce(state);
    let mut expected =
        if is_roce { addresses_over(state.netdev.as_ref(), interfaces) } else { BTreeSet::new() };
    let mut gids = Vec::new();
    let mut empty = 0;
    for index in 0..SLOTS {
        match slot(index) {
            Seen::Absent if index == 0 => return Seen::Absent,
            Seen::Absent => break,
            Seen::Is(Some(gid)) => {
                expected.remove(&gid.address.to_canonical());
                gids.extend((!is_roce || is_ours(&gid, interfaces)).then_some(gid));
                empty = 0;
            }
            // Some kernels refuse to show another namespace's slot.
            Seen::Is(None) | Seen::Unknown(_) => empty += 1,
        }
        if empty >= EMPTY_RUN && expected.is_empty() {
            break;
        }
    }
    Seen::Is(gids)
}

/// Older kernels show an unused slot as `fe80::`.
fn is_used(address: &Ipv6Addr) -> bool {
    !matches!(address.segments(), [0 | 0xfe80, 0, 0, 0, 0, 0, 0, 0])
}

/// Other kernels show it, with the name that its interface has there.
fn is_ours(gid: &Gid, interfaces: &BTreeMap<InterfaceName, Interface>) -> bool {
    let has_address =
        |all: &Vec<Address>| all.iter().any(|own| own.network.addr() == gid.address.to_canonical());
    gid.netdev.as_ref().is_none_or(|name| {
        interfaces.get(name).is_some_and(|interface| {
            // The default GID comes from the MAC, and needs no address.
            gid.address.is_unicast_link_local() || interface.addresses.get().is_none_or(has_address)
        })
    })
}

/// The addresses of an Ethernet interface, and of the VLANs and the like on it. Without one, as in
/// a container, those of all that are stacked on something in another namespace.
fn addresses_over(
    netdev: Option<&InterfaceName>,
    interfaces: &BTreeMap<InterfaceName, Interface>,
) -> BTreeSet<IpAddr> {
    let is_over = |name: &InterfaceName| {
        let parent = |name: &&InterfaceName| interfaces.get(*name)?.parent.as_ref();
        let mut lower = std::iter::successors(Some(name), parent).take(8);
        match netdev {
            Some(netdev) => lower.any(|name| name == netdev),
            None => lower
                .last()
                .and_then(|name| interfaces.get(name))
                .is_some_and(|own| Interface::STACKED.iter().any(|kind| own.is(kind))),
        }
    };
    let live = interfaces.iter().filter(|(name, interface)| {
        interface.link_type == Some(1) && interface.carrier == Some(true) && is_over(name)
    });
    let addresses = live.flat_map(|(_, interface)| interface.known_addresses());
    addresses
        .filter(|address| address.is_assigned())
        .map(|address| address.network.addr())
        .collect()
}
