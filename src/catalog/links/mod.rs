//! Settling which links a plan renames, deletes and creates. The rest of the config goes by the
//! names that this leaves, so both observing and planning begin here. Pure.

mod renames;
mod sublinks;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::select::Selecting;
use super::{Snapshot, Spec};
use crate::model::{Finding, InterfaceName, Moves, Owned, Planned, ResourceId, Topology, Usage};
use crate::resources::interfaces::links::Changes;

#[derive(Default)]
pub struct Links {
    pub changes: Changes,
    /// As the changes leave it.
    pub topology: Arc<Topology>,
    pub findings: Vec<Finding>,
}

impl Links {
    /// Whether a virtual link gives up this name. Someone chose it, so no driver will use it next.
    pub fn frees_chosen_name(&self, name: &str) -> bool {
        let renamed =
            self.changes.renames.get(name).and_then(|to| self.topology.interface(&to.value));
        let is_freed = renamed.is_some_and(|(_, own)| own.kind_name() != Some("physical"))
            || self.changes.deletions.iter().any(|own| *own.name == *name);
        is_freed && self.topology.interface(name).is_none()
    }
}

/// What settling the links takes besides the config and the host's interfaces.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    /// The records of all owners.
    pub owned: &'a [Owned],
    pub prune: bool,
    /// What other actions of the plan take away.
    pub removed: &'a BTreeSet<ResourceId>,
}

struct Settler<'a> {
    spec: &'a Spec,
    circumstances: Circumstances<'a>,
    /// Its topology is set last; until then `host` has it.
    links: Links,
    host: Planned,
}

impl Links {
    pub fn settle(spec: &Spec, topology: &Arc<Topology>, circumstances: Circumstances<'_>) -> Self {
        let host = Planned::new(topology.clone(), Usage::default());
        let mut settler = Settler { spec, circumstances, links: Self::default(), host };
        if spec.changes_links(circumstances.owned) {
            settler.rename();
            settler.settle_sublinks();
        }
        Self { topology: settler.host.topology().clone(), ..settler.links }
    }

    pub fn created(&self) -> BTreeSet<InterfaceName> {
        self.changes.creations.iter().map(|(name, _)| name.clone()).collect()
    }
}

impl Settler<'_> {
    /// Asks about the host as it is by now.
    fn select<T>(&self, ask: impl FnOnce(&Selecting<'_>) -> T) -> T {
        ask(&Selecting::new(self.spec, self.host.topology(), self.circumstances.removed.clone()))
    }
}

impl Snapshot {
    /// The host as these changes leave it.
    pub fn after(&self, changes: &Changes) -> Self {
        let (mut after, moves) = (self.clone(), changes.final_names());
        Arc::make_mut(&mut after.topology).follow(&moves);
        after.attachments.follow(&moves);
        after.functions.follow(&moves);
        after.managers.follow(&moves);
        after.system.sysctls.follow(&moves);
        after.flows.follow(&moves);
        moves.keys(&mut after.managed_mtus, Moves::interface);
        moves.keys(&mut after.readings.0, Moves::target);
        let mut planned = after.planned();
        planned.play(&changes.effects());
        Self {
            topology: planned.topology().clone(),
            attachments: planned.into_attachments(),
            ..after
        }
    }
}
