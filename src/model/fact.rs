//! What steps need, provide and remove. The engine derives their order from these.

use std::fmt::{self, Display};

use super::{DeviceName, InterfaceName, Key, ModuleName, ResourceId, SoftwareType};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Loaded(ModuleName),
    Exists(ResourceId),
    Free(Slot),
    /// The plan's change of a key with this number has been made. `Draft` adds these by itself.
    Settled(Key, usize),
    /// It only orders: where no step provides it, it holds.
    Finished(ResourceId, Stage),
}

/// A part of the work on a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Loading,
    Unloading,
    /// Deleting the software devices that a change of the resource would destroy.
    Clearing,
    Writing,
    Removal,
}

/// Something that only one RDMA device can have at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Name(DeviceName),
    Interface(InterfaceName, SoftwareType),
}

impl Display for Fact {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded(module) => write!(formatter, "{module} to be loaded"),
            Self::Exists(resource) => write!(formatter, "{resource} to exist"),
            Self::Free(Slot::Name(name)) => write!(formatter, "the name {name} to be free"),
            Self::Free(Slot::Interface(name, software)) => {
                write!(formatter, "{name} to have no {software} device")
            }
            Self::Settled(..) => formatter.write_str("an earlier change"),
            Self::Finished(resource, stage) => write!(formatter, "the {stage} of {resource}"),
        }
    }
}
