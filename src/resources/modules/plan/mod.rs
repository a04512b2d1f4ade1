//! Which modules to load, unload and load again.

mod boot;
mod load;
mod parameters;
mod reload;
mod unload;

use std::collections::BTreeMap;

pub use self::reload::reloads;
use super::{Observed, Operation, Presence};
use crate::model::Declared;
use crate::model::{
    Code, Context, Draft, Finding, Kind, ModuleName, Seen, SoftwareType, Step, Verb,
};
use crate::resources::common::file::FileOperation;
use crate::resources::common::value::KernelValue;

/// Whether each module is to be present.
pub type Wanted = BTreeMap<ModuleName, Declared<bool>>;

#[derive(Debug, Default)]
pub struct Parameters {
    pub declared: BTreeMap<ModuleName, BTreeMap<String, Declared<KernelValue>>>,
    /// The modules that must go and come back, for their own parameters or for another's.
    pub reloads: Wanted,
}

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    wanted: &Wanted,
    parameters: &Parameters,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let undeclared = parameters.reloads.iter().filter(|(name, _)| !wanted.contains_key(*name));
    // A driver comes before the modules that it implies.
    let mut in_order: Vec<_> = wanted.iter().chain(undeclared).collect();
    in_order.sort_by_key(|(name, _)| {
        SoftwareType::ALL.iter().all(|software| software.module() != **name)
    });
    for (name, present) in in_order {
        let present = parameters.reloads.get(name).unwrap_or(present);
        Planner { name, present, wanted, parameters, observed, context }.plan(draft);
    }
    boot::plan(wanted, parameters, observed, context, draft);
}

struct Planner<'a> {
    name: &'a ModuleName,
    present: &'a Declared<bool>,
    wanted: &'a Wanted,
    parameters: &'a Parameters,
    observed: &'a Observed,
    context: Context<'a>,
}

impl Planner<'_> {
    fn plan<Op: From<Operation>>(&self, draft: &mut Draft<Op>) {
        let name = self.name;
        let unobserved = |reason| {
            self.place(Finding::unobserved(format!("the state of the module {name}"), reason))
        };
        let Some(module) = self.observed.modules.get(name) else {
            let finding = unobserved("the snapshot does not cover it");
            return draft
                .add_finding(finding.hint("take the snapshot with `rdmactl snapshot -f CONFIG`"));
        };
        match (self.present.value, &module.presence) {
            (_, Seen::Unknown(reason)) => draft.add_finding(unobserved(reason)),
            (true, _) if module.is_dummy => {
                let message = format!(
                    "{name} is an empty stand-in from a vendor's RDMA stack (OFED), and does nothing"
                );
                let finding = Finding::blocker(Code::VendorStack, message).hint(format!(
                    "install the vendor's real {name} if there is one, or remove the vendor's stack"
                ));
                draft.add_finding(self.place(finding));
            }
            (true, Seen::Absent) => self.load(module, draft),
            (true, Seen::Is(_)) => {
                self.tune(module, draft);
                if self.parameters.reloads.contains_key(name) {
                    self.reload(module, draft);
                }
            }
            (false, Seen::Is(Presence::Loaded)) => self.unload(module, draft),
            (false, Seen::Is(Presence::BuiltIn)) => {
                let message = format!("{name} is built into this kernel, so it cannot be unloaded");
                let finding = Finding::blocker(Code::ModuleBuiltIn, message)
                    .hint("remove the entry, or boot a kernel that has it as a module");
                draft.add_finding(self.place(finding));
            }
            (false, Seen::Absent) => {}
        }
    }

    fn place(&self, mut finding: Finding) -> Finding {
        finding.keys.insert(0, self.present.key.clone());
        finding.on(Kind::Module.id(self.name))
    }

    fn step<Op: From<Operation>>(&self, verb: Verb, operation: Operation) -> Step<Op> {
        Step::new(verb, Kind::Module.id(self.name), operation)
            .entry(&self.present.key)
            .reason(self.present.reason.clone())
    }

    fn declared_absent(&self, name: &ModuleName) -> Option<&Declared<bool>> {
        self.wanted.get(name).filter(|present| !present.value)
    }
}
