//! The `urma` section of a config.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Code, Finding, KeyPath, PortState, text};
use crate::resources::common::comparison::Count;
use crate::sys::libraries::check_path;

/// Checks of URMA, the memory access library of UnifiedBus. Nothing here changes the host.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Urma")]
pub struct Spec {
    /// The path of liburma. By default liburma.so.0, then liburma.so, on the loader's path.
    pub library: Option<PathBuf>,
    /// Providers that must load, such as `udma`. By default `ubagg`.
    pub providers: Option<Vec<String>>,
    /// Devices that must exist and work, by name.
    pub devices: Option<BTreeMap<String, DeviceSpec>>,
}

/// A URMA device.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "UrmaDevice")]
pub struct DeviceSpec {
    /// What must hold of it.
    pub expect: Option<Expect>,
}

/// What must hold of a URMA device.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "UrmaExpect")]
pub struct Expect {
    /// The state of every port.
    pub state: Option<PortState>,
    /// How many ports are active: a number, or a comparison such as ">=1".
    pub active_ports: Option<Count>,
    /// How many EIDs are set: a number, or a comparison such as ">=1".
    pub eids: Option<Count>,
}

impl Spec {
    pub fn providers(&self) -> Vec<&str> {
        self.providers
            .as_ref()
            .map_or(vec!["ubagg"], |names| names.iter().map(String::as_str).collect())
    }

    pub fn devices(&self) -> impl Iterator<Item = (&String, &DeviceSpec)> {
        self.devices.iter().flatten()
    }

    pub fn declares(&self, device: &str) -> bool {
        self.devices.as_ref().is_some_and(|devices| devices.contains_key(device))
    }
}

pub fn key(field: &str) -> KeyPath {
    KeyPath::new("urma").join(field)
}

/// The errors that hold on any host.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let bad_path = spec.library.as_deref().and_then(check_path);
    let mut findings = Vec::from_iter(bad_path.map(|finding| finding.at(key("library"))));
    for (index, name) in spec.providers().into_iter().enumerate() {
        if name.is_empty()
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        {
            let message = format!("{:?} cannot be the name of a provider", text::shorten(name));
            let finding =
                Finding::error(Code::InvalidProvider, message).at(key("providers").join(index));
            findings.push(finding.hint("give its short name: `ubagg` for liburma_ubagg.so.0"));
        }
    }
    findings
}
