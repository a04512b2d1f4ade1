//! The expectations that a device meets now.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::quantities::{Firmware, Rate};
use crate::model::{Device, Port, PortState};
use crate::resources::common::comparison::Comparison;

type Fields = Map<String, Value>;

/// What all ports share goes with the device's own; each port keeps the rest.
pub fn export(device: &Device) -> (Fields, BTreeMap<u32, Fields>) {
    let mut ports: BTreeMap<_, _> =
        device.ports.iter().map(|(&number, port)| (number, of_port(port))).collect();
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
