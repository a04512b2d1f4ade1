//! Which GIDs to send between.

use std::net::IpAddr;

use super::outcome::ChosenGid;
use super::ports::Target;
use crate::model::{Code, Finding, Interface, InterfaceName, Topology, is_link_local, text};

pub struct Choice {
    pub gids: [ChosenGid; 2],
    /// Interfaces whose `accept_local` keeps IPv4 from passing between the two ports.
    pub closed_to_ipv4: Vec<InterfaceName>,
}

/// `accepts_local` says whether an interface takes IPv4 packets from this host's own addresses.
pub fn choose(
    topology: &Topology,
    [sender, receiver]: [Target; 2],
    accepts_local: impl Fn(&InterfaceName) -> bool,
) -> Result<Choice, Box<Finding>> {
    let (ours, theirs) = (candidates(topology, sender)?, candidates(topology, receiver)?);
    let is_loopback = sender.is(&receiver);
    let closed = |pair: [&ChosenGid; 2]| -> Vec<InterfaceName> {
        let crossing = pair
            .into_iter()
            .filter(|gid| gid.address.is_ipv4() && !is_loopback && !sender.is_siw());
        let netdevs = crossing.filter_map(|gid| gid.netdev.clone());
        netdevs.filter(|netdev| !accepts_local(netdev)).collect()
    };
    let pairs: Vec<[&ChosenGid; 2]> = if is_loopback {
        ours.iter().map(|gid| [gid, gid]).collect()
    } else {
        let fits = |[ours, theirs]: &[&ChosenGid; 2]| {
            (Family::of(ours), &ours.gid_type) == (Family::of(theirs), &theirs.gid_type)
                && ours.address != theirs.address
        };
        let all = ours.iter().flat_map(|ours| theirs.iter().map(move |theirs| [ours, theirs]));
        all.filter(fits).collect()
    };

    // Lower is better, and ties go to the lowest index.
    let rank = |pair: &&[&ChosenGid; 2]| {
        let [ours, theirs] = **pair;
        let family = Family::of(ours);
        // The kernel delivers a packet for its own global IPv6 address without using the link.
        let cannot_cross = (!is_loopback && family == Family::Ipv6) || !closed(**pair).is_empty();
        let is_down = pair.iter().any(|gid| is_down(topology, gid));
        let is_version_1 = ours.gid_type.as_deref().is_some_and(|name| name.ends_with("v1"));
        (is_down, is_version_1, cannot_cross, family, !share_subnet(topology, ours, theirs))
    };
    let Some(best) = pairs.iter().min_by_key(rank) else {
        let message = format!("{sender} and {receiver} have no two GIDs of one type and family");
        let hint = "give their interfaces different addresses in one subnet";
        return Err(Finding::unmet(Code::ProbeNoGid, message).hint(hint).into());
    };
    let closed_to_ipv4 = if best.iter().any(|gid| gid.address.is_ipv4()) {
        closed(*best)
    } else {
        pairs.iter().map(|pair| closed(*pair)).find(|names| !names.is_empty()).unwrap_or_default()
    };
    Ok(Choice { gids: best.map(Clone::clone), closed_to_ipv4 })
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Ipv4,
    Ipv6,
    LinkLocal,
    /// 169.254.0.0/16.
    SelfAssigned,
}

impl Family {
    fn of(gid: &ChosenGid) -> Self {
        match gid.address {
            IpAddr::V4(address) if address.is_link_local() => Self::SelfAssigned,
            IpAddr::V4(_) => Self::Ipv4,
            IpAddr::V6(address) if address.is_unicast_link_local() => Self::LinkLocal,
            IpAddr::V6(_) => Self::Ipv6,
        }
    }
}

/// A RoCE port always has a link-local GID, but programs cannot use it to reach an address. So it
/// serves only a port that has another too, or when asked for.
fn candidates(topology: &Topology, target: Target) -> Result<Vec<ChosenGid>, Box<Finding>> {
    let refuse = |message: String, hint: String| {
        Box::new(Finding::unmet(Code::ProbeNoGid, message).hint(hint))
    };
    let table = target.port.gids.known().map_err(|reason| {
        Finding::unmet(Code::ProbeNoGid, format!("the GIDs of {target} are unknown: {reason}"))
    })?;
    // An address handle has one byte for the index.
    let addressable = table.iter().filter_map(|gid| {
        Some(ChosenGid {
            index: gid.index.try_into().ok()?,
            address: gid.address.to_canonical(),
            gid_type: gid.gid_type.clone(),
            netdev: gid.netdev.clone(),
        })
    });
    let gids =
        if target.device.is_iwarp() { addresses(topology, target) } else { addressable.collect() };
    if let Some(index) = target.gid_index {
        return match gids.iter().find(|gid| gid.index == index) {
            Some(gid) => Ok(vec![gid.clone()]),
            None => Err(refuse(
                format!("{target} has no GID at index {index}"),
                format!("indices in use: {}", text::list(gids.iter().map(|gid| gid.index))),
            )),
        };
    }
    if gids.iter().any(|gid| target.is_infiniband() || !is_link_local(gid.address)) {
        return Ok(gids);
    }
    let netdev = target.port.netdev.as_ref().map_or("its interface", InterfaceName::as_str);
    Err(refuse(
        format!("{target} has no usable GID, as {netdev} has no address"),
        format!("give {netdev} an address under `interfaces`; a link-local one does not count"),
    ))
}

/// iWARP has one GID, made of its MAC, and connects between IP addresses.
fn addresses(topology: &Topology, target: Target) -> Vec<ChosenGid> {
    let netdev = target.port.netdev.as_ref();
    let all = netdev
        .and_then(|name| topology.interfaces.get(name))
        .into_iter()
        .flat_map(Interface::known_addresses);
    let usable = all.map(|own| own.network.addr()).filter(|&address| !is_link_local(address));
    usable
        .map(|address| ChosenGid { index: 0, address, gid_type: None, netdev: netdev.cloned() })
        .collect()
}

fn is_down(topology: &Topology, gid: &ChosenGid) -> bool {
    let interface = gid.netdev.as_ref().and_then(|name| topology.interfaces.get(name));
    interface.is_some_and(|interface| interface.up.get() == Some(&false))
}

fn share_subnet(topology: &Topology, ours: &ChosenGid, theirs: &ChosenGid) -> bool {
    let interface = ours.netdev.as_ref().and_then(|name| topology.interfaces.get(name));
    let addresses = interface.and_then(|interface| interface.addresses.get());
    let mut networks = addresses.into_iter().flatten().map(|address| address.network);
    networks.any(|network| network.addr() == ours.address && network.contains(&theirs.address))
}

#[cfg(test)]
mod tests {
    use super::super::samples;
    use super::*;
    use crate::model::{LinkLayer, Seen};

    const MLX5: [&str; 6] = [
        "v1 fe80::1/64",
        "fe80::1/64",
        "v1 fd00::1/64",
        "fd00::1/64",
        "v1 192.0.2.1/24",
        "192.0.2.1/24",
    ];
    const OTHER: [&str; 3] = ["fe80::2/64", "fd00::2/64", "192.0.2.2/24"];

    fn alone(topology: &Topology, gid_index: Option<u8>) -> Result<u8, String> {
        let target = Target { gid_index, ..samples::targets(topology)[0] };
        let choice = choose(topology, [target, target], |_| false);
        choice.map(|choice| choice.gids[0].index).map_err(|finding| finding.message)
    }

    fn across(first: &[&str], second: &[&str], open: bool) -> Result<([u8; 2], usize), String> {
        let topology = samples::topology(first, second);
        choose(&topology, samples::targets(&topology), |_| open)
            .map(|choice| (choice.gids.map(|gid| gid.index), choice.closed_to_ipv4.len()))
            .map_err(|finding| finding.message)
    }

    #[test]
    fn prefers_roce_v2_and_ipv4_wherever_they_lie_in_the_table() {
        let topology = samples::topology(&MLX5, &[]);
        assert_eq!(super::super::usable_gid(&topology, &"rdma_a".parse().unwrap(), 1), Some(5));
        assert_eq!(alone(&samples::topology(&MLX5[..4], &[]), None), Ok(3));
    }

    #[test]
    fn a_link_local_gid_serves_only_on_infiniband_or_by_request() {
        let mut topology = samples::topology(&MLX5[..2], &[]);
        let refusal = "rdma_a:1 has no usable GID, as etha has no address";
        assert_eq!(alone(&topology, None).unwrap_err(), refusal);
        assert_eq!(alone(&topology, Some(1)), Ok(1));
        assert_eq!(alone(&topology, Some(9)).unwrap_err(), "rdma_a:1 has no GID at index 9");

        let mut ports = topology.devices.values_mut().flat_map(|device| device.ports.values_mut());
        let port = ports.next().unwrap();
        port.link_layer = Seen::Is(LinkLayer::Infiniband);
        assert!(alone(&topology, None).is_ok());
    }

    #[test]
    fn peers_use_the_subnet_that_they_share() {
        let second = ["198.51.100.2/24", "192.0.2.2/24"];
        assert_eq!(across(&["203.0.113.1/24", "192.0.2.1/24"], &second, true), Ok(([1, 1], 0)));
    }

    #[test]
    fn peers_take_link_local_gids_when_no_others_would_cross() {
        assert_eq!(across(&MLX5, &OTHER, true), Ok(([5, 2], 0)));
        assert_eq!(across(&MLX5, &OTHER, false), Ok(([1, 0], 2)));
        assert_eq!(across(&MLX5[..4], &OTHER, true), Ok(([1, 0], 0)));
    }

    #[test]
    fn peers_need_two_different_addresses_of_one_kind() {
        for second in ["fd00::2/64", "v1 192.0.2.2/24", "192.0.2.1/24"] {
            assert!(across(&["192.0.2.1/24"], &[second], true).is_err(), "{second}");
        }
    }
}
