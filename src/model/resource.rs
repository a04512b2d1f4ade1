//! How results name what they are about: `KIND/NAME`.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Module,
    Interface,
    Device,
    System,
    Flow,
    Libfabric,
    Ucx,
    Urma,
    File,
}

impl Kind {
    const ALL: [Self; 9] = [
        Self::Module,
        Self::Interface,
        Self::Device,
        Self::System,
        Self::Flow,
        Self::Libfabric,
        Self::Ucx,
        Self::Urma,
        Self::File,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Module => "module",
            Self::Interface => "interface",
            Self::Device => "device",
            Self::System => "system",
            Self::Flow => "flow",
            Self::Libfabric => "libfabric",
            Self::Ucx => "ucx",
            Self::Urma => "urma",
            Self::File => "file",
        }
    }

    /// The resource of this kind with the given name.
    pub fn id(self, name: impl Display) -> ResourceId {
        ResourceId { kind: self, name: name.to_string() }
    }
}

impl FromStr for Kind {
    type Err = String;

    /// Also takes the plural, which is how the config's sections are spelled.
    fn from_str(name: &str) -> Result<Self, String> {
        let singular = name.strip_suffix('s').unwrap_or(name);
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(singular)).ok_or_else(
            || {
                format!(
                    "{name:?} is not a kind; the kinds are {}",
                    text::list(Self::ALL.map(Self::name))
                )
            },
        )
    }
}

/// `KIND/NAME`, with the final kernel name.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct ResourceId {
    pub kind: Kind,
    pub name: String,
}

impl Display for ResourceId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind.name(), self.name)
    }
}

impl From<ResourceId> for String {
    fn from(resource: ResourceId) -> Self {
        resource.to_string()
    }
}

impl TryFrom<String> for ResourceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, name) =
            text.split_once('/').ok_or_else(|| format!("{text:?} is not KIND/NAME"))?;
        Ok(kind.parse::<Kind>()?.id(name))
    }
}
