//! Shell-style globs over names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use globset::Glob;
use regex_lite::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

const LENGTH_LIMIT: usize = 256;

/// A name, or a glob with `*`, `?`, `[0-3]` or `{a,b}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern(Box<str>);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        if let Some(literal) = self.literal() {
            return literal == name;
        }
        // The expression is over bytes.
        let bytes = String::from_iter(name.bytes().map(char::from));
        with_compiled(&self.0, |glob| glob.is_match(&bytes)).unwrap_or(false)
    }

    /// The name, if this is no glob.
    pub fn literal(&self) -> Option<&str> {
        (!self.0.contains(['*', '?', '[', '{'])).then_some(&self.0)
    }
}

/// A compiled glob takes kilobytes, and a config may hold a million, so only the latest are kept.
fn with_compiled<T>(glob: &str, read: impl FnOnce(&Regex) -> T) -> Result<T, String> {
    const KEPT: usize = 1024;
    thread_local!(static COMPILED: RefCell<BTreeMap<String, Regex>> = RefCell::default());

    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(glob) {
            return Ok(read(regex));
        }
        let parsed = Glob::new(glob).map_err(|error| error.kind().to_string())?;
        let regex = RegexBuilder::new(parsed.regex())
            .dot_matches_new_line(true)
            .nest_limit(2 * LENGTH_LIMIT as u32)
            .build()
            .map_err(|error| error.to_string())?;
        if compiled.len() == KEPT {
            compiled.clear();
        }
        Ok(read(compiled.entry(glob.to_owned()).or_insert(regex)))
    })
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        if typed.is_empty() || typed.len() > LENGTH_LIMIT {
            let shown = text::shorten(typed);
            return Err(format!(
                "{shown:?} is not a name or a glob; use 1 to {LENGTH_LIMIT} bytes"
            ));
        }
        let pattern = Self(typed.into());
        if pattern.literal().is_none() {
            with_compiled(typed, |_| ()).map_err(|cause| {
                // A semicolon would start the hint.
                let cause = cause.replace("; ", ", ");
                format!("{typed:?} is not a glob ({cause}); use `*`, `?`, `[0-3]` or `{{a,b}}`")
            })?;
        }
        Ok(pattern)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        pattern.parse()
    }
}

impl Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn matches_what_globsets_own_matcher_does(
            glob in r"(a|b|é|/|-|&|\*|\*\*|\?|\\.|\[!?[ab&~é^\[\]-]{1,3}\]|\{[ab*,]{0,3}\}){0,3}\*?",
            name in "[abé/&\n-]{0,3}",
        ) {
            let set = Glob::new(&glob).and_then(|own| globset::GlobSetBuilder::new().add(own).build());
            if set.is_ok() && glob.contains(['*', '?', '[', '{']) {
                let expected = Glob::new(&glob).unwrap().compile_matcher().is_match(&name);
                prop_assert_eq!(glob.parse::<Pattern>().map(|own| own.matches(&name)), Ok(expected));
            }
        }
    }
}
