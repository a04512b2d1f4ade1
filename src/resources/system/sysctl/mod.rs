//! Sysctls, whichever section declares them.

mod export;
mod observe;
mod plan;

pub use export::{export, export_interface};
pub use observe::{Observed, observe};
pub use plan::{Wanted, plan, restoration};
