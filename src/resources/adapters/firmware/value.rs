//! The names and the values of firmware settings. They become arguments of mstconfig.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{scalar, text};

/// Such as NUM_OF_VFS or SPLIT_PORT[1], in any letter case.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Name(String);

/// A number, or the name of one, such as ETH.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, extend("type" = ["string", "number", "boolean"]))]
pub struct Value(String);

fn is_word(text: &str, others: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && text.chars().all(|own| own.is_ascii_alphanumeric() || others.contains(own))
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let is_index = |rest: &str| {
            rest.strip_suffix(']').is_some_and(|own| own.parse::<u16>().is_ok() && is_word(own, ""))
        };
        match typed
            .split_once('[')
            .map_or(is_word(&typed, "_"), |(name, rest)| is_word(name, "_") && is_index(rest))
        {
            true => Ok(Self(typed)),
            false => Err(format!(
                "{:?} is not a firmware setting; write it like NUM_OF_VFS or SPLIT_PORT[1]",
                text::shorten(&typed)
            )),
        }
    }
}

impl Name {
    pub fn as_typed(&self) -> &str {
        &self.0
    }
}

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_ascii_uppercase().fmt(formatter)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.to_string().cmp(&other.to_string())
    }
}

impl TryFrom<String> for Value {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        match is_word(typed.trim(), "_-.:()") {
            true => Ok(Self(typed.trim().to_owned())),
            false => Err(format!(
                "{:?} is not a firmware value; write a number, or a name such as ETH",
                text::shorten(&typed)
            )),
        }
    }
}

/// `ETH(2)` has a name and a number, `8` only a number.
fn parts(shown: &str) -> (&str, Option<i128>) {
    let (name, number) =
        shown.strip_suffix(')').and_then(|own| own.split_once('(')).unwrap_or((shown, shown));
    (name, scalar::integer(number).ok())
}

/// Whether a value that `set` takes is the one that `query` shows.
pub(super) fn is(argument: &str, shown: &str) -> bool {
    let ((name, number), (shown_name, shown_number)) = (parts(argument), parts(shown));
    name.eq_ignore_ascii_case(shown_name) || (number.is_some() && number == shown_number)
}

/// What `set` takes for a value that `query` shows.
pub(super) fn argument(shown: &str) -> String {
    let number = shown.strip_suffix(')').and_then(|own| own.split_once('('));
    number.map_or(shown, |(_, number)| number).to_owned()
}

/// What a setting that shows this takes, if that is not what the argument is. Only the card knows the names.
pub(super) fn misfit(argument: &str, shown: &str) -> Option<&'static str> {
    match (number(argument), shown.parse::<u64>()) {
        (given, _) if is_switch(shown) => {
            (!matches!(given, Some(0 | 1))).then_some("true or false")
        }
        (None, Ok(_)) => Some("a number, without a leading zero"),
        _ => None,
    }
}

fn is_switch(shown: &str) -> bool {
    ["True(1)", "False(0)"].contains(&shown)
}

pub(super) fn number(shown: &str) -> Option<i128> {
    parts(shown).1
}

impl Value {
    /// What to give to `set`, for a setting that now shows this.
    pub(super) fn argument_like(&self, shown: &str) -> String {
        let switch = scalar::boolean(parts(&self.0).0).filter(|_| is_switch(shown));
        switch.map_or_else(|| parts(&self.0).0.to_owned(), |on| u8::from(on).to_string())
    }

    /// As a config has it.
    pub fn of_shown(shown: &str) -> serde_json::Value {
        match parts(shown) {
            ("True" | "False", Some(on)) => (on == 1).into(),
            (name, _) => name.parse::<u64>().map_or(name.into(), Into::into),
        }
    }
}

/// Whether two entries agree. Only the card knows that ETH is 2, so those do not.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let switches = scalar::boolean(&self.0).zip(scalar::boolean(&other.0));
        switches.map_or_else(|| is(&self.0, &other.0), |(own, other)| own == other)
    }
}

impl Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_known_by_its_name_or_its_number() {
        let meets = |typed: &str, shown| {
            is(&Value::try_from(typed.to_owned()).unwrap().argument_like(shown), shown)
        };
        for (typed, shown) in [
            ("eth", "ETH(2)"),
            ("2", "ETH(2)"),
            ("ETH(2)", "ETH(2)"),
            ("yes", "True(1)"),
            ("0x10", "16"),
        ] {
            assert!(meets(typed, shown), "{typed} {shown}");
        }
        for (typed, shown) in [
            ("IB", "ETH(2)"),
            ("ETH(1)", "IB(1)"),
            ("off", "True(1)"),
            ("on", "OFF(1)"),
            ("true", "1"),
        ] {
            assert!(!meets(typed, shown), "{typed} {shown}");
        }
    }

    #[test]
    fn nothing_becomes_another_argument() {
        for typed in ["-y", "A=1", "A B", "A[0..7]", "A[+1]", "", "A\n"] {
            assert!(Name::try_from(typed.to_owned()).is_err(), "{typed}");
        }
        assert!(["1 B=2", "-y", ""].iter().all(|&own| Value::try_from(own.to_owned()).is_err()));
    }
}
