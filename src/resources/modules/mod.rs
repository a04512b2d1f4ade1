//! Kernel modules: loaded or not.

mod observe;
mod operation;
mod plan;
mod spec;

pub use observe::{Module, Observed, Presence, observe};
pub use operation::Operation;
pub use plan::{Wanted, plan};
pub use spec::{ModuleSpec, Spec, State};
