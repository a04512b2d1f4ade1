//! A device's settings: the connection manager's RoCE defaults, and adaptive moderation. The
//! kernel forgets them with the device.

mod observe;
mod spec;

pub use observe::{Observed, export, observe};
pub use spec::{Interest, Roce, RoceMode};
