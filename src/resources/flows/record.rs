//! What the ownership record of a flow holds: where its rules are, and the names that neither the
//! kernel nor the holder keeps.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::spec::{Backend, Flow};
use crate::model::{Kind, Owned, Owner};
use crate::sys::steering::{Hook, Offload};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub backend: Backend,
    pub hooks: BTreeSet<Hook>,
    pub matchers: Vec<NamedMatcher>,
    /// The interfaces whose clsact qdisc rdmactl added, and so removes with the last filter.
    pub own_qdiscs: BTreeSet<u32>,
    /// It has `offload: auto`, which its filters do not show when they are kept from hardware.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub automatic: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedMatcher {
    pub name: String,
    /// The table and the priority.
    pub slot: (u32, u16),
    pub size_hint: Option<u32>,
}

impl Record {
    /// As yet without its places.
    pub fn new(flow: &Flow) -> Self {
        let matchers = flow.ordered().into_iter().map(|(name, matcher)| NamedMatcher {
            name: name.to_owned(),
            slot: matcher.slot(),
            size_hint: if flow.backend == Backend::Mlx5Dr { matcher.size_hint } else { None },
        });
        let automatic =
            flow.backend == Backend::Tc && flow.offload.unwrap_or_default() == Offload::Auto;
        Self { backend: flow.backend, automatic, matchers: matchers.collect(), ..Self::default() }
    }

    /// One that cannot be read is empty.
    pub fn of(owned: &Owned) -> Self {
        serde_json::from_str(&owned.identity).unwrap_or_default()
    }

    /// The records of all owners, by flow.
    pub fn all(owned: &[Owned]) -> BTreeMap<String, Self> {
        let flows = owned.iter().filter(|owned| owned.resource.kind == Kind::Flow);
        flows.map(|owned| (owned.resource.name.clone(), Self::of(owned))).collect()
    }

    pub fn owned(&self, owner: &Owner, flow: &str) -> Owned {
        let identity = serde_json::to_string(self).unwrap_or_default();
        Owned {
            owner: owner.clone(),
            resource: Kind::Flow.id(flow),
            identity,
            outlives_boot: false,
        }
    }

    /// Whether it will do for the declaration that `other` was made for. An older one lacks
    /// `automatic`, and its filters show that.
    pub fn describes_same(&self, other: &Self) -> bool {
        (self.backend, &self.hooks, &self.matchers)
            == (other.backend, &other.hooks, &other.matchers)
            && (other.automatic || !self.automatic)
    }

    pub fn matcher(&self, slot: (u32, u16)) -> Option<&NamedMatcher> {
        self.matchers.get(self.matchers.binary_search_by_key(&slot, |matcher| matcher.slot).ok()?)
    }

    /// Makes one up for a matcher that is not recorded.
    pub fn matcher_name(&self, slot @ (table, priority): (u32, u16)) -> String {
        let name = self.matcher(slot).map(|matcher| matcher.name.clone());
        name.unwrap_or_else(|| format!("table-{table}-priority-{priority}"))
    }

    /// Those that have an effect, which none has in the root table.
    pub fn size_hints(&self) -> Vec<((u32, u16), u32)> {
        let higher = self.matchers.iter().filter(|matcher| matcher.slot.0 > 0);
        higher.filter_map(|matcher| Some((matcher.slot, matcher.size_hint?))).collect()
    }
}
