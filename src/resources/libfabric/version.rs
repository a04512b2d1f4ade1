//! libfabric's versions, which are not semantic ones, and what a config can ask of them. Pure.

use std::cmp::Ordering;

use crate::resources::common::comparison::{Comparison, Quantity};

const LENGTH_LIMIT: usize = 256;

/// Such as `1.15` or `>=1.18, <2`.
pub type Requirement = Comparison<Version>;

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
    pub fn read(text: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_+~".contains(c);
        if text.len() > LENGTH_LIMIT || !text.chars().all(is_allowed) {
            return None;
        }
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, suffix) = text.split_at_checked(end)?;
        let numbers =
            if suffix.is_empty() { numbers } else { numbers.strip_suffix('.').unwrap_or(numbers) };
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
    pub fn rank(&self, other: &Self) -> Ordering {
        let count = self.numbers.len().max(other.numbers.len());
        self.key(count, usize::MAX).cmp(&other.key(count, usize::MAX))
    }

    fn key(&self, numbers: usize, tokens: usize) -> (Vec<u64>, bool, &[Token]) {
        let padded = self.numbers.iter().copied().chain(std::iter::repeat(0)).take(numbers);
        let is_early = |word: &str| matches!(word, "a" | "b" | "rc" | "alpha" | "beta" | "pre");
        let is_released = !matches!(self.suffix.first(), Some(Token::Word(word)) if is_early(word));
        (padded.collect(), is_released, self.suffix.get(..tokens).unwrap_or(&self.suffix))
    }
}

impl Quantity for Version {
    const EXPECTED: &'static str = "a version; write \"1.15\", or a range such as \">=1.18, <2\"";

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        Self::read(text.trim_end_matches(".x").trim_end_matches(".X").trim_end_matches(".*"))
    }

    /// Looks only as far as `wanted` goes, so that 1.15.2 equals 1.15.
    fn compare(&self, wanted: &Self) -> Ordering {
        if wanted.suffix.is_empty() {
            return self.key(wanted.numbers.len(), 0).0.cmp(&wanted.numbers);
        }
        let count = self.numbers.len().max(wanted.numbers.len());
        self.key(count, wanted.suffix.len()).cmp(&wanted.key(count, usize::MAX))
    }
}

/// Whether the version that a library reports is a wanted one.
pub fn meets(version: &str, requirement: &Requirement) -> bool {
    Version::read(version).is_some_and(|version| requirement.allows(&version))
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
            assert!(meets(allowed, &requirement), "{requirement} must allow {allowed}");
            assert!(!meets(refused, &requirement), "{requirement} must refuse {refused}");
        }
    }

    #[test]
    fn orders_candidates_releases_and_vendors_builds() {
        let order =
            ["1.9.0", "1.22.0rc1", "1.22.0rc2", "1.22", "1.22.0amzn2.0", "1.22.0amzn10.0", "2.0.0"];
        for pair in order.map(|text| Version::read(text).unwrap()).windows(2) {
            assert_eq!(pair[0].rank(&pair[1]), Ordering::Less, "{pair:?}");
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
        fn a_version_meets_itself(
            text in "[0-9]{1,2}(\\.[0-9]{1,2}){0,3}(-?[a-w]{1,4}[0-9.]{0,3})?",
        ) {
            prop_assert!(meets(&text, &text.parse().unwrap()));
        }

        #[test]
        fn any_text_is_read_or_refused_with_a_cure(text in "[0-9a-cv.,<>=!* é-]{0,12}") {
            let refusal = text.parse::<Requirement>().err();
            prop_assert!(refusal.is_none_or(|error| error.contains("; write")));
        }
    }
}
