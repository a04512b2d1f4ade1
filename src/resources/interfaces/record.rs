//! Reading an interface's state as the operations that would put it back.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::link_local::LinkLocal;
use super::observe::follows_parents_mac;
use super::restore::Restored;
use super::{Operation, Restore};
use crate::model::{Address, Failure, Interface, InterfaceName, IpVersion, Key, Route};
use crate::sys::bus::{Hardware, NET};
use crate::sys::netlink::link::{self, Link};
use crate::sys::netlink::{Socket, address, neighbour, route};
use crate::sys::{Host, bus};

/// Reads keys at one point in time. It asks for each link and its addresses only once.
#[derive(Default)]
pub struct Recorder {
    links: BTreeMap<InterfaceName, Option<Link>>,
    addresses: BTreeMap<u32, Vec<Address>>,
}

impl Recorder {
    /// `name` is that of the key's interface.
    pub fn record<Op: From<Operation> + From<Restore>>(
        &mut self,
        host: &Host,
        name: &InterfaceName,
        key: &Key,
    ) -> Result<Vec<Op>, Failure> {
        let link =
            once(&mut self.links, name.clone(), || host.route(|socket| link::get(socket, name)))?;
        let Some(link) = link else { return Ok(Vec::new()) };
        let addresses = match key {
            Key::Addresses(_) | Key::Address(..) | Key::Routes(_) => {
                once(&mut self.addresses, link.index, || {
                    host.route(|socket| address::of_link(socket, link))
                })?
                .clone()
            }
            _ => Vec::new(),
        };
        let changes = |all: Vec<Operation>| -> Vec<Op> { all.into_iter().map(Op::from).collect() };
        let restorations = |all: Vec<Restored>| -> Vec<Op> {
            all.into_iter().map(|what| Restore { name: name.clone(), what }.into()).collect()
        };
        let add = |address| Operation::AddAddress { name: name.clone(), address, owner: None };
        host.route(|socket| {
            Ok(match key {
                Key::Link(_) => restorations(existence(host, socket, link)?),
                Key::Mtu(_) => changes(Vec::from_iter(
                    link.interface.mtu.get().map(|&mtu| Operation::set_mtu(name, mtu)),
                )),
                Key::State(_) => {
                    let state = link.interface.up.get().map(|&up| Operation::set_up(name, up));
                    let noarp =
                        link.interface.is_ipvlan().then_some(Restored::NoArp(link.is_noarp));
                    let mut all = changes(Vec::from_iter(state));
                    all.extend(restorations(Vec::from_iter(noarp)));
                    all
                }
                Key::Address(_, network) => {
                    let all = oldest_first(addresses).filter(|own| own.network == *network);
                    changes(all.map(add).collect())
                }
                Key::Addresses(_) => {
                    // First, so that an assigned link-local address is the newer one again.
                    let automatic = Restored::LinkLocal(LinkLocal::of(link, &addresses));
                    let mut all = restorations(vec![automatic]);
                    all.extend(changes(oldest_first(addresses).map(add).collect()));
                    all
                }
                Key::Routes(_) => {
                    let routes = route::of_interface(socket, link.index, &addresses)?.into_iter();
                    let restorable = routes.flat_map(route::restorable);
                    let mut all = deleted_prefix_routes(socket, link, addresses)?;
                    all.extend(restorable.map(|own| Restored::Routes(vec![own])));
                    restorations(all)
                }
                Key::Neighbours(_) => {
                    let neighbours = neighbour::of_interface(socket, link.index)?;
                    restorations(neighbours.into_iter().map(Restored::Neighbour).collect())
                }
                _ => Vec::new(),
            })
        })
    }
}

fn once<K: Ord, V>(
    known: &mut BTreeMap<K, V>,
    key: K,
    read: impl FnOnce() -> Result<V, Failure>,
) -> Result<&V, Failure> {
    Ok(match known.entry(key) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(read()?),
    })
}

/// The kernel adds those of IPv6 only with a carrier.
fn deleted_prefix_routes(
    socket: &mut Socket,
    link: &Link,
    mut addresses: Vec<Address>,
) -> Result<Vec<Restored>, Failure> {
    addresses.retain(|own| {
        own.is_routable()
            && address::has_prefix_route(own)
            && (own.version() == IpVersion::V4 || (link.is_running && own.peer.is_none()))
    });
    if addresses.is_empty() || link.interface.up.get() != Some(&true) {
        return Ok(Vec::new());
    }
    let routes = route::of_prefixes(socket, link.index, &addresses)?;
    let mut subnets: BTreeSet<_> = addresses.iter().map(Address::subnet).collect();
    routes.iter().filter_map(Route::destination).for_each(|own| _ = subnets.remove(&own));
    Ok(subnets.into_iter().map(Restored::NoPrefixRoute).collect())
}

fn existence(host: &Host, socket: &mut Socket, link: &Link) -> Result<Vec<Restored>, Failure> {
    let links = link::list(socket)?;
    let name_of = |index| {
        links.iter().find(|other| Some(other.index) == index).map(|other| other.name.clone())
    };
    let is_stacked = Interface::STACKED.iter().any(|kind| link.interface.is(kind));
    let itself = match name_of(link.lower) {
        Some(parent) if is_stacked => {
            let mut definition = link.definition.clone();
            // Without an address, a VLAN follows its parent's.
            let is_parents =
                links.iter().any(|own| own.name == parent && own.address == link.address);
            if link.interface.is("vlan") && !is_parents && !follows_parents_mac(host, &link.name) {
                definition.address = link.address.clone();
            }
            Restored::Stacked { parent, definition }
        }
        _ => {
            let Hardware { pci, role, .. } = bus::hardware(host, &format!("{NET}/{}", link.name));
            Restored::Hardware { pci, role }
        }
    };
    // Its MTU may need the mode.
    let mode = link.interface.ipoib_mode.filter(|_| link.lower.is_none()).map(Restored::IpoibMode);
    // A bond gives its members their address.
    let master = name_of(link.master).map(Restored::Master);
    let last = master.or(link.chosen_address.clone().map(Restored::HardwareAddress));
    Ok([itself].into_iter().chain(mode).chain(last).collect())
}

/// Added in this order, the same address is the first of its subnet, and the preferred source.
fn oldest_first(addresses: Vec<Address>) -> impl Iterator<Item = Address> {
    let assigned = addresses.into_iter().filter(Address::is_assigned);
    let (ipv4, ipv6): (Vec<_>, Vec<_>) = assigned.partition(|own| own.version() == IpVersion::V4);
    ipv4.into_iter().chain(ipv6.into_iter().rev())
}
