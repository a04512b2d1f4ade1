//! The settings by which NCCL and UCX are told which devices to use, and with which ToS.

use std::collections::BTreeMap;

use super::Resolver;
use super::library_tos::Library;
use crate::catalog::select::{Origin, PickedDevice};
use crate::model::{Code, DeviceName, DeviceVariable, Finding, KeyPath, Kind, Pattern, text};
use crate::resources::common::block::Derived;
use crate::resources::common::block::settings::DeviceList;
use crate::resources::common::reference::NameOrReference;
use crate::resources::{nccl, ucx};

/// NCCL reads no more than these of its list.
const NCCL_MOST_PORTS: usize = 32;

pub(super) type Port = (PickedDevice, u32);

impl Resolver<'_, '_> {
    pub(super) fn resolve_device_lists(&mut self) {
        if let Some(spec) = &self.spec.nccl {
            let library = Library {
                kind: Kind::Nccl,
                variable: nccl::IB_TC,
                declared: spec.settings(),
                follows_any: spec.devices.is_some(),
                differs: Code::NcclTosDiffers,
            };
            let names = (DeviceVariable::NcclIbHca, spec.devices.as_ref());
            self.desired.nccl = self.derive_settings(&library, names, |ports| match ports.len() {
                // Without the `=`, mlx5_1 would take mlx5_10 too.
                ..=NCCL_MOST_PORTS => Ok(format!("={}", listed(ports))),
                _ => Err(too_long("NCCL takes 32 ports", ports)),
            });
        }
        if let Some(spec) = &self.spec.ucx {
            let library = Library {
                kind: Kind::Ucx,
                variable: ucx::TRAFFIC_CLASS,
                declared: spec.settings(),
                follows_any: false,
                differs: Code::UcxTosDiffers,
            };
            let names = (DeviceVariable::UcxNetDevices, spec.devices.as_ref());
            self.desired.ucx = self.derive_settings(&library, names, |ports| match listed(ports) {
                value if ucx::NET_DEVICES.len() + 1 + value.len() > ucx::LINE_LIMIT => {
                    Err(too_long(&format!("UCX reads {} bytes of a line", ucx::LINE_LIMIT), ports))
                }
                value => Ok(value),
            });
        }
    }

    /// The devices are named by `list`, of which `spell` makes the variable, or by the variable itself.
    fn derive_settings(
        &mut self,
        library: &Library<'_>,
        (variable, list): (DeviceVariable, Option<&DeviceList>),
        spell: impl FnOnce(&[Port]) -> Result<String, Finding>,
    ) -> Derived {
        let has_lossless = self.spec.devices.values().any(|own| own.marking().is_some());
        let typed = library.declared.get(<&str>::from(variable)).filter(|_| has_lossless);
        if list.is_none() && typed.is_none() {
            return Derived::default();
        }
        let kind = library.kind;
        let (section, resource) = (KeyPath::new(kind.name()), kind.id("settings"));
        let unknown = Derived { is_unknown: true, ..Derived::default() };
        for label in list.into_iter().flat_map(|own| own.iter()).filter_map(NameOrReference::label)
        {
            self.draft.relies(resource.clone(), Kind::Device.id(label));
        }
        // A device may still come with a driver, or with the interface that is to carry it.
        let carrier_is_awaited =
            self.deferred.iter().any(|own| own.keys().next() == Some("devices"));
        let awaited =
            if carrier_is_awaited && self.draft.planned.bringers(Kind::Device, None).is_empty() {
                Kind::Interface
            } else {
                Kind::Device
            };
        if self.defer(&section.join("settings"), resource.clone(), (awaited, None)) {
            return unknown;
        }
        let derive = || {
            let ports = match list {
                Some(list) => self.ports(list)?,
                None => typed.map(|value| self.ports_in(variable, value)),
            };
            let Some(ports) = ports else { return Ok(None) };
            let mut devices: Vec<_> = ports.iter().map(|(own, _)| own.name.clone()).collect();
            devices.dedup();
            let mut settings = BTreeMap::new();
            if list.is_some() && !ports.is_empty() {
                settings.insert(variable.into(), spell(&ports)?);
            }
            settings.extend(self.library_tos(library, &ports)?);
            Ok::<_, Finding>(Some(Derived { settings, devices, is_unknown: false }))
        };
        let derived = derive().unwrap_or_else(|finding| {
            let key =
                list.map_or(section.join("settings").join(variable), |_| section.join("devices"));
            self.draft.add_finding(finding.on(resource.clone()).at(key));
            None
        });
        let devices = derived.iter().flat_map(|own| &own.devices);
        devices.for_each(|name| self.draft.relies(resource.clone(), Kind::Device.id(name)));
        derived.unwrap_or(unknown)
    }

    /// In the list's order, and within an entry in that of the indices. None if an entry's own
    /// finding says why its devices are not known.
    fn ports(&self, list: &DeviceList) -> Result<Option<Vec<Port>>, Finding> {
        let mut ports: Vec<Port> = Vec::new();
        for item in list.iter() {
            let (item, only) = without_port(item);
            let picks = self.selecting.named_devices(&item);
            let entry = item.label().and_then(|label| self.spec.devices.get(label));
            let lacks_names = entry.is_some_and(|own| own.indexed_field() == Some("name"))
                && picks.remarks.iter().any(Finding::stops_apply);
            match entry {
                Some(entry)
                    if lacks_names
                        || (picks.members.is_empty() && entry.optional != Some(true)) =>
                {
                    return Ok(None);
                }
                None if picks.members.is_empty() => {
                    let finding = Finding::blocker(
                        Code::DeviceMissing,
                        format!("there is no RDMA device {item}"),
                    );
                    let all = text::list(&self.desired.final_devices);
                    return Err(finding.hint(format!("give the name that it has once renamed, or `{{ref: label}}`. There will be: {all}")));
                }
                _ => {}
            }
            let mut members: Vec<_> = picks.members.iter().collect();
            members.sort_by_key(|(own, index)| (*index, text::in_counting_order(&own.name)));
            for (device, _) in members {
                if DeviceName::chosen(&device.name).is_err() || device.name.contains(':') {
                    let message = format!(
                        "the name {:?} cannot stand in a list of devices",
                        device.name.as_str()
                    );
                    return Err(Finding::blocker(Code::InvalidName, message)
                        .hint("give the device a plain `name`"));
                }
                let mut numbers = self.port_numbers(device);
                numbers.retain(|number| only.is_none_or(|only| only == *number));
                if numbers.is_empty() {
                    let message = format!("{} has no port {}", device.name, only.unwrap_or(1));
                    return Err(Finding::blocker(Code::PortMissing, message)
                        .hint("`rdmactl status` shows its ports"));
                }
                numbers.retain(|number| {
                    !ports.iter().any(|(own, other)| own.name == device.name && other == number)
                });
                ports.extend(numbers.into_iter().map(|number| (device.clone(), number)));
            }
        }
        Ok(Some(ports))
    }

    /// Those that a value names, which the config spells out.
    fn ports_in(&self, variable: DeviceVariable, value: &str) -> Vec<Port> {
        let items = variable.items(value);
        let of_device = |device: &PickedDevice| {
            let numbers = self.port_numbers(device).into_iter();
            let named = numbers
                .filter(|&number| items.iter().any(|own| own.names_port(&device.name, number)));
            Vec::from_iter(named.map(|number| (device.clone(), number)))
        };
        self.selecting.all_devices().iter().flat_map(of_device).collect()
    }

    fn port_numbers(&self, device: &PickedDevice) -> Vec<u32> {
        match &device.origin {
            Origin::Present(name) => self
                .snapshot
                .topology
                .devices
                .get(name)
                .into_iter()
                .flat_map(|own| own.ports.keys().copied())
                .collect(),
            Origin::Declared(_) => vec![1],
        }
    }
}

/// `mlx5_0:1` as its name and its port.
fn without_port(item: &NameOrReference<Pattern>) -> (NameOrReference<Pattern>, Option<u32>) {
    let split = || {
        let text = item.label().is_none().then(|| item.to_string())?;
        let (name, port) = text.rsplit_once(':')?;
        Some((NameOrReference::Name(name.parse().ok()?), Some(port.parse().ok()?)))
    };
    split().unwrap_or_else(|| (item.clone(), None))
}

fn listed(ports: &[Port]) -> String {
    Vec::from_iter(ports.iter().map(|(own, number)| format!("{}:{number}", own.name))).join(",")
}

fn too_long(limit: &str, ports: &[Port]) -> Finding {
    Finding::blocker(
        Code::InvalidSetting,
        format!("the list of {} would be cut short: {limit}", text::count(ports.len(), "port")),
    )
    .hint("name fewer devices, or give them shorter names")
}
