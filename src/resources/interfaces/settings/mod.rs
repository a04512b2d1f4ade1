//! An interface's settings beyond its link: coalescing, virtual functions and sysctls.

mod observe;
mod spec;

pub use observe::{Functions, Observed, export, observe, virtual_function_driver};
pub use spec::{Coalesce, Sriov, Sysctls};
