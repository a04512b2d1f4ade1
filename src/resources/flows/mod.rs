//! The `flows` section: tables hold matchers, a matcher has a priority and one mask, and its rules
//! give values and actions. One model serves both backends.

mod export;
pub mod holder;
mod inventory;
mod observe;
mod offload;
mod operation;
mod plan;
mod record;
mod sequence;
mod spec;
mod validate;

pub use export::{export, written_rule};
pub use inventory::{Deployment, Entry};
pub use observe::{Observed, observe};
pub use operation::Operation;
pub use plan::plan;
pub use spec::Spec;
pub use validate::validate;
