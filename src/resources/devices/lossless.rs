//! The field `lossless`: how RoCE traffic and its congestion notifications are marked.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::{Code, Finding, KeyPath, scalar, text};
use crate::settings::list::dcb::{Dcb, Mapping};
use crate::settings::{AtMost, Dscp, Priorities, Priority};

/// ECT(0): the packet may be marked for congestion.
const ECN_CAPABLE: u8 = 2;

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Lossless {
    Switch(bool),
    With(Marking),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Lossless")]
pub struct Marking {
    /// The priority of RoCE traffic, which gets PFC.
    pub priority: Priority,
    /// Its code point.
    pub dscp: Dscp,
    /// The priority of congestion notification packets.
    pub cnp_priority: Priority,
    /// The DSCP of CNPs.
    pub cnp_dscp: Dscp,
}

impl Default for Marking {
    fn default() -> Self {
        Self {
            priority: AtMost(3),
            dscp: AtMost(26),
            cnp_priority: AtMost(6),
            cnp_dscp: AtMost(48),
        }
    }
}

impl Lossless {
    pub fn marking(self) -> Option<Marking> {
        match self {
            Self::Switch(on) => on.then(Marking::default),
            Self::With(marking) => Some(marking),
        }
    }
}

impl From<Marking> for Lossless {
    fn from(marking: Marking) -> Self {
        if marking == Marking::default() { Self::Switch(true) } else { Self::With(marking) }
    }
}

impl Marking {
    pub fn tos(self) -> u8 {
        self.dscp.0 << 2 | ECN_CAPABLE
    }

    pub fn dcb(self) -> Dcb {
        let entries = [(self.dscp, self.priority), (self.cnp_dscp, self.cnp_priority)];
        Dcb {
            pfc: Some(Priorities([self.priority].into())),
            dscp: entries.map(|(dscp, priority)| (dscp, Mapping::to(priority))).into(),
            ..Dcb::default()
        }
    }

    pub fn validate(self, key: &KeyPath) -> Option<Finding> {
        (self.dscp == self.cnp_dscp && self.priority != self.cnp_priority).then(|| {
            let message = format!(
                "DSCP {} cannot have both the priority {} and, for CNPs, the priority {}",
                self.dscp, self.priority, self.cnp_priority
            );
            Finding::error(Code::Conflict, message)
                .at(key.clone())
                .hint("give `dscp` and `cnp-dscp` different values")
        })
    }
}

impl<'de> Deserialize<'de> for Lossless {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(scalar::TEXT_OR_STRUCT, SwitchOrMarking)
    }
}

struct SwitchOrMarking;

const HINT: &str = "write `true`, or a map such as `{priority: 3, dscp: 26}`";

impl<'de> Visitor<'de> for SwitchOrMarking {
    type Value = Lossless;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "one value; {HINT}")
    }

    fn visit_str<E: de::Error>(self, typed: &str) -> Result<Lossless, E> {
        let refusal =
            || E::custom(format!("{:?} is neither true nor false; {HINT}", text::shorten(typed)));
        scalar::boolean(typed).map(Lossless::Switch).ok_or_else(refusal)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, map: D) -> Result<Lossless, D::Error> {
        Marking::deserialize(map).map(Lossless::With)
    }
}
