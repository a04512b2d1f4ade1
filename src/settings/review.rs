//! What a setting may look at, and say, as it reviews the fields that are declared.

use super::fields::{Fields, from_fields};
use super::{Setting, Subject};
use crate::model::{Finding, Planned, Topology};

pub struct Review<'a> {
    pub subject: Subject<'a>,
    planned: &'a Planned,
    /// Those of `Setting::CONSULTS` that are known.
    pub(super) others: &'a [Other],
    pub(super) objections: Vec<(String, Finding)>,
    pub(super) notes: Vec<String>,
}

/// Another setting of the target.
pub(super) struct Other {
    pub key: &'static str,
    /// As the step will find it.
    pub live: Fields,
    pub declared: Fields,
}

impl<'a> Review<'a> {
    pub(super) fn new(subject: Subject<'a>, planned: &'a Planned, others: &'a [Other]) -> Self {
        Self { subject, planned, others, objections: Vec::new(), notes: Vec::new() }
    }

    pub fn topology(&self) -> &'a Topology {
        self.planned.topology()
    }

    /// Whether the interface is the uplink of an eswitch in switchdev mode.
    pub fn is_uplink(&self) -> bool {
        self.subject.interface.is_some_and(|own| self.planned.is_uplink(own))
    }

    /// `field` may be a map's name. Empty, it stands for the whole setting.
    pub fn object(&mut self, field: impl Into<String>, finding: Finding) {
        self.objections.push((field.into(), finding));
    }

    /// A line under the action, if there is one.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Another setting, as the step will find it.
    pub fn live<S: Setting>(&self) -> Option<S> {
        S::deserialize(from_fields(self.find::<S>()?.live.clone())).ok()
    }

    /// Another setting, as the plan leaves it.
    pub fn planned<S: Setting>(&self) -> Option<S> {
        let Other { live, declared, .. } = self.find::<S>()?;
        S::deserialize(from_fields(live.clone().into_iter().chain(declared.clone()).collect())).ok()
    }

    pub fn declares<S: Setting>(&self) -> bool {
        self.find::<S>().is_some_and(|own| !own.declared.is_empty())
    }

    fn find<S: Setting>(&self) -> Option<&Other> {
        self.others.iter().find(|own| own.key == S::KEY)
    }
}
