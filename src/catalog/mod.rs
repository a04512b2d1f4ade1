//! The one list of kinds: what each observes, plans and records, and in which order.

pub mod compat;
pub mod export;
pub mod needs;
mod operation;
mod plan;
mod record;
mod snapshot;
mod spec;
mod usage;

pub use operation::Operation;
pub use plan::{Desired, draft};
pub use snapshot::{Scope, Snapshot, topology};
pub use spec::{Condition, Spec};

pub use crate::resources::{flows, libfabric, ucx, urma};
