//! What can come of loading a library.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe<T> {
    Works(T),
    Failed(LoadError),
    /// It was not tried, for this reason.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadError {
    NotFound,
    Untrusted(Failure),
    /// Holds the loader's reason.
    Unloadable(String),
    MissingSymbols(Vec<String>),
    /// Says how, and in which call.
    Crashed(String),
    Hung(String),
}

impl<T> Default for Probe<T> {
    fn default() -> Self {
        Self::Unknown("it was not observed".to_owned())
    }
}

impl<T> Probe<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Works(value) => Some(value),
            _ => None,
        }
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Probe<U>) -> Probe<U> {
        match self {
            Self::Works(value) => next(value),
            Self::Failed(trouble) => Probe::Failed(trouble),
            Self::Unknown(reason) => Probe::Unknown(reason),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Probe<U> {
        self.and_then(|value| Probe::Works(convert(value)))
    }

    /// The answer, or what to say of the library after its name, such as "is not installed".
    pub fn answer(&self) -> Result<&T, String> {
        match self {
            Self::Works(value) => Ok(value),
            Self::Failed(trouble) => Err(trouble.to_string()),
            Self::Unknown(reason) => Err(format!("was not loaded: {reason}")),
        }
    }

    /// The answer, or the finding that says why `library` gave none.
    pub fn or_finding(&self, library: impl Display) -> Result<&T, Box<Finding>> {
        match self {
            Self::Works(value) => Ok(value),
            Self::Failed(trouble) => Err(trouble.finding(library).into()),
            Self::Unknown(reason) => {
                Err(Finding::unobserved(format_args!("the state of {library}"), reason).into())
            }
        }
    }
}

impl<T> From<Result<T, LoadError>> for Probe<T> {
    fn from(result: Result<T, LoadError>) -> Self {
        result.map_or_else(Self::Failed, Self::Works)
    }
}

impl LoadError {
    pub fn finding(&self, library: impl Display) -> Finding {
        let message = format!("{library} {self}");
        match self {
            Self::NotFound => Finding::unmet(Code::LibraryNotFound, message)
                .hint("install it, and run ldconfig if it is outside the system's folders"),
            Self::Untrusted(failure) => Finding {
                hint: failure.hint.clone(),
                ..Finding::blocker(Code::LibraryUntrusted, message)
            },
            Self::Unloadable(_) => Finding::unmet(Code::LibraryLoadFailed, message)
                .hint("install what it needs, or a build for this system; ldd lists its needs"),
            Self::MissingSymbols(_) => Finding::unmet(Code::LibraryMissingSymbol, message)
                .hint("it is too old, or another library of that name; install a current one"),
            Self::Crashed(_) => Finding::unmet(Code::LibraryCrashed, message)
                .hint("programs will crash in it too; reinstall it and its providers"),
            Self::Hung(_) => Finding::unmet(Code::LibraryHung, message)
                .hint("if it is only slow, allow more time, as in RDMACTL_LIBRARY_TIMEOUT=2m"),
        }
    }

    /// The warning for a library that worked and wrote to stdout or stderr.
    pub fn printed(library: impl Display, output: Option<&String>) -> Option<Finding> {
        let message = format!("{library} printed: {}", output?);
        Some(Finding::warning(Code::LibraryPrinted, message).hint("programs will print this too"))
    }
}

impl Display for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound => formatter.write_str("is not installed"),
            Self::Untrusted(failure) => write!(formatter, "is refused, as {failure}"),
            Self::Unloadable(reason) => write!(formatter, "failed to load: {reason}"),
            Self::MissingSymbols(names) => write!(formatter, "lacks {}", text::list(names)),
            Self::Crashed(how) | Self::Hung(how) => formatter.write_str(how),
        }
    }
}
