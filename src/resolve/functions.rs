//! Virtual functions, with which interfaces and devices come and go.

use std::collections::BTreeMap;

use super::Resolver;
use crate::model::{
    Cause, Code, Declared, Finding, InterfaceName, KeyPath, Kind, LinkLayer, ModuleName, Node, Seen,
};
use crate::resources::adapters::{self, Eswitch};
use crate::resources::interfaces::sriov::{WantedFunctions, virtual_function_driver};
use crate::resources::interfaces::{InterfaceSpec, State};

/// An entry with `sriov`, and the index of one of its interfaces.
type Asker<'a> = (KeyPath, &'a InterfaceSpec, Option<usize>);

impl<'a> Resolver<'a, '_> {
    pub(super) fn resolve_functions(&mut self, adapters: &adapters::Wanted) {
        for (name, askers) in self.with_sriov() {
            let (resource, mut wanted) = (Kind::Interface.id(name), WantedFunctions::default());
            for (key, entry, _) in &askers {
                let count = entry
                    .sriov
                    .as_ref()
                    .and_then(|own| own.vfs)
                    .map(|own| Declared::new(own, key.join("sriov").join("vfs")));
                self.draft.findings.extend(count.and_then(|own| {
                    own.claim(&mut wanted.count, "number of VFs", resource.clone())
                }));
                let state =
                    entry.state.map(|own| own == State::Up).or(entry.has_routing().then_some(true));
                wanted.is_up = wanted.is_up.or(state);
            }
            let address = self
                .snapshot
                .topology
                .interfaces
                .get(name)
                .and_then(|own| own.pci.as_deref())
                .unwrap_or_default();
            if let Some(finding) = wanted
                .count
                .as_ref()
                .and_then(|own| self.firmware_limit(name, address, own, adapters))
            {
                self.draft.add_finding(finding.on(resource));
                continue;
            }
            wanted.is_switchdev = adapters.eswitch(address).map(|own| own == Eswitch::Switchdev);
            self.declare_values(name, &askers, &mut wanted);
            self.expect_functions(name, &wanted);
            self.desired.functions.insert(name.clone(), wanted);
        }
        self.draft.findings.extend(WantedFunctions::duplicate(&self.desired.functions));
    }

    /// Those for which entries declare `sriov`. Of several on one function, only the first.
    fn with_sriov(&mut self) -> Vec<(&'a InterfaceName, Vec<Asker<'a>>)> {
        let (topology, observed) = (&self.snapshot.topology, &self.snapshot.functions);
        let mut all: BTreeMap<&str, (_, Vec<_>)> = BTreeMap::new();
        // A step of its adapter gives it back at once, and the eswitch mode must follow the VFs.
        let stays = |resolver: &Self, name: &InterfaceName| {
            let remover = resolver.draft.planned.remover(Kind::Interface, name);
            remover.is_none_or(|own| {
                own.resource.kind == Kind::Adapter && resolver.remade.contains(name)
            })
        };
        for (label, key, entry) in self.spec.interface_entries() {
            let Some(sriov) =
                entry.sriov.as_ref().filter(|own| own.vfs.is_some() || own.has_settings())
            else {
                continue;
            };
            // Its interface may itself be still to come, as IPoIB's is.
            let picks = self.selecting.interfaces(label).members;
            let selected = Vec::from_iter(picks.iter().filter_map(|(own, index)| {
                Some((topology.interfaces.get_key_value(own)?, *index))
            }));
            if sriov.vfs > Some(0) && !selected.iter().any(|((name, _), _)| stays(self, name)) {
                for cause in self.draft.planned.bringers(Kind::Interface, None) {
                    self.draft.planned.expect_arrivals(Kind::Device, &cause);
                }
            }
            for ((name, own), index) in selected {
                // A match that picks an adapter picks its virtual functions and their representors too.
                let is_physical = !observed.virtual_functions.contains(name) && own.role.is_none();
                if !stays(self, name) || !(entry.selector.is_none() || is_physical) {
                    continue;
                }
                if let Some(role) = &own.role {
                    let finding = Finding::blocker(
                        Code::SriovUnsupported,
                        format!("{name} is {role}, which has no SR-IOV"),
                    );
                    let finding =
                        finding.hint("declare `sriov` for the physical function's own interface");
                    self.draft
                        .add_finding(finding.on(Kind::Interface.id(name)).at(key.join("sriov")));
                    continue;
                }
                all.entry(own.pci.as_deref().unwrap_or(name))
                    .or_insert((name, Vec::new()))
                    .1
                    .push((key.clone(), entry, index));
            }
        }
        all.into_values().collect()
    }

    /// The finding for a number that the firmware does not allow now, or will not after a reboot.
    fn firmware_limit(
        &mut self,
        name: &InterfaceName,
        address: &str,
        count: &Declared<u16>,
        adapters: &adapters::Wanted,
    ) -> Option<Finding> {
        let is_its_card =
            |own: &adapters::firmware::AfterReboot| address.starts_with(own.card.card());
        let after = adapters.after_reboot(&self.snapshot.adapters).into_iter().find(is_its_card)?;
        let most = after.most_vfs?;
        if most.value < count.value {
            let message = format!(
                "{name} is to have {} virtual functions, but its firmware settings allow {}",
                count.value, most.value
            );
            let finding =
                Finding::blocker(Code::Conflict, message).at(count.key.clone()).at(most.key);
            return Some(finding.hint("raise NUM_OF_VFS and turn SRIOV_EN on, or declare fewer"));
        }
        let is_too_many = match self.snapshot.functions.sriov.get(name)? {
            Seen::Is(found) => !found.can_have(count.value),
            found => *found == Seen::Absent && count.value > 0,
        };
        if !(is_too_many && after.changes_vfs) {
            return None;
        }
        self.awaits_reboot = Some(most.key);
        Some(self.after_reboot(&count.key)?.at(count.key.clone()))
    }

    fn declare_values(
        &mut self,
        name: &InterfaceName,
        askers: &[Asker<'_>],
        wanted: &mut WantedFunctions,
    ) {
        let resource = Kind::Interface.id(name);
        let found = self.snapshot.functions.sriov.get(name).and_then(Seen::get);
        let count = wanted
            .count
            .as_ref()
            .map(|own| own.value)
            .or(found.map(|own| own.enabled))
            .unwrap_or(0);
        // The planner refuses a number that it cannot have.
        if wanted.count.is_some() && !found.is_some_and(|own| own.can_have(count)) {
            return;
        }
        for (key, sriov, index) in askers
            .iter()
            .filter_map(|(key, own, index)| Some((key.join("sriov"), own.sriov.as_ref()?, *index)))
        {
            if let Some(number) = sriov.functions.keys().find(|&&own| own >= count) {
                let finding = Finding::blocker(
                    Code::VfMissing,
                    format!("{name} has no VF {number}, as it has {count}"),
                );
                let finding = finding.on(resource.clone()).at(key.join("functions").join(number));
                self.draft.add_finding(
                    finding.hint(format!("declare `vfs: {}` or more", u32::from(*number) + 1)),
                );
            }
            let mut declare = |number| {
                for value in sriov.values(number, index, &key)? {
                    let field = format!("{} of VF {number}", value.value.field());
                    let slot = wanted
                        .values
                        .entry(number)
                        .or_default()
                        .entry(value.value.field())
                        .or_default();
                    value.claim(slot, &field, resource.clone()).map_or(Ok(()), Err)?;
                }
                Ok::<_, Finding>(())
            };
            self.draft.findings.extend(
                (0..count).try_for_each(&mut declare).err().map(|own| own.on(resource.clone())),
            );
        }
    }

    fn expect_functions(&mut self, name: &InterfaceName, wanted: &WantedFunctions) {
        let (topology, observed) = (&self.snapshot.topology, &self.snapshot.functions);
        let (Some(found), Some(interface)) =
            (observed.sriov.get(name).and_then(Seen::get), topology.interfaces.get(name))
        else {
            return;
        };
        let cause = |key: &KeyPath| Cause {
            action: format!("changing the VFs of {name}"),
            resource: Kind::Interface.id(name),
            key: key.clone(),
        };
        if let Some(count) = wanted
            .count
            .as_ref()
            .filter(|own| own.value != found.enabled && found.can_have(own.value))
        {
            let cause = cause(&count.key);
            self.draft.planned.expect_removal(Node::Functions(name.clone()), &cause);
            if count.value > 0 {
                for kind in [Kind::Interface, Kind::Device] {
                    self.draft.planned.expect_arrivals(kind, &cause);
                }
            }
            return;
        }
        for (number, differences) in
            wanted.differences(name, interface, observed).unwrap_or_default()
        {
            let address = found.drivers.keys().nth(number.into()).and_then(|own| own.parse().ok());
            if let Some(((first, _), address)) =
                differences.iter().find(|(own, _)| own.value.is_address()).zip(address)
            {
                self.expect_remade(&address, &cause(&first.key));
            }
        }
    }

    /// On InfiniBand, only IPoIB's interface leads to the virtual functions.
    pub(super) fn imply_ipoib(&mut self) {
        let (topology, module) = (&self.snapshot.topology, ModuleName::ipoib());
        let lacks_it = self
            .snapshot
            .modules
            .modules
            .get(&module)
            .is_some_and(|own| own.presence == Seen::Absent && own.file.get().is_some());
        let ports = topology.ports().filter(|(_, device, _, port)| {
            device.is_physical() && port.link_layer == Seen::Is(LinkLayer::Infiniband)
        });
        let adapters = Vec::from_iter(ports.map(|(_, device, ..)| device));
        for (label, key, entry) in self
            .spec
            .interface_entries()
            .filter(|(.., own)| own.sriov.is_some() && lacks_it && !adapters.is_empty())
        {
            let may_be_ipoib =
                entry.selector.as_ref().map_or(label.starts_with("ib"), |selector| {
                    adapters.iter().any(|own| {
                        selector.allows_hardware(own.pci.as_deref(), own.driver.as_deref())
                    })
                });
            if may_be_ipoib && self.selecting.interfaces(label).members.is_empty() {
                let implied = Declared::implied(
                    true,
                    key.join("sriov"),
                    "`sriov` on InfiniBand needs it".to_owned(),
                );
                self.desired.modules.entry(module.clone()).or_insert(implied);
            }
        }
    }

    /// Without udev nothing loads the driver of new virtual functions, so an entry that waits for
    /// their interfaces implies it.
    pub(super) fn imply_function_drivers(&mut self) {
        if !self.awaits_a_match {
            return;
        }
        for (name, count) in self
            .desired
            .functions
            .iter()
            .filter_map(|(name, own)| Some((name, own.count.as_ref()?)))
        {
            let resource = Kind::Interface.id(name);
            let is_awaited = self.draft.planned.awaits(&resource, Kind::Interface);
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
