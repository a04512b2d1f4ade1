//! Sysctls, whichever section declares them.

mod export;
mod observe;

pub use export::{export, export_interface};
pub use observe::{Observed, observe};
