//! Writing a device's settings.

use std::fmt::{self, Display};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::Roce;
use super::observe::{MODE, TOS, moderations, roce};
use crate::model::{self, DeviceName, Failure, Verification};
use crate::sys::Host;
use crate::sys::configfs::RdmaCm;
use crate::sys::netlink::rdma;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    SetRoce { device: DeviceName, port: u32, values: Roce },
    SetModeration { device: DeviceName, adaptive: bool },
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetRoce { device, port, values } => {
                write!(formatter, "give {device} port {port} {}", described(*values))
            }
            Self::SetModeration { device, adaptive } => {
                write!(formatter, "turn adaptive moderation {} for {device}", switch(*adaptive))
            }
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match self {
            Self::SetRoce { device, port, values } => {
                let live = roce(&RdmaCm::open(host)?.device(device)?, *port)?;
                let holds = values.unlike(live).is_empty();
                Verification::reached_if(holds, || format!("it has {}", described(live)))
            }
            Self::SetModeration { device, adaptive } => {
                let holds = moderations(host)?.get(device) == Some(adaptive);
                Verification::reached_if(holds, || format!("it is not {}", switch(*adaptive)))
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::SetRoce { device, port, values } => {
                let configfs = RdmaCm::open(host)?;
                let folder = configfs.device(device)?;
                if let Some(mode) = values.mode {
                    folder.set(*port, MODE, mode.in_configfs()).map_err(|failure| match failure
                        .is(Errno::EINVAL)
                    {
                        true => Failure::new(format!("the port does not speak RoCE {mode}")),
                        false => failure,
                    })?;
                }
                values.tos.map_or(Ok(()), |tos| folder.set(*port, TOS, &tos.to_string()))
            }
            Self::SetModeration { device, adaptive } => {
                let mut socket = host.rdma()?;
                let index = rdma::index_of(&mut socket, device)?
                    .ok_or_else(|| Failure::new("it no longer exists"))?;
                rdma::set_adaptive_moderation(&mut socket, index, *adaptive)
            }
        }
    }
}

fn switch(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn described(Roce { mode, tos }: Roce) -> String {
    let parts = [mode.map(|mode| format!("RoCE {mode}")), tos.map(|tos| format!("a ToS of {tos}"))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}
