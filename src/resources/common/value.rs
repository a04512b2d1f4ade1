//! The value of a sysctl or a module parameter, which the kernel reads back in its own spelling.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::text;

/// One line of text. Two are equal when the kernel makes the same of them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("type" = ["string", "number", "boolean"]))]
pub struct KernelValue(String);

impl KernelValue {
    pub fn flag(on: bool) -> Self {
        Self(u8::from(on).to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_flag(&self) -> Option<bool> {
        number(&self.0).filter(|number| (0..=1).contains(number)).map(|number| number == 1)
    }

    pub fn as_number(&self) -> Option<u32> {
        number(&self.0)?.try_into().ok()
    }

    /// What to write where the kernel wants a number: `true` and `on` become 1.
    pub fn numeric(&self) -> Self {
        self.as_flag().map_or_else(|| self.clone(), Self::flag)
    }

    /// What to write in place of `live`.
    pub fn like(&self, live: &str) -> Self {
        let is_number = live.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        if is_number || matches!(live, "Y" | "N") { self.numeric() } else { self.clone() }
    }

    pub fn is(&self, live: &str) -> bool {
        same(&self.0, live)
    }
}

/// Whether two texts mean one value: `Y`, `1` and `true` do, and so do `0x10` and `16`.
pub fn same(one: &str, other: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = Result<i128, &str>> {
        let words = text.split(|character: char| character.is_whitespace() || character == ',');
        words.filter(|word| !word.is_empty()).map(|word| number(word).ok_or(word))
    }
    words(one).eq(words(other))
}

/// For a plan or an export: a number where it is one, and otherwise text with single spaces.
pub fn shown(text: &str) -> serde_json::Value {
    match text.parse::<i64>() {
        Ok(number) if number.to_string() == text => number.into(),
        _ => text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
    }
}

/// As the kernel reads it, so a leading zero means octal.
fn number(word: &str) -> Option<i128> {
    match word.to_ascii_lowercase().as_str() {
        "y" | "yes" | "true" | "on" => Some(1),
        "n" | "no" | "false" | "off" => Some(0),
        word => match word.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => i128::from_str_radix(word, if word.starts_with('0') { 8 } else { 10 }).ok(),
        },
    }
}

impl PartialEq for KernelValue {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl TryFrom<String> for KernelValue {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        const LIMIT: usize = 1023;
        let value = typed.trim().replace('\t', " ");
        if value.len() > LIMIT || value.chars().any(text::is_unprintable) {
            return Err(format!(
                "{:?} cannot be given to the kernel; use one line of at most {LIMIT} bytes",
                text::shorten(&typed)
            ));
        }
        Ok(Self(value))
    }
}

impl Display for KernelValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::same;

    #[test]
    fn spellings_of_one_value_are_the_same() {
        for (one, other) in
            [("Y", "1"), ("true", "Y"), ("off", "N"), ("0x10", "16"), ("010", "8"), ("1 2", "1\t2")]
        {
            assert!(same(one, other), "{one} {other}");
        }
        for (one, other) in [("Y", "2"), ("1", "1 2"), ("bbr", "BBR"), ("", "0"), ("010", "10")] {
            assert!(!same(one, other), "{one} {other}");
        }
    }
}
