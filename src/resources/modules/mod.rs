//! Kernel modules: loaded or not, and with which parameters.

mod drop_in;
mod observe;
mod operation;
mod options;
mod parameters;
mod plan;
mod spec;
mod vendor;

pub use observe::{Module, Observed, Presence, observe};
pub use operation::{Operation, record};
pub use parameters::{NETNS_MODE, export_parameters, observe_holders, observe_parameters};
pub use plan::{Parameters, Wanted, plan, reloads};
pub use spec::{ModuleSpec, Spec, State, validate};
