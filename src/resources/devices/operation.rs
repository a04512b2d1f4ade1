//! Creating, deleting and renaming devices through RDMA netlink.

use std::fmt::{self, Display};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::observe::{CLASS, instance, software};
use crate::model::{
    self, Claim, DeviceName, Failure, InterfaceName, Kind, Owned, Owner, SoftwareType, Verification,
};
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::rdma;
use crate::sys::{Host, deletion, users};

/// All that makes a software device what it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub name: DeviceName,
    #[serde(rename = "type")]
    pub software: SoftwareType,
    pub netdev: InterfaceName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Create {
        device: Binding,
        owner: Owner,
    },
    /// Undoes a deletion, which may still be blocked. The device goes back to whose it was.
    Restore {
        device: Binding,
        owner: Option<Owner>,
    },
    /// A device that has the name but not the binding is another's, and stays.
    Delete {
        device: Binding,
    },
    Rename {
        from: DeviceName,
        to: DeviceName,
    },
}

impl Binding {
    fn exists(&self, host: &Host) -> bool {
        software(host, &format!("{CLASS}/{}", self.name)).ok()
            == Some((self.software, Some(self.netdev.clone())))
    }

    /// A device whose deletion is blocked lingers in sysfs, but not in netlink.
    fn is_registered(&self, host: &Host) -> Result<bool, Failure> {
        Ok(rdma::index_of(&mut host.rdma()?, &self.name)?.is_some())
    }

    fn create(&self, host: &Host) -> Result<(), Failure> {
        let Self { name, software, netdev } = self;
        let log = KernelLog::from_now();
        rdma::create(&mut host.rdma()?, name, *software, netdev).map_err(|failure| {
            let holder = || {
                super::observe::software(host, &format!("{CLASS}/{name}"))
                    .ok()
                    .and_then(|(_, netdev)| netdev)
            };
            match failure.errno.map(Errno::from_raw) {
                _ if self.exists(host) && !self.is_registered(host).unwrap_or(true) => {
                    Failure::new("the kernel is still deleting the former one")
                        .hint("stop its users, then apply again")
                }
                Some(Errno::ENFILE) => {
                    let holder = holder().map_or("another device".to_owned(), |netdev| {
                        format!("the device on {netdev}")
                    });
                    Failure::new(format!("{holder} has that name"))
                        .hint("plan again to see what changed")
                }
                Some(Errno::EEXIST) => {
                    Failure::new(format!("{netdev} has a {software} device already"))
                        .hint("plan again to see what changed")
                }
                Some(Errno::ENODEV) => Failure::new(format!("{netdev} no longer exists")),
                _ => log.explain(failure),
            }
        })
    }

    fn delete(&self, host: &Host) -> Result<(), Failure> {
        // Someone may have opened it since the plan was made.
        let users = users::describe(host, &self.name);
        match &users {
            Some(users) if !host.allow_disruption => {
                Err(Failure::new(format!("it is in use by {users}"))
                    .hint("stop them, or pass --allow-disruption"))
            }
            _ => deletion::delete(&self.name, users.as_deref()),
        }
    }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create { device, .. } | Self::Restore { device, .. } => {
                write!(formatter, "create {} on {}", device.name, device.netdev)
            }
            Self::Delete { device } => write!(formatter, "delete {}", device.name),
            Self::Rename { from, to } => write!(formatter, "rename {from} to {to}"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let named = |name: &DeviceName| host.exists(format!("{CLASS}/{name}"));
        Ok(match self {
            Self::Restore { device, .. }
                if device.exists(host) && !device.is_registered(host)? =>
            {
                Verification::Differs("the kernel is deleting it".to_owned())
            }
            Self::Create { device, .. } | Self::Restore { device, .. } => {
                Verification::reached_if(device.exists(host), || {
                    format!("there is no such device on {}", device.netdev)
                })
            }
            Self::Delete { device } => {
                Verification::reached_if(!device.exists(host), || "it exists".to_owned())
            }
            // The old name may be another device's by now, as after a swap.
            Self::Rename { to, .. } => {
                Verification::reached_if(named(to), || format!("there is no {to}"))
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::Create { device, .. } | Self::Restore { device, .. } => device.create(host),
            Self::Delete { device } => device.delete(host),
            Self::Rename { from, to } => {
                let mut socket = host.rdma()?;
                let index = rdma::index_of(&mut socket, from)?
                    .ok_or_else(|| Failure::new("it no longer exists"))?;
                rdma::rename(&mut socket, index, to).map_err(|failure| {
                    match failure.is(Errno::EEXIST) {
                        true => Failure::new("another device has that name"),
                        false => failure,
                    }
                })
            }
        }
    }

    fn disruption(&self, host: &Host) -> Option<String> {
        let Self::Delete { device } = self else { return None };
        Some(format!("{} is in use by {}", device.name, users::describe(host, &device.name)?))
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        let take = |device: &Binding, owner: &Owner| {
            let identity = instance(host, &device.name)?.to_string();
            Some(Claim::Take(Owned {
                owner: owner.clone(),
                resource: Kind::Device.id(&device.name),
                identity,
                outlives_boot: false,
            }))
        };
        match self {
            Self::Create { device, owner } => take(device, owner),
            Self::Restore { device, owner } => take(device, owner.as_ref()?),
            Self::Delete { device } => instance(host, &device.name)
                .is_none()
                .then(|| Claim::Release(Kind::Device.id(&device.name))),
            Self::Rename { from, to } => {
                Some(Claim::Move { from: Kind::Device.id(from), to: Kind::Device.id(to) })
            }
        }
    }
}
