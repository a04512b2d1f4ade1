//! The expectations that a device meets now. What looks like a fault is not made the rule.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::quantities::{Firmware, Rate};
use crate::model::{Device, DeviceName, KeyPath, Port, PortState, Topology};
use crate::resources::common::comparison::Comparison;

type Fields = Map<String, Value>;

/// What all ports share goes with the device's own; each port keeps the rest.
pub fn export(
    topology: &Topology,
    (name, device): (&DeviceName, &Device),
    key: &KeyPath,
    left_out: &mut Vec<(KeyPath, String)>,
) -> (Fields, BTreeMap<u32, Fields>) {
    let mut ports = BTreeMap::new();
    for (&number, port) in &device.ports {
        let mut fields = of_port(port);
        let faults = [
            ("state", faulty_state(topology, port)),
            ("rate", degraded(topology, (name, device), port)),
        ];
        for (field, fault) in faults {
            if let Some(fault) = fault
                && fields.shift_remove(field).is_some()
            {
                left_out.push((key.join("expect").join(field), format!("port {number} {fault}")));
            }
        }
        ports.insert(number, fields);
    }
    let mut common = ports.values().next().cloned().unwrap_or_default();
    common.retain(|key, value| ports.values().all(|fields| fields.get(key) == Some(value)));
    for fields in ports.values_mut() {
        fields.retain(|key, _| !common.contains_key(key));
    }
    ports.retain(|_, fields| !fields.is_empty());
    let firmware =
        device.firmware.get().filter(|text| text.parse::<Comparison<Firmware>>().is_ok());
    common.extend(firmware.map(|text| ("firmware".to_owned(), text.as_str().into())));
    (common, ports)
}

fn of_port(port: &Port) -> Fields {
    let rate = port.rate.get().map(f64::to_string).filter(|text| {
        port.state.get() != Some(&PortState::Down) && text.parse::<Comparison<Rate>>().is_ok()
    });
    let fields = [
        ("link-layer", port.link_layer.get().map(ToString::to_string)),
        ("state", port.state.get().map(ToString::to_string)),
        ("rate", rate),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into()))).collect()
}

fn faulty_state(topology: &Topology, port: &Port) -> Option<String> {
    match port.state.get()? {
        PortState::Down => topology.has_lost_link(port).then(|| "has lost its link".to_owned()),
        PortState::Active => None,
        other => Some(format!("is {other}, and not yet active")),
    }
}

/// InfiniBand falls back to one lane, or to its first speed, when a link does not train.
fn degraded(
    topology: &Topology,
    (name, device): (&DeviceName, &Device),
    port: &Port,
) -> Option<String> {
    const SDR: f64 = 10.0;
    let rate = *port.rate.get()?;
    let model = device.model(name);
    let alike = topology.devices.iter().filter(|(name, other)| {
        other.model(name) == model && other.bonded.len() == device.bonded.len()
    });
    let ports = alike.flat_map(|(_, other)| other.ports.values());
    let linked =
        ports.filter(|other| other.link_layer == port.link_layer && !other.is(PortState::Down));
    let best = linked.filter_map(|other| other.rate.get().copied()).fold(rate, f64::max);
    match () {
        () if rate < best => {
            Some(format!("runs at {rate} Gb/s, and a port of the same model at {best}"))
        }
        () if port.is_infiniband() && port.width == Some(1) => {
            Some(format!("runs at {rate} Gb/s, on one lane"))
        }
        () if port.is_infiniband() && rate <= SDR => Some(format!("runs at only {rate} Gb/s")),
        () => None,
    }
}
