//! Ordering steps and running them as one transaction. Knows no kind of resource.

mod fault;
mod format;
mod graph;
mod journal;
mod lock;
mod ownership;
mod plan;
mod store;
mod transaction;

pub use journal::{Ending, Record};
pub use lock::Lock;
pub use plan::{Action, Outcome, Plan, Selection, Status, Verdict};
pub use store::Store;
pub use transaction::{Event, Transaction};

pub use format::{check_format, format_of};
