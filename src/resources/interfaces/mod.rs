//! Network interfaces: state, MTU and addresses. rdmactl configures them, and never creates one.

pub mod managers;
mod observe;
mod operation;
mod plan;
pub mod settings;
mod spec;

pub use observe::{Observed, observe, observe_attachments};
pub use operation::Operation;
pub use plan::{Wanted, plan};
pub use spec::{InterfaceSpec, Selector, Spec, State, validate};
