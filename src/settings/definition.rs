//! Any setting, with JSON in place of its type.

use serde_json::{Value, json};

use super::fields::{Fields, fields, to_json};
use super::setting::Scoped;
use super::{Consequences, Driver, Reading, Review, Scope, Setting, Subject, list};
use crate::model::{Code, Failure, Finding, ModuleName, Seen, Target};
use crate::sys::Host;

type Check = fn(&Value, Subject<'_>) -> Vec<(&'static str, Finding)>;

#[derive(Debug)]
pub struct Definition {
    pub key: &'static str,
    pub scope: Scope,
    pub(super) after: &'static [&'static str],
    pub consults: &'static [&'static str],
    module: Option<&'static str>,
    forgotten_with: Option<&'static str>,
    has_placeholders: bool,
    pub(super) unsupported: Code,
    pub(super) read: fn(&Host, &Target) -> Seen<Reading<Value>>,
    pub(super) write: fn(&Value, &Host, &Target) -> Result<(), Failure>,
    pub(super) initial: fn(Subject<'_>) -> Option<Value>,
    is_chosen: fn(&Value, Subject<'_>) -> Option<bool>,
    pub(super) obstacle: fn(Subject<'_>) -> Option<Finding>,
    pub(super) check: Check,
    pub(super) review: fn(&Value, Option<&Reading<Value>>, &mut Review<'_>) -> Value,
    pub(super) first_part: fn(&Value) -> Option<Value>,
    pub(super) consequences: fn(&Value, Option<&Value>, Driver) -> Consequences,
    pub(super) exported: fn(Value, Subject<'_>) -> Value,
}

impl Definition {
    pub const fn of<S: Setting>() -> Self {
        Self {
            key: S::KEY,
            scope: S::Target::SCOPE,
            after: S::AFTER,
            consults: S::CONSULTS,
            module: S::MODULE,
            forgotten_with: S::FORGOTTEN_WITH,
            has_placeholders: S::HAS_PLACEHOLDERS,
            unsupported: S::UNSUPPORTED,
            read: |host, target| {
                let Some(at) = S::Target::from_target(target) else { return Seen::Absent };
                S::read(host, &at).map(|Reading { value, max, fixed }| Reading {
                    value: to_json(&value),
                    max: max.as_ref().map(to_json),
                    fixed: fixed.as_ref().map(to_json),
                })
            },
            write: |value, host, target| match S::Target::from_target(target) {
                Some(at) => S::deserialize(value)?.write(host, &at),
                None => Err(Failure::new(format!("{target} has no such setting"))),
            },
            initial: |subject| S::initial(subject).as_ref().map(to_json),
            is_chosen: |value, subject| S::deserialize(value).ok()?.is_chosen(subject),
            obstacle: S::obstacle,
            check: |value, subject| {
                S::deserialize(value).map(|own| own.check(subject)).unwrap_or_default()
            },
            review: |value, live, review| match S::deserialize(value) {
                Ok(own) => to_json(&own.review(live.and_then(Reading::typed).as_ref(), review)),
                Err(_) => value.clone(),
            },
            first_part: |value| S::deserialize(value).ok()?.first_part().as_ref().map(to_json),
            consequences: |value, before, driver| {
                let before = before.and_then(|own| S::deserialize(own).ok());
                let of = |own: S| own.consequences(before.as_ref(), driver);
                S::deserialize(value).map_or(S::DISTURBANCE.into(), of)
            },
            exported: |value, subject| {
                S::deserialize(&value).map_or(value, |own| to_json(&own.exported(subject)))
            },
        }
    }

    pub fn find(scope: Scope, key: &str) -> Option<&'static Self> {
        Self::all(scope).find(|own| own.key == key)
    }

    pub fn all(scope: Scope) -> impl Iterator<Item = &'static Self> {
        list::ALL.iter().filter(move |own| own.scope == scope)
    }

    /// None for a struct with no field set.
    pub fn with_value<S: Setting>(value: &S) -> Option<(&'static Self, Value)> {
        let value = Some(to_json(value)).filter(|value| *value != json!({}))?;
        Some((Self::find(S::Target::SCOPE, S::KEY)?, value))
    }

    /// The text of a value that may hold placeholders.
    pub fn template<'a>(&self, value: &'a Value) -> Option<&'a str> {
        value.as_str().filter(|_| self.has_placeholders)
    }

    pub fn module(&self) -> Option<ModuleName> {
        self.module.map(ModuleName::known)
    }

    pub fn forgotten_with(&self) -> Option<ModuleName> {
        self.forgotten_with.map(ModuleName::known)
    }

    /// The fields in which a value differs from what the target started with.
    pub(super) fn changed_fields(&self, value: &Value, subject: Subject<'_>) -> Fields {
        let (mut started, now) =
            ((self.initial)(subject).map(fields).unwrap_or_default(), fields(value.clone()));
        started.retain(|name, initial| now.get(name).is_some_and(|now| now != initial));
        now.into_iter().filter(|(name, _)| started.contains_key(name)).collect()
    }

    /// None if nothing tells a chosen value from the driver's own.
    pub(super) fn is_chosen(&self, value: &Value, subject: Subject<'_>) -> Option<bool> {
        let differs =
            || (self.initial)(subject).map(|_| !self.changed_fields(value, subject).is_empty());
        (self.is_chosen)(value, subject).or_else(differs)
    }

    /// `coalesce.rx-usecs`, or the key alone.
    pub(super) fn field_name(&self, field: &str) -> String {
        if field.is_empty() { self.key.to_owned() } else { format!("{}.{field}", self.key) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_the_name_of_its_file_and_follows_those_written_before_it() {
        for (place, setting) in list::ALL.iter().enumerate() {
            let file = format!("src/settings/list/{}.rs", setting.key.replace('-', "_"));
            assert!(
                std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(&file).exists(),
                "{file}"
            );
            let is_earlier = |key: &&str| list::ALL[..place].iter().any(|other| other.key == *key);
            assert!(setting.after.iter().all(is_earlier), "{}", setting.key);
        }
    }
}
