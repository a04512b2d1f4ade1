//! How results name what they are about: `KIND/NAME`.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{NamespaceName, text};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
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
    /// A PCI function, by its address.
    Adapter,
    Nccl,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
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
        Self::VARIANTS
            .iter()
            .copied()
            .find(|kind| kind.name().eq_ignore_ascii_case(singular))
            .ok_or_else(|| {
                format!(
                    "{name:?} is not a kind; the kinds are {}",
                    text::list(Self::VARIANTS.iter().map(|kind| kind.name()))
                )
            })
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

impl ResourceId {
    /// How a journal names an interface or a device of another network namespace.
    pub fn inside(&self, namespace: &NamespaceName) -> Self {
        self.kind.id(format_args!("{namespace}/{}", self.name))
    }

    /// The reverse of that.
    pub fn split_namespace(&self) -> Option<(NamespaceName, Self)> {
        let (namespace, name) = self.name.split_once('/')?;
        Some((namespace.parse().ok()?, self.kind.id(name)))
    }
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
