//! The hosts whose adapters do worse than the others', or claim what another host has.

use std::collections::{BTreeMap, BTreeSet};

use super::tally::Tally;
use crate::catalog::{Snapshot, qos};
use crate::doctor::memberships;
use crate::model::{Code, CounterKind, Device, DeviceName, Finding, PortState, Seen, text};

/// A count stands out from this many, if it is also this many times the median of the hosts.
const LEAST_COUNT: u64 = 10;
const TIMES_THE_MEDIAN: u64 = 10;
/// Any host that runs jobs loses some packets.
const LEAST_LOSS: u64 = 1000;

#[derive(Default)]
pub struct Outliers {
    /// By what differs, and by the kind of adapter.
    values: BTreeMap<(Property, String), Tally<String>>,
    /// For each counter, each host's highest count and the port that has it.
    counts: BTreeMap<String, Vec<(u64, String)>>,
    /// For each GUID and address, the hosts that have it, with their device or interface.
    claims: BTreeMap<(Code, String), Vec<(String, String)>>,
    /// Two snapshots of one host have the same GUIDs.
    boots: BTreeSet<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Property {
    Rate,
    Width,
    Pcie,
    Pkeys,
    Driver,
    Lossless,
}

impl Outliers {
    pub fn add(&mut self, host: &str, snapshot: &Snapshot) {
        let (topology, identity) = (&snapshot.topology, &snapshot.identity);
        let in_use = topology.devices_in_use();
        let devices = topology.devices.iter().filter(|(name, _)| in_use.contains(name));
        for (name, device) in devices.filter(|(_, own)| own.is_physical()) {
            self.add_properties(host, name, device, snapshot);
        }
        let mut highest: BTreeMap<&String, (u64, String)> = BTreeMap::new();
        for (name, _, number, port) in topology
            .ports()
            .filter(|(name, .., port)| in_use.contains(name) && !port.is(PortState::Down))
        {
            for (counter, value) in port.counters.get().into_iter().flatten() {
                let Some(&value) = value.get().filter(|_| CounterKind::of(counter).is_fault())
                else {
                    continue;
                };
                let known = highest.entry(counter).or_default();
                if value > known.0 {
                    *known = (value, format!("{host} ({name} port {number})"));
                }
            }
        }
        for (counter, count) in highest {
            self.counts.entry(counter.clone()).or_default().push(count);
        }
        let boot = if identity.boot_id.is_empty() { &identity.hostname } else { &identity.boot_id };
        if boot.is_empty() || self.boots.insert((identity.hostname.clone(), boot.clone())) {
            self.add_claims(host, snapshot);
        }
    }

    fn add_properties(
        &mut self,
        host: &str,
        name: &DeviceName,
        device: &Device,
        snapshot: &Snapshot,
    ) {
        let is_virtual = snapshot.platform.is_virtual;
        let Some(model) = device.model(name) else { return };
        let mut note = |property, kind: &str, value: Option<String>| {
            if let Some(value) = value {
                self.values.entry((property, kind.to_owned())).or_default().add(
                    value,
                    host,
                    Some(name),
                );
            }
        };
        note(Property::Driver, &model, device.driver_version.get().cloned());
        if device.ports.values().any(|port| !port.is(PortState::Down)) {
            let link = device.pcie.get().and_then(|path| path.slowest()).filter(|_| !is_virtual);
            note(Property::Pcie, &model, link.map(|rate| rate.to_string()));
        }
        for (&number, port) in &device.ports {
            let Some(layer) = port.link_layer.get() else { continue };
            let kind =
                format!("{model} {}{layer}", if device.bonded.is_empty() { "" } else { "bonded " });
            if port.is(PortState::Down) {
                note(Property::Rate, &kind, Some("no link".to_owned()));
                continue;
            }
            note(Property::Rate, &kind, port.rate.get().map(|rate| format!("{rate} Gb/s")));
            note(Property::Width, &kind, port.width.map(|lanes| format!("{lanes}x")));
            let keys =
                port.pkeys.get().filter(|_| port.is_infiniband() && port.is(PortState::Active));
            let listed = |keys: &BTreeSet<u16>| {
                format!("[{}]", text::list(keys.iter().map(|key| format!("{key:#06x}"))))
            };
            note(Property::Pkeys, &kind, keys.map(listed));
            for path in qos::paths(snapshot, name, number) {
                note(Property::Lossless, &kind, path.summary().map(|own| own.to_string()));
            }
        }
    }

    fn add_claims(&mut self, host: &str, snapshot: &Snapshot) {
        let mut own = BTreeMap::new();
        // A software device's GUID only repeats its interface's MAC address.
        for (name, device) in
            snapshot.topology.devices.iter().filter(|(_, own)| own.software == Seen::Absent)
        {
            if let Some(guid) =
                device.guid.get().filter(|guid| guid.contains(|own| !matches!(own, '0' | ':')))
            {
                own.entry((Code::FleetDuplicateGuid, guid.clone())).or_insert(name.to_string());
            }
        }
        for member in memberships(&snapshot.topology) {
            own.entry((Code::FleetDuplicateAddress, member.address.to_string()))
                .or_insert(member.interface.to_string());
        }
        for (claim, holder) in own {
            self.claims.entry(claim).or_default().push((host.to_owned(), holder));
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let values =
            self.values.iter().filter_map(|((property, kind), tally)| {
                let (code, what, field) = match property {
                    Property::Rate => {
                        (Code::FleetRateOutlier, format!("rate of {kind} ports"), "expect.rate")
                    }
                    Property::Width => {
                        (Code::FleetWidthOutlier, format!("width of {kind} ports"), "expect.width")
                    }
                    Property::Pcie => (
                        Code::FleetPcieOutlier,
                        format!("slowest PCIe link of {kind} adapters"),
                        "expect.pcie",
                    ),
                    Property::Pkeys => (
                        Code::FleetPkeyOutlier,
                        format!("partition table of {kind} ports"),
                        "expect.pkeys",
                    ),
                    Property::Driver => (
                        Code::FleetDriverOutlier,
                        format!("driver of {kind} adapters"),
                        "expect.driver-version",
                    ),
                    Property::Lossless => (
                        Code::FleetLosslessOutlier,
                        format!("flow control of {kind} ports"),
                        "lossless",
                    ),
                };
                let finding =
                    Finding::warning(code, format!("the {what} differs: {}", tally.outliers()?));
                Some(finding.hint(format!(
                    "look at the host that differs; `{field}` makes it fail the check"
                )))
            });
        let counts = self.counts.iter().filter_map(|(name, counts)| high_counts(name, counts));
        let shared = self.claims.iter().filter(|(_, holders)| holders.len() > 1);
        let duplicates = shared.map(|((code, value), holders)| {
            let (what, hint) = match code {
                Code::FleetDuplicateGuid => ("GUID", "give each function a GUID of its own"),
                _ => ("address", "give each interface an address of its own"),
            };
            let holders = text::list(holders.iter().map(|(host, name)| format!("{host} ({name})")));
            Finding::warning(*code, format!("several hosts have the {what} {value}: {holders}"))
                .hint(hint)
        });
        values.chain(counts).chain(duplicates).collect()
    }
}

fn high_counts(name: &str, counts: &[(u64, String)]) -> Option<Finding> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
    let median = counts.get(counts.len() / 2).filter(|_| counts.len() > 1)?.0;
    let least = if CounterKind::of(name) == CounterKind::Loss { LEAST_LOSS } else { LEAST_COUNT };
    counts.retain(|(count, _)| *count >= least.max(median.saturating_mul(TIMES_THE_MEDIAN)));
    (!counts.is_empty()).then(|| {
        let places = text::list(counts.iter().map(|(count, place)| format!("{count} on {place}")));
        let message = format!("{name} stands out: {places}; the median of the hosts is {median}");
        let hint = "see whether it still rises there, with `rdmactl counters --interval 1s`";
        Finding::warning(Code::FleetErrorsOutlier, message).hint(hint)
    })
}
