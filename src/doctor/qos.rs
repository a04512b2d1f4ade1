//! Settings for lossless RoCE that disagree with each other.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Problem, rails};
use crate::catalog::Snapshot;
use crate::catalog::qos::{self, Path, Priority, Source, Summary};
use crate::model::{Code, DeviceName, Finding, Kind, Seen, text};

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let (mut problems, in_use) = (Vec::<Problem>::new(), snapshot.topology.devices_in_use());
    for (name, _, number, port) in snapshot.topology.ports() {
        if port.has_link() && in_use.contains(name) {
            for path in qos::paths(snapshot, name, number) {
                problems.extend(tos_without_pfc(name, &path));
                // Two devices may share an interface.
                let is_new = |new: &Problem| problems.iter().all(|own| own.finding != new.finding);
                problems.extend(pause_beside_pfc(&path).filter(is_new));
            }
        }
    }
    problems.extend(
        rails::alike(snapshot).flat_map(|rails| differing(snapshot, &rails)).map(Problem::from),
    );
    problems
}

/// With a ToS of 0, programs such as NCCL may set their own.
fn tos_without_pfc(name: &DeviceName, path: &Path<'_>) -> Option<Problem> {
    let (tos, pfc, interface) = (*path.tos.get()?, path.pfc.get()?, path.interface);
    let dscp = path.dscp().filter(|&dscp| dscp != 0 && path.is_lossless() == Some(false))?;
    let listed = text::list(pfc);
    let fate = match path.priority.get().filter(|_| !pfc.is_empty()) {
        None => format!("{interface} has no PFC"),
        Some(Priority { source: Source::Untagged, .. }) => {
            format!(
                "{interface} does not trust DSCP, so it gets priority 0, and PFC is on for {listed}"
            )
        }
        Some(Priority { number, source }) => {
            let verb = if *source == Source::Listed {
                "gives it"
            } else {
                "does not list it, so it likely gets"
            };
            format!("{interface} {verb} priority {number}, and PFC is on for {listed}")
        }
    };
    let message = format!("{name} sends with ToS {tos}, which is DSCP {dscp}, but {fate}");
    let hint = "declare `lossless` with the values of your switches; if the fabric is meant to be lossy, use `--exclude tos-without-pfc`";
    let finding =
        Finding::warning(Code::TosWithoutPfc, message).on(Kind::Device.id(name)).hint(hint);
    let listed =
        path.priority.get().filter(|own| own.source == Source::Listed).map(|own| own.number);
    let priority = pfc.first().copied().or(listed).unwrap_or(dscp / 8);
    let mut lossless = json!({"priority": priority, "dscp": dscp});
    if dscp == 48 {
        lossless["cnp-priority"] = priority.into();
    }
    Some(Problem::with_fix(finding, json!({"devices": {name.as_str(): {"lossless": lossless}}})))
}

fn pause_beside_pfc(path: &Path<'_>) -> Option<Problem> {
    let interface = path.interface;
    (path.has_pfc() && path.has_pause == Seen::Is(true)).then(|| {
        let message =
            format!("{interface} has global pause beside PFC; a port can use only one of them");
        let finding =
            Finding::warning(Code::PauseBesidePfc, message).on(Kind::Interface.id(interface));
        let fix =
            json!({"interfaces": {interface.as_str(): {"pause": {"rx": false, "tx": false}}}});
        Problem::with_fix(finding.hint("turn global pause off"), fix)
    })
}

/// A card's second port may serve another network, so it is compared with other second ports,
/// where there are any.
fn differing(snapshot: &Snapshot, rails: &[rails::Rail<'_>]) -> Vec<Finding> {
    let linked = || rails.iter().filter(|own| own.port.has_link());
    let mut groups: BTreeMap<_, BTreeMap<Summary, Vec<_>>> = BTreeMap::new();
    for rail in linked() {
        let has_twin = linked().filter(|own| own.place() == rail.place()).count() > 1;
        for path in qos::paths(snapshot, rail.name, rail.number) {
            let Some(summary) = path.summary() else { continue };
            let group = groups.entry(has_twin.then(|| rail.place())).or_default();
            group.entry(summary).or_default().push((rail.name, path.interface));
        }
    }
    let finding = |mut camps: BTreeMap<Summary, Vec<(&DeviceName, _)>>| {
        // Ports that nobody has set up may be for something else, unless they are few.
        let count = |is_set_up| {
            camps
                .iter()
                .filter(|(own, _)| own.is_set_up() == is_set_up)
                .flat_map(|(_, own)| own)
                .count()
        };
        let bonded = |name| {
            camps
                .iter()
                .any(|(own, ports)| own.is_set_up() && ports.iter().any(|port| port.0 == name))
        };
        let spare = Vec::from_iter(
            camps
                .iter()
                .filter(|(own, ports)| {
                    !own.is_set_up()
                        && count(false) >= count(true)
                        && !ports.iter().any(|port| bonded(port.0))
                })
                .map(|(own, _)| own.clone()),
        );
        camps.retain(|own, _| !spare.contains(own));
        let mut camps = Vec::from_iter(camps);
        camps.sort_by_key(|(_, ports)| ports.len());
        let &(odd, _) = camps.first().filter(|_| camps.len() > 1)?.1.first()?;
        let describe = |(summary, ports): &(Summary, Vec<_>)| {
            format!(
                "{summary} on {}",
                text::list(
                    ports.iter().map(|(device, interface)| format!("{device} ({interface})"))
                )
            )
        };
        let message = format!(
            "ports of the same model differ: {}",
            Vec::from_iter(camps.iter().map(describe)).join("; ")
        );
        let hint = "declare one `lossless` for all of them";
        Some(Finding::warning(Code::RailsDiffer, message).on(Kind::Device.id(odd)).hint(hint))
    };
    groups.into_values().filter_map(finding).collect()
}
