//! Creating, deleting and renaming devices through RDMA netlink.

use std::fmt::{self, Display};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::observe::{CLASS, instance};
use crate::model::{
    self, Claim, Device, DeviceName, Effect, Failure, InterfaceName, Item, Key, Kind, Lifetime,
    LinkLayer, Moves, Owned, Owner, Port, ResourceId, Role, Seen, SoftwareType, Verification,
};
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::rdma;
use crate::sys::{Host, bus, deletion, software, users};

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
    /// Part of an undo: a driver brings a hardware device back, perhaps under another name.
    Await {
        name: DeviceName,
        pci: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        role: Option<Role>,
    },
}

/// What brings back a hardware device that is there now.
pub fn record(host: &Host, name: &DeviceName) -> Option<Operation> {
    let entry = format!("{CLASS}/{name}");
    let bus::Hardware { pci, role, .. } = bus::hardware(host, &entry);
    host.exists(&entry).then(|| Operation::Await { name: name.clone(), pci, role })
}

fn rename(host: &Host, from: &DeviceName, to: &DeviceName) -> Result<(), Failure> {
    let device = host.rdma_device(from)?.ok_or_else(|| Failure::new("it no longer exists"))?;
    rdma::rename(&mut host.rdma()?, device.index, to).map_err(|failure| {
        match failure.is(Errno::EEXIST) {
            true => Failure::new("another device has that name"),
            false => failure,
        }
    })
}

impl Binding {
    /// What is known of the device before it exists.
    pub fn foreseen(&self) -> Device {
        let port = Port { link_layer: Seen::Is(LinkLayer::Ethernet), ..Port::default() };
        Device {
            software: Seen::Is(self.software),
            parent: Seen::Is(self.netdev.clone()),
            ports: [(1, port)].into(),
            ..Device::default()
        }
    }

    fn exists(&self, host: &Host) -> bool {
        let Some((software, named)) = software::identify(host, &self.name).ok() else {
            return false;
        };
        let from_netlink = || {
            // One that is being deleted has left netlink, and is taken for this one.
            let Some(device) = host.rdma_device(&self.name)? else { return Ok(true) };
            let netdevs = rdma::port_netdevs(&mut host.rdma()?, device.index)?;
            Ok::<_, Failure>(netdevs.iter().any(|(_, own)| *own == self.netdev))
        };
        software == self.software
            && named.map_or_else(|| from_netlink().unwrap_or(true), |named| named == self.netdev)
    }

    /// A device whose deletion is blocked lingers in sysfs, and netlink still finds it by its index.
    /// Only the list of all leaves it out.
    fn is_registered(&self, host: &Host) -> Result<bool, Failure> {
        Ok(rdma::devices(&mut host.rdma()?)?.iter().any(|own| own.name == self.name))
    }

    fn create(&self, host: &Host) -> Result<(), Failure> {
        let Self { name, software, netdev } = self;
        let log = KernelLog::from_now();
        rdma::create(&mut host.rdma()?, name, *software, netdev).map_err(|failure| {
            let holder = || software::identify(host, name).ok().and_then(|(_, netdev)| netdev);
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
            _ => deletion::delete(host, &self.name, users.as_deref()),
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
            Self::Await { name, .. } => write!(formatter, "bring {name} back"),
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
            Self::Await { name, pci, .. } => {
                Verification::reached_if(bus::has_entry(host, pci, CLASS, name), || {
                    format!("there is no {name}")
                })
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::Create { device, .. } | Self::Restore { device, .. } => device.create(host),
            Self::Delete { device } => device.delete(host),
            Self::Rename { from, to } => rename(host, from, to),
            Self::Await { name, pci, role } => {
                bus::await_entry(host, (pci, role), CLASS, name).into_iter().try_for_each(|names| {
                    let [from, to] = names.map(|own| own.parse().map_err(Failure::new));
                    rename(host, &from?, &to?)
                })
            }
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn effects(&self) -> Vec<Effect> {
        match self {
            Self::Delete { device } => vec![Effect::DeleteDevice(device.name.clone())],
            Self::Rename { from, to } => vec![Effect::RenameDevice(from.clone(), to.clone())],
            _ => Vec::new(),
        }
    }

    fn item(&self) -> Option<Item> {
        let Self::Await { name, .. } = self else { return None };
        Some(Key::Device(name.clone()).into())
    }

    fn objects(&self) -> Vec<ResourceId> {
        match self {
            Self::Create { device, .. } | Self::Restore { device, .. } => {
                vec![Kind::Interface.id(&device.netdev)]
            }
            Self::Delete { device } => {
                vec![Kind::Device.id(&device.name), Kind::Interface.id(&device.netdev)]
            }
            Self::Rename { from, .. } => vec![Kind::Device.id(from)],
            Self::Await { .. } => Vec::new(),
        }
    }

    fn creates(&self) -> Option<ResourceId> {
        match self {
            Self::Create { device: Binding { name, .. }, .. }
            | Self::Restore { device: Binding { name, .. }, .. }
            | Self::Await { name, .. } => Some(Kind::Device.id(name)),
            Self::Delete { .. } | Self::Rename { .. } => None,
        }
    }

    fn follow(&mut self, moves: &Moves) {
        match self {
            Self::Create { device, .. }
            | Self::Restore { device, .. }
            | Self::Delete { device } => {
                moves.device(&mut device.name);
                moves.interface(&mut device.netdev);
            }
            Self::Rename { from: name, .. } | Self::Await { name, .. } => moves.device(name),
        }
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        let take = |device: &Binding, owner: &Owner| {
            let identity = instance(host, &device.name)?.to_string();
            Some(Claim::TakeInNamespace(Owned {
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
            Self::Await { .. } => None,
        }
    }
}
