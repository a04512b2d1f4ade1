//! Writing sysctls, setting the namespace mode, and having systemd read its files again.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::memlock::{self, Limit, Limits};
use super::{NetnsMode, netns, sysctl};
use crate::model::{
    self, Effect, Failure, Item, Key, Kind, Lifetime, Moves, ResourceId, Seen, SysctlName,
    Verification, text,
};
use crate::resources::common::value;
use crate::sys::netlink::rdma;
use crate::sys::{Host, namespaces, process};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    SetSysctl {
        name: SysctlName,
        value: String,
    },
    SetNetnsMode {
        mode: NetnsMode,
    },
    /// Afterwards new services get this limit, or no longer do.
    ReloadSystemd {
        memlock: Limit,
        applies: bool,
    },
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetSysctl { name, value } => write!(formatter, "set {name} to {value}"),
            Self::SetNetnsMode { mode } => write!(formatter, "set the netns mode to {mode}"),
            Self::ReloadSystemd { .. } => formatter.write_str("have systemd read its files again"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match self {
            Self::SetSysctl { name, value } => {
                sysctl::await_link(host, name);
                let found = host.attribute(name.path());
                // Below a certain MTU an interface has no sysctls, so there are none to put back.
                if found == Seen::Absent && name.interface().is_some() {
                    return Ok(Verification::Reached);
                }
                let live = found.known().map_err(Failure::new)?;
                if let Some(mtu) = sysctl::link_mtu(host, name)
                    .filter(|&mtu| value.parse().is_ok_and(|own: u32| own > mtu))
                    && !value::same(live, value)
                {
                    return Ok(Verification::Limited(format!("its link's MTU is only {mtu}")));
                }
                Verification::reached_if(value::same(live, value), || {
                    format!("the kernel has {}", live.replace('\t', " "))
                })
            }
            Self::SetNetnsMode { mode } => {
                let live = *netns::mode(host).known().map_err(Failure::new)?;
                Verification::reached_if(live == *mode, || format!("it is {live}"))
            }
            Self::ReloadSystemd { memlock, applies } => {
                let live = memlock::manager()?;
                Verification::reached_if((live == Limits::both(*memlock)) == *applies, || {
                    format!("new services may lock {}", live.soft)
                })
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::SetSysctl { name, value } => {
                sysctl::await_link(host, name);
                host.set_attribute(name.path(), value).map_err(|failure| {
                    match failure.errno.map(Errno::from_raw) {
                        Some(Errno::EINVAL) => failure.hint("the kernel does not take that value"),
                        Some(Errno::EROFS) => failure.hint("in a container, set it from outside"),
                        _ => failure,
                    }
                })
            }
            Self::SetNetnsMode { mode } => set_netns_mode(host, *mode),
            Self::ReloadSystemd { .. } => {
                process::run("systemctl", &["daemon-reload"], memlock::SYSTEMCTL_LIMIT).map(drop)
            }
        }
    }

    fn lifetime(&self) -> Lifetime {
        match self {
            Self::SetSysctl { name, .. } if name.path().starts_with("/proc/sys/net/") => {
                Lifetime::Namespace
            }
            _ => Lifetime::Boot,
        }
    }

    fn effects(&self) -> Vec<Effect> {
        match self {
            Self::SetSysctl { name, value } => vec![Effect::Sysctl(name.clone(), value.clone())],
            _ => Vec::from_iter(self.item().map(|item| Effect::Write(item.key))),
        }
    }

    fn item(&self) -> Option<Item> {
        match self {
            Self::SetSysctl { name, .. } => Some(Key::Sysctl(name.setting()).into()),
            Self::SetNetnsMode { .. } => Some(Key::NetnsMode.into()),
            Self::ReloadSystemd { .. } => None,
        }
    }

    fn objects(&self) -> Vec<ResourceId> {
        let Self::SetSysctl { name, .. } = self else { return Vec::new() };
        Vec::from_iter(name.interface().map(|name| Kind::Interface.id(name)))
    }

    fn follow(&mut self, moves: &Moves) {
        if let Self::SetSysctl { name, .. } = self {
            moves.sysctl(name);
        }
    }

    /// Each of these takes effect before the call returns.
    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }
}

pub fn record_netns_mode(host: &Host) -> Result<Operation, Failure> {
    Ok(Operation::SetNetnsMode { mode: *netns::mode(host).known().map_err(Failure::new)? })
}

fn set_netns_mode(host: &Host, mode: NetnsMode) -> Result<(), Failure> {
    /// A namespace outlives its last user by a moment.
    const TEARDOWN: Duration = Duration::from_secs(2);
    let began = Instant::now();
    loop {
        match rdma::set_shared(&mut host.rdma()?, mode == NetnsMode::Shared) {
            Err(failure) if failure.is(Errno::EBUSY) && began.elapsed() < TEARDOWN => {
                std::thread::sleep(Duration::from_millis(50));
            }
            Err(failure) if failure.is(Errno::EBUSY) => {
                let holders = text::list(namespaces::others(host));
                let message =
                    format!("another network namespace exists (seen from here: {holders})");
                return Err(
                    Failure::new(message).hint("remove the other namespaces, then try again")
                );
            }
            outcome => return outcome,
        }
    }
}
