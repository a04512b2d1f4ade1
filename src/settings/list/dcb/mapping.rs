//! What the APP table says of one code point.

use std::borrow::Cow;
use std::collections::BTreeSet;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{scalar, text};
use crate::settings::values::NONE;
use crate::settings::{AtMost, Dscp, Priority, Typed};
use crate::sys::netlink::dcb::DscpEntry;

/// Its priorities. Some drivers list several, and an undo must put those back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Typed", into = "Value")]
pub struct Mapping(pub BTreeSet<Priority>);

impl Mapping {
    pub fn to(priority: Priority) -> Self {
        Self([priority].into())
    }

    pub(super) fn among(entries: &[DscpEntry], dscp: Dscp) -> Self {
        Self(
            entries
                .iter()
                .filter(|own| own.dscp == dscp.0)
                .map(|own| AtMost(own.priority))
                .collect(),
        )
    }

    pub fn only(&self) -> Option<Priority> {
        self.0.first().copied().filter(|_| self.0.len() == 1)
    }
}

impl From<Mapping> for Value {
    fn from(mapping: Mapping) -> Self {
        mapping.only().map_or_else(|| text::list(&mapping.0).into(), |own| own.0.into())
    }
}

impl TryFrom<Typed> for Mapping {
    type Error = String;

    fn try_from(Typed(typed): Typed) -> Result<Self, String> {
        if typed.trim().eq_ignore_ascii_case(NONE) {
            return Ok(Self(BTreeSet::new()));
        }
        let priority = |own| i64::try_from(scalar::integer(own).ok()?).ok()?.try_into().ok();
        let refusal =
            || format!("{:?} is not a priority; use 0 to 7, or `none`", text::shorten(&typed));
        typed.split(',').map(priority).collect::<Option<_>>().map(Self).ok_or_else(refusal)
    }
}

impl JsonSchema for Mapping {
    fn schema_name() -> Cow<'static, str> {
        "PriorityOrNone".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [Priority::json_schema(generator), {"const": NONE}]})
    }
}
