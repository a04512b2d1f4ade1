//! Ordering steps and running them as one transaction. Knows no kind of resource.

mod fault;
mod follow;
mod format;
mod graph;
mod journal;
mod lock;
mod ownership;
mod plan;
mod record;
mod store;
mod stored;
mod transaction;
mod undo;

pub use lock::Lock;
pub use plan::{Action, Outcome, Plan, Selection, Status, Verdict};
pub use record::{Ending, Record};
pub use store::Store;
pub use stored::{Stored, Undoable};
pub use transaction::{Event, Transaction};
pub use undo::AtRisk;

pub use format::{check_format, format_of};
