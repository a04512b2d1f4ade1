//! A place in the merged config, such as `devices.rxe0.netdev`.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Keys in their canonical spelling; a list item is named by its index. Specs stay plain data,
/// and `config` turns a path into a file and a line only when something is reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyPath(Vec<Arc<str>>);

impl KeyPath {
    pub fn new(section: &str) -> Self {
        Self(vec![section.into()])
    }

    pub fn join(&self, key: impl Display) -> Self {
        let mut keys = Vec::with_capacity(self.0.len() + 1);
        keys.extend_from_slice(&self.0);
        keys.push(key.to_string().into());
        Self(keys)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|key| &**key)
    }

    /// The section and the key in it.
    pub fn entry(&self) -> Self {
        Self(self.0.iter().take(2).cloned().collect())
    }
}

impl Display for KeyPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("."))
    }
}
