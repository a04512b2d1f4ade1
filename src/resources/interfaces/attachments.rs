//! Reading what a change of a link would lose or cut off.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, SocketAddr};

use super::foreign;
use crate::model::{Address, Attachments, Failure, ForeignLink, Interface, InterfaceName, While};
use crate::sys::netlink::route;
use crate::sys::steering::control;
use crate::sys::{Host, sockets};

/// The interfaces must have their addresses.
pub fn observe_attachments(
    host: &Host,
    interfaces: &BTreeMap<InterfaceName, Interface>,
) -> Result<Attachments, Failure> {
    let mut found = Attachments::default();
    if !host.is_live() {
        return Ok(found);
    }
    let indexed = || interfaces.iter().filter_map(|(name, own)| Some((own.index?, name, own)));
    let names: HashMap<_, _> = indexed().map(|(index, name, _)| (index, name)).collect();
    let name_of = |index: u32| names.get(&index).map(|&name| name.clone());
    let addresses = indexed().flat_map(|(index, _, own)| {
        own.known_addresses().iter().map(move |own| (index, own.clone()))
    });
    let addresses: Vec<_> = addresses.collect();

    for own in
        host.route(|socket| route::configured(socket, &addresses)).cannot("list the routes")?
    {
        for name in BTreeSet::from_iter(route::interfaces(&own, &addresses).filter_map(name_of)) {
            found.routes.entry(name).or_default().push(own.clone());
        }
    }
    for Connection { local, remote, carriers } in carried_connections(host, &addresses) {
        for name in carriers.into_iter().filter_map(name_of) {
            found.peers.entry(name).or_default().push(remote);
        }
        found.connections.entry(local).or_default().push(remote);
    }
    // A kernel without tc has no filters to lose.
    let filtered = host.route(control::with_chosen_qdiscs).unwrap_or_default();
    found.filtered = filtered.into_iter().filter_map(name_of).collect();
    found.foreign = foreign::observe(host, name_of);

    for link in found.foreign.iter().filter(|link| is_routed(link, interfaces)) {
        for &remote in link.peers.iter().filter(|peer| !link.addresses.contains(&peer.ip())) {
            let exit = host.route(|socket| route::lookup(socket, None, remote.ip())).ok();
            if let Some(name) = exit.and_then(name_of) {
                found.peers.entry(name).or_default().push(remote);
            }
        }
    }
    Ok(found)
}

/// An established TCP connection.
pub(super) struct Connection {
    pub local: IpAddr,
    pub remote: SocketAddr,
    /// The indices of the interface that has its address, and of the one that its route takes.
    pub carriers: BTreeSet<u32>,
}

pub(super) fn carried_connections(host: &Host, addresses: &[(u32, Address)]) -> Vec<Connection> {
    let holders: HashMap<_, _> =
        addresses.iter().map(|(index, address)| (address.network.addr(), *index)).collect();
    let mut exits = HashMap::new();
    let carried = |(local, remote): (SocketAddr, SocketAddr)| {
        let local = local.ip();
        let exit = || host.route(|socket| route::lookup(socket, Some(local), remote.ip())).ok();
        let exit = *exits.entry((local, remote.ip())).or_insert_with(exit);
        let carriers = holders.get(&local).copied().into_iter().chain(exit).collect();
        Connection { local, remote, carriers }
    };
    sockets::connections(host).into_iter().map(carried).collect()
}

/// Whether we may forward its packets: its veth ends here, or in a bridge that has an address.
fn is_routed(link: &ForeignLink, interfaces: &BTreeMap<InterfaceName, Interface>) -> bool {
    let peer = link.lower.as_ref().filter(|_| link.is(|kind| kind == "veth"));
    peer.and_then(|name| interfaces.get(name)).is_some_and(|peer| {
        let bridge = peer.master.as_ref().and_then(|name| interfaces.get(name));
        bridge.is_none_or(|own| own.known_addresses().iter().any(Address::is_assigned))
    })
}
