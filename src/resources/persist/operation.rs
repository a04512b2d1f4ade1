//! Starting and stopping the service, and giving it a binary.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::unit;
use crate::model::{self, Failure, Lifetime, Verification};
use crate::sys::service;
use crate::sys::{Host, files, signals};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Service { running: bool },
    ReloadUnits,
    ProgramCopy { path: PathBuf, present: bool },
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service { running: true } => write!(formatter, "start {}", unit::NAME),
            Self::Service { running: false } => write!(formatter, "stop {}", unit::NAME),
            Self::ReloadUnits => write!(formatter, "have systemd read {} again", unit::NAME),
            Self::ProgramCopy { path, present: true } => {
                write!(formatter, "copy rdmactl to {}", path.display())
            }
            Self::ProgramCopy { path, present: false } => {
                write!(formatter, "remove {}", path.display())
            }
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match self {
            // The service itself may be undoing the apply that started it, and cannot outwait itself.
            Self::Service { running: false }
                if service::is_this_process(unit::RUNTIME_FOLDER)
                    && signals::received().is_some() =>
            {
                Verification::Reached
            }
            Self::Service { running } => {
                let state = service::property(unit::NAME, "ActiveState")?;
                let wanted =
                    if *running { ["active", "reloading"] } else { ["inactive", "failed"] };
                Verification::reached_if(wanted.contains(&state.as_str()), || {
                    format!("it is {state}")
                })
            }
            Self::ReloadUnits => {
                let is_current = service::property(unit::NAME, "NeedDaemonReload")? == "no";
                Verification::reached_if(is_current, || "systemd has the former unit".to_owned())
            }
            Self::ProgramCopy { path, present } => {
                let litter = host.exists(files::temporary_beside(path));
                Verification::reached_if(host.exists(path) == *present && !litter, || {
                    if *present { "it does not exist" } else { "it exists" }.to_owned()
                })
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        host.require_live()?;
        match self {
            Self::Service { running: true } => {
                let started = service::reload_units().and_then(|()| service::start(unit::NAME));
                started.map_err(|failure| {
                    failure
                        .hint("`journalctl -u rdmactl` shows why; only one `rdmactl watch` can run")
                })
            }
            Self::Service { running: false } => service::ask_to_stop(unit::NAME),
            Self::ReloadUnits => service::reload_units(),
            Self::ProgramCopy { path, present: true } => service::copy_own_program(host, path),
            Self::ProgramCopy { path, present: false } => files::remove(host, path, &[]),
        }
    }

    fn settle_time(&self) -> Duration {
        Duration::from_secs(if *self == (Self::Service { running: false }) { 100 } else { 2 })
    }

    fn lifetime(&self) -> Lifetime {
        if matches!(self, Self::ProgramCopy { .. }) { Lifetime::Permanent } else { Lifetime::Boot }
    }
}
