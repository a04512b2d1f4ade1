//! Comparing the parameters of a module that is in the kernel, and setting those that sysfs takes.

use super::{Planner, reload};
use crate::model::Declared;
use crate::model::{Code, Draft, Finding, Kind, ModuleName, Seen, Step, Verb, text};
use crate::resources::common::value::{self, KernelValue};
use crate::resources::modules::options::Written;
use crate::resources::modules::parameters::Values;
use crate::resources::modules::{Module, NETNS_MODE, Operation};

/// How a declared parameter stands.
#[derive(Clone, Copy, PartialEq)]
pub enum ParameterState<'a> {
    Holds,
    Unobserved(&'a str),
    NoSuchParameter,
    /// Holds the live value.
    Writable(&'a str),
    /// Only loading sets it. Sysfs may not show the live value.
    Fixed(Option<&'a str>),
    /// Sysfs does not show it, and modprobe.d gives it, perhaps only since the load.
    Trusted,
}

pub fn parameter_state<'a>(
    (module_name, module): (&ModuleName, &'a Module),
    (name, wanted): (&str, &KernelValue),
) -> ParameterState<'a> {
    if name == NETNS_MODE && *module_name == ModuleName::ib_core() {
        return ParameterState::Holds;
    }
    match (module.parameter(name), module.value(name), &module.accepted) {
        (_, Some(live), _) if wanted.is(live) => ParameterState::Holds,
        (Some(parameter), Some(live), _) if parameter.writable => ParameterState::Writable(live),
        (_, Some(live), _) => ParameterState::Fixed(Some(live)),
        (Some(parameter), None, _) => ParameterState::Unobserved(match &parameter.value {
            Seen::Unknown(reason) => reason,
            _ => "sysfs shows no value",
        }),
        (None, _, Some(accepted)) if !accepted.contains_key(name) => {
            ParameterState::NoSuchParameter
        }
        _ if module.may_have_loaded_with(name, wanted) => match module.written.get(name) {
            Some(Written::BeforeBoot) => ParameterState::Holds,
            _ => ParameterState::Trusted,
        },
        (None, _, None) => {
            ParameterState::Unobserved("sysfs does not show it, and modinfo could not be run")
        }
        _ => ParameterState::Fixed(None),
    }
}

/// `true` is 1 to a number and to a switch alike, but a text parameter takes it as it is.
pub fn spelled(module: &Module, name: &str, wanted: &KernelValue) -> KernelValue {
    let kind = module.accepted.as_ref().and_then(|accepted| accepted.get(name));
    match (module.value(name), kind.map(String::as_str)) {
        (Some(live), _) => wanted.like(live),
        (None, Some("charp" | "string")) => wanted.clone(),
        (None, _) => wanted.numeric(),
    }
}

impl Planner<'_> {
    pub(super) fn declared(&self) -> impl Iterator<Item = (&String, &Declared<KernelValue>)> {
        self.parameters.declared.get(self.name).into_iter().flatten()
    }

    pub(super) fn values(&self, module: &Module) -> Values {
        let values = self.declared();
        values
            .map(|(name, declared)| (name.clone(), spelled(module, name, &declared.value)))
            .collect()
    }

    pub(super) fn tune<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        let is_reloaded = self.parameters.reloads.contains_key(self.name);
        for (name, declared) in self.declared() {
            let title = format!("the parameter {name} of {}", self.name);
            let finding = match parameter_state((self.name, module), (name, &declared.value)) {
                ParameterState::Holds => continue,
                ParameterState::NoSuchParameter => {
                    draft.add_finding(self.unknown_parameter(module, name, declared));
                    continue;
                }
                ParameterState::Unobserved(reason) => Finding::unobserved(title, reason),
                _ if is_reloaded => continue,
                ParameterState::Writable(live) => {
                    draft.step(self.write(name, declared, live));
                    continue;
                }
                ParameterState::Fixed(live) => {
                    let obstacle =
                        reload::chain(self.name, self.observed).err().unwrap_or_default();
                    let message = format!(
                        "{title} is {}, not {}, and {} cannot be loaded again: {obstacle}",
                        live.unwrap_or("unknown"),
                        declared.value,
                        self.name
                    );
                    Finding::pending(Code::ParameterPending, message)
                        .hint(self.hint_at_boot(module, name, declared))
                        .needing_reboot()
                }
                ParameterState::Trusted => Finding::warning(
                    Code::ParameterUnverifiable,
                    format!("the kernel does not show {title}, which modprobe.d gives to it"),
                )
                .hint("it is in effect if the module was loaded after that file was written"),
            };
            draft.add_finding(finding.on(Kind::Module.id(self.name)).at(declared.key.clone()));
        }
    }

    fn write<Op: From<Operation>>(
        &self,
        name: &str,
        declared: &Declared<KernelValue>,
        live: &str,
    ) -> Step<Op> {
        let set = |value: &str| Operation::SetParameter {
            name: self.name.clone(),
            parameter: name.to_owned(),
            value: value.to_owned(),
        };
        let wanted = declared.value.like(live);
        Step::new(Verb::Update, Kind::Module.id(self.name), set(wanted.as_str()))
            .entry(&declared.key)
            .change(
                &format!("parameters.{name}"),
                value::shown(live),
                value::shown(wanted.as_str()),
            )
    }

    fn hint_at_boot(
        &self,
        module: &Module,
        name: &str,
        declared: &Declared<KernelValue>,
    ) -> String {
        if module.is_built_in() {
            let value = spelled(module, name, &declared.value);
            format!("add {}.{name}={value} to the kernel's command line, and reboot", self.name)
        } else if self.context.persist {
            "reboot; or stop what holds it, and apply again".to_owned()
        } else {
            "stop what holds it, and apply again; or apply with `persist: true`, and reboot"
                .to_owned()
        }
    }

    pub(super) fn unknown_parameter(
        &self,
        module: &Module,
        name: &str,
        declared: &Declared<KernelValue>,
    ) -> Finding {
        let accepted = || module.accepted.iter().flatten().map(|(name, _)| name.as_str());
        let nearest = text::nearest(name, accepted());
        let suggestion = nearest.map(|nearest| format!("did you mean {nearest}? "));
        let message = format!("{} has no parameter {name}, and would ignore it", self.name);
        Finding::blocker(Code::UnknownParameter, message)
            .hint(format!("{}It takes {}", suggestion.unwrap_or_default(), text::list(accepted())))
            .on(Kind::Module.id(self.name))
            .at(declared.key.clone())
    }
}
