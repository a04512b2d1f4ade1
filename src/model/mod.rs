//! The words that every other folder shares. Plain data, with no I/O.

mod code;
mod context;
mod failure;
mod finding;
mod key_path;
mod mtu;
mod names;
mod operation;
mod resource;
mod seen;
mod step;
mod sysctl;
pub mod text;
mod topology;

pub use code::Code;
pub use context::{Context, HostIdentity, Observing};
pub use failure::{Failure, While};
pub use finding::{Finding, Severity, Source};
pub use key_path::KeyPath;
pub use mtu::RdmaMtu;
pub use names::{DeviceName, InterfaceName, ModuleName, Owner};
pub use operation::{Claim, Operation, Owned, Pending, Verification};
pub use resource::{Kind, ResourceId};
pub use seen::Seen;
pub use step::{Change, Draft, Fact, Slot, Step, Verb};
pub use sysctl::{PerInterface, SysctlName};
pub use topology::*;
