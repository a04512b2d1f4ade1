//! Reading the used slots of a port's GID table, and few of its 1,024 others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};

use crate::model::{Gid, Interface, InterfaceName, Seen};
use crate::sys::Host;

/// The kernel fills the first free slot, so holes are short unless many addresses were removed.
/// A longer one is crossed while an address of the interface is still unaccounted for.
const EMPTY_RUN: u32 = 8;
const SLOTS: u32 = 1024;

pub fn read(
    host: &Host,
    port: &str,
    netdev: Option<&InterfaceName>,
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

    let mut expected = netdev.map(|netdev| addresses_over(netdev, interfaces)).unwrap_or_default();
    let mut gids = Vec::new();
    let mut empty = 0;
    for index in 0..SLOTS {
        match slot(index) {
            Seen::Absent if index == 0 => return Seen::Absent,
            Seen::Absent => break,
            Seen::Is(Some(gid)) => {
                expected.remove(&gid.address.to_canonical());
                gids.push(gid);
                empty = 0;
            }
            // In a container, another namespace's slot cannot be read.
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

/// The configured addresses of an Ethernet interface, and of the VLANs and the like on it.
fn addresses_over(
    netdev: &InterfaceName,
    interfaces: &BTreeMap<InterfaceName, Interface>,
) -> BTreeSet<IpAddr> {
    let related = interfaces
        .iter()
        .filter(|(name, interface)| *name == netdev || interface.parent.as_ref() == Some(netdev));
    let live = related
        .filter(|(_, interface)| interface.link_type == Some(1) && interface.carrier == Some(true));
    let addresses = live.flat_map(|(_, interface)| interface.addresses.get().into_iter().flatten());
    addresses
        .filter(|address| address.is_assigned())
        .map(|address| address.network.addr())
        .collect()
}
