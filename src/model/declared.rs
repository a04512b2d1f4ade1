//! A wanted value that remembers which key asked for it.

use std::fmt::Display;

use super::{Code, Finding, KeyPath, ResourceId};

#[derive(Clone, Debug)]
pub struct Declared<T> {
    pub value: T,
    pub key: KeyPath,
    /// Set when the value is implied, such as "rxe0 needs it".
    pub reason: Option<String>,
}

impl<T> Declared<T> {
    pub fn new(value: T, key: KeyPath) -> Self {
        Self { value, key, reason: None }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Declared<U> {
        Declared { value: convert(self.value), key: self.key, reason: self.reason }
    }

    pub fn implied(value: T, key: KeyPath, reason: String) -> Self {
        Self { value, key, reason: Some(reason) }
    }
}

impl<T: PartialEq + Display> Declared<T> {
    /// The error, if another spelling of the same setting says otherwise.
    pub fn spelled_twice(&self, other: &Self, setting: impl Display) -> Option<Finding> {
        (self.value != other.value).then(|| {
            let message =
                format!("{setting} is declared twice, as {} and as {}", other.value, self.value);
            let finding = Finding::error(Code::Conflict, message).hint("remove one of the two");
            finding.at(self.key.clone()).at(other.key.clone())
        })
    }

    /// Takes the slot, unless another entry has: then the two must agree.
    pub fn claim(
        self,
        slot: &mut Option<Self>,
        field: &str,
        resource: ResourceId,
    ) -> Option<Finding> {
        let Some(first) = slot else {
            *slot = Some(self);
            return None;
        };
        (first.value != self.value).then(|| {
            let message = format!(
                "two entries disagree about the {field} of {}: {} says {} and {} says {}",
                resource.name,
                first.key.entry(),
                first.value,
                self.key.entry(),
                self.value
            );
            let finding = Finding::blocker(Code::Conflict, message)
                .on(resource)
                .at(self.key)
                .at(first.key.clone());
            finding.hint("make them agree, or narrow one so that they pick different objects")
        })
    }
}
