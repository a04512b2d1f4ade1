//! What a setting may look at, and say, as it reviews the fields that are declared.

use serde_json::Value;

use super::{Setting, Subject};
use crate::model::{Finding, Topology};

pub struct Review<'a> {
    pub subject: Subject<'a>,
    pub topology: &'a Topology,
    /// Those of `Setting::CONSULTS` that are known.
    pub(super) others: &'a [Other],
    pub(super) objections: Vec<(String, Finding)>,
    pub(super) notes: Vec<String>,
}

/// Another setting of the target, as the plan leaves it.
pub(super) struct Other {
    pub key: &'static str,
    pub value: Value,
    pub is_declared: bool,
}

impl<'a> Review<'a> {
    pub(super) fn new(subject: Subject<'a>, topology: &'a Topology, others: &'a [Other]) -> Self {
        Self { subject, topology, others, objections: Vec::new(), notes: Vec::new() }
    }

    /// `field` may be a map's name. Empty, it stands for the whole setting.
    pub fn object(&mut self, field: impl Into<String>, finding: Finding) {
        self.objections.push((field.into(), finding));
    }

    /// A line under the action, if there is one.
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn other<S: Setting>(&self) -> Option<S> {
        S::deserialize(&self.others.iter().find(|own| own.key == S::KEY)?.value).ok()
    }

    pub fn declares<S: Setting>(&self) -> bool {
        self.others.iter().any(|own| own.key == S::KEY && own.is_declared)
    }
}
