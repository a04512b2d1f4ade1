//! Writing any setting, and recording it for an undo.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields::{Fields, fields, from_fields};
use super::{Consequences, Definition, Disturbance, Driver, Reading, Scope};
use crate::model::{
    Effect, Failure, InterfaceName, Item, Key, Lifetime, Moves, Operation, ResourceId, Seen,
    Target, Verification, text,
};
use crate::sys::Host;
use crate::sys::netlink::ethtool;

/// Gives some fields of a setting these values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Set {
    target: Target,
    key: String,
    value: Value,
    #[serde(default, skip_serializing_if = "is_default")]
    disturbance: Disturbance,
    /// The keys of the target's other settings that the driver may change with it.
    #[serde(default, skip_serializing_if = "is_default")]
    overwrites: BTreeSet<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One operation for each field.
pub fn record(host: &Host, target: &Target, setting: &Definition) -> Result<Vec<Set>, Failure> {
    let found = match (setting.read)(host, target) {
        Seen::Is(reading) => fields(reading.value),
        Seen::Unknown(reason) if reason != ethtool::TOO_OLD => return Err(Failure::new(reason)),
        _ => return Ok(Vec::new()),
    };
    let driver = target.interface().map(|name| Driver::of(host, name)).unwrap_or_default();
    let set = |field| {
        let value = from_fields(Fields::from_iter([field]));
        let consequences = (setting.consequences)(&value, None, driver);
        Set::new(target, setting, value, &consequences)
    };
    Ok(found.into_iter().map(set).collect())
}

impl Set {
    pub(super) fn new(
        target: &Target,
        setting: &Definition,
        value: Value,
        consequences: &Consequences,
    ) -> Self {
        Self {
            target: target.clone(),
            key: setting.key.to_owned(),
            value,
            disturbance: consequences.disturbance,
            overwrites: consequences.overwrites.iter().map(|&(key, _)| key.to_owned()).collect(),
        }
    }

    /// Drivers check a setting's fields together.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_same = (&self.target, &self.key) == (&next.target, &next.key);
        if is_same {
            let both = [self.value.take(), next.value.clone()].into_iter().flat_map(fields);
            self.value = from_fields(both.collect());
            self.disturbance = self.disturbance.max(next.disturbance);
            self.overwrites.extend(next.overwrites.iter().cloned());
        }
        is_same
    }

    /// The link that the driver takes down and up for it.
    pub fn restarted_link(&self) -> Option<&InterfaceName> {
        self.target.interface().filter(|_| self.disturbance == Disturbance::RestartsLink)
    }

    fn definition(&self) -> Result<&'static Definition, Failure> {
        Definition::find(Scope::of(&self.target), &self.key)
            .ok_or_else(|| Failure::new(format!("this rdmactl has no setting `{}`", self.key)))
    }

    /// The fields that are not as wanted, each with its wanted and its live value. None if the
    /// target lacks the setting.
    fn differences(&self, host: &Host) -> Result<Option<(Fields, Fields)>, Failure> {
        let mut live = match (self.definition()?.read)(host, &self.target) {
            // A field may have become fixed since it was recorded.
            Seen::Is(Reading { value, fixed, .. }) => {
                Fields::from_iter(fixed.into_iter().chain([value]).flat_map(fields))
            }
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
        // Some values show only once the link has been negotiated again.
        Duration::from_secs(if self.disturbance == Disturbance::None { 1 } else { 5 })
    }

    fn effects(&self) -> Vec<Effect> {
        let keys = [&self.key].into_iter().chain(&self.overwrites);
        let write = |key: &String| Effect::Write(Key::Setting(self.target.clone(), key.clone()));
        let besides = match (self.disturbance, self.target.interface()) {
            (Disturbance::ResetsLink, Some(name)) => vec![Effect::ResetLink(name.clone())],
            (Disturbance::RestartsLink, Some(name)) => vec![Effect::ReopenLink(name.clone())],
            _ => Vec::new(),
        };
        keys.map(write).chain(besides).collect()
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
