//! Everything that a command has to say besides its actions.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Code, Failure, KeyPath, ResourceId};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The config is invalid on any host.
    Error,
    /// `apply` would fail, or has failed.
    Blocker,
    /// An expectation does not hold.
    Unmet,
    /// Declared state cannot be observed.
    Unknown,
    /// The entry can be planned only after other actions have run.
    Deferred,
    /// A setting is written, and is not yet live.
    Pending,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_drift(self) -> bool {
        matches!(self, Self::Blocker | Self::Unmet | Self::Deferred | Self::Pending)
    }
}

/// A place in a config file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Source {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The line's text, and the bytes of it to underline.
    #[serde(skip)]
    pub excerpt: (String, Range<usize>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    /// Stable; docs/findings.md lists them. Readers must allow new ones.
    #[schemars(with = "String")]
    pub code: Code,
    pub resource: Option<ResourceId>,
    pub message: String,
    /// How to fix it.
    pub hint: Option<String>,
    pub source: Option<Source>,
    /// Other lines that take part, such as the second of two that disagree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<Source>,
    /// The keys from which `source` and `related` are filled in.
    #[serde(skip)]
    pub keys: Vec<KeyPath>,
    /// Only a reboot makes the setting live.
    #[serde(skip)]
    pub needs_reboot: bool,
}

macro_rules! constructors {
    ($($name:ident => $severity:ident),*) => {$(
        pub fn $name(code: Code, message: impl Into<String>) -> Self {
            Self::new(Severity::$severity, code, message)
        }
    )*};
}

impl From<Finding> for Vec<Finding> {
    fn from(finding: Finding) -> Self {
        vec![finding]
    }
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self {
            severity,
            code,
            resource: None,
            message: message.into(),
            hint: None,
            source: None,
            related: Vec::new(),
            keys: Vec::new(),
            needs_reboot: false,
        }
    }

    constructors!(error => Error, blocker => Blocker, unmet => Unmet, unknown => Unknown,
        deferred => Deferred, pending => Pending, warning => Warning);

    /// A blocker that passes on a failure's cause and hint.
    pub fn failed(code: Code, failure: Failure) -> Self {
        Self { hint: failure.hint, ..Self::blocker(code, failure.message) }
    }

    /// The error for a name that was refused with "cause; hint".
    pub fn refused_name(refusal: &str) -> Self {
        let (cause, hint) = refusal.rsplit_once("; ").unwrap_or((refusal, "choose another name"));
        Self::error(Code::InvalidName, cause).hint(hint)
    }

    /// Declared state that could not be read: `what` is like "the MTU of eth0".
    pub fn unobserved(what: impl std::fmt::Display, reason: &str) -> Self {
        Self::unknown(Code::Unobservable, format!("{what} is unknown: {reason}"))
    }

    /// Health that could not be read. It fails a check, and keeps no host from being configured.
    pub fn unknown_health(what: impl std::fmt::Display, reason: &str) -> Self {
        Self { code: Code::HealthUnknown, ..Self::unobserved(what, reason) }
    }

    pub fn stops_apply(&self) -> bool {
        matches!(self.severity, Severity::Error | Severity::Blocker | Severity::Unknown)
            && self.code != Code::HealthUnknown
    }

    /// Something that an owner created, and that `--prune` would delete.
    pub fn undeclared(resource: ResourceId, owner: &super::Owner) -> Self {
        let message = format!(
            "{} was created for the owner {owner}, and is no longer declared",
            resource.name
        );
        Self::warning(Code::Undeclared, message).on(resource).hint("`apply --prune` deletes it")
    }

    pub fn on(mut self, resource: ResourceId) -> Self {
        self.resource = Some(resource);
        self
    }

    /// The first key given is the finding's source; later ones are related lines.
    pub fn at(mut self, key: KeyPath) -> Self {
        self.keys.reserve_exact(1);
        self.keys.push(key);
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn needing_reboot(mut self) -> Self {
        self.needs_reboot = true;
        self
    }
}
