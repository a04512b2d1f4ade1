//! The virtual functions of a physical one: how many there are, and what it keeps for each.

mod export;
mod observe;
mod operation;
mod plan;
mod settings;
mod spec;
mod switchdev;
mod wanted;

pub use self::export::export;
pub use self::observe::{Observed, observe, virtual_function_driver};
pub use self::operation::{SetFunctions, record};
pub use self::plan::plan;
pub use self::settings::{SetVf, record as record_settings};
pub use self::spec::Sriov;
pub use self::switchdev::observe as observe_switchdev_vfs;
pub use self::wanted::{Wanted, WantedFunctions};
