//! The `ucx` section: settings that are checked against the installed UCX, which would ignore a
//! wrong name in silence.

mod conflicts;
mod operation;
mod plan;
mod spec;

use std::path::PathBuf;

pub use operation::Operation;
pub use plan::plan;
use serde::{Deserialize, Serialize};
pub use spec::{LINE_LIMIT, NET_DEVICES, Spec, TRAFFIC_CLASS, validate};

use super::common::block::environment::{self, Variable};
use super::common::block::text::Dialect;
use super::common::block::{Blocks, SharedFiles};
use crate::model::{Kind, Observing, Owner};
use crate::sys::Host;
use crate::sys::libraries::Probe;
use crate::sys::libraries::ucx::{self, Report};

const SONAME: &str = "libucp.so.0";
const BLOCKS: Blocks = Blocks { kind: Kind::Ucx, dialect: Dialect::Ini };

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// What was loaded: a soname or a path.
    pub request: PathBuf,
    pub library: Probe<Report>,
    /// The file for settings, of those that it reads.
    pub settings_file: Option<PathBuf>,
    pub files: SharedFiles,
    /// What beats any file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environment: Vec<Variable>,
}

pub fn observe(host: &Host, spec: Option<&Spec>, observing: Observing<'_>) -> Observed {
    let mut observed = Observed::default();
    let nothing = Spec::default();
    if let Some(spec) = spec.or(observing.everything.then_some(&nothing)) {
        let settings = spec.settings().into_iter();
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        observed.request = spec.library().to_owned();
        observed.library = ucx::inspect(host, spec.library(), settings.collect());
        observed.environment = environment::observe(host, &[], |name| name.starts_with("UCX_"));
    }
    let paths = observed.library.get().map(|report| report.files.as_slice()).unwrap_or_default();
    observed.settings_file = settings_file(host, paths).cloned();
    observed.files = BLOCKS.observe(host, paths.iter().map(PathBuf::as_path), observing);
    observed
}

/// The last that exists, as it wins. Else the one under the build's `sysconfdir`, unless that is
/// on the machine that built a relocated UCX.
fn settings_file<'a>(host: &Host, files: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let has_sysconfdir =
        |file: &&PathBuf| file.ancestors().nth(2).is_some_and(|etc| host.exists(etc));
    let existing = files.iter().rfind(|file| host.exists(file));
    existing.or(files.first().filter(has_sysconfdir)).or(files.last())
}

/// `UCX_IB_{TX,RX}_EVENT_MOD_{PERIOD,COUNT}`, or a transport's form of one.
fn is_event_moderation(name: &str) -> bool {
    name.ends_with("X_EVENT_MOD_PERIOD") || name.ends_with("X_EVENT_MOD_COUNT")
}

/// The section that describes this host, if there is anything to say.
pub fn export(observed: &Observed, owner: &Owner) -> Option<serde_json::Value> {
    let settings = BLOCKS.export(observed.files.get(observed.settings_file.as_ref()?)?, owner)?;
    Some(serde_json::json!({"settings": settings}))
}
