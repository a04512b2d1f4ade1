//! Actions that make interfaces and devices come and go, and the entries that must wait for them.

use std::collections::{BTreeMap, BTreeSet};

use super::Resolver;
use crate::model::{Code, Device, Finding, InterfaceName, KeyPath, Kind, Removed, ResourceId};
use crate::resources::common::declared::Declared;
use crate::resources::interfaces::settings::virtual_function_driver;

/// An action, such as "loading mlx5_core".
#[derive(Clone)]
pub struct Cause {
    pub action: String,
    pub resource: ResourceId,
    pub key: KeyPath,
}

#[derive(Default)]
pub struct Upheaval {
    /// The actions that may bring new objects.
    pub awaited: Vec<Cause>,
    /// Those that destroy present ones. No entry stands for these.
    pub losses: Vec<(Cause, Removed)>,
    /// The entries that are planned in a later round, in whole or in part.
    deferred: BTreeSet<KeyPath>,
    /// Whether one of them stands for nothing yet.
    pub is_missed: bool,
}

impl Upheaval {
    pub fn destroyer_of(&self, interface: &str) -> Option<&Cause> {
        let loss = self.losses.iter().find(|(_, lost)| lost.interfaces.contains(interface));
        loss.map(|(cause, _)| cause)
    }

    pub fn spares_interface(&self, name: &str) -> bool {
        self.destroyer_of(name).is_none()
    }

    pub fn spares_device(&self, name: &str, device: &Device) -> bool {
        !self.losses.iter().any(|(_, lost)| lost.devices.contains(name))
            && device.parent.get().is_none_or(|netdev| self.spares_interface(netdev))
    }
}

impl Resolver<'_, '_> {
    /// Has the entry planned again after the awaited actions. Says whether there are any.
    pub(super) fn defer(&mut self, key: &KeyPath, resource: ResourceId) -> bool {
        let Some(first) = self.upheaval.awaited.first() else { return false };
        for cause in &self.upheaval.awaited {
            self.draft.relies(resource.clone(), cause.resource.clone());
        }
        if self.upheaval.deferred.insert(key.entry()) {
            let message = format!("{} is planned after {}", key.entry(), first.action);
            self.draft.add_finding(
                Finding::deferred(Code::Deferred, message).on(resource).at(key.clone()),
            );
        }
        true
    }

    pub(super) fn resolve_functions(&mut self) {
        let (topology, observed) = (&self.snapshot.topology, &self.snapshot.interface_settings);
        // Several interfaces may share one physical function.
        let mut counts: BTreeMap<&str, (&InterfaceName, Option<Declared<u16>>)> = BTreeMap::new();
        for (label, key, entry) in self.spec.interface_entries() {
            let Some(count) = entry.sriov.as_ref().and_then(|sriov| sriov.vfs) else { continue };
            // A match that picks an adapter picks its virtual functions too, once they exist.
            let is_meant = |name: &&InterfaceName| {
                self.upheaval.spares_interface(name)
                    && (entry.selector.is_none() || !observed.virtual_functions.contains(*name))
            };
            for name in entry.select(label, topology).into_iter().filter(is_meant) {
                let address = topology.interfaces.get(name).and_then(|own| own.pci.as_deref());
                let (first, slot) = counts.entry(address.unwrap_or(name)).or_insert((name, None));
                let declared = Declared::new(count, key.join("sriov").join("vfs"));
                let resource = Kind::Interface.id(first);
                self.draft.findings.extend(declared.claim(slot, "number of VFs", resource));
            }
        }
        for (name, wanted) in counts.into_values().filter_map(|(name, slot)| Some((name, slot?))) {
            let found = observed.sriov.get(name).and_then(|found| found.get());
            if let Some(found) =
                found.filter(|own| own.enabled != wanted.value && own.can_have(wanted.value))
            {
                let cause = Cause {
                    action: format!("changing the VFs of {name}"),
                    resource: Kind::Interface.id(name),
                    key: wanted.key.clone(),
                };
                self.upheaval.awaited.extend((wanted.value > 0).then(|| cause.clone()));
                self.upheaval.losses.push((cause, found.casualties(topology)));
            }
            self.desired.interface_settings.functions.insert(name.clone(), wanted);
        }
    }

    /// Without udev nothing loads the driver of new virtual functions, so an entry that waits for
    /// their interfaces implies it.
    pub(super) fn imply_function_drivers(&mut self) {
        let functions = self.desired.interface_settings.functions.iter();
        for (name, count) in functions.filter(|_| self.upheaval.is_missed) {
            let resource = Kind::Interface.id(name);
            let is_awaited = self.upheaval.awaited.iter().any(|cause| cause.resource == resource);
            let driver =
                self.snapshot.topology.interfaces.get(name).and_then(virtual_function_driver);
            let is_installed = |driver: &_| {
                self.snapshot
                    .modules
                    .modules
                    .get(driver)
                    .is_some_and(|own| own.file.get().is_some())
            };
            if let Some(driver) = driver.filter(|driver| is_awaited && is_installed(driver)) {
                let implied = Declared::implied(
                    true,
                    count.key.clone(),
                    format!("the VFs of {name} need it"),
                );
                self.desired.modules.entry(driver).or_insert(implied);
            }
        }
    }
}
