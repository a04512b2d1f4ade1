//! A device's settings: the connection manager's RoCE defaults, and adaptive moderation. The
//! kernel forgets them with the device.

mod observe;
mod operation;
mod plan;
mod spec;
mod wanted;

pub use observe::{Observed, export, observe};
pub use operation::Operation;
pub use plan::{plan, restoration};
pub use spec::{Interest, Roce, RoceMode};
