//! Ports that do worse than their like, and bonds that have lost a member.

use std::collections::{BTreeMap, BTreeSet};

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{
    Code, Device, DeviceName, Distance, Finding, Interface, InterfaceName, Kind, MANAGEMENT_RATE,
    Port, PortState, Seen, text,
};

/// With fewer, a port without a link may as well be a spare card's.
const LEAST_LINKED_RAILS: usize = 3;

pub(super) struct Rail<'a> {
    pub name: &'a DeviceName,
    device: &'a Device,
    pub number: u32,
    pub port: &'a Port,
    /// It shares a PCIe switch with a GPU.
    serves_gpu: bool,
}

impl Rail<'_> {
    /// Its place on its card. A card's second port often serves another network, or none.
    pub fn place(&self) -> (Option<&str>, u32) {
        (self.device.pci.as_ref().and_then(|own| Some(own.rsplit_once('.')?.1)), self.number)
    }

    fn shares_switch_with(&self, other: &Self) -> bool {
        let paths = self.device.pcie.get().zip(other.device.pcie.get());
        paths.is_some_and(|(own, other)| own.ports_towards(other).is_some())
    }

    fn rate(&self) -> Option<f64> {
        self.port.rate.get().copied().filter(|_| self.port.has_link())
    }
}

/// The ports of physical functions that are in use, by what makes them alike: their model, their
/// link layer, and whether they are under a GPU's switch.
pub(super) fn alike(snapshot: &Snapshot) -> impl Iterator<Item = Vec<Rail<'_>>> {
    let in_use = snapshot.topology.devices_in_use();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, device, number, port) in snapshot.topology.ports() {
        if device.is_physical() && in_use.contains(name) {
            let serves_gpu = snapshot.platform.gpu_distance(device) == Seen::Is(Distance::Switch);
            let key = (device.model(name), port.is_infiniband(), device.bonded.len(), serves_gpu);
            groups.entry(key).or_default().push(Rail { name, device, number, port, serves_gpu });
        }
    }
    groups.into_values()
}

/// The ports that are down where most of their like have a link, or that leave a GPU without one.
pub fn down(snapshot: &Snapshot) -> BTreeSet<(&DeviceName, u32)> {
    let mut found = BTreeSet::new();
    for rails in alike(snapshot) {
        for rail in rails.iter().filter(|own| own.port.is(PortState::Down)) {
            let siblings = rails.iter().filter(|own| own.place() == rail.place());
            let (linked, others): (Vec<_>, Vec<_>) = siblings.partition(|own| own.port.has_link());
            // Rails come in fours and eights, so a ninth card is a spare.
            let lost = others.iter().filter(|own| snapshot.topology.has_lost_link(own.port));
            let are_complete = (linked.len() + lost.count()).is_power_of_two();
            let most_have_one =
                linked.len() >= LEAST_LINKED_RAILS && linked.len() > others.len() && !are_complete;
            // Some sites cable only half of their rails.
            let strands_gpu = rail.serves_gpu
                && ![0, others.len()].contains(&linked.len())
                && !rails.iter().any(|own| own.port.has_link() && own.shares_switch_with(rail));
            if most_have_one || strands_gpu {
                found.insert((rail.name, rail.number));
            }
        }
    }
    found
}

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let of_group =
        |rails: Vec<Rail<'_>>| Vec::from_iter(rails.iter().filter_map(|own| degraded(own, &rails)));
    alike(snapshot).flat_map(of_group).chain(bonds(snapshot)).map(Problem::from).collect()
}

fn degraded(rail: &Rail<'_>, alike: &[Rail<'_>]) -> Option<Finding> {
    // A bonded device adds up the rates of the members that are up, and `bonds` tells of those.
    let rate = rail.rate().filter(|_| rail.device.bonded.is_empty())?;
    let mut siblings: Vec<_> = alike.iter().filter(|own| own.rate().is_some()).collect();
    if siblings.iter().filter(|own| own.place() == rail.place()).count() > 1 {
        siblings.retain(|own| own.place() == rail.place());
    } else if rail.port.is_ethernet() && rate <= MANAGEMENT_RATE {
        return None;
    }
    let is_better = |own: &&Rail<'_>| {
        let is_wider = own.port.is_infiniband() && own.port.width > rail.port.width;
        own.rate() > Some(rate) || (own.rate() == Some(rate) && is_wider)
    };
    let (better, others): (Vec<_>, Vec<_>) = siblings.into_iter().partition(is_better);
    // InfiniBand falls back to one lane when a link does not train.
    let has_one_lane = rail.port.is_infiniband() && rail.port.width == Some(1);
    let describe = |own: &Rail<'_>| {
        let lanes =
            own.port.width.map(|lanes| format!(" on {}", text::count(lanes.into(), "lane")));
        format!("{} Gb/s{}", own.rate().unwrap_or_default(), lanes.unwrap_or_default())
    };
    let comparison = match better.first() {
        Some(best) if better.len() >= others.len() || has_one_lane || rail.serves_gpu => {
            format!(", and {} at {}", text::count(better.len(), "similar port"), describe(best))
        }
        _ => has_one_lane.then(String::new)?,
    };
    let message =
        format!("{} port {} runs at {}{comparison}", rail.name, rail.number, describe(rail));
    let finding = Finding::warning(Code::RailDegraded, message).on(Kind::Device.id(rail.name));
    Some(finding.hint("reseat or replace its cable, and look at the speed of its switch port"))
}

/// A member with a device of its own shows as that one's port.
fn bonds(snapshot: &Snapshot) -> Vec<Finding> {
    let topology = &snapshot.topology;
    let in_use = topology.devices_in_use();
    let ports =
        || topology.ports().filter(|(name, ..)| in_use.contains(name)).map(|(.., port)| port);
    let bonds: BTreeSet<_> =
        ports().filter(|port| !port.is(PortState::Down)).flat_map(|port| &port.netdev).collect();
    let lost = topology.interfaces.iter().filter(|(name, own)| {
        (own.up == Seen::Is(false) || own.carrier == Some(false))
            && !ports()
                .any(|port| port.member.as_ref() == Some(name) && topology.has_lost_link(port))
    });
    let finding = |(name, member): (&InterfaceName, &Interface)| {
        let bond = topology.bond_of(name).filter(|bond| bonds.contains(bond))?;
        let (state, hint) = match member.up {
            Seen::Is(false) => ("is down", format!("bring {name} up")),
            _ => ("has no link", "look at its cable and switch port".to_owned()),
        };
        let message = format!("{bond} has lost a member: {name} {state}");
        Some(Finding::warning(Code::BondDegraded, message).on(Kind::Interface.id(bond)).hint(hint))
    };
    lost.filter_map(finding).collect()
}
