//! A host's libfabrics as observed. Snapshots store these, so fields may only be added.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Spec;
use super::version::Version;
use crate::model::Failure;
use crate::resources::common::block::SharedFiles;
use crate::resources::common::file::ObservedFile;
use crate::sys::libraries::Probe;
use crate::sys::libraries::fabric::{Identity, Providers};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// The copy that programs get.
    pub default: Probe<Installation>,
    /// The others, in the order that the loader would try them.
    pub others: Vec<Installation>,
    /// The patterns looked in besides the usual places. None if other copies were not looked for.
    pub searched: Option<Vec<PathBuf>>,
    /// The copies that the config names by path.
    pub by_path: BTreeMap<PathBuf, Probe<Identity>>,
    /// Those of them that were loaded into one process, and what came of it.
    pub together: (Vec<PathBuf>, Probe<()>),
    /// Variables of the caller's environment that give its programs a copy, by path and file.
    pub overrides: BTreeMap<String, (PathBuf, PathBuf)>,
    pub selection: Selection,
    pub files: SharedFiles,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installation {
    pub path: PathBuf,
    /// With all links followed. It tells copies apart.
    pub file: PathBuf,
    pub origin: Origin,
    pub identity: Probe<Identity>,
    pub providers: Probe<Providers>,
    /// The declared `FI_PROVIDER_PATH`, with which those were listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_path: Option<String>,
    pub symbol_versions: Vec<String>,
    /// The libfabric.conf that is compiled into it.
    pub settings_file: Option<PathBuf>,
    /// How it can be made the default, where that was tried.
    pub promotion: Option<Promotion>,
}

/// How a copy was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Preloaded,
    Selected,
    /// In a `glibc-hwcaps` folder.
    ForThisProcessor,
    /// This file of ld.so.conf names its folder.
    Listed(PathBuf),
    System,
    /// Only the loader's cache still knows it.
    Cached,
    Vendor,
    #[default]
    Search,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Promotion {
    /// Through a link in a folder of its own.
    Alone {
        /// What the loader then prints, though the copy works.
        complaint: Option<String>,
    },
    WithFolder {
        /// What goes wrong when it is alone.
        cause: String,
        /// The other libraries there which replace ones that programs get now.
        replacing: Vec<String>,
        /// The rest of them.
        adding: Vec<String>,
    },
    Impossible(Failure),
}

/// The loader's set-up, as far as `select` is concerned.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub drop_in: ObservedFile,
    pub link: ObservedFile,
    /// The first libfabric in the loader's cache.
    pub cached: Option<PathBuf>,
    /// The next run of ldconfig would put another one first.
    pub cache_is_stale: bool,
    /// The file that programs would get without the drop-in.
    pub fallback: Option<PathBuf>,
    /// What would beat the drop-in.
    pub obstacle: Option<Failure>,
}

impl Observed {
    /// The version that programs get.
    pub fn loaded_version(&self) -> Option<String> {
        self.default.get()?.version().map(str::to_owned)
    }

    /// The default first.
    pub fn copies(&self) -> impl Iterator<Item = &Installation> {
        self.default.get().into_iter().chain(&self.others)
    }

    /// The copies that the spec allows, the highest first. Of equal ones, the loader's order decides.
    pub(super) fn matches(&self, spec: &Spec) -> impl Iterator<Item = &Installation> {
        let mut matches = Vec::from_iter(self.copies().filter_map(|copy| {
            let version = copy.version().filter(|version| spec.allows(version))?;
            Some((copy, Version::read(version)?))
        }));
        matches.sort_by(|(_, one), (_, other)| other.rank(one));
        matches.into_iter().map(|(copy, _)| copy)
    }

    pub(super) fn best_match(&self, spec: &Spec) -> Option<&Installation> {
        self.matches(spec).find(|copy| !copy.lacks_providers())
    }

    /// Whether programs get this copy, and still will after the next ldconfig.
    pub(super) fn is_settled_on(&self, copy: &Installation) -> bool {
        let is_default = self.default.get().is_some_and(|default| std::ptr::eq(default, copy));
        is_default && (!self.selection.cache_is_stale || copy.origin == Origin::Preloaded)
    }

    pub(super) fn copy_at(&self, path: &Path) -> Option<&Installation> {
        self.copies().find(|copy| copy.path == path || copy.file == path)
    }
}

impl Installation {
    pub fn version(&self) -> Option<&str> {
        self.identity.get().map(|identity| identity.version.as_str())
    }

    /// Intel MPI's finds its providers only through a variable that its own scripts set.
    pub(super) fn lacks_providers(&self) -> bool {
        self.providers.get().is_some_and(Providers::has_no_core)
    }

    /// Why the loader takes it, given that it does.
    pub fn why_default(&self) -> String {
        match &self.origin {
            Origin::Listed(file) => {
                format!("its folder, listed in {}, is first in the loader's cache", file.display())
            }
            Origin::System => {
                "it is in a system folder, and the loader's cache has none before it".to_owned()
            }
            origin => format!("it is {origin}"),
        }
    }
}

impl Display for Installation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match self.identity.answer() {
            Ok(identity) => write!(formatter, "{} at {path}", identity.version),
            Err(trouble) => write!(formatter, "{path} (which {trouble})"),
        }
    }
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Listed(file) => return write!(formatter, "listed in {}", file.display()),
            Self::Preloaded => "named in /etc/ld.so.preload",
            Self::Selected => "selected by rdmactl",
            Self::ForThisProcessor => {
                "in a glibc-hwcaps folder, which the loader prefers to all others"
            }
            Self::System => "in a system folder",
            Self::Cached => "left in the loader's cache, though no file lists its folder",
            Self::Vendor => "in a vendor's folder that the loader does not search",
            Self::Search => "found by `search`",
        })
    }
}
