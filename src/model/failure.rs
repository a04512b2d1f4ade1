//! Why the host could not be read or changed.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    /// How to fix it, where that is known.
    pub hint: Option<String>,
    /// The system's error number, where it gave one.
    pub errno: Option<i32>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, errno: None }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn or_hint(self, hint: &str) -> Self {
        if self.hint.is_some() { self } else { self.hint(hint) }
    }

    pub fn is(&self, errno: nix::errno::Errno) -> bool {
        self.errno == Some(errno as i32)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(number) => nix::errno::Errno::from_raw(number).into(),
            None => Self::new(error.to_string()),
        }
    }
}

impl From<nix::errno::Errno> for Failure {
    fn from(errno: nix::errno::Errno) -> Self {
        Self { errno: Some(errno as i32), ..Self::new(errno.desc()) }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Says what was being attempted, so that no bare error number reaches the user.
pub trait While<T> {
    /// `result.cannot(format_args!("read {path}"))` gives "cannot read …: cause".
    fn cannot(self, attempt: impl Display) -> Result<T, Failure>;
}

impl<T, E: Into<Failure>> While<T> for Result<T, E> {
    fn cannot(self, attempt: impl Display) -> Result<T, Failure> {
        self.map_err(|error| {
            let failure = error.into();
            Failure { message: format!("cannot {attempt}: {}", failure.message), ..failure }
        })
    }
}
