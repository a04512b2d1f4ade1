//! RDMA devices: software ones are created and deleted, and any can be renamed and checked.

mod bindings;
pub mod expect;
mod gids;
mod observe;
mod operation;
mod plan;
pub mod settings;
mod spec;

pub use observe::{Detail, is_still_there, observe};
pub use operation::{Binding, Operation};
pub use plan::{Deletion, Entry, Wanted, plan};
pub use spec::{DeviceSpec, Selector, Spec, State, validate};
