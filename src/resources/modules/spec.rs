//! The `modules` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Declared;
use crate::model::{Code, Finding, Findings, KeyPath, ModuleName, text};
use crate::resources::common::value::KernelValue;

pub type Spec = BTreeMap<ModuleName, ModuleSpec>;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModuleSpec {
    /// Whether the module is loaded. The default is `present`.
    pub state: Option<State>,
    /// Its parameters, by the names that `modinfo -p` lists.
    pub parameters: BTreeMap<String, KernelValue>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ModuleState")]
pub enum State {
    #[default]
    Present,
    Absent,
    /// Cancels an entry of an earlier file.
    Ignore,
}

impl ModuleSpec {
    pub fn is(&self, state: State) -> bool {
        self.state.unwrap_or_default() == state
    }

    /// By the kernel's spelling of their names, to which `-` and `_` are the same.
    pub fn declared_parameters(
        &self,
        module: &ModuleName,
    ) -> impl Iterator<Item = (String, Declared<KernelValue>)> {
        let key = KeyPath::new("modules").join(module).join("parameters");
        let parameters = self.is(State::Present).then_some(&self.parameters).into_iter().flatten();
        parameters.map(move |(name, value)| {
            (name.replace('-', "_"), Declared::new(value.clone(), key.join(name)))
        })
    }
}

/// Whether this can stand in modprobe's arguments and files as the name of one parameter.
pub fn is_parameter_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() < 128
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_.".contains(character))
}

/// The same of a value. The kernel has no escapes, and modprobe.d joins lines at a backslash.
pub fn is_parameter_value(value: &KernelValue) -> bool {
    !value.as_str().contains(['"', '\\']) && value.as_str().is_ascii()
}

pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut errors = Findings::default();
    for (module, entry) in spec {
        let mut seen = BTreeMap::new();
        for (name, declared) in entry.declared_parameters(module) {
            let shown = text::shorten(&name).into_owned();
            let finding = if !is_parameter_name(&name) {
                Finding::error(Code::InvalidName, format!("{shown:?} cannot be a parameter's name"))
                    .hint("write `name: value`, with a name of letters, digits and `_`")
            } else if !is_parameter_value(&declared.value) {
                Finding::error(Code::InvalidValue, format!("modprobe cannot pass this {shown} on"))
                    .hint("use ASCII, with no double quote and no backslash")
            } else {
                errors.extend(seen.insert(name, declared.clone()).and_then(|other| {
                    declared.spelled_twice(&other, format_args!("{module}'s {shown}"))
                }));
                continue;
            };
            errors.push(finding.at(declared.key));
        }
    }
    errors.into_vec()
}
