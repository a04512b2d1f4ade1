//! What all entries together want of each device.

use std::collections::BTreeMap;

use super::observe::roce_ports;
use super::{Roce, RoceMode};
use crate::model::{
    Code, Device, DeviceName, Finding, KeyPath, Kind, SoftwareType, Topology, text,
};
use crate::resources::common::declared::Declared;
use crate::resources::devices::{self, Entry};

#[derive(Default)]
pub struct WantedDevice<'a> {
    /// Its name and its state now. A device that the plan creates has none.
    pub present: Option<(&'a DeviceName, &'a Device)>,
    pub software: Option<SoftwareType>,
    pub adaptive_moderation: Option<Declared<bool>>,
    pub ports: BTreeMap<u32, WantedPort>,
}

#[derive(Default)]
pub struct WantedPort {
    pub mode: Option<Declared<RoceMode>>,
    pub tos: Option<Declared<u8>>,
}

impl WantedPort {
    pub fn values(&self) -> Roce {
        let (mode, tos) = (self.mode.as_ref(), self.tos.as_ref());
        Roce { mode: mode.map(|mode| mode.value), tos: tos.map(|tos| tos.value) }
    }

    pub fn key(&self) -> Option<&KeyPath> {
        self.tos.as_ref().map(|tos| &tos.key).or(self.mode.as_ref().map(|mode| &mode.key))
    }
}

/// By final name.
pub fn gather<'a>(
    wanted: &'a devices::Wanted<'_>,
    topology: &'a Topology,
    findings: &mut Vec<Finding>,
) -> BTreeMap<&'a DeviceName, WantedDevice<'a>> {
    let mut devices = BTreeMap::new();
    for entry in wanted.entries.iter().filter(|entry| entry.spec.interest().any()) {
        for (name, present) in &entry.devices {
            let present = present.as_ref().and_then(|name| topology.devices.get_key_value(name));
            let created = wanted.creations.get(name).map(|creation| creation.value.software);
            if present.is_none() && created.is_none() {
                continue;
            }
            let software = created.or_else(|| present?.1.software.get().copied());
            let device = devices.entry(name).or_insert_with(|| WantedDevice {
                present,
                software,
                ..WantedDevice::default()
            });
            if let Some(adaptive) = entry.spec.adaptive_moderation {
                let declared = Declared::new(adaptive, entry.key.join("adaptive-moderation"));
                let slot = &mut device.adaptive_moderation;
                findings.extend(declared.claim(slot, "adaptive moderation", Kind::Device.id(name)));
            }
            device.want_roce(name, entry, findings);
        }
    }
    devices
}

impl WantedDevice<'_> {
    fn want_roce(&mut self, name: &DeviceName, entry: &Entry<'_>, findings: &mut Vec<Finding>) {
        let ports = match self.present {
            Some((_, device)) => roce_ports(device),
            None => Vec::from_iter((self.software == Some(SoftwareType::Rxe)).then_some(1)),
        };
        let of_all = entry.spec.roce.filter(|roce| !roce.is_empty());
        let of_all = of_all.map(|roce| (roce, entry.key.join("roce")));
        let of_port = |number: u32| {
            let roce = entry.spec.ports.get(&number)?.roce.filter(|roce| !roce.is_empty())?;
            Some((roce, entry.key.join("ports").join(number).join("roce")))
        };
        let resource = || Kind::Device.id(name);
        if let Some((_, key)) = of_all.as_ref().filter(|_| ports.is_empty()) {
            let finding =
                Finding::blocker(Code::RoceUnsupported, format!("{name} has no RoCE port"))
                    .hint("`roce` is not for InfiniBand or iWARP; remove it, or narrow the entry");
            findings.push(finding.on(resource()).at(key.clone()));
        }
        for &number in entry.spec.ports.keys().filter(|number| !ports.contains(number)) {
            findings.extend(of_port(number).map(|(_, key)| {
                Finding::blocker(Code::RoceUnsupported, format!("{name} has no RoCE port {number}"))
                    .hint(format!("its RoCE ports are: {}", text::list(&ports)))
                    .on(resource())
                    .at(key)
            }));
        }
        for number in ports {
            let layers = || of_port(number).into_iter().chain(of_all.clone());
            let mode =
                layers().find_map(|(roce, key)| Some(Declared::new(roce.mode?, key.join("mode"))));
            let tos =
                layers().find_map(|(roce, key)| Some(Declared::new(roce.tos?, key.join("tos"))));
            let port = self.ports.entry(number).or_default();
            findings
                .extend(mode.and_then(|mode| mode.claim(&mut port.mode, "RoCE mode", resource())));
            findings.extend(tos.and_then(|tos| tos.claim(&mut port.tos, "ToS", resource())));
        }
    }
}
