//! A host with two RoCE devices, for unit tests.

use std::net::IpAddr;

use super::ports::{Selection, Target};
use crate::model::{Address, Device, Gid, Interface, LinkLayer, Port, PortState, Seen, Topology};

/// `rdma_a` on `etha` and `rdma_b` on `ethb`. Each GID is like `192.0.2.1/24`, with `v1 ` before
/// it for RoCE v1.
pub fn topology(first: &[&str], second: &[&str]) -> Topology {
    let mut topology = Topology::default();
    for (letter, entries) in [('a', first), ('b', second)] {
        let netdev = format!("eth{letter}").parse().ok();
        let (mut gids, mut addresses) = (Vec::new(), Vec::new());
        for (index, entry) in (0..).zip(entries) {
            let network: ipnet::IpNet = entry.trim_start_matches("v1 ").parse().unwrap();
            let address = match network.addr() {
                IpAddr::V4(address) => address.to_ipv6_mapped(),
                IpAddr::V6(address) => address,
            };
            let gid_type = if entry.starts_with("v1 ") { "IB/RoCE v1" } else { "RoCE v2" };
            let gid_type = Some(gid_type.to_owned());
            gids.push(Gid { index, address, gid_type, netdev: netdev.clone() });
            addresses.push(Address::new(network));
        }
        let port = Port {
            state: Seen::Is(PortState::Active),
            link_layer: Seen::Is(LinkLayer::Ethernet),
            netdev: netdev.clone(),
            gids: Seen::Is(gids),
            ..Port::default()
        };
        let device = Device { ports: [(1, port)].into(), ..Device::default() };
        topology.devices.insert(format!("rdma_{letter}").parse().unwrap(), device);
        let interface = Interface { addresses: Seen::Is(addresses), ..Interface::default() };
        topology.interfaces.insert(netdev.unwrap(), interface);
    }
    topology
}

pub fn targets(topology: &Topology) -> [Target<'_>; 2] {
    Selection::default().targets(topology).unwrap().try_into().unwrap()
}
