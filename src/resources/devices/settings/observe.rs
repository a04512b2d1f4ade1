//! Reading a device's settings from configfs and RDMA netlink.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Interest, Roce, RoceMode};
use crate::model::{Device, DeviceName, Failure, LinkLayer, Seen, SoftwareType, Topology};
use crate::sys::Host;
use crate::sys::configfs::{DeviceFolder, RdmaCm};
use crate::sys::netlink::rdma;

pub const MODE: &str = "default_roce_mode";
pub const TOS: &str = "default_roce_tos";

pub type Observed = BTreeMap<DeviceName, Settings>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub adaptive_moderation: Seen<bool>,
    /// By RoCE port. Absent while rdma_cm, which keeps them, is not loaded.
    pub roce: BTreeMap<u32, Seen<Roce>>,
}

pub fn observe(
    host: &Host,
    interests: &BTreeMap<DeviceName, Interest>,
    topology: &Topology,
) -> Observed {
    let moderations = LazyCell::new(|| moderations(host));
    let configfs = LazyCell::new(|| RdmaCm::open(host));
    let is_unloaded = LazyCell::new(|| {
        let is_there = |path| host.exists(path);
        is_there("/sys/module")
            && !is_there("/sys/module/rdma_cm")
            && !is_there("/sys/class/misc/rdma_cm")
            && !is_there("/sys/kernel/config/rdma_cm")
    });
    let mut observed = Observed::new();
    for (name, interest) in interests {
        let settings = observed.entry(name.clone()).or_default();
        if interest.moderation {
            settings.adaptive_moderation = match &*moderations {
                Ok(all) => all.get(name).copied().map_or(Seen::Absent, Seen::Is),
                Err(failure) => Seen::Unknown(failure.message.clone()),
            };
        }
        let ports = topology.devices.get(name).map(roce_ports).unwrap_or_default();
        if !interest.roce || ports.is_empty() {
            continue;
        }
        let folder =
            (!*is_unloaded).then(|| configfs.as_ref().map_err(Failure::clone)?.device(name));
        let read = |port| match &folder {
            None => Seen::Absent,
            Some(Ok(folder)) => roce(folder, port).into(),
            Some(Err(failure)) => Seen::Unknown(failure.message.clone()),
        };
        settings.roce = ports.into_iter().map(|port| (port, read(port))).collect();
    }
    observed
}

/// Those whose link layer cannot be read are among them.
pub fn roce_ports(device: &Device) -> Vec<u32> {
    let is_iwarp = device.iwarp || device.software == Seen::Is(SoftwareType::Siw);
    let ports = device
        .ports
        .iter()
        .filter(|(_, port)| !is_iwarp && port.link_layer != Seen::Is(LinkLayer::Infiniband));
    ports.map(|(&number, _)| number).collect()
}

pub fn moderations(host: &Host) -> Result<BTreeMap<DeviceName, bool>, Failure> {
    let devices = rdma::devices(&mut host.rdma()?)?.into_iter();
    Ok(devices.filter_map(|device| Some((device.name, device.adaptive_moderation?))).collect())
}

pub fn roce(folder: &DeviceFolder<'_>, port: u32) -> Result<Roce, Failure> {
    let mode = folder.get(port, MODE).parse(|text| RoceMode::try_from(text.to_owned()).ok());
    let tos = folder.get(port, TOS).parse(|text| text.parse().ok());
    Ok(Roce {
        mode: Some(*mode.known().map_err(Failure::new)?),
        tos: Some(*tos.known().map_err(Failure::new)?),
    })
}

/// The fields of a device's entry that differ from what a device starts with: `roce`, or `ports`
/// where the ports differ, and `adaptive-moderation`.
pub fn export(observed: &Observed, name: &DeviceName, device: &Device) -> Map<String, Value> {
    let mut fields = Map::new();
    let Some(settings) = observed.get(name) else { return fields };
    let chosen = |roce: &Seen<Roce>| {
        let roce = roce.get().filter(|roce| **roce != Roce::INITIAL)?;
        Some(json!({"mode": roce.mode, "tos": roce.tos}))
    };
    let first = settings.roce.values().next();
    if settings.roce.values().all(|roce| Some(roce) == first) {
        fields.extend(first.and_then(chosen).map(|roce| ("roce".to_owned(), roce)));
    } else {
        let ports = settings.roce.iter();
        let ports = ports
            .filter_map(|(port, roce)| Some((port.to_string(), json!({"roce": chosen(roce)?}))));
        let ports: Map<_, _> = ports.collect();
        fields.extend((!ports.is_empty()).then(|| ("ports".to_owned(), ports.into())));
    }
    let starts_on = device.driver.as_ref().is_some_and(|driver| driver.starts_with("mlx5"));
    if device.software == Seen::Absent && settings.adaptive_moderation == Seen::Is(!starts_on) {
        fields.insert("adaptive-moderation".to_owned(), (!starts_on).into());
    }
    fields
}
