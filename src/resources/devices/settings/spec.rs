//! The field `roce`.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::devices::DeviceSpec;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Roce {
    /// The RoCE version of new connections.
    pub mode: Option<RoceMode>,
    /// The type-of-service byte of new connections: four times the DSCP, plus the ECN bits.
    pub tos: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", try_from = "String")]
#[schemars(!try_from)]
pub enum RoceMode {
    V1,
    V2,
}

impl Roce {
    /// What a port starts with.
    pub const INITIAL: Self = Self { mode: Some(RoceMode::V2), tos: Some(0) };

    /// Those of its fields that `other` has differently.
    pub fn unlike(self, other: Self) -> Self {
        Self {
            mode: self.mode.filter(|_| self.mode != other.mode),
            tos: self.tos.filter(|_| self.tos != other.tos),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl RoceMode {
    pub fn in_configfs(self) -> &'static str {
        match self {
            Self::V1 => "IB/RoCE v1",
            Self::V2 => "RoCE v2",
        }
    }
}

/// Takes the spellings of configfs and of `cma_roce_mode` too.
impl TryFrom<String> for RoceMode {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let bare = typed.to_ascii_lowercase().replace([' ', '-', '_'], "");
        match bare.trim_start_matches("ib/").trim_start_matches("roce") {
            "v1" | "1" => Ok(Self::V1),
            "v2" | "2" => Ok(Self::V2),
            _ => Err(format!(
                "{:?} is not a RoCE mode; use v1 or v2",
                crate::model::text::shorten(&typed)
            )),
        }
    }
}

impl Display for RoceMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::V1 => "v1",
            Self::V2 => "v2",
        })
    }
}

/// Which of a device's settings to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interest {
    pub roce: bool,
    pub moderation: bool,
}

impl Interest {
    pub const ALL: Self = Self { roce: true, moderation: true };

    pub fn any(self) -> bool {
        self.roce || self.moderation
    }

    pub fn union(self, other: Self) -> Self {
        Self { roce: self.roce || other.roce, moderation: self.moderation || other.moderation }
    }
}

impl DeviceSpec {
    pub fn sets_roce(&self) -> bool {
        let of_ports = self.ports.values().map(|port| port.roce);
        of_ports.chain([self.roce]).flatten().any(|roce| !roce.is_empty())
    }

    pub fn interest(&self) -> Interest {
        Interest { roce: self.sets_roce(), moderation: self.adaptive_moderation.is_some() }
    }
}
