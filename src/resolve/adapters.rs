//! Which PCI functions each entry stands for, and what their changes do to interfaces and devices.

use super::Resolver;
use super::interfaces::with_properties;
use crate::catalog::Operation;
use crate::catalog::select::{Origin, PickedDevice};
use crate::model::{
    Adapter, Cause, Code, Effect, Fact, Finding, KeyPath, Kind, Node, PciAddress, Shared, Stage,
    Step, text,
};
use crate::resources::adapters::{AdapterSpec, Changes, Wanted};
use crate::resources::devices::State;

impl Resolver<'_, '_> {
    pub(super) fn resolve_physical_adapters(&mut self) -> Wanted {
        if let Some((key, Err(reason))) = self
            .spec
            .first_about_functions()
            .map(|key| (key, self.snapshot.topology.adapters.known()))
        {
            self.draft
                .add_finding(Finding::unobserved("the list of PCI functions", reason).at(key));
        }
        let wanted = self.resolve_adapters(|own| own.vf.is_none());
        self.awaits_reboot =
            wanted.after_reboot(&self.snapshot.adapters).into_iter().find_map(|own| own.link_type);
        wanted
    }

    /// Once it is known which of them come and go.
    pub(super) fn resolve_virtual_adapters(&mut self) {
        self.resolve_adapters(|own| own.vf.is_some());
        if self.snapshot.topology.adapters.get().is_some() {
            for (label, entry) in &self.spec.adapters {
                let (key, resource) =
                    (KeyPath::new("adapters").join(label), Kind::Adapter.id(label));
                // More may match later, or get a driver.
                self.defer(&key, resource.clone(), (Kind::Device, None));
                if self.selecting.adapters(label).is_empty() {
                    let blocker = |resolver: &Self| resolver.no_adapter(label, entry);
                    self.nothing_matches(
                        key.join("match"),
                        resource,
                        (Kind::Device, None),
                        entry.optional,
                        blocker,
                    );
                }
            }
        }
    }

    fn resolve_adapters(&mut self, picks: fn(&Adapter) -> bool) -> Wanted {
        let (topology, mut wanted) = (&*self.snapshot.topology, Wanted::default());
        for (label, entry) in &self.spec.adapters {
            let key = KeyPath::new("adapters").join(label);
            for address in self.selecting.adapters(label) {
                let Some(adapter) = topology.adapter(&address).filter(|own| picks(own)) else {
                    continue;
                };
                if let Some(field) = entry
                    .physical_field()
                    .filter(|_| adapter.vf.is_some() && entry.selector.is_none())
                {
                    let message = format!(
                        "{address} is a virtual function, which has no `{field}` of its own"
                    );
                    let finding = Finding::blocker(Code::SettingUnsupported, message)
                        .hint("declare it for the physical function");
                    self.draft
                        .add_finding(finding.on(Kind::Adapter.id(&address)).at(key.join(field)));
                }
                self.draft.stands_for(Kind::Adapter.id(label), Kind::Adapter.id(&address));
                let has_driver = !self.driver_changes(&address, adapter);
                self.draft.findings.extend(wanted.declare(
                    (&address, topology),
                    (&key, entry),
                    has_driver,
                ));
            }
        }
        for label in self.spec.adapters.keys() {
            for address in self.selecting.adapters(label) {
                for (other, field) in wanted.sharing(&address, &self.snapshot.adapters) {
                    let theirs = Kind::Adapter.id(other);
                    if *other < address {
                        let names = [label.as_str(), &address];
                        self.draft
                            .members
                            .extend(names.map(|own| (Kind::Adapter.id(own), theirs.clone())));
                    }
                    self.draft.shared.push(Shared {
                        own: Kind::Adapter.id(&address),
                        theirs,
                        field,
                    });
                }
            }
        }
        let mut changes = Changes::default();
        wanted.plan(&self.snapshot.adapters, topology, &mut changes);
        changes.first.iter_mut().chain(&mut changes.last).for_each(|own| self.expect_effects(own));
        self.draft.findings.extend(changes.findings.drain(..));
        self.desired.adapters.first.append(&mut changes.first);
        self.desired.adapters.last.append(&mut changes.last);
        wanted
    }

    /// Whether the plan gives the function its driver, or takes that away.
    fn driver_changes(&self, address: &PciAddress, adapter: &Adapter) -> bool {
        let (topology, planned) = (&self.snapshot.topology, &self.draft.planned);
        let is_parents = |own: &Cause| {
            adapter
                .vf
                .as_ref()
                .and_then(|vf| {
                    let mut interfaces = topology.interfaces_at(&vf.parent, &None);
                    interfaces.find(|(name, _)| own.resource == Kind::Interface.id(name))
                })
                .is_some()
        };
        let may_bring = |own: &Cause| {
            is_parents(own) || (own.resource.kind == Kind::Module && adapter.driver.is_none())
        };
        topology.interfaces_at(address, &None).any(|(name, _)| !self.stays(Kind::Interface, name))
            || planned.bringers(Kind::Device, None).iter().any(may_bring)
    }

    fn expect_effects(&mut self, step: &mut Step<Operation>) {
        let Some(key) = step.entry.clone() else { return };
        let cause = Cause {
            action: format!("changing {}", step.resource.name),
            resource: step.resource.clone(),
            key,
        };
        step.needs.push(Fact::Finished(cause.resource.clone(), Stage::Clearing));
        step.provides.push(Fact::Finished(cause.resource.clone(), Stage::Loading));
        let topology = &self.snapshot.topology;
        for effect in &step.effects {
            let objection = self
                .objection_to(effect)
                .map(|own| own.on(cause.resource.clone()).at(cause.key.clone()));
            self.draft.findings.extend(objection);
            match effect {
                Effect::Reload(address) | Effect::Eswitch(address, _) => {
                    [address]
                        .into_iter()
                        .chain(topology.vfs_of(address))
                        .for_each(|own| self.expect_remade(own, &cause));
                }
                Effect::Withdraw(kind, address, role) => {
                    for node in self.draft.planned.objects_at(*kind, address, role) {
                        self.draft.planned.expect_removal(node, &cause);
                    }
                }
                _ => {}
            }
        }
        // A parameter may turn RDMA on.
        if matches!(step.operation, Operation::Parameters(_)) && !step.operation.writes_firmware() {
            self.draft.planned.expect_arrivals(Kind::Device, &cause);
        }
    }

    /// What would fail only once the adapter has changed.
    fn objection_to(&self, effect: &Effect) -> Option<Finding> {
        let topology = &self.snapshot.topology;
        let address = match effect {
            Effect::Eswitch(address, true) if topology.adapter(address)?.is_driven_by("ice") => {
                let settings = topology
                    .interfaces_at(address, &None)
                    .find_map(|(name, _)| self.snapshot.functions.settings.get(name)?.get());
                let message = format!(
                    "VF {} of {address} is trusted, which ice does not allow in switchdev mode",
                    settings?.first_trusted()?
                );
                return Some(
                    Finding::blocker(Code::SettingUnsupported, message)
                        .hint("apply `trust: false` first"),
                );
            }
            Effect::Eswitch(address, true) if topology.adapter(address)?.is_mlx5() => address,
            Effect::LoseRoce(address) => address,
            _ => return None,
        };
        let is_there = |own: &PickedDevice| matches!(&own.origin, Origin::Present(name) if topology.devices_at(address, &None).any(|own| own.0 == name));
        let (_, key, _) = self.spec.device_entries(State::Present).find(|(label, _, entry)| {
            entry.needs_roce() && self.selecting.devices(label).objects().any(is_there)
        })?;
        let finding = Finding::blocker(
            Code::RoceUnsupported,
            format!("{key} needs RoCE, which this change takes from {address}"),
        );
        Some(finding.at(key).hint(
            "declare RoCE settings only for devices that keep RoCE, such as its virtual functions",
        ))
    }

    /// A driver re-creates the function's objects. An interface is given back what it had, unless
    /// software devices or flows are on it. A device may come back with other ports.
    pub(super) fn expect_remade(&mut self, address: &PciAddress, cause: &Cause) {
        self.desired.restarts_a_driver = true;
        if self.ignores_restarts {
            return;
        }
        let (topology, planned) = (&self.snapshot.topology, &mut self.draft.planned);
        let carries_more = |name: &str| {
            self.spec.flows.is_some()
                || topology.devices_on(name).any(|(_, own)| own.software.get().is_some())
        };
        let interfaces =
            topology.interfaces_at(address, &None).filter(|(name, _)| carries_more(name));
        let interfaces = interfaces.inspect(|(name, _)| {
            self.remade.extend(topology.with_uppers(name).into_iter().cloned())
        });
        for node in planned
            .objects_at(Kind::Device, address, &None)
            .into_iter()
            .chain(interfaces.map(|(name, _)| Node::Interface(name.clone())))
        {
            planned.expect_removal(node, cause);
        }
        planned.expect_arrivals(Kind::Device, cause);
        // Its first interface may come, or the representors of its VFs.
        if topology.interfaces_at(address, &None).next().is_none()
            || topology.vfs_of(address).next().is_some()
        {
            planned.expect_arrivals(Kind::Interface, cause);
        } else {
            // The entries that create or rename a link may themselves wait for the restart.
            planned.expect_named(Kind::Interface, cause, Some(self.spec.given_interface_names()));
        }
    }

    fn no_adapter(&self, label: &str, entry: &AdapterSpec) -> Finding {
        let network = self.snapshot.topology.known_adapters().filter(|(_, own)| own.is_network);
        let all = text::list(network.map(|(address, own)| {
            let vendor = own.vendor.map(|own| format!("vendor {own:#06x}"));
            with_properties(address, [own.driver.as_deref(), vendor.as_deref()])
        }));
        match &entry.selector {
            Some(selector) => {
                Finding::blocker(Code::NoMatch, format!("no adapter matches {{{selector}}}"))
            }
            None => {
                Finding::blocker(Code::AdapterMissing, format!("there is no adapter at {label}"))
            }
        }
        .hint(format!("add `optional: true` if this entry may match nothing. This host has {all}"))
    }
}
