//! A place in the merged config, such as `devices.rxe0.netdev`.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Keys in their canonical spelling; a list item is named by its index. Specs stay plain data,
/// and `config` turns a path into a file and a line only when something is reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub struct KeyPath(Arc<Last>);

/// Paths share what is above their last key, as a large config has very many.
#[derive(Debug, PartialEq, Eq)]
struct Last {
    key: Box<str>,
    above: Option<KeyPath>,
}

impl KeyPath {
    pub fn new(section: &str) -> Self {
        Self(Arc::new(Last { key: section.into(), above: None }))
    }

    pub fn join(&self, key: impl Display) -> Self {
        Self(Arc::new(Last { key: key.to_string().into(), above: Some(self.clone()) }))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let levels = (0..self.upwards().count()).rev();
        levels.filter_map(|level| Some(&*self.upwards().nth(level)?.0.key))
    }

    /// The section and the key in it.
    pub fn entry(&self) -> Self {
        let beneath = self.upwards().count().saturating_sub(2);
        self.upwards().nth(beneath).unwrap_or(self).clone()
    }

    fn upwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |path| path.0.above.as_ref())
    }
}

impl Ord for KeyPath {
    fn cmp(&self, other: &Self) -> Ordering {
        self.keys().cmp(other.keys())
    }
}

impl PartialOrd for KeyPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<KeyPath> for Vec<String> {
    fn from(path: KeyPath) -> Self {
        path.keys().map(str::to_owned).collect()
    }
}

impl TryFrom<Vec<String>> for KeyPath {
    type Error = &'static str;

    fn try_from(keys: Vec<String>) -> Result<Self, Self::Error> {
        match &keys[..] {
            [section, rest @ ..] if rest.len() < 64 => {
                Ok(rest.iter().fold(Self::new(section), |path, key| path.join(key)))
            }
            _ => Err("a key path has 1 to 64 keys"),
        }
    }
}

impl Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.keys()).join("."))
    }
}
