//! The PCIe links from each adapter up to the root: their speed, width and errors.

use std::collections::BTreeSet;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{
    Code, Device, DeviceName, Distance, Finding, Kind, PciFunction, PciPath, PortState,
    SavedCounters, Seen, text,
};

/// A healthy link corrects an error now and then.
const CORRECTABLE_LIMIT: u64 = 100;

pub fn examine(snapshot: &Snapshot, since: Option<&SavedCounters>) -> Vec<Problem> {
    let topology = &snapshot.topology;
    let in_use = topology.devices_in_use();
    let mut devices: Vec<_> =
        topology.devices.iter().filter(|(name, _)| in_use.contains(name)).collect();
    devices.sort_by_key(|(_, device)| !device.is_physical());
    // The functions of a card, and the cards under a switch, share links.
    let (mut reported, mut counted) = (BTreeSet::new(), BTreeSet::new());
    let mut findings = Vec::new();
    for (name, device) in devices {
        let is_wired = device.ports.values().any(|port| !port.is(PortState::Down));
        let Some(path) = device.pcie.get().filter(|own| is_wired && !own.function.is_gone) else {
            continue;
        };
        let mut own = Vec::new();
        if !snapshot.platform.is_virtual {
            let links = path.links();
            let short =
                links.iter().filter_map(|link| Some((link.upper?, link.describe_shortfall(path)?)));
            let short: Vec<_> = short.collect();
            if short.is_empty() && device.is_physical() {
                own.extend(too_slow(snapshot, name, device, path));
            }
            own.extend(short.into_iter().filter(|(upper, _)| reported.insert(&upper.address)).map(|(_, how)| {
                let hint = "reseat the card, and look at its riser and at the slot's settings in the BIOS";
                Finding::warning(Code::PcieDegraded, format!("{name}: {how}")).hint(hint)
            }));
        }
        let functions = path.functions().filter(|own| counted.insert(&own.address));
        own.extend(functions.filter_map(|function| errors(name, path, function, since)));
        findings.extend(own.into_iter().map(|finding| finding.on(Kind::Device.id(name))));
    }
    findings.into_iter().map(Problem::from).collect()
}

/// Only where the slot is the limit. Some cards are slower on PCIe than on the wire by design.
fn too_slow(
    snapshot: &Snapshot,
    name: &DeviceName,
    device: &Device,
    path: &PciPath,
) -> Option<Finding> {
    let linked = device.ports.values().filter(|port| !port.is(PortState::Down));
    let rate = linked.filter_map(|port| port.rate.get().copied()).reduce(f64::max)?;
    let rate = rate / device.bonded.len().max(1) as f64;
    // Its traffic with a GPU turns at their switch, whose uplink may be slower by design.
    let slowest = match snapshot.platform.gpu_distance(device) {
        Seen::Is(Distance::Switch) => *path.function.current.get()?,
        _ => path.slowest()?,
    };
    // A Socket Direct card takes two slots for one port.
    let has_second_slot = snapshot.topology.devices.values().any(|other| {
        other.is_physical()
            && device.system_guid.is_some()
            && other.system_guid == device.system_guid
            && other.card() != device.card()
    });
    let carried = slowest.bandwidth();
    (carried < rate && carried < path.function.max.get()?.bandwidth() && !has_second_slot).then(|| {
        let message = format!(
            "{name} has a port of {rate} Gb/s, and its PCIe path carries {carried:.0} Gb/s at {slowest}"
        );
        Finding::warning(Code::PcieTooSlow, message).hint("move the card to a faster or wider slot")
    })
}

fn errors(
    name: &DeviceName,
    path: &PciPath,
    function: &PciFunction,
    since: Option<&SavedCounters>,
) -> Option<Finding> {
    let aer = function.aer_since(since)?;
    if aer.fatal == 0 && aer.nonfatal == 0 && aer.correctable < CORRECTABLE_LIMIT {
        return None;
    }
    let counts = aer.by_severity().into_iter().filter(|(_, count)| *count > 0);
    let counts = text::list(counts.map(|(severity, count)| format!("{count} {severity}")));
    let who = match function.address == path.function.address {
        true => name.to_string(),
        false => format!("the bridge {} above {name}", function.address),
    };
    let when = if since.is_some() { "the saved reading" } else { "the boot" };
    let finding =
        Finding::warning(Code::PcieErrors, format!("{who} has PCIe errors since {when}: {counts}"));
    Some(finding.hint("look for AER in `dmesg`; reseat the card, or replace its riser"))
}
