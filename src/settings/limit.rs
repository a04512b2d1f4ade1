//! A number that may also be written as `max`.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use crate::model::{scalar, text};

pub(super) const MAX: &str = "max";

/// The planner replaces `max` by the greatest value of the reading.
#[derive(Clone, Copy, Debug)]
pub struct UpTo(Option<u32>);

impl JsonSchema for UpTo {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "NumberOrMax".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "integer", "minimum": 0}, {"const": MAX}]})
    }
}

impl UpTo {
    pub fn exactly(number: u32) -> Self {
        Self(Some(number))
    }

    /// None for `max`.
    pub fn number(self) -> Option<u32> {
        self.0
    }
}

impl Serialize for UpTo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(number) => serializer.serialize_u32(number),
            None => serializer.serialize_str(MAX),
        }
    }
}

impl<'de> Deserialize<'de> for UpTo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrMax)
    }
}

struct NumberOrMax;

impl Visitor<'_> for NumberOrMax {
    type Value = UpTo;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("one value; write a whole number, or `max`")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<UpTo, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, typed: &str) -> Result<UpTo, E> {
        if typed.trim().eq_ignore_ascii_case(MAX) {
            return Ok(UpTo(None));
        }
        let refusal = |hint| {
            E::custom(format!(
                "{:?} is neither a whole number nor `max`; {hint}",
                text::shorten(typed)
            ))
        };
        let number = scalar::integer(typed).map_err(refusal)?;
        number.try_into().map(UpTo::exactly).map_err(|_| refusal(format!("use 0 to {}", u32::MAX)))
    }
}
