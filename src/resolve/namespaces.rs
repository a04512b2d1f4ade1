//! The devices that are to go to another network namespace. What is declared of them is planned there.

use std::collections::BTreeMap;

use super::Resolver;
use crate::catalog::select::Origin;
use crate::catalog::{Operation, needs};
use crate::model::{
    Cause, Code, Declared, Device, DeviceName, Event, Fact, Finding, Key, KeyPath, Kind,
    NamespaceName, Node, PciAddress, Port, Seen, Stage, Step, Verb, text,
};
use crate::resources::devices::{Move, State};
use crate::resources::system::NetnsMode;

impl Resolver<'_, '_> {
    /// Says whether anything is to move.
    pub(super) fn resolve_namespaces(&mut self) -> bool {
        let mut homes: BTreeMap<DeviceName, Option<Declared<NamespaceName>>> = BTreeMap::new();
        for (label, key, entry) in self.spec.device_entries(State::Present) {
            let Some(home) =
                entry.namespace.clone().map(|own| Declared::new(own, key.join("namespace")))
            else {
                continue;
            };
            let picks = self.selecting.devices(label).members;
            let may_come = self.awaits_reboot.is_none()
                && (entry.optional != Some(true)
                    || !self.draft.planned.bringers(Kind::Device, None).is_empty());
            let is_unseen = matches!(self.snapshot.namespace(&home.value), Seen::Unknown(_));
            if !picks.is_empty() || may_come || is_unseen {
                let objection = self.objection_to_namespace(&home.value);
                self.draft.findings.extend(
                    objection.map(|own| own.on(Kind::Device.id(label)).at(home.key.clone())),
                );
            }
            for (own, _) in picks {
                let Origin::Present(name) = own.origin else { continue };
                self.draft.stands_for(Kind::Device.id(label), Kind::Device.id(&name));
                let resource = Kind::Device.id(&name);
                self.draft.findings.extend(home.clone().claim(
                    homes.entry(name).or_default(),
                    "namespace",
                    resource,
                ));
            }
        }
        let topology = &self.snapshot.topology;
        for (name, home) in homes.iter().filter_map(|(name, own)| Some((name, own.as_ref()?))) {
            topology
                .devices
                .get(name)
                .into_iter()
                .for_each(|device| self.resolve_move((name, device), home, true));
        }
        // A device may have gone ahead of its interface.
        for (namespace, name, key) in self.claimed.iter() {
            let inside = self
                .snapshot
                .namespace(namespace)
                .ok()
                .and_then(|own| own.topology.devices.get(name));
            let home = Declared::new(namespace.clone(), key.join("namespace"));
            inside.into_iter().for_each(|device| self.resolve_move((name, device), &home, false));
        }
        !homes.is_empty() || !self.claimed.is_empty()
    }

    /// The finding for an entry that may match in a namespace which could not be read.
    pub(super) fn out_of_sight(&self, entry: &KeyPath) -> Option<Finding> {
        self.snapshot.topology.known_adapters().find(|(_, own)| own.is_elsewhere)?;
        self.namespaces.iter().find_map(|name| match self.snapshot.namespace(name) {
            Seen::Unknown(reason) => Some(Finding::unobserved(
                format!("whether {entry} matches in the namespace {name}"),
                &reason,
            )),
            _ => None,
        })
    }

    fn objection_to_namespace(&self, name: &NamespaceName) -> Option<Finding> {
        let is_declared =
            needs::netns_mode(self.spec).is_some_and(|own| own.value == NetnsMode::Exclusive);
        let is_shared = self.snapshot.system.netns.mode == Seen::Is(NetnsMode::Shared);
        match self.snapshot.namespace(name) {
            Seen::Unknown(reason) => {
                Some(Finding::unobserved(format!("the network namespace {name}"), &reason))
            }
            Seen::Absent => Some(
                Finding::blocker(
                    Code::NamespaceMissing,
                    format!("there is no network namespace {name}"),
                )
                .hint(format!(
                    "make it with `ip netns add {name}`; `--wait` and `watch` wait for it"
                )),
            ),
            Seen::Is(own) if own.identity.shares_namespace(&self.snapshot.identity) => Some(
                Finding::blocker(
                    Code::NamespaceUnsupported,
                    format!("{name} is the namespace that rdmactl runs in"),
                )
                .hint("leave `namespace` out"),
            ),
            // Where it is declared, that setting has said what keeps it from changing.
            Seen::Is(_) => (is_shared && !is_declared).then(|| {
                Finding::blocker(
                    Code::NamespaceUnsupported,
                    "every namespace sees every RDMA device, as the netns mode is shared",
                )
                .hint("declare `system: {netns-mode: exclusive}`")
            }),
        }
    }

    fn resolve_move(
        &mut self,
        (name, device): (&DeviceName, &Device),
        home: &Declared<NamespaceName>,
        is_here: bool,
    ) {
        let (resource, namespace) = (Kind::Device.id(name), &home.value);
        let refusal = |(why, hint): (String, &str)| {
            let finding = Finding::blocker(
                Code::NamespaceUnsupported,
                format!("{name} cannot move, as {why}"),
            );
            finding.on(resource.clone()).at(home.key.clone()).hint(hint)
        };
        let Some(address) = device.pci.as_ref().and_then(|own| own.parse::<PciAddress>().ok())
        else {
            return self.draft.add_finding(refusal((
                "it does not belong to a PCI function".to_owned(),
                "narrow the `match`",
            )));
        };
        let topology = &self.snapshot.topology;
        let interfaces =
            Vec::from_iter(topology.interfaces_at(&address, &device.role).map(|(name, _)| name));
        let is_away = device.role.is_none()
            && topology.adapter(&address).is_some_and(|own| own.has_interface_elsewhere);
        if let Seen::Is(inside) = self.snapshot.namespace(namespace)
            && is_away
            && inside.topology.interfaces_at(&address, &None).next().is_none()
        {
            let message = format!(
                "the interface of {name} is neither in the namespace {namespace} nor on the host"
            );
            let finding = Finding::unmet(Code::InterfaceMissing, message)
                .hint(format!("it is in another namespace; move it back with `ip -n OTHER link set NAME netns {namespace}`"));
            self.draft.add_finding(finding.on(resource.clone()).at(home.key.clone()));
        }
        if !is_here && !interfaces.iter().any(|own| self.stays(Kind::Interface, own)) {
            return;
        }
        // Until they have moved, nothing that is meant for the namespace is given to them here.
        let cause = Cause {
            action: format!("moving {name} to {namespace}"),
            resource: resource.clone(),
            key: home.key.clone(),
        };
        for kind in [Kind::Device, Kind::Interface] {
            for node in self.draft.planned.objects_at(kind, &address, &device.role) {
                self.draft.planned.expect_removal(node, &cause);
            }
            self.draft.planned.expect_arrivals(kind, &cause);
        }
        let entangled = interfaces.iter().find_map(|&own| {
            let mut others = Vec::new();
            if device.ports.values().any(Port::is_ethernet) {
                let lost =
                    self.draft.planned.dependents(&Node::Interface(own.clone()), Event::Removed);
                others.extend(lost.into_iter().filter_map(|lost| match lost {
                    (Node::Interface(upper), Event::Removed) => Some(upper),
                    _ => None,
                }));
            }
            others.extend(topology.interfaces.get(own)?.master.clone());
            (!others.is_empty()).then(|| {
                (format!("{} would lose {own}", text::list(others)), "delete those links first")
            })
        });
        let switchdev = device
            .switchdev
            .then(|| ("it is in switchdev mode".to_owned(), "move one of its virtual functions"));
        if let Some(objection) = entangled.or(switchdev) {
            return self.draft.add_finding(refusal(objection));
        }
        if self.snapshot.namespace(namespace).get().is_none()
            || self.snapshot.system.netns.mode == Seen::Is(NetnsMode::Shared)
        {
            return;
        }
        let operation = Move {
            address: address.clone(),
            role: device.role.clone(),
            device: is_here,
            interfaces: !interfaces.is_empty(),
            to: Some(namespace.clone()),
            former_name: None,
        };
        let mut step = Step::new(Verb::Update, resource.clone(), operation.clone())
            .undo(Operation::from(operation.back(&interfaces)).inside(namespace))
            .entry(&home.key)
            .needs(Fact::Finished(resource, Stage::Clearing))
            .in_turn_on(
                topology
                    .adapter(&address)
                    .and_then(|own| Some(own.vf.clone()?.parent))
                    .or(Some(address.clone())),
            );
        step.after.extend(interfaces.iter().map(|&own| Key::Link(own.clone())));
        self.desired.moves.push(match (is_here, text::list(&interfaces)) {
            (true, _) if interfaces.is_empty() => step.change("namespace", (), namespace),
            (true, names) => step.change("namespace", (), namespace).note(format!("with {names}")),
            (false, names) => step.change(&format!("namespace of {names}"), (), namespace),
        });
    }
}

/// The devices that are in their namespaces already, each with the key of its entry.
pub type Claimed = [(NamespaceName, DeviceName, KeyPath)];
