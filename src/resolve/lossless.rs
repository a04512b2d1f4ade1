//! What `lossless` and `ecn` of a device need of its ports and of the interfaces under it.

use super::Resolver;
use crate::model::{
    Code, Declared, DeviceName, Finding, InterfaceName, KeyPath, Kind, ModuleName, Seen, Target,
};
use crate::resources::devices::Marking;
use crate::settings::list::dcb::{Dcb, Scheduling, Share};
use crate::settings::list::ecn::Ecn;
use crate::settings::list::pause::Pause;
use crate::settings::list::roce::{Roce, RoceMode};
use crate::settings::list::traffic_class::TrafficClass;
use crate::settings::{
    AtMost, Definition, Driver, NumberOr, Object, Priorities, Priority, Setting, Subject,
};

/// The `lossless` of one device.
struct Intent<'a> {
    name: &'a DeviceName,
    marking: Marking,
    cause: Declared<String>,
}

impl<'a> Resolver<'a, '_> {
    pub(super) fn resolve_ecn(
        &mut self,
        name: &DeviceName,
        object: &Object<'a>,
        ecn: &Ecn,
        key: &KeyPath,
    ) {
        let Some(all) = self.physical_interfaces(name, object, &key.join("ecn")) else { return };
        let able = self.with_ecn(&all);
        let entry = (key.clone(), Vec::from_iter(Definition::with_value(ecn)));
        for interface in if able.is_empty() { &all } else { &able } {
            let (target, object) = self.interface_target(interface);
            self.draft.findings.extend(self.desired.settings.declare(&target, &object, &entry));
        }
    }

    /// All that the config declares must have been added.
    pub(super) fn resolve_lossless(
        &mut self,
        name: &DeviceName,
        object: &Object<'a>,
        marking: Declared<Marking>,
    ) {
        let what = format!("`lossless` of {name}");
        let cause =
            Declared::implied(what.clone(), marking.key.clone(), format!("{what} needs it"));
        let intent = Intent { name, marking: marking.value, cause };
        let Some(interfaces) = self.physical_interfaces(name, object, &marking.key) else { return };
        let whole = Target::Device(name.clone());
        let is_software =
            object.subject(&whole).device.is_some_and(|own| own.software.get().is_some());
        for number in roce_ports(name, object) {
            self.imply_tos(&intent, &Target::Port(name.clone(), number), object);
        }
        if let Some(module) = Roce::MODULE.map(ModuleName::known) {
            self.draft.relies(whole.resource(), Kind::Module.id(&module));
            self.desired.modules.entry(module).or_insert(intent.cause.clone().map(|_| true));
        }
        for interface in &interfaces {
            self.imply_flow_control(&intent, interface, is_software);
        }
        let able = self.with_ecn(&interfaces);
        if able.is_empty() {
            let message =
                format!("{name} has no ECN settings, so its congestion control stays as it is");
            self.tell(&intent, Finding::warning(Code::EcnUnavailable, message).hint(Ecn::WHERE));
        }
        for interface in &able {
            self.imply_ecn(&intent, interface);
        }
        self.desired.lossless.insert(name.clone(), marking);
    }

    fn imply_tos(&mut self, intent: &Intent<'_>, port: &Target, object: &Object<'a>) {
        let tos = intent.marking.tos();
        let live = |key| match object {
            Object::Device(present, _) => self.snapshot.readings.get(&port.on_device(present), key),
            _ => Seen::Absent,
        };
        // RoCE v1 has no IP header, and so no DSCP.
        let is_v1 = self.desired.settings.value::<Roce>(port).is_some_and(|own| own.mode.is_some())
            || live(Roce::KEY).get().is_some_and(|own| own.value["mode"] == "v1");
        let has_class = live(TrafficClass::KEY) != Seen::Absent;
        self.need(
            intent,
            (port, object),
            &Roce { mode: is_v1.then_some(RoceMode::V2), tos: Some(tos) },
        );
        match has_class {
            true => self.need(intent, (port, object), &TrafficClass(NumberOr::Number(tos.into()))),
            false => self.note(
                intent,
                format!("the driver of {} cannot force a ToS, so programs that do not use rdma_cm must set ToS {tos} themselves", intent.name),
            ),
        }
    }

    fn imply_flow_control(
        &mut self,
        intent: &Intent<'_>,
        interface: &InterfaceName,
        is_software: bool,
    ) {
        let (target, object) = self.interface_target(interface);
        let live = self.snapshot.readings.typed::<Dcb>(&target);
        if matches!(live, Seen::Absent | Seen::Is(Dcb { pfc: None, .. })) {
            let message = format!(
                "the driver of {interface} has no PFC, so {} can lose packets",
                intent.name
            );
            return self.tell(intent, match is_software {
                true => Finding::warning(Code::PfcUnavailable, message).hint("only the ToS is set"),
                false => Finding::blocker(Code::PfcUnavailable, message).hint(format!(
                    "for a virtual function, make its physical function lossless, and declare `roce: {{tos: {}}}` here",
                    intent.marking.tos()
                )),
            });
        }
        let declared = self.desired.settings.value::<Dcb>(&target).unwrap_or_default();
        let mut dcb = intent.marking.dcb();
        dcb.pfc = declared.pfc.filter(|own| own.0.contains(&intent.marking.priority)).or(dcb.pfc);
        let driver = object.subject(&target).driver();
        let needs_classes = live
            .get()
            .zip(dcb.pfc.as_ref())
            .is_some_and(|(live, pfc)| live.needs_classes(pfc, driver));
        if needs_classes && declared.ets.is_empty() && declared.classes.is_empty() {
            add_classes(intent.marking, driver, &mut dcb);
        }
        self.need(intent, (&target, &object), &dcb);
        match self.snapshot.readings.get(&target, Pause::KEY) {
            Seen::Absent => self
                .note(intent, format!("the driver of {interface} has no global pause to turn off")),
            _ => self.need(intent, (&target, &object), &Pause::OFF),
        }
    }

    fn imply_ecn(&mut self, intent: &Intent<'_>, interface: &InterfaceName) {
        let (target, object) = self.interface_target(interface);
        let live = self.snapshot.readings.typed::<Ecn>(&target).ok().unwrap_or_default();
        let declared = self.desired.settings.value::<Ecn>(&target).unwrap_or_default();
        // Other priorities keep their ECN.
        let with_ours = |declared: Option<&Priorities>, live: Option<Priorities>| {
            let mut all = declared.cloned().or(live)?;
            all.0.insert(intent.marking.priority);
            Some(all)
        };
        if live.priorities.is_none() && declared.priorities.is_none() {
            self.note(
                intent,
                format!(
                    "rdmactl cannot choose the ECN priorities of {}; by default its firmware enables ECN on all",
                    intent.name
                ),
            );
        }
        let notifying = declared.notifying_priorities.as_ref();
        let ecn = Ecn {
            priorities: with_ours(declared.priorities.as_ref(), live.priorities),
            notifying_priorities: with_ours(
                notifying,
                live.notifying_priorities.filter(|_| declared.priorities.is_none()),
            ),
            cnp_dscp: Some(intent.marking.cnp_dscp),
            cnp_priority: Some(intent.marking.cnp_priority),
            cnp_keeps_priority: Some(false),
        };
        self.need(intent, (&target, &object), &ecn);
    }

    /// Those under the device's RoCE ports. None, with a finding, if there are none.
    fn physical_interfaces(
        &mut self,
        name: &DeviceName,
        object: &Object<'a>,
        key: &KeyPath,
    ) -> Option<Vec<InterfaceName>> {
        let (topology, whole) = (&self.snapshot.topology, Target::Device(name.clone()));
        let (device, numbers) = (object.subject(&whole).device?, roce_ports(name, object));
        let ports = numbers.iter().filter_map(|number| device.ports.get(number));
        let mut all = match device.parent.get() {
            Some(parent) if !numbers.is_empty() => topology.physical_under(parent),
            _ => ports.flat_map(|port| topology.physical_of(device, port)).collect(),
        };
        all.dedup();
        all.iter().for_each(|own| self.draft.relies(whole.resource(), Kind::Interface.id(own)));
        let field = key.keys().last().unwrap_or_default();
        let finding = match (numbers.is_empty(), all.is_empty()) {
            (true, _) => Finding::blocker(Code::RoceUnsupported, format!("{name} has no RoCE port"))
                .hint(format!("`{field}` is not for InfiniBand, iWARP, EFA or a switchdev uplink; narrow the entry")),
            (_, true) => Finding::blocker(Code::InterfaceMissing, format!("{name} has no physical interface here"))
                .hint("it may be in another network namespace, or its bond may have no member"),
            _ => return Some(all.into_iter().cloned().collect()),
        };
        self.draft.add_finding(finding.on(whole.resource()).at(key.clone()));
        None
    }

    /// In a bond, the inbox mlx5 driver has ECN settings only for the first port.
    fn with_ecn(&self, interfaces: &[InterfaceName]) -> Vec<InterfaceName> {
        let reading = |name: &InterfaceName| {
            self.snapshot.readings.get(&Target::Interface(name.clone()), Ecn::KEY)
        };
        interfaces.iter().filter(|name| reading(name) != Seen::Absent).cloned().collect()
    }

    fn interface_target(&self, name: &InterfaceName) -> (Target, Object<'a>) {
        (
            Target::Interface(name.clone()),
            Object::Interface(self.snapshot.topology.interfaces.get(name)),
        )
    }

    fn need<S: Setting>(&mut self, intent: &Intent<'_>, of: (&Target, &Object<'a>), value: &S) {
        self.draft.findings.extend(self.desired.settings.imply(of, value, &intent.cause));
    }

    fn note(&mut self, intent: &Intent<'_>, note: String) {
        self.desired
            .settings
            .notes
            .extend(intent.cause.reason.clone().map(|reason| (reason, note)));
    }

    fn tell(&mut self, intent: &Intent<'_>, finding: Finding) {
        self.draft
            .add_finding(finding.on(Kind::Device.id(intent.name)).at(intent.cause.key.clone()));
    }
}

fn roce_ports(name: &DeviceName, object: &Object<'_>) -> Vec<u32> {
    let whole = Target::Device(name.clone());
    let subject = object.subject(&whole);
    let is_roce = |&number: &u32| {
        Roce::obstacle(Subject { target: &Target::Port(name.clone(), number), ..subject }).is_none()
    };
    subject.device.into_iter().flat_map(|own| own.ports.keys().copied()).filter(is_roce).collect()
}

/// RoCE and all other traffic share the link evenly, and CNPs go first.
fn add_classes(marking: Marking, driver: Driver, dcb: &mut Dcb) {
    let (half, strict) = (Share::Number(50), Share::Word(Scheduling::Strict));
    // On ice each priority has a class of its own.
    if driver == Driver::Ice {
        let other = AtMost(u8::from(marking.priority.0 == 0));
        dcb.ets = [(marking.cnp_priority, strict), (other, half), (marking.priority, half)].into();
        return;
    }
    let has_pfc = |priority| dcb.pfc.as_ref().is_some_and(|own| own.0.contains(&priority));
    let class = |priority| {
        if has_pfc(priority) { 1 } else { 2 * u8::from(priority == marking.cnp_priority) }
    };
    dcb.classes = Priority::all().map(|own| (own, AtMost(class(own)))).collect();
    dcb.ets = Priority::all().map(|own| (own, if own.0 < 2 { half } else { strict })).collect();
}
