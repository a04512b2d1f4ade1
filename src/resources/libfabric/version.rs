//! libfabric's versions, which are not semantic ones, and what a config can ask of them. Pure.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::model::text;

const LENGTH_LIMIT: usize = 256;

/// Such as `1.17.0`, `1.15.2.0`, `2.1.0rc1`, `1.21.0-impi` or `2.4.0amzn5.0`.
#[derive(Clone, Debug)]
pub struct Version {
    numbers: Vec<u64>,
    suffix: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Word(String),
    Number(u64),
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_+~".contains(c);
        if text.len() > LENGTH_LIMIT || !text.chars().all(is_allowed) {
            return None;
        }
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, suffix) = text.split_at_checked(end)?;
        let numbers = numbers.strip_suffix('.').filter(|_| !suffix.is_empty()).unwrap_or(numbers);
        let numbers =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
        let runs = suffix.as_bytes().chunk_by(|one, other| kind(one) == kind(other));
        let tokens = runs.filter(|run| run.iter().all(u8::is_ascii_alphanumeric)).map(|run| {
            let run = String::from_utf8_lossy(run).to_lowercase();
            run.parse().map_or(Token::Word(run), Token::Number)
        });
        Some(Self { numbers, suffix: tokens.collect() })
    }

    /// A release comes after its candidates, and before vendors' builds of it.
    pub fn compare(&self, other: &Self) -> Ordering {
        let count = self.numbers.len().max(other.numbers.len());
        self.key(count, usize::MAX).cmp(&other.key(count, usize::MAX))
    }

    /// Looks only as far as `wanted` goes, so that 1.15.2 equals 1.15.
    fn compare_loosely(&self, wanted: &Self) -> Ordering {
        if wanted.suffix.is_empty() {
            let count = wanted.numbers.len();
            return self.key(count, 0).0.cmp(&wanted.numbers);
        }
        let count = self.numbers.len().max(wanted.numbers.len());
        self.key(count, wanted.suffix.len()).cmp(&wanted.key(count, usize::MAX))
    }

    fn key(&self, numbers: usize, tokens: usize) -> (Vec<u64>, bool, &[Token]) {
        let padded = self.numbers.iter().copied().chain(std::iter::repeat(0)).take(numbers);
        let is_early = |word: &str| matches!(word, "a" | "b" | "rc" | "alpha" | "beta" | "pre");
        let is_released = !matches!(self.suffix.first(), Some(Token::Word(word)) if is_early(word));
        (padded.collect(), is_released, self.suffix.get(..tokens).unwrap_or(&self.suffix))
    }
}

/// Comparisons that must all hold, such as `1.15` or `>=1.18, <2`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Requirement {
    text: String,
    clauses: Vec<(Test, Version)>,
}

type Test = fn(Ordering) -> bool;

/// The longer spellings come first.
const OPERATORS: [(&str, Test); 7] = [
    (">=", Ordering::is_ge),
    ("<=", Ordering::is_le),
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    (">", Ordering::is_gt),
    ("<", Ordering::is_lt),
    ("=", Ordering::is_eq),
];

impl Requirement {
    pub fn allows(&self, version: &str) -> bool {
        Version::parse(version).is_some_and(|version| {
            self.clauses.iter().all(|(test, wanted)| test(version.compare_loosely(wanted)))
        })
    }
}

fn clauses(text: &str) -> Option<Vec<(Test, Version)>> {
    let mut clauses = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let operator =
            OPERATORS.iter().find_map(|&(sign, test)| Some((test, rest.strip_prefix(sign)?)));
        // `1.15, 1.17` reads like a choice, and nothing could match both.
        let (test, after) =
            operator.or(clauses.is_empty().then_some((Ordering::is_eq as Test, rest)))?;
        let after = after.trim_start();
        let (version, after) = after.split_once([',', ' ']).unwrap_or((after, ""));
        let version = version.strip_prefix(['v', 'V']).unwrap_or(version);
        let version = version.trim_end_matches(".x").trim_end_matches(".X").trim_end_matches(".*");
        clauses.push((test, Version::parse(version)?));
        rest = after.trim_start_matches([',', ' ']);
    }
    (!clauses.is_empty()).then_some(clauses)
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Some(text).filter(|text| text.len() <= LENGTH_LIMIT).and_then(clauses) {
            Some(clauses) => Ok(Self { text: text.trim().to_owned(), clauses }),
            None => Err(format!(
                "{:?} is not a version; write \"1.15\", \"1.15.2\" or a range such as \">=1.18, <2\"",
                text::shorten(text)
            )),
        }
    }
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl JsonSchema for Requirement {
    fn schema_name() -> Cow<'static, str> {
        "LibfabricVersion".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn compares_only_as_far_as_the_requirement_is_written() {
        for (requirement, allowed, refused) in [
            ("1.15", "1.15.2.0", "1.150.0"),
            ("1.20", "1.20.1", "1.2.0"),
            ("v1.15.x", "1.15.0", "1.16.0"),
            ("1.9.0", "1.9", "1.9.1"),
            (">=1.18, <2", "1.21.0-impi", "2.0.0"),
            (">= 1.18 < 2", "1.18.0", "1.9.0"),
            (">1.15", "1.16.0", "1.15.9"),
            ("<=1.15", "1.15.9", "1.16.0"),
            ("!=1.17", "1.15.2", "1.17.1"),
            ("2.4.0", "2.4.0amzn5.0", "2.4.1"),
            ("2.4.0amzn", "2.4.0amzn5.0", "2.4.0"),
            (">=2.4.0amzn5", "2.4.0amzn10.0", "2.4.0amzn4.9"),
        ] {
            let requirement: Requirement = requirement.parse().unwrap();
            assert!(requirement.allows(allowed), "{requirement} must allow {allowed}");
            assert!(!requirement.allows(refused), "{requirement} must refuse {refused}");
        }
    }

    #[test]
    fn orders_candidates_releases_and_vendors_builds() {
        let order =
            ["1.9.0", "1.22.0rc1", "1.22.0rc2", "1.22", "1.22.0amzn2.0", "1.22.0amzn10.0", "2.0.0"];
        for pair in order.map(|text| Version::parse(text).unwrap()).windows(2) {
            assert_eq!(pair[0].compare(&pair[1]), Ordering::Less, "{pair:?}");
        }
    }

    #[test]
    fn refuses_what_is_no_requirement() {
        for text in [
            "",
            "latest",
            ">=",
            "1..2",
            "1.",
            "~1.2",
            "1.15, 1.17",
            "1 || 2",
            "99999999999999999999999",
        ] {
            assert!(text.parse::<Requirement>().is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn a_version_meets_itself(text in "[0-9]{1,2}(\\.[0-9]{1,2}){0,3}(-?[a-w]{1,4}[0-9.]{0,3})?") {
            prop_assert!(text.parse::<Requirement>().unwrap().allows(&text));
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_cure(text in "[0-9a-cv.,<>=!* é-]{0,12}") {
            prop_assert!(text.parse::<Requirement>().err().is_none_or(|error| error.contains("; write")));
        }
    }
}
