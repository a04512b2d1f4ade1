//! A resource limit, as a config, PAM, systemd and the kernel each spell it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::text;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String", inline)]
pub enum Limit {
    Kibibytes(u64),
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub soft: Limit,
    pub hard: Limit,
}

const UNITS: [(&str, u64); 4] = [("T", 1 << 30), ("G", 1 << 20), ("M", 1 << 10), ("K", 1)];

impl Limit {
    /// A bare number counts KiB, as in limits.conf and `ulimit -l`.
    pub fn from_kibibytes(text: &str) -> Option<Self> {
        Self::parse(text, 1024)
    }

    /// A bare number counts bytes, as in systemd's files and /proc.
    pub fn from_bytes(text: &str) -> Option<Self> {
        Self::parse(text, 1)
    }

    fn parse(text: &str, bare_unit: u64) -> Option<Self> {
        let text = text.trim().to_ascii_uppercase();
        if ["UNLIMITED", "INFINITY", "-1"].contains(&text.as_str()) {
            return Some(Self::Unlimited);
        }
        let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
        let number: u64 = text.strip_suffix(unit)?.parse().ok()?;
        let unit = unit.trim();
        let spells = |letter| matches!(unit.strip_prefix(letter), Some("" | "B" | "I" | "IB"));
        let size = match UNITS.iter().find(|(letter, _)| spells(letter)) {
            None if unit.is_empty() => bare_unit,
            found => found?.1 * 1024,
        };
        Some(Self::Kibibytes(number.checked_mul(size)? / 1024))
    }

    pub fn for_pam(self) -> String {
        match self {
            Self::Kibibytes(size) => size.to_string(),
            Self::Unlimited => "unlimited".to_owned(),
        }
    }

    pub fn for_systemd(self) -> String {
        match self {
            Self::Kibibytes(size) => format!("{size}K"),
            Self::Unlimited => "infinity".to_owned(),
        }
    }
}

impl Limits {
    pub fn both(limit: Limit) -> Self {
        Self { soft: limit, hard: limit }
    }
}

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        Self::from_kibibytes(&typed).ok_or_else(|| {
            let shown = text::shorten(&typed);
            format!("{shown:?} is not a limit; write `unlimited`, or a size such as 64GiB")
        })
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        limit.to_string()
    }
}

impl Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Kibibytes(size) = *self else { return formatter.write_str("unlimited") };
        let fitting = UNITS.into_iter().find(|&(_, unit)| size >= unit && size % unit == 0);
        let (letter, unit) = fitting.unwrap_or(("K", 1));
        write!(formatter, "{}{letter}iB", size / unit)
    }
}
