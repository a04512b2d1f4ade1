//! Reading parameters: their live values, and which ones a module takes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::drop_in::DropIn;
use super::observe::{holders, observe_reloadable, presence, references};
use super::options::{self, Written};
use super::spec::{is_parameter_name, is_parameter_value};
use super::{Module, ModuleSpec, Observed, Presence, Spec, State};
use crate::model::{Kind, ModuleName, ModuleUse, Observing, Seen};
use crate::resources::common::value::{self, KernelValue};
use crate::sys::{Host, process};

/// This parameter of ib_core is `system.netns-mode` too, and netlink changes it.
pub const NETNS_MODE: &str = "netns_mode";

pub type Values = BTreeMap<String, KernelValue>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    pub value: Seen<String>,
    pub writable: bool,
}

/// What ownership records keep of a load, as sysfs does not show every parameter.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub instance: u64,
    pub hidden: BTreeMap<String, String>,
}

pub fn path(module: &ModuleName, parameter: &str) -> String {
    format!("/sys/module/{module}/parameters/{parameter}")
}

/// Tells a loaded module from a later one of its name.
pub fn instance(host: &Host, module: &ModuleName) -> Option<u64> {
    host.metadata(format!("/sys/module/{module}")).ok().map(|metadata| metadata.ino())
}

impl Module {
    /// Whether processes or mounts hold it, and not only other modules.
    pub(super) fn is_held(&self) -> bool {
        self.references.is_some_and(|count| count > self.holders.len())
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.as_ref()?.get(name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        let live = self.parameter(name).and_then(|parameter| parameter.value.get());
        live.or(self.given.get(name)).map(String::as_str)
    }

    /// The values that would load it again as it is.
    pub fn live_values(&self) -> Values {
        let names = self.parameters.iter().flat_map(BTreeMap::keys).chain(self.given.keys());
        let values = names.filter(|name| is_parameter_name(name)).filter_map(|name| {
            let text = self.value(name).filter(|text| !matches!(*text, "" | "(null)"))?;
            let value = KernelValue::try_from(text.to_owned()).ok().filter(is_parameter_value)?;
            Some((name.clone(), value))
        });
        values.collect()
    }

    /// Whether sysfs hides a parameter to which modprobe may have given this value.
    pub(super) fn may_have_loaded_with(&self, name: &str, wanted: &KernelValue) -> bool {
        self.value(name).is_none()
            && self.configured.get(name).is_some_and(|value| wanted.is(value))
            && self.written.get(name) != Some(&Written::AfterLoad)
    }

    fn may_need_reload(&self, name: &ModuleName, entry: &ModuleSpec) -> bool {
        self.presence == Seen::Is(Presence::Loaded)
            && entry.declared_parameters(name).any(|(parameter, declared)| {
                parameter != NETNS_MODE
                    && !self.value(&parameter).is_some_and(|live| declared.value.is(live))
                    && !self.may_have_loaded_with(&parameter, &declared.value)
                    && !self.parameter(&parameter).is_some_and(|found| found.writable)
            })
    }
}

impl Observed {
    pub fn usage(&self) -> BTreeMap<ModuleName, ModuleUse> {
        let used =
            self.modules.iter().filter(|(_, own)| own.references.is_some_and(|count| count > 0));
        let describe =
            |own: &Module| ModuleUse { holders: own.holders.clone(), is_held: own.is_held() };
        used.map(|(name, own)| (name.clone(), describe(own))).collect()
    }

    /// Whether a plan for this config might take a module out of the kernel.
    pub fn may_unload(&self, spec: &Spec) -> bool {
        spec.iter().any(|(name, entry)| {
            self.modules.get(name).is_some_and(|module| {
                module.may_need_reload(name, entry)
                    || (entry.is(State::Absent) && module.presence.get().is_some())
            })
        })
    }
}

/// Adds the parameters of the modules that have some declared, and of all that may be unloaded.
pub fn observe_parameters(
    host: &Host,
    spec: &Spec,
    observing: Observing<'_>,
    observed: &mut Observed,
) {
    let has_parameters = spec.values().any(|entry| !entry.parameters.is_empty());
    // `system.netns-mode` is a parameter of ib_core at boot.
    let has_drop_in = observing.persist
        && (has_parameters
            || observed.modules.contains_key("ib_core")
            || spec.values().any(|entry| entry.is(State::Absent)));
    if observing.everything || has_parameters || has_drop_in {
        options::observe(host, &observing.identity.kernel, &mut observed.modules);
    }
    let mut unloadable = Vec::new();
    for (name, entry) in spec.iter().filter(|(_, entry)| !entry.is(State::Ignore)) {
        let Some(module) = observed.modules.get_mut(name) else { continue };
        if !entry.parameters.is_empty() {
            read(host, name, observing, module);
            if entry.declared_parameters(name).any(|(own, _)| module.value(&own).is_none()) {
                module.accepted = accepted(host, name);
            }
        }
        if entry.is(State::Absent) || module.may_need_reload(name, entry) {
            unloadable.push(name.clone());
        }
    }
    if observing.everything {
        let topology = observing.topology;
        let of_interfaces = topology.interfaces.values().map(|interface| &interface.driver);
        let drivers = of_interfaces.chain(topology.devices.values().map(|device| &device.driver));
        unloadable.extend(drivers.flatten().filter_map(|driver| driver.parse().ok()));
        unloadable.push(ModuleName::ib_core());
    }

    let visited = observe_holders(host, unloadable, observed);
    for name in &visited {
        observed.modules.get_mut(name).into_iter().for_each(|own| read(host, name, observing, own));
    }
    if !visited.is_empty() {
        observe_reloadable(host, &visited, &observing.identity.kernel, observed);
    }
    if observing.everything || observing.persist {
        observed.drop_in = Some(DropIn::read(host, observing));
    }
}

/// Reads what holds these modules, and what holds those. Gives the ones that are in the kernel.
pub fn observe_holders(
    host: &Host,
    mut names: Vec<ModuleName>,
    observed: &mut Observed,
) -> BTreeSet<ModuleName> {
    let mut visited = BTreeSet::new();
    while let Some(name) = names.pop() {
        let found = presence(host, &name);
        if found.get().is_some() && visited.insert(name.clone()) {
            let module = observed.modules.entry(name.clone()).or_default();
            module.presence = found;
            (module.holders, module.references) = (holders(host, &name), references(host, &name));
            names.extend_from_slice(&module.holders);
        }
    }
    // Any of ib_core's holders may be an RDMA driver.
    let core = ModuleName::ib_core();
    if !visited.is_empty()
        && !visited.contains(&core)
        && let found @ Seen::Is(_) = presence(host, &core)
    {
        let module = observed.modules.entry(core.clone()).or_default();
        (module.presence, module.holders, module.references) =
            (found, holders(host, &core), references(host, &core));
    }
    visited
}

fn read(host: &Host, name: &ModuleName, observing: Observing<'_>, module: &mut Module) {
    if module.parameters.is_some() || module.presence.get().is_none() {
        return;
    }
    let files = host.list(path(name, "")).ok().unwrap_or_default();
    let parameters = files.iter().map(|file| {
        let path = path(name, file);
        let writable = host.metadata(&path).get().is_some_and(|found| found.mode() & 0o200 != 0);
        (file.replace('-', "_"), Parameter { value: host.attribute(path), writable })
    });
    module.parameters = Some(parameters.collect());
    let record = observing.owned.iter().find(|record| record.resource == Kind::Module.id(name));
    module.given = record
        .and_then(|record| serde_json::from_str::<Receipt>(&record.identity).ok())
        .filter(|receipt| Some(receipt.instance) == instance(host, name))
        .map(|receipt| receipt.hidden)
        .unwrap_or_default();
}

/// Module files are compressed in many ways, and modinfo knows them all.
fn accepted(host: &Host, name: &ModuleName) -> Option<BTreeMap<String, String>> {
    host.require_live().ok()?;
    let output = process::run("modinfo", &["-0", "--", name], Duration::from_secs(20)).ok()?;
    let fields = output.split('\0').filter_map(|field| field.trim_start().strip_prefix("parm"));
    let parameters = fields.filter_map(|field| {
        let (parameter, description) = field.get(1..)?.trim_start().split_once(':')?;
        let kind = description.strip_suffix(')').and_then(|text| text.rsplit('(').next());
        Some((parameter.replace('-', "_"), kind.unwrap_or(description).to_owned()))
    });
    Some(parameters.collect())
}

/// A module's `parameters`: those that modprobe.d or rdmactl gave to it. Sysfs alone does not tell
/// a chosen value from a default.
pub fn export_parameters(module: &Module) -> Option<serde_json::Value> {
    let holds = |&(name, text): &(&String, &String)| {
        let is_live = |own: KernelValue| {
            module.value(name).is_some_and(|live| own.is(live))
                || module.may_have_loaded_with(name, &own)
        };
        name != NETNS_MODE && KernelValue::try_from(text.clone()).is_ok_and(is_live)
    };
    let chosen = module.configured.iter().chain(&module.given).filter(holds);
    let values: serde_json::Map<_, _> =
        chosen.map(|(name, text)| (name.clone(), value::shown(text))).collect();
    (!values.is_empty()).then(|| values.into())
}
