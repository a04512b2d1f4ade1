//! Rates, firmware versions and periods, as people type them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::model::text;
use crate::resources::common::comparison::Quantity;

/// Gb/s.
#[derive(Clone, Copy, Debug)]
pub struct Rate(pub f64);

impl Quantity for Rate {
    const EXPECTED: &'static str = "a rate; write it in Gb/s, such as 400 or \">=200\"";

    fn parse(text: &str) -> Option<Self> {
        const UNITS: [&str; 9] = ["", "g", "gb", "gbe", "gbit", "gbps", "gb/s", "gb/sec", "gbit/s"];
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = text.split_at_checked(end)?;
        let is_known = UNITS.contains(&unit.trim().to_ascii_lowercase().as_str());
        if is_known { number.parse().ok().map(Self) } else { None }
    }

    fn compare(&self, wanted: &Self) -> Ordering {
        self.0.total_cmp(&wanted.0)
    }
}

/// Dotted numbers, such as `28.41.1000`, and whatever a vendor puts after them.
#[derive(Clone, Debug)]
pub struct Firmware {
    numbers: Vec<u64>,
    suffix: String,
}

impl Firmware {
    /// As a device reports it: a board's name may follow.
    pub fn reported(text: &str) -> Option<Self> {
        Self::parse(text.split([' ', '\t', '(', ',']).next()?)
    }
}

impl Quantity for Firmware {
    const EXPECTED: &'static str =
        "a firmware version; write \"28.39\", \"28.39.1002\" or a range such as \">=28.39, <29\"";

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let text = text.strip_prefix('v').unwrap_or(&text);
        let text = text.trim_end_matches(".x").trim_end_matches(".*");
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (numbers, suffix) = text.split_at_checked(end)?;
        let numbers =
            if suffix.is_empty() { numbers } else { numbers.strip_suffix('.').unwrap_or(numbers) };
        let numbers =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let is_plain = suffix.chars().all(|c| c.is_ascii_alphanumeric() || ".-_+/".contains(c));
        is_plain.then(|| Self { numbers, suffix: suffix.to_owned() })
    }

    /// Looks only as far as `wanted` goes, so that 28.39.1002 equals 28.39.
    fn compare(&self, wanted: &Self) -> Ordering {
        let numbers = self.numbers.iter().chain(std::iter::repeat(&0)).take(wanted.numbers.len());
        let order = numbers.cmp(&wanted.numbers);
        if wanted.suffix.is_empty() { order } else { order.then(self.suffix.cmp(&wanted.suffix)) }
    }
}

/// Microseconds, as verbs takes them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub u16);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let plain = typed.trim().to_lowercase().replace(['µ', 'μ'], "u");
        let duration = plain.parse().map(Duration::from_micros).ok();
        let duration = duration.or_else(|| humantime::parse_duration(&plain).ok());
        let whole = duration.filter(|duration| duration.subsec_nanos() % 1000 == 0);
        let microseconds = whole.and_then(|duration| duration.as_micros().try_into().ok());
        microseconds.filter(|&microseconds| microseconds > 0).map(Self).ok_or_else(|| {
            let shown = text::shorten(&typed);
            format!("{shown:?} is not a period; write whole microseconds from 1us to 65535us")
        })
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::common::comparison::Comparison;

    #[test]
    fn firmware_compares_by_number_as_far_as_it_is_written() {
        for (wanted, allowed, refused) in [
            (">=28.39", "28.100.1", "28.4.9999"),
            ("28.40", "28.40.1000", "28.4.1000"),
            ("2.11.0500", "2.11.500", "2.11.501"),
            ("v28.41.*", "28.41.1000 (MT_0000000838)", "28.42.1000"),
            (">=28.39, <29", "28.39.0", "29.0.1"),
            (">28.39", "28.40.0", "28.39.9"),
            ("1.2-rc1", "1.2-RC1", "1.2"),
        ] {
            let wanted: Comparison<Firmware> = wanted.parse().unwrap();
            assert!(wanted.allows(&Firmware::reported(allowed).unwrap()), "{wanted} {allowed}");
            assert!(!wanted.allows(&Firmware::reported(refused).unwrap()), "{wanted} {refused}");
        }
        for text in ["latest", "28..1", "28.", "28.39 28.41", "28.3*", "~28"] {
            assert!(Firmware::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_rate_takes_only_units_that_mean_gigabits() {
        for text in ["2.5", "2.5G", "2.5 Gb/s", "2.5Gbps", "2.50 Gb/sec"] {
            assert_eq!(Rate::parse(text).map(|rate| rate.0), Some(2.5), "{text}");
        }
        for text in ["2500M", "NDR", "nan", "inf", "-1", "1e3", ""] {
            assert!(Rate::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_period_is_whole_microseconds_that_verbs_can_hold() {
        let period = |text: &str| Period::try_from(text.to_owned()).map(|period| period.0).ok();
        for text in ["1000us", "1ms", "1000", "1000 µs"] {
            assert_eq!(period(text), Some(1000), "{text}");
        }
        for text in ["0", "66ms", "1500ns", "soon"] {
            assert_eq!(period(text), None, "{text}");
        }
    }
}
