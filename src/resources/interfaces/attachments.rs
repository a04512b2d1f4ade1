//! Reading what a change of a link would lose or cut off.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::connections::{self, Connection, Routes};
use super::{foreign, managers, sriov};
use crate::model::{
    Address, Attachments, Failure, ForeignLink, Interface, InterfaceName, Route, Routing, Topology,
    While,
};
use crate::sys::netlink::{link, nexthop, route, rule};
use crate::sys::steering::control;
use crate::sys::{Host, ssh};

/// The interfaces must have their addresses.
pub fn observe_attachments(host: &Host, topology: &Topology) -> Result<Attachments, Failure> {
    let Topology { interfaces, devices, .. } = topology;
    let name_matches = managers::name_matches(host, topology);
    let mut found = Attachments { name_matches, ..Attachments::default() };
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

    let all_routes = host.route(route::list).cannot("list the routes")?;
    found.routing = Some(routing(host, &all_routes, name_of));
    for own in route::pick_configured(all_routes, &addresses) {
        for name in BTreeSet::from_iter(route::interfaces(&own, &addresses).filter_map(name_of)) {
            found.routes.entry(name).or_default().push(own.clone());
        }
    }
    for Connection { local, remote, interfaces } in connections::observe(host, &addresses) {
        for name in interfaces.into_iter().filter_map(name_of) {
            found.peers.entry(name).or_default().push(remote);
        }
        found.connections.entry(local).or_default().push(remote);
    }
    // A kernel before 5.3 has no nexthop objects.
    for (index, id) in host.route(nexthop::list).unwrap_or_default() {
        name_of(index)
            .into_iter()
            .for_each(|name| found.nexthops.entry(name).or_default().push(id));
    }
    // A kernel without tc has no filters to lose.
    let filtered = host.route(control::with_chosen_qdiscs).unwrap_or_default();
    found.filtered = filtered.into_iter().filter_map(name_of).collect();
    let with_token = host.route(link::with_ipv6_token).cannot("list the links")?;
    found.with_ipv6_token = with_token.into_iter().filter_map(name_of).collect();
    for (name, _) in interfaces.iter().filter(|(_, own)| own.pci.is_some() && own.role.is_none()) {
        let all = sriov::observe_switchdev_vfs(host, name)
            .cannot(format_args!("read the VFs of {name}"))?;
        found.switchdev_vfs.extend((!all.is_empty()).then(|| (name.clone(), all)));
    }
    let silent = devices.iter().filter(|(_, own)| own.timed_out.is_some()).map(|(name, _)| name);
    found.foreign = foreign::observe(host, &Vec::from_iter(silent), name_of);

    let mut routes = Routes::new(host);
    for link in &found.foreign {
        let Some(input) = routed_by(link, interfaces) else { continue };
        for &remote in link.peers.iter().filter(|peer| !link.addresses.contains(&peer.ip())) {
            // Rules may choose the route by the source, and any of its addresses may be that.
            let sources = link.addresses.iter().filter(|own| own.is_ipv6() == remote.is_ipv6());
            let mut outputs: BTreeSet<_> = sources
                .filter_map(|&own| routes.output(Some(own), Some(input), remote.ip()))
                .collect();
            if outputs.is_empty() {
                outputs.extend(routes.output(None, None, remote.ip()));
            }
            for name in outputs.into_iter().filter_map(name_of) {
                found.peers.entry(name).or_default().push(remote);
            }
        }
    }
    Ok(found)
}

/// Only the routing tables and the rules. A captured tree holds none.
pub fn observe_routing(host: &Host, topology: &Topology) -> Result<Option<Routing>, Failure> {
    if !host.is_live() {
        return Ok(None);
    }
    let interfaces = topology.interfaces.iter();
    let names: HashMap<_, _> =
        interfaces.filter_map(|(name, own)| Some((own.index?, name))).collect();
    let routes = host.route(route::list).cannot("list the routes")?;
    Ok(Some(routing(host, &routes, |index| names.get(&index).map(|&name| name.clone()))))
}

fn routing(
    host: &Host,
    routes: &[Route],
    name_of: impl Fn(u32) -> Option<InterfaceName>,
) -> Routing {
    Routing {
        routes: routes.iter().flat_map(|own| route::plain::entries(own, &name_of)).collect(),
        // A kernel may be built without rules.
        rules: host.route(rule::list).unwrap_or_default().into(),
        named_in_rules: host.route(rule::interfaces).unwrap_or_default(),
    }
}

/// Notes the SSH connection over which rdmactl was started, if it ends in this namespace. It
/// counts even if the kernel does not list it here, as behind a proxy.
pub fn add_caller(host: &Host, topology: &Topology, found: &mut Attachments) {
    let Some((local, remote)) = ssh::connection(host) else { return };
    let has_it =
        |own: &Interface| own.known_addresses().iter().any(|own| own.network.addr() == local);
    let Some((holder, _)) = topology.interfaces.iter().find(|(_, own)| has_it(own)) else { return };
    found.caller = Some(remote);
    let peers = found.connections.entry(local).or_default();
    if !peers.contains(&remote) {
        peers.push(remote);
        let output = found
            .routing
            .as_ref()
            .and_then(|own| own.lookup(Some(local), remote.ip())?.interface.as_ref());
        for name in BTreeSet::from_iter([holder].into_iter().chain(output)) {
            found.peers.entry(name.clone()).or_default().push(remote);
        }
    }
}

/// The index of the interface on which we may take its packets to forward them: the other end of
/// its veth, or that one's bridge if it has an address.
fn routed_by(link: &ForeignLink, interfaces: &BTreeMap<InterfaceName, Interface>) -> Option<u32> {
    let peer = interfaces.get(link.lower.as_ref().filter(|_| link.is(|kind| kind == "veth"))?)?;
    match peer.master.as_ref().and_then(|name| interfaces.get(name)) {
        Some(bridge) => {
            bridge.index.filter(|_| bridge.known_addresses().iter().any(Address::is_assigned))
        }
        None => peer.index,
    }
}
