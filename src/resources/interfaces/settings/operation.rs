//! Setting coalescing and the number of virtual functions.

use std::fmt::{self, Display};
use std::time::Duration;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::observe::{count_path, functions};
use crate::model::{self, Failure, InterfaceName, Verification, text};
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::ethtool::{Coalescing, Ethtool};
use crate::sys::netlink::route;
use crate::sys::{Host, bus, udev, users};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    SetCoalescing {
        name: InterfaceName,
        values: Coalescing,
    },
    SetFunctions {
        name: InterfaceName,
        count: u16,
    },
    /// Part of an undo: waits for a driver to bring an interface back.
    Await {
        name: InterfaceName,
    },
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetCoalescing { name, values } => {
                write!(formatter, "set the coalescing of {name} to {}", listed(values))
            }
            Self::SetFunctions { name, count } => {
                write!(
                    formatter,
                    "give {name} {}",
                    text::count((*count).into(), "virtual function")
                )
            }
            Self::Await { name } => write!(formatter, "bring {name} back"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match self {
            Self::SetCoalescing { name, values } => {
                let mut live = Ethtool::open()?.coalescing(name)?;
                live.retain(|field, live| values.get(field).is_some_and(|wanted| wanted != live));
                Verification::reached_if(live.is_empty(), || {
                    format!("the kernel has {}", listed(&live))
                })
            }
            Self::SetFunctions { name, count } => {
                let enabled = functions(host, name).known().map_err(Failure::new)?.enabled;
                Verification::reached_if(enabled == *count, || format!("it has {enabled}"))
            }
            Self::Await { name } => {
                let link = host.route(|socket| route::link(socket, name))?;
                Verification::reached_if(link.is_some(), || "it does not exist".to_owned())
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::SetCoalescing { name, values } => set_coalescing(name, values),
            Self::SetFunctions { name, count } => match self.disruption(host) {
                Some(users) if !host.allow_disruption => {
                    Err(Failure::new(users).hint("stop them, or pass --allow-disruption"))
                }
                _ => set_functions(host, name, *count),
            },
            Self::Await { .. } => Ok(()),
        }
    }

    fn settle_time(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Await { .. }) { 15 } else { 1 })
    }

    fn disruption(&self, host: &Host) -> Option<String> {
        let Self::SetFunctions { name, .. } = self else { return None };
        let drivers = functions(host, name).ok().filter(|found| found.enabled > 0)?.drivers;
        let lent =
            |driver: &Option<String>| driver.as_ref().is_some_and(|own| own.contains("vfio"));
        if let Some((address, _)) = drivers.iter().find(|(_, driver)| lent(driver)) {
            return Some(format!("{address} may be in use by a virtual machine"));
        }
        host.list("/sys/class/infiniband").ok()?.into_iter().find_map(|device| {
            let own = format!("/sys/class/infiniband/{device}");
            let parent = host.attribute(format!("{own}/parent")).ok();
            let entry = parent.map_or(own, |netdev| format!("/sys/class/net/{netdev}"));
            bus::hardware(host, &entry).1.filter(|address| drivers.contains_key(address))?;
            Some(format!("{device} is in use by {}", users::describe(host, &device.parse().ok()?)?))
        })
    }
}

fn listed(values: &Coalescing) -> String {
    text::list(values.iter().map(|(field, value)| format!("{field} {value}")))
}

fn set_coalescing(name: &InterfaceName, values: &Coalescing) -> Result<(), Failure> {
    let mut ethtool = Ethtool::open()?;
    // Some drivers reset the numbers when a switch changes, so those may have to be sent again.
    for _ in 0..2 {
        let live = ethtool.coalescing(name)?;
        let mut differing = values.clone();
        differing.retain(|field, wanted| live.get(field) != Some(wanted));
        if !differing.is_empty() {
            ethtool.set_coalescing(name, &differing).map_err(|failure| {
                failure
                    .hint("the driver takes only some values, and some only while the link is down")
            })?;
        }
    }
    Ok(())
}

fn set_functions(host: &Host, name: &InterfaceName, count: u16) -> Result<(), Failure> {
    let log = KernelLog::from_now();
    let write = |count: u16| host.set_attribute(count_path(name), &count.to_string());
    // The kernel changes the number only by way of zero.
    let written = match write(count) {
        Err(failure) if failure.is(Errno::EBUSY) => write(0).and_then(|()| write(count)),
        written => written,
    };
    written.map_err(|failure| {
        log.explain(failure)
            .hint("SR-IOV must be enabled in the BIOS and in the adapter's firmware")
    })?;
    udev::settle(host);
    Ok(())
}
