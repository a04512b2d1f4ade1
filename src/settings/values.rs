//! Numbers with a limit, and numbers in whose place a word may stand.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use strum::VariantArray;

use crate::model::{scalar, text};

pub(super) const MAX: &str = "max";
pub(super) const NONE: &str = "none";

/// The planner replaces `max` by the greatest value of the reading.
pub type UpTo = NumberOr<Max, { u32::MAX }>;
pub type Priority = AtMost<7>;
pub type Dscp = AtMost<63>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Max {
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct AtMost<const MOST: u8>(pub u8);

impl<const MOST: u8> AtMost<MOST> {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=MOST).map(Self)
    }
}

impl<const MOST: u8> TryFrom<i64> for AtMost<MOST> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let fitted = u8::try_from(number).ok().filter(|&own| own <= MOST);
        fitted.map(Self).ok_or_else(|| format!("{number} is out of range; use 0 to {MOST}"))
    }
}

impl<const MOST: u8> fmt::Display for AtMost<MOST> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<const MOST: u8> JsonSchema for AtMost<MOST> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("AtMost{MOST}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": 0, "maximum": MOST})
    }
}

/// A list of priorities, each from 0 to 7.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "Vec<Priority>")]
#[schemars(!try_from, inline)]
pub struct Priorities(pub BTreeSet<Priority>);

impl TryFrom<Vec<Priority>> for Priorities {
    type Error = &'static str;

    /// `mlnx_qos` takes a 0 or a 1 for each priority, and that must not pass for 0 and 1.
    fn try_from(listed: Vec<Priority>) -> Result<Self, Self::Error> {
        let set = BTreeSet::from_iter(listed.iter().copied());
        let refusal = "a priority is listed twice; list the priorities themselves, such as [3], and not a mask";
        (set.len() == listed.len()).then_some(Self(set)).ok_or(refusal)
    }
}

impl fmt::Display for Priorities {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&text::list(&self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberOr<Word, const MOST: u32> {
    Number(u32),
    Word(Word),
}

impl<Word, const MOST: u32> NumberOr<Word, MOST> {
    pub fn number(self) -> Option<u32> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

impl<Word: VariantArray + fmt::Display, const MOST: u32> JsonSchema for NumberOr<Word, MOST> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("NumberOr{}", text::list(Word::VARIANTS)).into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let words = Vec::from_iter(Word::VARIANTS.iter().map(Word::to_string));
        json_schema!({"anyOf": [{"type": "integer", "minimum": 0, "maximum": MOST}, {"enum": words}]})
    }
}

impl<Word: fmt::Display, const MOST: u32> Serialize for NumberOr<Word, MOST> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_u32(*number),
            Self::Word(word) => serializer.collect_str(word),
        }
    }
}

impl<'de, Word: VariantArray + fmt::Display + Copy, const MOST: u32> Deserialize<'de>
    for NumberOr<Word, MOST>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Typed(typed) = Typed::deserialize(deserializer)?;
        let spells = |word: &&Word| typed.trim().eq_ignore_ascii_case(&word.to_string());
        if let Some(&word) = Word::VARIANTS.iter().find(spells) {
            return Ok(Self::Word(word));
        }
        let number =
            scalar::integer(typed.strip_suffix('%').filter(|_| MOST == 100).unwrap_or(&typed))
                .map_err(|hint| {
                    let words =
                        Vec::from_iter(Word::VARIANTS.iter().map(|word| format!("`{word}`")));
                    let (typed, words) = (text::shorten(&typed), words.join(" nor "));
                    de::Error::custom(format!(
                        "{typed:?} is neither a whole number nor {words}; {hint}"
                    ))
                })?;
        let fitted = u32::try_from(number).ok().filter(|&own| own <= MOST);
        let refusal = || de::Error::custom(format!("{number} is out of range; use 0 to {MOST}"));
        fitted.map(Self::Number).ok_or_else(refusal)
    }
}

/// One value as text. A config gives text, and a journal or a snapshot may give a number.
pub struct Typed(pub String);

impl<'de> Deserialize<'de> for Typed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = Typed;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("one value; write a whole number or a word")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Typed, E> {
        Ok(Typed(number.to_string()))
    }

    fn visit_str<E: de::Error>(self, typed: &str) -> Result<Typed, E> {
        Ok(Typed(typed.to_owned()))
    }
}
