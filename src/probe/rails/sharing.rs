//! Noticing that one rail of this host stands in for another.
//!
//! Only the listeners' greetings tell a host's ports from the addresses of one port, and from the
//! ports of several hosts.

use std::collections::BTreeSet;

use super::outcome::{Rail, RailEnd};
use super::source::Sources;
use crate::model::{Code, Finding, Kind, text};

/// For a rail whose source was chosen, after those that were probed before it.
pub fn finding(sources: &Sources, earlier: &[&Rail], rail: &Rail) -> Option<Finding> {
    let (own, peer) = ends(rail)?;
    let is_to_same_host = |(_, other): &(&RailEnd, &RailEnd)| {
        other.host == peer.host && other.address.is_ipv4() == peer.address.is_ipv4()
    };
    let all = earlier.iter().copied().chain([rail]);
    let pairs: Vec<_> = all.filter_map(ends).filter(is_to_same_host).collect();
    let (_, first) = pairs.iter().find(|(other, _)| port(other) == port(own))?;
    let (ours, theirs): (BTreeSet<_>, BTreeSet<_>) =
        pairs.iter().map(|(own, peer)| (port(own), port(peer))).unzip();
    if port(first) == port(peer) || ours.len() >= theirs.len() {
        return None;
    }

    let shared = format!(
        "{} serves both {} and {} of {}",
        own.interface, first.interface, peer.interface, peer.host
    );
    let idle = sources.idle(own, peer.address);
    let finding = match idle.as_slice() {
        [] => Finding::warning(Code::ProbeSharedRail, shared).hint(
            "this host has fewer rails than that one; check that no adapter is missing, or give --from",
        ),
        _ => Finding::unmet(Code::ProbeNoRoute, format!("{shared}, as {}", text::list(idle))).hint(
            "check that rail's link, device, addresses and routes; if sharing is meant, give --from",
        ),
    };
    Some(finding.on(Kind::Device.id(&own.device)))
}

fn ends(rail: &Rail) -> Option<(&RailEnd, &RailEnd)> {
    rail.connector.as_ref().zip(rail.listener.as_ref())
}

/// The VLANs and partitions of a port are one rail.
fn port(end: &RailEnd) -> (&str, u32) {
    (end.device.as_str(), end.port)
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;
    use crate::model::{PortState, Seen, Topology};
    use crate::probe::rails::source::tests::host;
    use crate::sys::verbs::remote::Protocol;

    const TWO_PORTS: &[&str] = &["10.0.9.1 far eth0", "10.1.9.1 far eth1"];

    /// Each listener is like `10.0.9.1 far eth0.7`. Every address has a route by its interface.
    fn findings(topology: &Topology, listeners: &[&str]) -> Vec<String> {
        let lookup = |from: Option<IpAddr>, _| {
            let mut all = topology.interfaces.values();
            all.find(|own| {
                own.known_addresses().iter().any(|own| Some(own.network.addr()) == from)
            })?
            .index
        };
        let end = |host: &str, address, interface: &str, device: &str| RailEnd {
            host: host.to_owned(),
            address,
            interface: interface.parse().unwrap(),
            device: device.parse().unwrap(),
            port: 1,
            protocol: Protocol::Roce,
        };
        let words: Vec<Vec<_>> = listeners.iter().map(|own| own.split(' ').collect()).collect();
        let addresses: Vec<IpAddr> = words.iter().map(|own| own[0].parse().unwrap()).collect();
        let sources = Sources::choose(topology, &lookup, &addresses);
        let (mut rails, mut found) = (Vec::new(), Vec::new());
        for (to, local) in sources.in_order() {
            let local = local.unwrap();
            let words = &words[addresses.iter().position(|&own| own == to).unwrap()];
            let rail = Rail {
                connector: Some(end("near", local.address, local.name, local.target.name)),
                listener: Some(end(words[1], to, words[2], &words[2][..4])),
                ..Rail::new(to)
            };
            let finding = finding(&sources, &Vec::from_iter(&rails), &rail);
            let (rail, finding) = rail.with_result(finding);
            found.extend(finding.map(|own| format!("{} {}", rail.status, own.message)));
            rails.push(rail);
        }
        found
    }

    #[test]
    fn the_address_of_a_lost_rail_fails_with_the_reason() {
        let assert_fails = |topology: &Topology, why: &str| {
            let wanted =
                format!("failed 10.0.9.1: ethb serves both eth1 and eth0 of far, as {why}");
            assert_eq!(findings(topology, TWO_PORTS), [wanted]);
        };
        for length in [16, 31] {
            let (first, second) = (format!("10.0.7.1/{length}"), format!("10.1.7.1/{length}"));
            let mut topology = host(&["fd00::7/64"], &[&second]);
            assert_fails(&topology, "rdma_a:1 (etha) has no IPv4 address");

            let port = topology.devices.get_mut("rdma_a").unwrap().ports.get_mut(&1).unwrap();
            port.state = Seen::Is(PortState::Down);
            assert_fails(&topology, "rdma_a:1 (etha) is not active");

            let mut topology = host(&[&first], &[&second]);
            topology.devices.remove("rdma_a");
            assert_fails(&topology, "etha has no RDMA device");
        }
        let mut topology = host(&["10.0.7.1/31"], &["10.1.7.1/31"]);
        topology.interfaces.get_mut("etha").unwrap().index = None;
        assert_fails(&topology, "rdma_a:1 (etha) has no route to it");
    }

    #[test]
    fn a_host_with_no_other_rail_of_that_kind_passes_with_a_warning() {
        let warning = ["passed 10.0.9.1: ethb serves both eth1 and eth0 of far"];
        let mut topology = host(&["192.0.2.1/24"], &["10.1.7.1/16"]);
        topology.devices.remove("rdma_a");
        assert_eq!(findings(&topology, TWO_PORTS), warning);

        let mut topology = host(&[], &["10.1.7.1/16"]);
        topology.devices.get_mut("rdma_a").unwrap().iwarp = true;
        assert_eq!(findings(&topology, TWO_PORTS), warning);
    }

    #[test]
    fn one_rail_may_serve_several_hosts_vlans_and_families() {
        let topology = host(&[], &["10.1.7.1/16", "fd00::7/64"]);
        for listeners in [
            ["10.1.9.1 far eth0", "10.1.9.2 other eth1"],
            ["10.1.9.1 far eth0", "10.1.9.2 far eth0.7"],
            ["10.1.9.1 far eth0", "fd00::9 far eth1"],
        ] {
            assert_eq!(findings(&topology, &listeners), [""; 0]);
        }
    }

    #[test]
    fn a_second_address_of_a_port_may_shift_the_turns() {
        let topology = host(&["10.1.7.1/16"], &["10.1.7.2/16"]);
        let listeners = ["10.1.9.1 far eth0", "10.1.9.2 far eth0", "10.1.9.3 far eth1"];
        assert_eq!(findings(&topology, &listeners), [""; 0]);
    }
}
