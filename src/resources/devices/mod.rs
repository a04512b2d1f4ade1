//! RDMA devices: software ones are created and deleted, and any can be renamed and checked.

mod bindings;
pub mod expect;
mod gids;
mod observe;
mod operation;
mod plan;
mod spec;

pub use observe::{CLASS, Detail, instance, observe};
pub use operation::{Binding, Operation, record};
pub use plan::{Deletion, Entry, Wanted, plan};
pub use spec::{DeviceSpec, Selector, Spec, State, validate};
