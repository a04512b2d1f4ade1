//! Planning a device's settings, also for one that does not exist yet or is made anew.

use super::observe::Settings;
use super::wanted::{WantedDevice, WantedPort, gather};
use super::{Observed, Operation, Roce, RoceMode};
use crate::model::{
    Code, Context, DeviceName, Draft, Fact, Finding, KeyPath, Kind, ModuleName, Seen, SoftwareType,
    Step, Verb,
};
use crate::resources::common::declared::Declared;
use crate::resources::devices;

pub fn plan<Op: From<Operation>>(
    wanted: &devices::Wanted<'_>,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let mut devices = gather(wanted, context.topology, &mut draft.findings);
    for (present, deletion) in &wanted.deletions {
        if let (Some(name), Some(key), Some(former)) =
            (&deletion.returns_as, &deletion.key, observed.get(present))
        {
            carry_over(former, key, devices.entry(name).or_default());
        }
    }
    let unobserved = Settings::default();
    for (name, device) in &devices {
        let staying = device.present.filter(|(name, _)| !wanted.deletions.contains_key(*name));
        let live = staying.map(|(name, _)| observed.get(name).unwrap_or(&unobserved));
        let planner = Planner { name, device, live };
        device.ports.iter().for_each(|(&number, port)| planner.roce(number, port, draft));
        device.adaptive_moderation.iter().for_each(|wanted| planner.moderation(wanted, draft));
    }
}

/// A device that is made anew keeps the settings that the config says nothing about.
fn carry_over(former: &Settings, key: &KeyPath, device: &mut WantedDevice<'_>) {
    for (&number, roce) in &former.roce {
        let Some(chosen) = roce.get().map(|roce| roce.unlike(Roce::INITIAL)) else { continue };
        let port = device.ports.entry(number).or_default();
        port.tos = port.tos.take().or(chosen.tos.map(|tos| Declared::new(tos, key.clone())));
    }
    if former.adaptive_moderation == Seen::Is(true) {
        let reason = "it had that before".to_owned();
        device.adaptive_moderation.get_or_insert(Declared::implied(true, key.clone(), reason));
    }
}

/// What gives a device its settings again, once it or rdma_cm is back.
pub fn restoration(name: &DeviceName, observed: &Observed) -> Vec<Operation> {
    let Some(former) = observed.get(name) else { return Vec::new() };
    let roce = former.roce.iter().filter_map(|(&port, roce)| {
        let values = Some(roce.get()?.unlike(Roce::INITIAL)).filter(|values| !values.is_empty())?;
        Some(Operation::SetRoce { device: name.clone(), port, values })
    });
    let moderation = (former.adaptive_moderation == Seen::Is(true))
        .then(|| Operation::SetModeration { device: name.clone(), adaptive: true });
    roce.chain(moderation).collect()
}

struct Planner<'a> {
    name: &'a DeviceName,
    device: &'a WantedDevice<'a>,
    /// None for a device that the plan makes.
    live: Option<&'a Settings>,
}

impl Planner<'_> {
    fn step<Op: From<Operation>>(&self, operation: Operation, key: &KeyPath) -> Step<Op> {
        let resource = Kind::Device.id(self.name);
        Step::new(Verb::Update, resource.clone(), operation)
            .entry(key)
            .needs(Fact::Exists(resource))
    }

    fn find<Op>(&self, finding: Finding, key: &KeyPath, draft: &mut Draft<Op>) {
        draft.add_finding(finding.on(Kind::Device.id(self.name)).at(key.clone()));
    }

    fn roce<Op: From<Operation>>(&self, port: u32, wanted: &WantedPort, draft: &mut Draft<Op>) {
        let (name, Some(key)) = (self.name, wanted.key()) else { return };
        if let Some(mode) = wanted.mode.as_ref().filter(|mode| mode.value == RoceMode::V1)
            && self.device.software == Some(SoftwareType::Rxe)
        {
            let message = format!("{name} is Soft-RoCE, which speaks only RoCE v2");
            let finding =
                Finding::blocker(Code::RoceUnsupported, message).hint("declare `mode: v2`");
            return self.find(finding, &mode.key, draft);
        }
        let found = self.live.map(|live| live.roce.get(&port).cloned().unwrap_or_default());
        let before = match found {
            Some(Seen::Is(before)) => before,
            Some(Seen::Unknown(reason)) => {
                let what = format!("the RoCE mode and ToS of {name} port {port}");
                return self.find(Finding::unobserved(what, &reason), key, draft);
            }
            // An adapter that lacks v2 starts with v1.
            Some(Seen::Absent) if self.device.software.is_none() => {
                Roce { mode: None, ..Roce::INITIAL }
            }
            Some(Seen::Absent) | None => Roce::INITIAL,
        };
        let values = wanted.values().unlike(before);
        if values.is_empty() {
            return;
        }
        let set = |values| Operation::SetRoce { device: name.clone(), port, values };
        let former = Roce { mode: values.mode.and(before.mode), tos: values.tos.and(before.tos) };
        let mut step = self.step(set(values), key).needs(Fact::Loaded(ModuleName::rdma_cm()));
        step.undo.extend((!former.is_empty()).then(|| set(former).into()));
        let has_one_port = self.device.present.is_none_or(|(_, device)| device.ports.len() < 2);
        let prefix = if has_one_port { String::new() } else { format!("ports.{port}.") };
        if values.mode.is_some() {
            step = step.change(&format!("{prefix}roce.mode"), before.mode, values.mode);
        }
        if values.tos.is_some() {
            step = step.change(&format!("{prefix}roce.tos"), before.tos, values.tos);
        }
        draft.step(step);
    }

    fn moderation<Op: From<Operation>>(&self, wanted: &Declared<bool>, draft: &mut Draft<Op>) {
        let name = self.name;
        if let Some(software) =
            self.device.software.filter(|_| wanted.value && wanted.reason.is_none())
        {
            let message = format!("{name} accepts adaptive moderation, but {software} ignores it");
            let finding = Finding::warning(Code::ModerationIgnored, message)
                .hint("only hardware moderates completions; on a software device, set `coalesce` on its interface");
            self.find(finding, &wanted.key, draft);
        }
        match self.live.map_or(Ok(&false), |live| live.adaptive_moderation.known()) {
            Ok(&before) if before == wanted.value => {}
            Ok(&before) => {
                let set = |adaptive| Operation::SetModeration { device: name.clone(), adaptive };
                let step = self.step(set(wanted.value), &wanted.key).undo(set(before));
                let step = step.change("adaptive-moderation", before, wanted.value);
                draft.step(step.reason(wanted.reason.clone()));
            }
            Err(reason) => {
                let what = format!("the adaptive moderation of {name}");
                self.find(Finding::unobserved(what, reason), &wanted.key, draft);
            }
        }
    }
}
