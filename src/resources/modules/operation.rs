//! Loading and unloading, and setting parameters.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::observe::{holders, presence, references};
use super::parameters::{self, Receipt, Values};
use crate::model::{
    self, Claim, Effect, Failure, Item, Key, Kind, Lifetime, ModuleName, Owned, Owner, Seen,
    SoftwareType, Verification, text,
};
use crate::resources::common::value::{self, KernelValue};
use crate::sys::kernel_log::KernelLog;
use crate::sys::{Host, process, software, udev};

/// A driver probes its hardware while it loads.
const LIMIT: Duration = Duration::from_secs(120);
/// How long a program may take to let go of a device that was removed.
const RELEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Load {
        name: ModuleName,
        #[serde(default)]
        parameters: Values,
        /// The undeclared values that it had before. It is loaded without them if it refuses them.
        #[serde(default)]
        kept: Values,
        /// In whose name to record the parameters that sysfs does not show.
        #[serde(default)]
        owner: Option<Owner>,
    },
    Unload {
        name: ModuleName,
    },
    /// Undoes the second half of a reload, taking along the modules that have come to depend on it.
    Evict {
        name: ModuleName,
    },
    SetParameter {
        name: ModuleName,
        parameter: String,
        value: String,
    },
}

impl Operation {
    pub fn argument(name: &str, value: &KernelValue) -> String {
        let quote = if value.as_str().contains(' ') { "\"" } else { "" };
        format!("{name}={quote}{value}{quote}")
    }

    pub fn arguments(values: &Values) -> Vec<String> {
        values.iter().map(|(name, value)| Self::argument(name, value)).collect()
    }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load { name, parameters, .. } if parameters.is_empty() => {
                write!(formatter, "load {name}")
            }
            Self::Load { name, parameters, .. } => {
                write!(formatter, "load {name} with {}", Self::arguments(parameters).join(" "))
            }
            Self::Unload { name } | Self::Evict { name } => write!(formatter, "unload {name}"),
            Self::SetParameter { name, parameter, value } => {
                write!(formatter, "set the parameter {parameter} of {name} to {value}")
            }
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let (Self::Load { name, .. }
        | Self::Unload { name }
        | Self::Evict { name }
        | Self::SetParameter { name, .. }) = self;
        let difference = match (self, presence(host, name)) {
            (_, Seen::Unknown(reason)) => return Err(Failure::new(reason)),
            (Self::Unload { .. } | Self::Evict { .. }, found) => {
                found.get().map(|_| "it is loaded".to_owned())
            }
            (_, Seen::Absent) => {
                Some("it is not loaded (an `install` line in modprobe.d can cause that)".to_owned())
            }
            (Self::Load { parameters, .. }, _) => first_mismatch(host, name, parameters),
            (Self::SetParameter { parameter, value, .. }, _) => {
                mismatch(host, name, parameter, value)
            }
        };
        Ok(difference.map_or(Verification::Reached, Verification::Differs))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::Load { name, parameters, kept, .. } => load(host, name, parameters, kept),
            Self::Unload { name } => unload(host, name),
            Self::Evict { name } => evict(host, name),
            Self::SetParameter { name, parameter, value } => {
                host.set_attribute(parameters::path(name, parameter), value)
            }
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn effects(&self) -> Vec<Effect> {
        match self {
            Self::Unload { name } | Self::Evict { name } => vec![Effect::Unload(name.clone())],
            Self::Load { name, .. } => vec![Effect::Load(name.clone())],
            Self::SetParameter { .. } => {
                Vec::from_iter(self.item().map(|item| Effect::Write(item.key)))
            }
        }
    }

    fn item(&self) -> Option<Item> {
        let Self::SetParameter { name, parameter, .. } = self else { return None };
        Some(Key::Parameter(name.clone(), parameter.clone()).into())
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        if let Self::Unload { name } | Self::Evict { name } = self {
            return Some(Claim::Release(Kind::Module.id(name)));
        }
        let Self::Load { name, parameters, owner, .. } = self else { return None };
        let hidden = parameters.iter().filter(|(own, _)| !host.exists(parameters::path(name, own)));
        let hidden: BTreeMap<_, _> =
            hidden.map(|(own, value)| (own.clone(), value.to_string())).collect();
        let instance = (!hidden.is_empty()).then(|| parameters::instance(host, name))??;
        Some(Claim::Take(Owned {
            owner: owner.clone()?,
            resource: Kind::Module.id(name),
            identity: serde_json::to_string(&Receipt { instance, hidden }).ok()?,
            outlives_boot: false,
        }))
    }
}

pub fn record(host: &Host, name: &ModuleName, parameter: &str) -> Result<Operation, Failure> {
    let value =
        host.attribute(parameters::path(name, parameter)).known().map_err(Failure::new)?.clone();
    Ok(Operation::SetParameter { name: name.clone(), parameter: parameter.to_owned(), value })
}

fn mismatch(host: &Host, name: &ModuleName, parameter: &str, wanted: &str) -> Option<String> {
    let live = host.attribute(parameters::path(name, parameter)).ok()?;
    (!value::same(&live, wanted)).then(|| format!("the kernel has {parameter}={live}"))
}

fn first_mismatch(host: &Host, name: &ModuleName, values: &Values) -> Option<String> {
    values.iter().find_map(|(parameter, value)| mismatch(host, name, parameter, value.as_str()))
}

fn load(host: &Host, name: &ModuleName, parameters: &Values, kept: &Values) -> Result<(), Failure> {
    let modprobe = |sets: &[&Values]| {
        let given: Vec<_> = sets.iter().flat_map(|values| Operation::arguments(values)).collect();
        let words = ["--", name].into_iter().chain(given.iter().map(String::as_str));
        let log = KernelLog::from_now();
        let output = process::run("modprobe", &words.collect::<Vec<_>>(), LIMIT);
        output.map(drop).map_err(|failure| log.explain(failure))
    };
    let was_loaded = presence(host, name).get().is_some();
    match modprobe(&[kept, parameters]) {
        Err(_) if !kept.is_empty() => modprobe(&[parameters])?,
        loaded => loaded?,
    }
    match first_mismatch(host, name, parameters) {
        Some(found) if was_loaded => {
            Err(Failure::new(format!("something else has loaded it meanwhile, and {found}"))
                .hint("apply again"))
        }
        Some(found) => {
            // Nobody asked for the value that it has.
            let _ = unload(host, name);
            Err(Failure::new(format!("the value was adjusted: {found}"))
                .hint("declare a value that the module takes as it is"))
        }
        None => {
            if host.exists(format!("/sys/module/{name}/drivers")) {
                udev::settle(host);
            }
            Ok(())
        }
    }
}

fn unload(host: &Host, name: &ModuleName) -> Result<(), Failure> {
    // The kernel would destroy, without a word, the idle devices that came after the plan.
    let driver = SoftwareType::ALL.into_iter().find(|software| software.module() == *name);
    if driver.is_some() && !host.allow_disruption {
        let mut devices = host.list("/sys/class/infiniband").ok().unwrap_or_default();
        devices.retain(|device| software::type_of(host, device) == driver);
        if !devices.is_empty() {
            return Err(Failure::new(format!("that would destroy {}", text::list(devices)))
                .hint("delete them first, or pass --allow-disruption"));
        }
    }
    host.release_modules();
    let began = Instant::now();
    while references(host, name).is_some_and(|count| count > 0) && began.elapsed() < RELEASE {
        std::thread::sleep(Duration::from_millis(20));
    }
    let log = KernelLog::from_now();
    // `modprobe -r` would take along unused dependencies, which nobody declared absent.
    process::run("rmmod", &["--", name], LIMIT).map(drop).map_err(|failure| log.explain(failure))
}

fn evict(host: &Host, name: &ModuleName) -> Result<(), Failure> {
    holders(host, name).iter().try_for_each(|holder| evict(host, holder))?;
    if presence(host, name).get().is_some() { unload(host, name) } else { Ok(()) }
}
