//! An interface's settings beyond its link: coalescing, virtual functions and sysctls.

mod observe;
mod operation;
mod plan;
mod spec;

pub use observe::{Functions, Observed, export, observe, virtual_function_driver};
pub use operation::Operation;
pub use plan::{Wanted, plan, restoration};
pub use spec::{Coalesce, Sriov, Sysctls};
