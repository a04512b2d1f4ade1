//! The values that were observed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Definition, Reading, Scope, Setting, Subject};
use crate::model::{Device, DeviceName, Seen, Target};
use crate::sys::Host;

/// By target, and then by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings(pub BTreeMap<Target, BTreeMap<String, Seen<Reading<Value>>>>);

impl Readings {
    /// One that was not observed is unknown.
    pub fn get(&self, target: &Target, key: &str) -> Seen<Reading<Value>> {
        self.0.get(target).and_then(|own| own.get(key)).cloned().unwrap_or_default()
    }

    /// One that this release cannot make sense of is unknown.
    pub fn typed<S: Setting>(&self, target: &Target) -> Seen<S> {
        self.get(target, S::KEY).and_then(|reading| S::deserialize(&reading.value).into())
    }

    pub fn insert(&mut self, target: Target, key: &str, reading: Seen<Reading<Value>>) {
        self.0.entry(target).or_default().insert(key.to_owned(), reading);
    }
}

/// A device and its ports.
pub(super) fn targets_of(name: &DeviceName, device: &Device) -> Vec<Target> {
    let ports = device.ports.keys().map(|&number| Target::Port(name.clone(), number));
    [Target::Device(name.clone())].into_iter().chain(ports).collect()
}

/// Reads the settings that `picks` picks, of an interface or of a device and its ports.
pub fn observe(
    host: &Host,
    subject: Subject<'_>,
    picks: impl Fn(&Definition) -> bool,
    readings: &mut Readings,
) {
    let targets = match subject.target.device().zip(subject.device) {
        Some((name, device)) => targets_of(name, device),
        None => vec![subject.target.clone()],
    };
    for target in &targets {
        let can_have =
            |setting: &Definition| (setting.obstacle)(Subject { target, ..subject }).is_none();
        for setting in Definition::all(Scope::of(target)).filter(|own| picks(own) && can_have(own))
        {
            readings.insert(target.clone(), setting.key, (setting.read)(host, target));
        }
    }
}
