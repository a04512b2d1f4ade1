//! What a setting's file has to say.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Consequences, Disturbance, Driver, Review};
use crate::model::{
    Code, Device, DeviceName, Failure, Finding, Interface, InterfaceName, Seen, Target, Topology,
};
use crate::sys::Host;

/// One value, or a struct of optional fields that are compared one by one. A list is one value.
pub trait Setting: Serialize + DeserializeOwned + JsonSchema {
    /// `InterfaceName`, `DeviceName` or `Port`.
    type Target: Scoped;

    /// The name of its file, with dashes.
    const KEY: &str;
    const DISTURBANCE: Disturbance = Disturbance::None;
    /// The keys of the settings that must be written first.
    const AFTER: &[&str] = &[];
    /// The keys of the target's other settings that `review` looks at.
    const CONSULTS: &[&str] = &[];
    /// The module that keeps the value. It is loaded for the setting.
    const MODULE: Option<&str> = None;
    /// The module that takes the value along when it goes, while the target stays.
    const FORGOTTEN_WITH: Option<&str> = Self::MODULE;
    /// The code for a target that lacks it, or lacks one of its fields.
    const UNSUPPORTED: Code = Code::SettingUnsupported;

    /// It is text, in which `{hostname}`, `{name}` and `{index}` stand for a device's own.
    const HAS_PLACEHOLDERS: bool = false;

    /// Absent if the target lacks it. A field that it lacks is `None`.
    fn read(host: &Host, at: &Self::Target) -> Seen<Reading<Self>>;

    /// Gets only the fields that must change.
    fn write(&self, host: &Host, at: &Self::Target) -> Result<(), Failure>;

    /// What a new target starts with, as far as that is certain.
    fn initial(_subject: Subject<'_>) -> Option<Self> {
        None
    }

    /// Whether `export` states this value. By default it does if the target started with another,
    /// or if what it started with is not known.
    fn is_chosen(&self, _subject: Subject<'_>) -> Option<bool> {
        None
    }

    /// Why this kind of target cannot have the setting at all.
    fn obstacle(_subject: Subject<'_>) -> Option<Finding> {
        None
    }

    /// What is wrong with the value that a plan would leave, by field. Only declared fields count.
    fn check(&self, _subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        Vec::new()
    }

    /// What the declared fields mean on this target: respelled, rounded or completed. `live` is the
    /// setting as the step will find it, if the target has it and it is known.
    fn review(self, _live: Option<&Reading<Self>>, _review: &mut Review<'_>) -> Self {
        self
    }

    /// Those of these changed fields that are written before all the target's other settings.
    fn first_part(self) -> Option<Self> {
        None
    }

    /// What writing these changed fields does besides. Without `before`, the most that it may do.
    fn consequences(&self, _before: Option<&Self>, _driver: Driver) -> Consequences {
        Self::DISTURBANCE.into()
    }

    /// The fields that are worth a line of `export`.
    fn exported(self, _subject: Subject<'_>) -> Self {
        self
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading<T> {
    pub value: T,
    /// The greatest value of each field, where the kernel tells it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<T>,
    /// Further fields, which nobody can change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed: Option<T>,
}

impl<T> From<T> for Reading<T> {
    fn from(value: T) -> Self {
        Self { value, max: None, fixed: None }
    }
}

impl Reading<Value> {
    pub(super) fn typed<S: Setting>(&self) -> Option<Reading<S>> {
        let typed = |value: &Value| S::deserialize(value).ok();
        Some(Reading {
            value: typed(&self.value)?,
            max: self.max.as_ref().and_then(typed),
            fixed: self.fixed.as_ref().and_then(typed),
        })
    }
}

/// A target under its final name. One that the plan creates has a device as far as it is foreseen.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub target: &'a Target,
    pub device: Option<&'a Device>,
    pub interface: Option<&'a Interface>,
}

impl<'a> Subject<'a> {
    /// With what the host has under the target's name.
    pub fn of(target: &'a Target, topology: &'a Topology) -> Self {
        let interface = target.interface().and_then(|name| topology.interfaces.get(name));
        Self {
            target,
            device: target.device().and_then(|name| topology.devices.get(name)),
            interface,
        }
    }

    /// That of an interface.
    pub fn driver(&self) -> Driver {
        Driver::named(self.interface.and_then(|own| own.driver.as_deref()))
    }
}

pub struct Port {
    pub device: DeviceName,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Interface,
    Device,
    Port,
}

impl Scope {
    pub fn of(target: &Target) -> Self {
        match target {
            Target::Interface(_) => Self::Interface,
            Target::Device(_) => Self::Device,
            Target::Port(..) => Self::Port,
        }
    }
}

pub trait Scoped: Sized {
    const SCOPE: Scope;

    fn from_target(target: &Target) -> Option<Self>;
}

impl Scoped for InterfaceName {
    const SCOPE: Scope = Scope::Interface;

    fn from_target(target: &Target) -> Option<Self> {
        target.interface().cloned()
    }
}

impl Scoped for DeviceName {
    const SCOPE: Scope = Scope::Device;

    fn from_target(target: &Target) -> Option<Self> {
        if let Target::Device(name) = target { Some(name.clone()) } else { None }
    }
}

impl Scoped for Port {
    const SCOPE: Scope = Scope::Port;

    fn from_target(target: &Target) -> Option<Self> {
        let Target::Port(device, number) = target else { return None };
        Some(Self { device: device.clone(), number: *number })
    }
}
