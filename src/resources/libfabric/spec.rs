//! The `libfabric` section of a config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::BLOCKS;
use super::version::{Requirement, meets};
use crate::model::{Code, Finding, KeyPath, text};
use crate::resources::common::block::settings::{self, Settings};
use crate::sys::libraries::{check_path, glob};

/// libfabric reads lines into a buffer of 2048 bytes.
const LINE_LIMIT: usize = 2046;

/// Which libfabric programs get, and how it is set up.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Libfabric")]
pub struct Spec {
    /// The version of the copy that programs get: "1.15" is any 1.15.x; also ">=1.18, <2".
    pub version: Option<Requirement>,
    /// Make the highest installed match the loader's default. Otherwise it is only checked.
    pub select: Option<bool>,
    /// Providers that must be usable, such as `verbs` or `verbs;ofi_rxm`.
    pub providers: Option<Vec<String>>,
    /// Folders, prefixes or files to look in besides the usual places. Globs are allowed.
    pub search: Option<Vec<PathBuf>>,
    /// `FI_*` variables, written to the libfabric.conf that this copy reads. Needs 1.18 or newer.
    pub settings: Option<Settings>,
    /// Copies that a program loads by path, side by side.
    pub also: Option<Vec<SideBySide>>,
}

/// A copy that a program loads by its path.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "LibfabricCopy")]
pub struct SideBySide {
    /// The library's file.
    pub path: PathBuf,
    /// The version that it must have. Without one it must only load.
    #[serde(default)]
    pub version: Option<Requirement>,
}

impl Spec {
    pub fn selects(&self) -> bool {
        self.select == Some(true)
    }

    pub fn allows(&self, version: &str) -> bool {
        self.version.as_ref().is_none_or(|wanted| meets(version, wanted))
    }

    pub fn providers(&self) -> &[String] {
        self.providers.as_deref().unwrap_or_default()
    }

    pub fn search(&self) -> &[PathBuf] {
        self.search.as_deref().unwrap_or_default()
    }

    pub fn settings(&self) -> BTreeMap<&str, &str> {
        settings::pairs(self.settings.as_ref())
    }

    pub fn also(&self) -> &[SideBySide] {
        self.also.as_deref().unwrap_or_default()
    }

    /// Whether the default copy must be initialised, and not just loaded.
    pub fn needs_providers(&self) -> bool {
        !self.providers().is_empty() || !self.settings().is_empty()
    }

    /// A section with nothing but `also` says nothing about the copy that programs get.
    pub fn concerns_default(&self) -> bool {
        self.also().is_empty() || self.version.is_some() || self.selects() || self.needs_providers()
    }
}

pub fn key(field: &str) -> KeyPath {
    KeyPath::new("libfabric").join(field)
}

/// The errors that hold on any host.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut findings = settings::validate(&spec.settings(), "FI_", LINE_LIMIT, &BLOCKS.key());
    for (index, pattern) in spec.search().iter().enumerate() {
        let finding = check_path(pattern).or_else(|| bad_glob(pattern));
        findings.extend(finding.map(|finding| finding.at(key("search").join(index))));
    }
    for (index, copy) in spec.also().iter().enumerate() {
        let finding = check_path(&copy.path);
        findings.extend(finding.map(|finding| finding.at(key("also").join(index).join("path"))));
    }
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    for (index, provider) in spec.providers().iter().enumerate() {
        if !provider.split(';').all(is_name) {
            let message = format!("{:?} cannot be the name of a provider", text::shorten(provider));
            let finding = Finding::error(Code::InvalidProvider, message);
            let hint = "give one name for each item, as in [verbs, \"tcp;ofi_rxm\"]";
            findings.push(finding.at(key("providers").join(index)).hint(hint));
        }
    }
    findings
}

fn bad_glob(pattern: &Path) -> Option<Finding> {
    let message = format!("{} is not a glob: {}", pattern.display(), glob::check(pattern).err()?);
    Some(
        Finding::error(Code::InvalidPath, message)
            .hint("use `*`, `?`, `[0-3]` or `{a,b}` between slashes"),
    )
}
