//! The one list of kinds: what each observes, plans and records, and in which order.

pub mod compat;
mod condition;
pub mod export;
mod inside;
mod links;
pub mod namespaces;
pub mod needs;
mod operation;
mod plan;
pub mod qos;
mod readings;
mod record;
pub mod select;
mod snapshot;
mod spec;
mod usage;

pub use condition::{Condition, Example};
pub use inside::{Inside, limit_moves_back};
pub use links::{Circumstances, Links};
pub use operation::Operation;
pub use plan::{Desired, draft};
pub use snapshot::{Scope, Snapshot, topology};
pub use spec::Spec;

pub use crate::resources::{flows, libfabric, ucx, urma};
