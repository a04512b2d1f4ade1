//! Writing any setting, and recording it for an undo.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::definition::{Fields, fields, from_fields};
use super::{Definition, Disturbance, Scope};
use crate::model::{
    Effect, Failure, Item, Key, Lifetime, Moves, Operation, ResourceId, Seen, Target, Verification,
    text,
};
use crate::sys::Host;

/// Gives some fields of a setting these values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Set {
    pub(super) target: Target,
    pub(super) key: String,
    pub(super) value: Value,
}

/// One operation for each field.
pub fn record(host: &Host, target: &Target, setting: &Definition) -> Result<Vec<Set>, Failure> {
    let found = match (setting.read)(host, target) {
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        found => found.ok().map(|reading| fields(reading.value)).unwrap_or_default(),
    };
    let set = |field| Set {
        target: target.clone(),
        key: setting.key.to_owned(),
        value: from_fields(Fields::from_iter([field])),
    };
    Ok(found.into_iter().map(set).collect())
}

impl Set {
    /// Drivers check a setting's fields together.
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (&mut self.value, &next.value) {
            (Value::Object(own), Value::Object(more))
                if (&self.target, &self.key) == (&next.target, &next.key) =>
            {
                own.extend(more.clone());
                true
            }
            _ => false,
        }
    }

    fn definition(&self) -> Result<&'static Definition, Failure> {
        Definition::find(Scope::of(&self.target), &self.key)
            .ok_or_else(|| Failure::new(format!("this rdmactl has no setting `{}`", self.key)))
    }

    /// The fields that are not as wanted, each with its wanted and its live value. None if the
    /// target lacks the setting.
    fn differences(&self, host: &Host) -> Result<Option<(Fields, Fields)>, Failure> {
        let mut live = match (self.definition()?.read)(host, &self.target) {
            Seen::Is(reading) => fields(reading.value),
            Seen::Absent => return Ok(None),
            Seen::Unknown(reason) => return Err(Failure::new(reason)),
        };
        let mut wanted = fields(self.value.clone());
        wanted.retain(|name, value| live.get(name) != Some(value));
        live.retain(|name, _| wanted.contains_key(name));
        Ok(Some((wanted, live)))
    }
}

impl Display for Set {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = listed(&fields(self.value.clone()));
        write!(formatter, "set `{}` of {} to {values}", self.key, self.target)
    }
}

impl Operation<Host> for Set {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        // A setting that has gone with its module has nothing to put back.
        let (wanted, live) = self.differences(host)?.unwrap_or_default();
        Ok(Verification::reached_if(wanted.is_empty(), || {
            format!("the kernel has {}", listed(&live))
        }))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        // Some drivers reset one field when another changes, so that may have to be sent again.
        for _ in 0..2 {
            let lacks = || Failure::new(format!("{} does not have it", self.target));
            let (wanted, _) = self.differences(host)?.ok_or_else(lacks)?;
            if !wanted.is_empty() {
                (self.definition()?.write)(&from_fields(wanted), host, &self.target)?;
            }
        }
        Ok(())
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn settle_time(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn effects(&self) -> Vec<Effect> {
        let write = Effect::Write(Key::Setting(self.target.clone(), self.key.clone()));
        match (self.definition().map(|own| own.disturbance), &self.target) {
            (Ok(Disturbance::ResetsLink), Target::Interface(name)) => {
                vec![write, Effect::ResetLink(name.clone())]
            }
            _ => vec![write],
        }
    }

    fn item(&self) -> Option<Item> {
        let names: Vec<_> = fields(self.value.clone()).into_iter().map(|(name, _)| name).collect();
        Some(Item::new(Key::Setting(self.target.clone(), self.key.clone()), names.join(" ")))
    }

    fn objects(&self) -> Vec<ResourceId> {
        vec![self.target.resource()]
    }

    fn follow(&mut self, moves: &Moves) {
        moves.target(&mut self.target);
    }
}

pub(super) fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn listed(fields: &Fields) -> String {
    text::list(
        fields.iter().map(|(name, value)| format!("{name} {}", shown(value)).trim().to_owned()),
    )
}
