//! The one list of kinds. It only delegates.

pub mod export;
pub mod needs;
mod operation;
mod plan;
mod restoration;
mod snapshot;
mod spec;

pub use operation::Operation;
pub use plan::{Desired, draft};
pub use snapshot::{Scope, Snapshot, topology};
pub use spec::{Condition, Spec};

pub use crate::resources::{flows, libfabric, ucx, urma};
