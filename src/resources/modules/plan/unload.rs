//! Unloading a module, and what goes with it.

use super::Planner;
use crate::model::{Code, Draft, Fact, Finding, Kind, Slot, SoftwareType, Stage, Step, Verb, text};
use crate::resources::modules::{Module, Operation};

impl Planner<'_> {
    pub(super) fn unload<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        let (name, topology) = (self.name, self.context.topology);
        let mut step = self.unloading(Verb::Delete, module).change("state", "present", "absent");
        let software = SoftwareType::ALL.into_iter().find(|software| software.module() == *name);
        let own = topology
            .devices
            .iter()
            .filter(|(_, device)| software.is_some() && device.software.get() == software.as_ref());
        step.needs.extend(own.map(|(device, _)| Fact::Free(Slot::Name(device.clone()))));

        let staying: Vec<_> =
            module.holders.iter().filter(|holder| self.declared_absent(holder).is_none()).collect();
        if !staying.is_empty() {
            let finding = Finding::blocker(
                Code::ModuleInUse,
                format!("{name} cannot be unloaded while it is used by {}", text::list(staying)),
            );
            draft.add_finding(self.place(finding.hint("declare those modules absent too")));
        } else if software.is_none() && module.is_held() {
            let finding = Finding::blocker(
                Code::ModuleInUse,
                format!("{name} cannot be unloaded while processes or mounts hold it"),
            );
            draft.add_finding(self.place(
                finding.hint("stop what uses it; the plan names the users of RDMA devices"),
            ));
        }
        draft.step(step);
    }

    /// Undoing it gives the module the parameters that it has now.
    pub(super) fn unloading<Op: From<Operation>>(&self, verb: Verb, module: &Module) -> Step<Op> {
        let name = self.name;
        let stage = |module, stage| Fact::Finished(Kind::Module.id(module), stage);
        let (parameters, kept) = module.live_values().into_iter().partition(|(parameter, _)| {
            module.given.contains_key(parameter) || self.declared().any(|(own, _)| own == parameter)
        });
        let owner = Some(self.context.owner.clone());
        let mut step = self
            .step(verb, Operation::Unload { name: name.clone() })
            .undo(Operation::Load { name: name.clone(), parameters, kept, owner })
            .summary("unload")
            .needs(Fact::Loaded(name.clone()))
            .needs(stage(name, Stage::Clearing))
            .removes(Fact::Loaded(name.clone()))
            .provides(stage(name, Stage::Unloading));
        let holders = module.holders.iter();
        step.needs.extend(holders.map(|holder| stage(holder, Stage::Unloading)));
        step
    }
}
