//! RDMA interfaces that share a subnet. By default Linux answers ARP for any of its addresses on
//! any of them, so a peer learns the wrong port's MAC, and that port has no such GID.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, json};

use super::{Problem, memberships};
use crate::catalog::Snapshot;
use crate::model::{Code, Finding, InterfaceName, Kind, text};

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let interfaces = &snapshot.topology.interfaces;
    let mut subnets: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for member in memberships(&snapshot.topology) {
        // Each VRF answers for its own addresses only.
        let master = interfaces.get(member.interface).and_then(|own| own.master.as_ref());
        let vrf = master.filter(|name| interfaces.get(*name).is_some_and(|own| own.is("vrf")));
        if !member.subnet.is_assumed && member.subnet.network.addr().is_ipv4() {
            subnets.entry((member.subnet, vrf)).or_default().insert(member.interface);
        }
    }

    // The kernel goes by the greater of an interface's value and that of `all`.
    let sysctls = &snapshot.system.sysctls;
    let is_off = |name: &str, leaf| {
        sysctls.ipv4(name, leaf) == Some(0) && sysctls.ipv4("all", leaf).unwrap_or(0) == 0
    };
    let answers_for_others =
        |name: &&InterfaceName| is_off(name, "arp_ignore") && is_off(name, "arp_filter");
    let shared = subnets.into_iter().filter(|(_, names)| names.len() > 1);
    let problems = shared.filter_map(|((subnet, _), names)| {
        let careless: Vec<_> = names.iter().copied().filter(answers_for_others).collect();
        let resource = Kind::Interface.id(careless.first()?);
        let message = format!(
            "{} share the subnet {subnet}, and arp_ignore is 0 on {}, \
             so a peer can learn the wrong port's MAC",
            text::list(&names),
            text::list(&careless)
        );
        let finding = Finding::warning(Code::ArpFlux, message).on(resource).hint(
            "set arp_ignore to 1, arp_announce to 2 and rp_filter to 2 on each, \
             or give each a subnet of its own",
        );
        let hint =
            json!({"sysctl": {"ipv4": {"arp_ignore": 1, "arp_announce": 2, "rp_filter": 2}}});
        let entries: Map<_, _> =
            names.iter().map(|name| (name.to_string(), hint.clone())).collect();
        Some(Problem::with_fix(finding, json!({"interfaces": entries})))
    });
    problems.collect()
}
