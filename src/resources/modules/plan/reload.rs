//! Loading a module again for its parameters, together with all that depend on it.

use std::collections::BTreeSet;

use super::parameters::{ParameterState, parameter_state};
use super::{Parameters, Planner, Wanted};
use crate::model::Declared;
use crate::model::{Draft, Kind, ModuleName, Verb};
use crate::resources::common::value;
use crate::resources::modules::{Module, Observed, Operation};

/// Programs hold these while they have a device open, and most let go when it is removed.
const HELD_BY_USERS: [&str; 5] = ["ib_uverbs", "ib_umad", "rdma_ucm", "rdma_rxe", "siw"];

/// The modules that must be loaded again, and can be.
pub fn reloads(wanted: &Wanted, parameters: &Parameters, observed: &Observed) -> Wanted {
    let mut reloads = Wanted::new();
    for (name, declared) in &parameters.declared {
        let Some(module) = observed.modules.get(name).filter(|own| own.presence.get().is_some())
        else {
            continue;
        };
        let stale = declared.iter().find(|(parameter, declared)| {
            let state = parameter_state((name, module), (parameter, &declared.value));
            matches!(state, ParameterState::Fixed(_))
        });
        let (Some((_, cause)), Ok(chain)) = (stale, chain(name, observed)) else { continue };
        for holder in chain {
            if holder == name {
                reloads.insert(name.clone(), Declared::new(true, cause.key.clone()));
            } else if wanted.get(holder).is_none_or(|present| present.value) {
                let reason = format!("it depends on {name}, which is loaded again");
                let implied = Declared::implied(true, cause.key.clone(), reason);
                reloads.entry(holder.clone()).or_insert(implied);
            }
        }
    }
    reloads
}

/// The module and all that depend on it, or why they cannot be taken out.
pub fn chain<'a>(
    name: &'a ModuleName,
    observed: &'a Observed,
) -> Result<BTreeSet<&'a ModuleName>, String> {
    if let Some(reason) = &observed.loading_barred {
        return Err(reason.clone());
    }
    let (mut chain, mut waiting) = (BTreeSet::new(), vec![name]);
    while let Some(name) = waiting.pop() {
        match observed.modules.get(name) {
            None => return Err(format!("{name} was not observed")),
            Some(module) if module.is_built_in() => {
                return Err(format!("{name} is built into the kernel"));
            }
            Some(module) if module.is_lost => {
                return Err(format!("the running kernel's {name} is no longer installed"));
            }
            Some(module) if module.is_held() && !HELD_BY_USERS.contains(&name.as_str()) => {
                return Err(format!("processes or mounts hold {name}"));
            }
            Some(module) if chain.insert(name) => waiting.extend(&module.holders),
            Some(_) => {}
        }
    }
    Ok(chain)
}

impl Planner<'_> {
    pub(super) fn reload<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        let name = self.name;
        let mut unload = self.unloading(Verb::Update, module).change("state", "present", "absent");
        unload.transient = true;
        unload
            .reason
            .get_or_insert_with(|| "it takes these parameters only as it loads".to_owned());
        draft.step(unload);

        let values = self.values(module);
        let mut kept = module.live_values();
        kept.retain(|parameter, _| !values.contains_key(parameter));
        let mut load = self
            .loading(Verb::Update, module, kept)
            .undo(Operation::Evict { name: name.clone() })
            .summary(format!("load again{}", self.with_parameters(module)));
        for (parameter, wanted) in &values {
            let live = module.value(parameter);
            if !live.is_some_and(|live| wanted.is(live)) {
                let (before, after) = (live.map(value::shown), value::shown(wanted.as_str()));
                load = load.change(&format!("parameters.{parameter}"), before, after);
            }
        }
        if load.changes.is_empty() {
            load = load.change("state", "absent", "present");
        }
        draft.step(load);
        // Half a reload is of no use, whatever `--only` selects.
        for holder in &module.holders {
            draft.relies(Kind::Module.id(name), Kind::Module.id(holder));
        }
    }
}
