//! Moving a PCI function's RDMA device and interfaces to another network namespace.

use std::fmt::{self, Display};
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::CLASS;
use crate::model::{
    Effect, Failure, InterfaceName, Kind, Lifetime, NamespaceName, Operation, PciAddress, Role,
    Seen, Verification, While, text,
};
use crate::sys::bus::{self, NET};
use crate::sys::netlink::{link, rdma};
use crate::sys::{Host, namespaces, udev};

/// It goes by the function, as IPoIB re-creates its interfaces when their device moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub address: PciAddress,
    pub role: Option<Role>,
    pub device: bool,
    pub interfaces: bool,
    /// None for the caller's own.
    pub to: Option<NamespaceName>,
    /// The name that its one interface had there before. It may have another by now.
    pub former_name: Option<InterfaceName>,
}

impl Move {
    /// The same, the other way. It must run in the namespace that this one moves to.
    pub fn back(&self, interfaces: &[&InterfaceName]) -> Self {
        Self { to: None, ..self.clone() }.with_names(interfaces)
    }

    /// For a move that takes these interfaces back to where they are now.
    pub fn with_names(self, interfaces: &[&InterfaceName]) -> Self {
        Self {
            former_name: if let [only] = interfaces { Some((*only).clone()) } else { None },
            ..self
        }
    }

    /// The parts that it moves.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let kinds = [(Kind::Device, self.device), (Kind::Interface, self.interfaces)];
        kinds.into_iter().filter_map(|(kind, is_moved)| is_moved.then_some(kind))
    }

    /// Without the parts that are not here to be moved.
    pub fn of_what_is_here(&self, host: &Host) -> Self {
        let [device, interfaces] = [CLASS, NET].map(|own| !self.remaining(host, own).is_empty());
        Self { device, interfaces, ..self.clone() }
    }

    /// The entries of a class that are still to go.
    fn remaining(&self, host: &Host, class: &str) -> Vec<String> {
        let is_wanted = if class == NET { self.interfaces } else { self.device };
        if is_wanted {
            bus::entries_of(host, (&self.address, &self.role), class)
        } else {
            Vec::new()
        }
    }

    fn move_interface(&self, host: &Host, name: &str, namespace: u32) -> Result<(), Failure> {
        host.route(|socket| {
            let Some(own) = link::get(socket, name)? else { return Ok(()) };
            match link::move_to(
                socket,
                own.index,
                namespace,
                self.former_name.as_deref().unwrap_or(name),
            ) {
                // The kernel picks the first free number.
                Err(failure) if failure.is(Errno::EEXIST) => link::move_to(
                    socket,
                    own.index,
                    namespace,
                    if own.interface.is_infiniband() { "ib%d" } else { "eth%d" },
                ),
                moved => moved,
            }
        })
    }
}

impl Display for Move {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.to {
            Some(namespace) => {
                write!(formatter, "move {} to the namespace {namespace}", self.address)
            }
            None => write!(formatter, "take {} back", self.address),
        }
    }
}

impl Operation<Host> for Move {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        // A namespace that ends gives its hardware back.
        if self.to.as_ref().is_some_and(|own| matches!(namespaces::open(host, own), Seen::Absent)) {
            return Ok(Verification::Reached);
        }
        let remaining = [CLASS, NET].map(|class| self.remaining(host, class)).concat();
        Ok(Verification::reached_if(remaining.is_empty(), || {
            let target = self
                .to
                .as_ref()
                .map_or("the host's namespace".to_owned(), |own| format!("the namespace {own}"));
            format!("{target} does not have {}", text::list(&remaining))
        }))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let target = self
            .to
            .as_ref()
            .map_or_else(|| host.open(namespaces::CALLERS), |own| namespaces::open(host, own));
        let file = target.ok().ok_or_else(|| Failure::new("there is no such namespace"))?;
        let descriptor = file.as_raw_fd().cast_unsigned();
        for name in self.remaining(host, CLASS).into_iter().flat_map(|own| own.parse()) {
            let Some(device) = host.rdma_device(&name)? else { continue };
            rdma::move_to(&mut host.rdma()?, device.index, descriptor)
                .cannot(format_args!("move {name}"))?;
        }
        udev::settle(host);
        for name in self.remaining(host, NET) {
            self.move_interface(host, &name, descriptor).cannot(format_args!("move {name}"))?;
        }
        udev::settle(host);
        Ok(())
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn effects(&self) -> Vec<Effect> {
        self.kinds()
            .map(|kind| Effect::Withdraw(kind, self.address.clone(), self.role.clone()))
            .collect()
    }
}
