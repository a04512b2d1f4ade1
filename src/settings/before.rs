//! A setting as a step will find it.

use serde_json::Value;

use super::fields::{Fields, covers, fields, from_fields};
use super::{Definition, Object, Reading, Readings};
use crate::model::{Key, Planned, Seen, Target};

#[derive(Default)]
pub(super) struct Before {
    pub values: Fields,
    pub max: Fields,
    pub fixed: Fields,
    /// The fields that an earlier step may change, in a way that is not foreseen.
    pub doubtful: Vec<String>,
    /// It was read, so a missing field is one that the target lacks, and not one that is unknown.
    pub is_whole: bool,
    /// An earlier step unloads the module that keeps it.
    pub is_forgotten: bool,
}

impl Before {
    /// The error says why it is unknown.
    pub fn of(
        (target, object): (&Target, &Object<'_>),
        setting: &Definition,
        readings: &Readings,
        planned: &Planned,
    ) -> Result<Self, String> {
        let is_forgotten = setting.forgotten_with().is_some_and(|own| planned.unloads(&own));
        let reading = match object {
            Object::Interface(_) => Some(readings.get(target, setting.key)),
            Object::Device(name, _) => Some(readings.get(&target.on_device(name), setting.key)),
            Object::NewDevice(_) => None,
        };
        let mut before = match reading {
            Some(Seen::Absent) if setting.module().is_none() => {
                Self { is_whole: true, ..Self::default() }
            }
            // A module that only holds the value brings the same fields back.
            Some(Seen::Is(Reading { value, max, fixed }))
                if !is_forgotten || setting.module().is_none() =>
            {
                let [max, fixed] = [max, fixed].map(|own| own.map(fields).unwrap_or_default());
                let values = fields(value);
                let doubtful = if is_forgotten {
                    values.keys().cloned().collect()
                } else {
                    Default::default()
                };
                Self { values, max, fixed, doubtful, is_whole: true, is_forgotten }
            }
            Some(Seen::Unknown(reason)) if !is_forgotten => return Err(reason),
            _ => {
                let initial = (setting.initial)(object.subject(target));
                Self {
                    values: initial.map(fields).unwrap_or_default(),
                    is_forgotten,
                    ..Self::default()
                }
            }
        };
        let key = Key::Setting(target.clone(), setting.key.to_owned());
        for (name, value) in planned.written_fields(&key).into_iter().flatten() {
            before.overwrite(name, value);
        }
        Ok(before)
    }

    fn overwrite(&mut self, name: &str, value: &Value) {
        for (field, own) in self.values.iter_mut().filter(|(field, _)| covers(name, field)) {
            self.doubtful.retain(|other| other != field);
            match value {
                Value::Null => self.doubtful.push(field.clone()),
                value => *own = value.clone(),
            }
        }
    }

    /// None where it is not known.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.values.get(field).filter(|_| !self.doubtful.iter().any(|own| own == field))
    }

    /// None if the target lacks the setting, or does not exist yet.
    pub fn reading(&self) -> Option<Reading<Value>> {
        let some = |own: &Fields| (!own.is_empty()).then(|| from_fields(own.clone()));
        let value = some(&self.values).or_else(|| some(&self.fixed).map(|_| Fields::new().into()));
        let value = value.filter(|_| self.is_whole)?;
        Some(Reading { value, max: some(&self.max), fixed: some(&self.fixed) })
    }
}
