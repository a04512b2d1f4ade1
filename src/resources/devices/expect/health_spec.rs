//! The values of the expectations about health, as people type them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::model::{PKEY_FULL_MEMBER, scalar, text};
use crate::resources::common::comparison::{Comparison, Quantity};

/// `full`, or what the adapter's own link must have.
#[derive(Clone, Debug)]
pub enum Pcie {
    Full,
    Link { speed: Option<Comparison<Speed>>, width: Option<Comparison<Lanes>> },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PcieKey {
    Speed,
    Width,
}

impl<'de> Deserialize<'de> for Pcie {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PcieVisitor)
    }
}

struct PcieVisitor;

const PCIE_FORMS: &str = "write `full`, or a map such as `{speed: \">=32\", width: 16}`";

impl<'de> Visitor<'de> for PcieVisitor {
    type Value = Pcie;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a PCIe link; {PCIE_FORMS}")
    }

    fn visit_str<E: de::Error>(self, typed: &str) -> Result<Pcie, E> {
        let refusal = || format!("{:?} is not a PCIe link; {PCIE_FORMS}", text::shorten(typed));
        typed
            .trim()
            .eq_ignore_ascii_case("full")
            .then_some(Pcie::Full)
            .ok_or_else(|| E::custom(refusal()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Pcie, A::Error> {
        let (mut speed, mut width) = (None, None);
        while let Some(key) = entries.next_key()? {
            match key {
                PcieKey::Speed => speed = Some(entries.next_value()?),
                PcieKey::Width => width = Some(entries.next_value()?),
            }
        }
        match (&speed, &width) {
            (None, None) => {
                Err(de::Error::custom(format!("it has no `speed` and no `width`; {PCIE_FORMS}")))
            }
            _ => Ok(Pcie::Link { speed, width }),
        }
    }
}

impl JsonSchema for Pcie {
    fn schema_name() -> Cow<'static, str> {
        "Pcie".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let comparison = generator.subschema_for::<Comparison<Lanes>>();
        json_schema!({"anyOf": [
            {"const": "full"},
            {
                "type": "object",
                "properties": {"speed": comparison, "width": comparison},
                "additionalProperties": false
            }
        ]})
    }
}

/// GT/s.
#[derive(Clone, Copy, Debug)]
pub struct Speed(pub f64);

impl Quantity for Speed {
    const EXPECTED: &'static str =
        "a PCIe speed; write 2.5, 5, 8, 16, 32, 64 or 128 for GT/s, or a generation such as gen4";

    /// Any other number would be a generation, taken for a speed that every link has.
    fn parse(text: &str) -> Option<Self> {
        const SPEEDS: [f64; 7] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0];
        let text = text.to_ascii_lowercase();
        let speed = match text.strip_prefix("gen") {
            Some(generation) => {
                SPEEDS.get(generation.trim().parse::<usize>().ok()?.checked_sub(1)?)
            }
            None => {
                let typed: f64 = text.trim_end_matches("gt/s").trim().parse().ok()?;
                SPEEDS.iter().find(|own| **own == typed)
            }
        };
        speed.copied().map(Self)
    }

    fn compare(&self, wanted: &Self) -> Ordering {
        self.0.total_cmp(&wanted.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lanes(pub u8);

impl Quantity for Lanes {
    const EXPECTED: &'static str = "a width; write the lanes, such as 4, 4x or x16";

    fn parse(text: &str) -> Option<Self> {
        let lanes = scalar::integer(text.trim_matches(['x', 'X'])).ok()?.try_into().ok()?;
        [1, 2, 4, 8, 12, 16, 32].contains(&lanes).then_some(Self(lanes))
    }

    fn compare(&self, wanted: &Self) -> Ordering {
        self.0.cmp(&wanted.0)
    }
}

/// The numbers in a version such as `24.10-1.1.4` or `6.8.0-45-generic`.
#[derive(Clone, Debug)]
pub struct DriverVersion(Vec<u64>);

impl DriverVersion {
    pub fn reported(text: &str) -> Option<Self> {
        let numbers = text.split(|own: char| !own.is_ascii_digit()).filter(|own| !own.is_empty());
        let numbers: Vec<_> = numbers.map(|own| own.parse().ok()).collect::<Option<_>>()?;
        (!numbers.is_empty()).then_some(Self(numbers))
    }
}

impl Quantity for DriverVersion {
    const EXPECTED: &'static str =
        "a driver's version; write \"24.10\", \"24.10-1.1.4\" or a range such as \">=6.8, <7\"";

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(['v', 'V']).trim_end_matches(".*");
        let is_plain = text.chars().all(|own| own.is_ascii_alphanumeric() || ".-_+~".contains(own));
        Self::reported(text)
            .filter(|_| is_plain && text.starts_with(|own: char| own.is_ascii_digit()))
    }

    /// Looks only as far as `wanted` goes, so that 24.10-1.1.4 equals 24.10.
    fn compare(&self, wanted: &Self) -> Ordering {
        self.0.iter().chain(std::iter::repeat(&0)).take(wanted.0.len()).cmp(&wanted.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Errors {
    /// No counter that means a fault has risen.
    None,
    /// They are not checked: for a port, in place of its device's `none`.
    Any,
}

/// A partition key. Its highest bit is full membership.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u16")]
pub struct Pkey(pub u16);

impl Pkey {
    pub fn is_met_by(self, key: u16) -> bool {
        key == self.0 || key == self.0 | PKEY_FULL_MEMBER
    }

    pub fn limited(self) -> u16 {
        self.0 & !PKEY_FULL_MEMBER
    }
}

impl TryFrom<u16> for Pkey {
    type Error = String;

    fn try_from(key: u16) -> Result<Self, String> {
        match Self(key).limited() {
            0 => Err(format!("{key:#06x} is not a partition key; write one such as 0x8001")),
            _ => Ok(Self(key)),
        }
    }
}

impl JsonSchema for Pkey {
    fn schema_name() -> Cow<'static, str> {
        "Pkey".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}
