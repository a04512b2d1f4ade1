//! Loading and unloading.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::observe::presence;
use crate::model::{self, Failure, ModuleName, Position, Seen};
use crate::sys::kernel_log::KernelLog;
use crate::sys::{Host, process};

/// A driver probes its hardware while it loads.
const LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Load { name: ModuleName },
    Unload { name: ModuleName },
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Load { name } => write!(formatter, "load {name}"),
            Self::Unload { name } => write!(formatter, "unload {name}"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn position(&self, host: &Host) -> Result<Position, Failure> {
        let (Self::Load { name } | Self::Unload { name }) = self;
        Ok(match (self, presence(host, name)) {
            (_, Seen::Unknown(reason)) => return Err(Failure::new(reason)),
            (Self::Load { .. }, Seen::Absent) => Position::Differs(
                "it is not loaded (an `install` line in modprobe.d can cause that)".to_owned(),
            ),
            (Self::Unload { .. }, Seen::Is(_)) => Position::Differs("it is loaded".to_owned()),
            _ => Position::Reached,
        })
    }

    fn run(&self, _host: &Host) -> Result<(), Failure> {
        let log = KernelLog::from_now();
        let output = match self {
            Self::Load { name } => process::run("modprobe", &["--", name], LIMIT),
            // `modprobe -r` would take along unused dependencies, which nobody declared absent.
            Self::Unload { name } => process::run("rmmod", &["--", name], LIMIT),
        };
        output.map(drop).map_err(|failure| log.explain(failure))
    }
}
