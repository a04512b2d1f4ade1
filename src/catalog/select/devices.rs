//! The devices that an entry stands for, by the names that a plan leaves them with.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Picks, Place, Selecting, remembered};
use crate::model::{Device, DeviceName, InterfaceName, Kind, Pattern, SoftwareType};
use crate::resources::common::function::Related;
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices::{Binding, Selector, State};

#[derive(Clone, Debug)]
pub struct PickedDevice {
    pub name: DeviceName,
    pub origin: Origin,
    pub carriers: Vec<InterfaceName>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// It exists under this name.
    Present(DeviceName),
    /// An entry with a `type` declares it.
    Declared(Binding),
}

impl Selecting<'_> {
    pub fn devices(&self, label: &str) -> Picks<PickedDevice> {
        let Some(entry) = self.spec.devices.get(label) else { return Picks::default() };
        if let Some(software) = entry.software {
            return self.carriers(label).filter_map(|netdev, index| {
                let name = entry.name_at(label, &netdev, index)?.ok()?;
                let origin = Origin::Declared(Binding {
                    name: name.clone(),
                    software,
                    netdev: netdev.clone(),
                });
                Some(PickedDevice { name, origin, carriers: vec![netdev] })
            });
        }
        if entry.renames() {
            return self.to_rename(label).filter_map(|present, index| {
                let device = self.topology.devices.get(&present)?;
                let name = entry.name_at(label, device.own_netdev().map_or("", |own| own), index);
                Some(self.picked(
                    name.and_then(Result::ok).unwrap_or(present.clone()),
                    &present,
                    device,
                ))
            });
        }
        let related =
            entry.selector.as_ref().map(|own| self.related(label, own)).unwrap_or_default();
        let all = self.all_devices();
        let mut picks: Picks<_> = match &entry.selector {
            Some(selector) => {
                all.iter().filter(|own| self.matches(selector, own, &related)).cloned().collect()
            }
            None => {
                let place = all.binary_search_by_key(&label, |own| &own.name);
                place.ok().and_then(|own| all.get(own)).cloned().into_iter().collect()
            }
        };
        picks.number(self.spec, (Kind::Device, label), |own| self.place_of(own), |_| None);
        picks
    }

    /// The interfaces on which an entry with a `type` is to have a device. A glob skips
    /// VLANs for Soft-RoCE, as their parent's device serves their addresses.
    pub fn carriers(&self, label: &str) -> Picks<InterfaceName> {
        let entry = self.spec.devices.get(label);
        let mut picks =
            entry.and_then(|own| Some(self.netdevs(own.netdev.as_ref()?))).unwrap_or_default();
        if entry.is_some_and(|own| own.software == Some(SoftwareType::Rxe)) {
            picks.members.retain(|(name, _)| {
                self.topology.interfaces.get(name).is_some_and(|own| !own.is("vlan"))
            });
        }
        picks.number(self.spec, (Kind::Device, label), |own| self.place(own), |_| None);
        picks
    }

    /// By their present names: the devices that an entry with a `match` and a `name` picks.
    pub fn to_rename(&self, label: &str) -> Picks<DeviceName> {
        let Some((entry, selector)) =
            self.spec.devices.get(label).and_then(|own| Some((own, own.selector.as_ref()?)))
        else {
            return Picks::default();
        };
        let related = self.related(label, selector);
        let matching =
            self.present_devices().filter(|(name, own)| selector.matches(name, own, &related));
        let mut picks: Picks<_> = matching.map(|(name, _)| name.clone()).collect();
        let place = |name: &DeviceName| Place {
            pci: self.topology.devices.get(name).and_then(|own| own.pci.clone()),
            name: name.to_string(),
        };
        let named = |index| Some(entry.name_at(label, "", Some(index))?.ok()?.to_string());
        picks.number(self.spec, (Kind::Device, label), place, named);
        picks
    }

    /// The devices that a name, a glob or a reference stands for.
    pub fn named_devices(&self, devices: &NameOrReference<Pattern>) -> Rc<Picks<PickedDevice>> {
        match devices {
            NameOrReference::Reference(label) => {
                remembered(&self.known_devices, label, || self.devices(label))
            }
            NameOrReference::Name(pattern) => Rc::new(
                self.all_devices()
                    .iter()
                    .filter(|own| pattern.matches(&own.name))
                    .cloned()
                    .collect(),
            ),
        }
    }

    pub fn present_devices(&self) -> impl Iterator<Item = (&DeviceName, &Device)> {
        self.topology.devices.iter().filter(|(name, device)| {
            self.stays(Kind::Device, name)
                && device.parent.get().is_none_or(|own| self.stays(Kind::Interface, own))
        })
    }

    /// By name. An entry that names devices finds none by the names that others give.
    pub fn all_devices(&self) -> &[PickedDevice] {
        if self.final_devices.get().is_none() && !self.is_naming_devices.replace(true) {
            let present = self
                .present_devices()
                .map(|(name, own)| (name.clone(), self.picked(name.clone(), name, own)));
            let (mut by_present_name, mut declared): (BTreeMap<_, _>, _) =
                (present.collect(), Vec::new());
            let entries = self.spec.device_entries(State::Present);
            for (label, ..) in entries.filter(|(.., own)| own.software.is_some() || own.renames()) {
                for (own, _) in self.devices(label).members {
                    match &own.origin {
                        Origin::Present(name) => _ = by_present_name.insert(name.clone(), own),
                        Origin::Declared(_) => declared.push(own),
                    }
                }
            }
            // What exists is known better, unless it is to be replaced.
            let mut all: BTreeMap<_, _> =
                by_present_name.into_values().map(|own| (own.name.clone(), own)).collect();
            for own in declared {
                if all.get(&own.name).is_none_or(|present| present.carriers != own.carriers) {
                    all.insert(own.name.clone(), own);
                }
            }
            let _ = self.final_devices.set(all.into_values().collect());
        }
        self.final_devices.get().map_or(&[], Vec::as_slice)
    }

    fn picked(&self, name: DeviceName, present: &DeviceName, device: &Device) -> PickedDevice {
        PickedDevice {
            name,
            origin: Origin::Present(present.clone()),
            carriers: self.topology.carriers(device),
        }
    }

    fn matches(&self, selector: &Selector, own: &PickedDevice, related: &Related) -> bool {
        match &own.origin {
            Origin::Present(name) => self
                .topology
                .devices
                .get(name)
                .is_some_and(|device| selector.matches(&own.name, device, related)),
            Origin::Declared(binding) => selector.matches(&own.name, &binding.foreseen(), related),
        }
    }

    fn place_of(&self, own: &PickedDevice) -> Place {
        let pci = match &own.origin {
            Origin::Present(name) => {
                self.topology.devices.get(name).and_then(|own| own.pci.clone())
            }
            Origin::Declared(_) => None,
        };
        Place { pci, name: own.name.to_string() }
    }
}
