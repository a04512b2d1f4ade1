//! What the engine needs to know of a change in order to make it, verify it and undo it.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Failure, Owner, ResourceId};

/// Whether the host is as an operation would leave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verification {
    Reached,
    /// Says what is there instead, such as "its MTU is 1500".
    Differs(String),
}

impl Verification {
    pub fn reached_if(reached: bool, otherwise: impl FnOnce() -> String) -> Self {
        if reached { Self::Reached } else { Self::Differs(otherwise()) }
    }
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

    /// How long the kernel may take to show the effect.
    fn settle_time(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// Whom running it now would cut off. `revert` asks, as it has no plan to tell it.
    fn disruption(&self, _host: &Host) -> Option<String> {
        None
    }

    /// Whether the effect is on disk, and so must be undone even after a reboot.
    fn outlives_boot(&self) -> bool {
        false
    }

    /// How the ownership records change once the position is reached.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Take(Owned),
    Release(ResourceId),
    Move { from: ResourceId, to: ResourceId },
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
