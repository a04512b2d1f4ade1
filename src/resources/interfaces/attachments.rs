//! Reading what a change of a link would lose or cut off.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Attachments, Failure, Interface, InterfaceName, While};
use crate::sys::netlink::route;
use crate::sys::steering::control;
use crate::sys::{Host, namespaces, sockets};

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
    let holders: HashMap<_, _> =
        addresses.iter().map(|(index, address)| (address.network.addr(), *index)).collect();
    let mut exits = HashMap::new();
    for (local, remote) in sockets::connections(host) {
        let exit = || host.route(|socket| route::lookup(socket, remote.ip())).ok();
        let exit = *exits.entry(remote.ip()).or_insert_with(exit);
        let carriers = holders.get(&local.ip()).copied().into_iter().chain(exit);
        for name in BTreeSet::from_iter(carriers.filter_map(name_of)) {
            found.peers.entry(name).or_default().push(remote);
        }
        found.connections.entry(local.ip()).or_default().push(remote);
    }
    // A kernel without tc has no filters to lose.
    found.filtered =
        host.route(control::qdiscs).unwrap_or_default().into_keys().filter_map(name_of).collect();
    found.foreign = namespaces::foreign_links(host, name_of);
    Ok(found)
}
