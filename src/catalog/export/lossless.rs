//! Writing `lossless` in place of the settings that amount to it.

use serde_json::{Value, json};

use super::Snapshot;
use crate::model::{Device, DeviceName, InterfaceName, Seen, Target};
use crate::resources::devices::{Lossless, Marking};
use crate::settings::list::dcb::{Dcb, Dcbx};
use crate::settings::list::ecn::Ecn;
use crate::settings::list::pause::Pause;
use crate::settings::list::roce::{Roce, RoceMode};
use crate::settings::list::traffic_class::TrafficClass;
use crate::settings::{AtMost, Driver, Priorities, Setting, Subject};

/// Edits the exported sections.
pub fn condense(snapshot: &Snapshot, devices: &mut Value, interfaces: &mut Value) {
    let topology = &snapshot.topology;
    for (name, device) in &topology.devices {
        let ports = device.ports.values().filter(|port| device.is_roce(port));
        let physical = Vec::from_iter(ports.flat_map(|port| topology.physical_of(device, port)));
        let Some(marking) = marking(snapshot, (name, device), &physical) else { continue };
        let Some(Value::Object(entry)) = devices.get_mut(name.as_str()) else { continue };
        let place = entry.keys().position(|key| key == Roce::KEY).unwrap_or(entry.len());
        entry.shift_insert(place, "lossless".to_owned(), json!(Lossless::from(marking)));
        entry.retain(|key, _| key != Roce::KEY && key != TrafficClass::KEY);
        let implied = json!({
            "dcb": marking.dcb(),
            "pause": {"autoneg": null, "rx": null, "tx": null},
            "ecn": {"cnp-dscp": null, "cnp-priority": null},
        });
        for name in physical {
            interfaces.get_mut(name.as_str()).into_iter().for_each(|own| subtract(own, &implied));
        }
    }
}

/// Removes the fields that have these values, or any for null, and the maps that this empties.
fn subtract(value: &mut Value, implied: &Value) {
    let Value::Object(fields) = value else { return };
    fields.retain(|key, own| match implied.get(key) {
        Some(inner @ Value::Object(_)) => {
            subtract(own, inner);
            *own != json!({})
        }
        Some(other) => !other.is_null() && other != own,
        None => true,
    });
}

/// The one with which a plan would change nothing.
fn marking(
    snapshot: &Snapshot,
    (name, device): (&DeviceName, &Device),
    physical: &[&InterfaceName],
) -> Option<Marking> {
    let readings = &snapshot.readings;
    let ports = device.ports.iter().filter(|(_, port)| device.is_roce(port));
    let ports = Vec::from_iter(ports.map(|(&number, _)| Target::Port(name.clone(), number)));
    let interfaces = Vec::from_iter(physical.iter().map(|&own| Target::Interface(own.clone())));

    let dscp = AtMost(readings.typed::<Roce>(ports.first()?).ok()?.tos? >> 2);
    let ecn = interfaces.iter().find_map(|own| readings.typed::<Ecn>(own).ok());
    let cnp_dscp = ecn.and_then(|own| own.cnp_dscp).unwrap_or(Marking::default().cnp_dscp);
    let dcb = readings.typed::<Dcb>(interfaces.first()?).ok()?;
    let [priority, cnp_priority] = [dscp, cnp_dscp].map(|own| dcb.dscp.get(&own)?.only());
    let marking = Marking { priority: priority?, dscp, cnp_priority: cnp_priority?, cnp_dscp };

    let holds_on_port = |port| {
        let tos = marking.tos();
        readings
            .typed::<Roce>(port)
            .get()
            .is_some_and(|own| (own.mode, own.tos) == (Some(RoceMode::V2), Some(tos)))
            && lacks_or(readings.typed::<TrafficClass>(port), |own| {
                own.0.number() == Some(tos.into())
            })
    };
    let holds_on_interface = |target| {
        let driver = Subject::of(target, &snapshot.topology).driver();
        readings.typed::<Dcb>(target).get().is_some_and(|own| has_dcb(own, marking, driver))
            && lacks_or(readings.typed::<Pause>(target), |own| !own.is_on())
            && lacks_or(readings.typed::<Ecn>(target), |own| has_ecn(&own, marking))
    };
    (ports.iter().all(holds_on_port) && interfaces.iter().all(holds_on_interface))
        .then_some(marking)
}

fn has_dcb(dcb: &Dcb, marking: Marking, driver: Driver) -> bool {
    let has_pfc =
        |pfc: &Priorities| pfc.0.contains(&marking.priority) && !dcb.needs_classes(pfc, driver);
    dcb.dcbx.is_none_or(|own| own == Dcbx::Host)
        && dcb.pfc.as_ref().is_some_and(has_pfc)
        && marking.dcb().dscp.iter().all(|(dscp, own)| dcb.dscp.get(dscp) == Some(own))
}

fn has_ecn(ecn: &Ecn, marking: Marking) -> bool {
    [&ecn.priorities, &ecn.notifying_priorities]
        .into_iter()
        .flatten()
        .all(|own| own.0.contains(&marking.priority))
        && (ecn.cnp_dscp, ecn.cnp_priority) == (Some(marking.cnp_dscp), Some(marking.cnp_priority))
        && ecn.cnp_keeps_priority != Some(true)
}

fn lacks_or<T>(seen: Seen<T>, holds: impl FnOnce(T) -> bool) -> bool {
    matches!(seen.map(holds), Seen::Absent | Seen::Is(true))
}
