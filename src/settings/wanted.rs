//! What all entries of a config together want of each target.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::fields::{fields, from_fields, split, to_json};
use super::operation::shown;
use super::readings::targets_of;
use super::{Definition, Readings, Scope, Setting, Subject};
use crate::model::{Code, Declared, Device, DeviceName, Finding, Interface, KeyPath, Target, text};

#[derive(Debug, Default)]
pub struct Wanted<'a> {
    /// By final name.
    pub(super) targets: BTreeMap<Target, WantedTarget<'a>>,
    /// Lines for the plan, each with the reason of the action that it stands under.
    pub notes: Vec<(String, String)>,
}

#[derive(Debug)]
pub(super) struct WantedTarget<'a> {
    pub object: Object<'a>,
    /// By key.
    pub settings: BTreeMap<&'static str, Vec<Field>>,
}

/// With the first entry's word on it.
#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub declared: Declared<Value>,
}

impl Field {
    pub fn pair(&self) -> (String, Value) {
        (self.name.clone(), self.declared.value.clone())
    }
}

/// What is known of the interface or device that has a target.
#[derive(Clone, Debug)]
pub enum Object<'a> {
    Interface(Option<&'a Interface>),
    /// With the name that it has now.
    Device(DeviceName, &'a Device),
    /// The plan makes it, or makes it again.
    NewDevice(Rc<Device>),
}

/// The settings of one entry or one port, with the key that they stand under.
pub type Entry = (KeyPath, Vec<(&'static Definition, Value)>);

impl Object<'_> {
    pub fn subject<'a>(&'a self, target: &'a Target) -> Subject<'a> {
        let (device, interface) = match self {
            Self::Interface(interface) => (None, *interface),
            Self::Device(_, device) => (Some(*device), None),
            Self::NewDevice(device) => (Some(&**device), None),
        };
        Subject { target, device, interface }
    }
}

impl<'a> Wanted<'a> {
    /// Adds the settings that an entry gives to an interface, or to a device as a whole. Gives the
    /// conflicts with other entries.
    pub fn declare(
        &mut self,
        target: &Target,
        object: &Object<'a>,
        (key, settings): &Entry,
    ) -> Vec<Finding> {
        let own = settings.iter().filter(|(setting, _)| setting.scope == Scope::of(target));
        let mut findings = Vec::new();
        for (setting, value) in own {
            let key = key.join(setting.key);
            match (setting.obstacle)(object.subject(target)) {
                Some(obstacle) => findings.push(obstacle.on(target.resource()).at(key)),
                None => findings.extend(self.claim(target, object, setting, declared(value, &key))),
            }
        }
        findings
    }

    /// Adds the settings of a device's ports. A port's own fields beat those of the entry, which
    /// are for each port that can have them.
    pub fn declare_ports(
        &mut self,
        name: &DeviceName,
        object: &Object<'a>,
        of_all: &Entry,
        of_ports: &BTreeMap<u32, Entry>,
    ) -> Vec<Finding> {
        let whole = Target::Device(name.clone());
        let Some(device) = object.subject(&whole).device else { return Vec::new() };
        let mut findings = Vec::new();
        for setting in Definition::all(Scope::Port) {
            let fields_in = |(key, settings): &Entry| {
                let (_, value) = settings.iter().find(|(own, _)| own.key == setting.key)?;
                Some((key.join(setting.key), declared(value, &key.join(setting.key))))
            };
            let obstacle = |number: u32| {
                if !device.ports.contains_key(&number) {
                    let finding = Finding::blocker(
                        setting.unsupported,
                        format!("{name} has no port {number}"),
                    );
                    return Some(
                        finding.hint(format!("its ports are: {}", text::list(device.ports.keys()))),
                    );
                }
                (setting.obstacle)(object.subject(&Target::Port(name.clone(), number)))
            };
            let able: Vec<_> =
                device.ports.keys().copied().filter(|&own| obstacle(own).is_none()).collect();
            let first = device.ports.keys().next().copied().unwrap_or(1);
            let unmet = able.is_empty().then_some((first, of_all)).into_iter();
            for (number, entry) in
                unmet.chain(of_ports.iter().map(|(&number, entry)| (number, entry)))
            {
                if let Some((obstacle, (key, _))) = obstacle(number).zip(fields_in(entry)) {
                    findings.push(obstacle.on(whole.resource()).at(key));
                }
            }
            for number in able {
                let layers = [Some(of_all), of_ports.get(&number)]
                    .into_iter()
                    .flatten()
                    .filter_map(fields_in);
                let merged: BTreeMap<_, _> = layers.flat_map(|(_, fields)| fields).collect();
                let target = Target::Port(name.clone(), number);
                findings.extend(self.claim(&target, object, setting, merged.into_iter().collect()));
            }
        }
        findings
    }

    /// What the config says of one field.
    pub fn declared(&self, target: &Target, key: &str, field: &str) -> Option<&Declared<Value>> {
        let fields = self.targets.get(target)?.settings.get(key)?;
        fields.iter().find(|own| own.name == field).map(|own| &own.declared)
    }

    /// Each target that is to have a setting, with the first key that asks for it.
    pub(super) fn having(&self, key: &str) -> impl Iterator<Item = (&Target, &KeyPath)> {
        self.targets.iter().filter_map(move |(target, own)| {
            Some((target, &own.settings.get(key)?.first()?.declared.key))
        })
    }

    /// What the config says of a setting, if anything.
    pub fn value<S: Setting>(&self, target: &Target) -> Option<S> {
        let fields = self.targets.get(target)?.settings.get(S::KEY)?;
        S::deserialize(from_fields(fields.iter().map(Field::pair).collect())).ok()
    }

    /// Adds the fields that `cause` needs, and gives the conflicts with those that are there.
    /// `cause` holds the name of what needs them, such as "`lossless` of mlx5_0".
    pub fn imply<S: Setting>(
        &mut self,
        (target, object): (&Target, &Object<'a>),
        value: &S,
        cause: &Declared<String>,
    ) -> Vec<Finding> {
        let Some(setting) = Definition::find(Scope::of(target), S::KEY) else { return Vec::new() };
        let imply = |(field, value): (String, Value)| {
            let name = setting.field_name(&field);
            let implied = Declared {
                value: value.clone(),
                key: cause.key.clone(),
                reason: cause.reason.clone(),
            };
            let first = self.first_word(target, object, setting, field, implied)?;
            let message = format!(
                "{} needs `{name}` of {target} to be {}, but {} makes it {}",
                cause.value,
                shown(&value),
                first.key.entry(),
                shown(&first.value)
            );
            let finding = Finding::blocker(Code::Conflict, message).on(target.resource());
            let finding = finding.at(first.key.clone()).at(cause.key.clone());
            (first.value != value)
                .then(|| finding.hint("remove one of the two, or make them agree"))
        };
        fields(to_json(value)).into_iter().filter_map(imply).collect()
    }

    /// A device that is made again keeps the settings that the config says nothing about.
    pub fn carry_over(
        &mut self,
        (former, device): (&DeviceName, &'a Device),
        name: &DeviceName,
        readings: &Readings,
        key: &KeyPath,
    ) {
        let object = Object::NewDevice(device.clone().into());
        for then in targets_of(former, device) {
            for setting in Definition::all(Scope::of(&then)) {
                let Some(reading) = readings.get(&then, setting.key).ok() else { continue };
                for (field, value) in setting.changed_fields(&reading.value, object.subject(&then))
                {
                    let implied =
                        Declared::implied(value, key.clone(), "it had that before".to_owned());
                    self.first_word(&then.on_device(name), &object, setting, field, implied);
                }
            }
        }
    }

    fn claim(
        &mut self,
        target: &Target,
        object: &Object<'a>,
        setting: &'static Definition,
        fields: Vec<(String, Declared<Value>)>,
    ) -> Vec<Finding> {
        let claim = |(field, declared): (String, Declared<Value>)| {
            let name = setting.field_name(&field);
            let first = self.first_word(target, object, setting, field, declared.clone());
            declared.claim(&mut first.cloned(), &name, target.resource())
        };
        fields.into_iter().filter_map(claim).collect()
    }

    /// Adds the field, or else gives the word that was said on it first.
    fn first_word(
        &mut self,
        target: &Target,
        object: &Object<'a>,
        setting: &'static Definition,
        name: String,
        declared: Declared<Value>,
    ) -> Option<&Declared<Value>> {
        let new = || WantedTarget { object: object.clone(), settings: BTreeMap::new() };
        let wanted = self.targets.entry(target.clone()).or_insert_with(new);
        let fields = wanted.settings.entry(setting.key).or_default();
        let place = fields.iter().position(|own| own.name == name);
        fields.extend(place.is_none().then_some(Field { name, declared }));
        Some(&fields.get(place?)?.declared)
    }
}

fn declared(value: &Value, key: &KeyPath) -> Vec<(String, Declared<Value>)> {
    let declare = |(field, value): (String, Value)| {
        let key = match split(&field) {
            ("", _) => key.clone(),
            (map, Some(number)) => key.join(map).join(number),
            (name, None) => key.join(name),
        };
        (field, Declared::new(value, key))
    };
    fields(value.clone()).into_iter().map(declare).collect()
}
