//! Finding liburma and its providers, and loading them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Spec;
use super::sysfs::{self, Device};
use crate::model::{Observing, Seen};
use crate::sys::Host;
use crate::sys::libraries::urma::{self, Report};
use crate::sys::libraries::{Library, LoadError, Probe};

pub const SONAMES: [&str; 2] = ["liburma.so.0", "liburma.so"];
const PACKAGED_PROVIDERS: &str = "/usr/lib64/urma";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// The path that the config gave, or else the one that the loader found.
    pub path: Option<PathBuf>,
    /// Whether the config gave it.
    pub by_path: bool,
    pub library: Probe<Report>,
    /// Where providers were looked for.
    pub provider_folders: Vec<PathBuf>,
    /// By short name, such as `ubagg`.
    pub providers: BTreeMap<String, Provider>,
    pub missing_modules: Vec<String>,
    pub devices: Seen<BTreeMap<String, Device>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub path: PathBuf,
    /// liburma skips a provider that is not.
    pub executable: bool,
}

impl Observed {
    /// A provider's name is its driver's without the underscore: `ubagg` serves `ub_agg`.
    pub fn provider(&self, name: &str) -> Option<&Provider> {
        self.providers
            .iter()
            .find(|(known, _)| same_name(known, name))
            .map(|(_, provider)| provider)
    }

    /// What to say of a provider that does not work, after its name.
    pub fn provider_fault(&self, provider: &Provider) -> Option<String> {
        if !provider.executable {
            return Some("lacks its execute bit".to_owned());
        }
        Some(self.library.get()?.broken_providers.get(&provider.path)?.to_string())
    }

    /// Why the library, if it works, cannot use one of the kernel's devices.
    pub fn device_fault(&self, name: &str) -> Option<String> {
        let report = self.library.get().filter(|report| report.init_failure.is_none())?;
        Some(
            super::library::unreachable(name, self.devices.get()?.get(name)?, true, self, report)?
                .message,
        )
    }
}

fn same_name(one: &str, other: &str) -> bool {
    one.replace(['_', '-'], "").eq_ignore_ascii_case(&other.replace(['_', '-'], ""))
}

pub fn observe(host: &Host, spec: Option<&Spec>, observing: Observing<'_>) -> Observed {
    let nothing = Spec::default();
    let Some(spec) = spec.or(observing.everything.then_some(&nothing)) else {
        return Observed::default();
    };
    let mut observed = Observed {
        path: spec.library.clone(),
        by_path: spec.library.is_some(),
        missing_modules: sysfs::missing_modules(host),
        devices: sysfs::devices(host),
        ..Observed::default()
    };
    observed.library = find(host, spec).and_then(|mut library| {
        observed.path = Some(library.path.clone());
        observed.provider_folders =
            vec![urma::own_provider_folder(&library.path), PACKAGED_PROVIDERS.into()];
        observed
            .provider_folders
            .dedup_by_key(|folder| host.canonical(&*folder).unwrap_or_else(|| folder.clone()));
        observed.providers = providers(host, &observed.provider_folders);
        let required = spec.providers();
        let wanted = observed.providers.iter().filter(|(name, provider)| {
            provider.executable
                && (observing.everything || required.iter().any(|other| same_name(name, other)))
        });
        urma::inspect(&mut library, wanted.map(|(_, provider)| provider.path.clone()).collect())
    });
    observed
}

fn find(host: &Host, spec: &Spec) -> Probe<Library> {
    if let Some(path) = &spec.library {
        return Library::find(host, path);
    }
    let mut attempts = SONAMES.iter().map(|name| Library::find(host, Path::new(name)));
    let found = attempts.find(|attempt| !matches!(attempt, Probe::Failed(LoadError::NotFound)));
    found.unwrap_or(Probe::Failed(LoadError::NotFound))
}

/// Files are named `liburma_NAME` or `liburma-NAME`. The first folder wins, and in it `.so.0`.
fn providers(host: &Host, folders: &[PathBuf]) -> BTreeMap<String, Provider> {
    let mut providers = BTreeMap::new();
    for folder in folders {
        let files = host.list(folder).ok().unwrap_or_default();
        for (ending, file) in [".so.0", ".so"]
            .into_iter()
            .flat_map(|ending| files.iter().map(move |file| (ending, file)))
        {
            let name = file
                .strip_prefix("liburma")
                .and_then(|rest| rest.strip_prefix(['_', '-'])?.strip_suffix(ending));
            let path = folder.join(file);
            if let Some(name) = name
                && let Seen::Is(metadata) = host.metadata(&path)
            {
                providers
                    .entry(name.to_owned())
                    .or_insert(Provider { path, executable: metadata.mode() & 0o111 != 0 });
            }
        }
    }
    providers
}
