//! What a step is about, in a form that is the same from one plan to the next.

use std::fmt::{self, Display};

use crate::model::{ResourceId, Step, Verb};

/// One field of a resource, or the resource as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub resource: ResourceId,
    pub field: Option<String>,
}

impl Subject {
    pub fn of<Op>(step: &Step<Op>) -> Self {
        // Only these have fields that change on their own; a flow's "fields" are its rules.
        use crate::model::Kind::{Adapter, Device, Interface};
        let has_fields =
            step.verb == Verb::Update && [Adapter, Device, Interface].contains(&step.resource.kind);
        let change = if has_fields { step.changes.first() } else { None };
        Self { resource: step.resource.clone(), field: change.map(|change| change.field.clone()) }
    }
}

impl Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(formatter, "the setting `{field}` of {}", self.resource),
            None => self.resource.fmt(formatter),
        }
    }
}
