//! What the engine needs to know of a change in order to make it, verify it and undo it.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{
    Address, DeviceName, Failure, InterfaceName, IpoibMode, Item, Key, Kind, ModuleName, Moves,
    Object, Owner, PciAddress, PlainRoute, ResourceId, Role, Rule, Sublink, SysctlName,
};

/// Whether the host is as an operation would leave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verification {
    Reached,
    /// Says what is there instead, such as "its MTU is 1500".
    Differs(String),
    /// It differs, and the network allows nothing nearer. That fails a change, but not an undo.
    Limited(String),
}

impl Verification {
    pub fn reached_if(reached: bool, otherwise: impl FnOnce() -> String) -> Self {
        if reached { Self::Reached } else { Self::Differs(otherwise()) }
    }
}

/// What an operation asks of the kernel. `Planned::play` tells what else follows from it.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Mtu(InterfaceName, u32),
    State(InterfaceName, bool),
    AddAddress(InterfaceName, Address),
    /// An undo puts back the routes that go with the address, and can do without it.
    DeleteAddress {
        name: InterfaceName,
        network: IpNet,
        peer: Option<IpAddr>,
        is_undo: bool,
    },
    /// The kernel's own link-local addresses are deleted, but for these.
    LinkLocal(InterfaceName, BTreeSet<IpNet>),
    /// The link loses its carrier for a moment.
    ResetLink(InterfaceName),
    /// The link goes down and comes up again, and is given back what it loses by that.
    RestartLink(InterfaceName),
    /// As that, by its driver. A link that is down comes up for a moment.
    ReopenLink(InterfaceName),
    AddLink(InterfaceName, Sublink),
    DeleteLink(InterfaceName),
    RenameLink(InterfaceName, InterfaceName),
    IpoibMode(InterfaceName, IpoibMode),
    /// A repair puts back what the owner had, and a flap or another manager took.
    AddRoute {
        name: InterfaceName,
        route: PlainRoute,
        is_repair: bool,
    },
    DeleteRoute(InterfaceName, PlainRoute),
    /// For an address of this interface.
    AddRule {
        name: InterfaceName,
        rule: Rule,
        is_repair: bool,
    },
    DeleteRule(InterfaceName, Rule),
    Sysctl(SysctlName, String),
    Functions(InterfaceName, u16),
    /// The traffic of this interface's virtual function may stop.
    CutOffVf(InterfaceName, u16),
    /// Its driver is bound again, and what it had is put back.
    RebindVf {
        name: InterfaceName,
        number: u16,
        sets_mac: bool,
    },
    /// The same for a whole PCI function, with its virtual ones.
    Reload(PciAddress),
    /// Its devices come back without RoCE, and so without their settings.
    LoseRoce(PciAddress),
    /// The traffic of a PCI function may stop.
    CutOffFunction(PciAddress),
    /// Switchdev, or else legacy.
    Eswitch(PciAddress, bool),
    /// The interfaces or the devices of a function leave this namespace, or are turned off.
    Withdraw(Kind, PciAddress, Option<Role>),
    /// They come back from another namespace, where their users were asked for.
    Return(Kind, PciAddress),
    /// After the next boot, its ports may be of another type.
    LinkType(PciAddress),
    Load(ModuleName),
    Unload(ModuleName),
    DeleteDevice(DeviceName),
    RenameDevice(DeviceName, DeviceName),
    /// A value on which nothing depends.
    Write(Key),
}

/// How long the result of an operation lasts by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    /// Until the network namespace ends.
    Namespace,
    Boot,
    /// It is on disk.
    Permanent,
}

/// A state to put the host in. The same type serves for doing and for undoing, and is stored in
/// the journal, so its serialized form may only grow. `Display` reads like "set the MTU of eth0
/// to 4176".
pub trait Operation<Host>: Display {
    /// Reads the host afresh. Asked after `run` until it is reached or `settle_time` has passed,
    /// and before an undo, which is skipped when it is reached already.
    fn verify(&self, host: &Host) -> Result<Verification, Failure>;

    /// Must cope with any state that an interrupted run, or its undo, can have left.
    fn run(&self, host: &Host) -> Result<(), Failure>;

    fn lifetime(&self) -> Lifetime;

    /// How long the kernel may take to show the effect.
    fn settle_time(&self) -> Duration {
        Duration::from_secs(2)
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    /// The one value that it sets, if it is of a kind that undo records.
    fn item(&self) -> Option<Item> {
        None
    }

    /// The interfaces and devices that must exist for it to run.
    fn objects(&self) -> Vec<ResourceId> {
        Vec::new()
    }

    /// The interface or device that it brings into being.
    fn creates(&self) -> Option<ResourceId> {
        None
    }

    /// Gives its objects the names that they have now.
    fn follow(&mut self, _moves: &Moves) {}

    /// How the ownership records change once it is reached.
    fn claim(&self, _host: &Host) -> Option<Claim> {
        None
    }
}

/// Something that an owner's config created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owned {
    pub owner: Owner,
    pub resource: ResourceId,
    /// The kind's own note: how to find the object, or to tell it from a later one of its name.
    pub identity: String,
    /// It is on disk; records of other things end with the boot.
    pub outlives_boot: bool,
}

impl Owned {
    /// The device or the link that it is the record of, if it is of one.
    pub fn object(&self) -> Option<Object> {
        let is_object = matches!(self.resource.kind, Kind::Device | Kind::Interface);
        let instance = is_object.then(|| self.identity.parse().ok())??;
        Some(Object { resource: self.resource.clone(), instance })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Take(Owned),
    /// The record holds only in this network namespace.
    TakeInNamespace(Owned),
    Release(ResourceId),
    Move {
        from: ResourceId,
        to: ResourceId,
    },
}

/// An apply that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pending {
    /// Names the process.
    Running(String),
    Interrupted,
    AwaitingConfirmation,
}
