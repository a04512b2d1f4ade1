//! Settings that are a value of one interface, device or port, and on which nothing depends.
//!
//! Each is a file in `list/`. The rest of this folder works on any of them, as JSON, field by field.

mod before;
mod consequences;
mod definition;
mod driver;
mod export;
mod fields;
pub mod list;
mod operation;
mod plan;
mod readings;
mod review;
mod setting;
mod spec;
mod switches;
mod values;
mod wanted;

pub use consequences::{Consequences, Disturbance};
pub use definition::Definition;
pub use driver::Driver;
pub use export::export;
pub use operation::{Set, record};
pub use plan::plan;
pub use readings::{Readings, observe};
pub use review::Review;
pub use setting::{Port, Reading, Scope, Setting, Subject};
pub(crate) use spec::{add_fields, fields_of_scope, with_settings};
pub use values::{AtMost, Dscp, NumberOr, Priorities, Priority, Typed, UpTo};
pub use wanted::{Entry, Object, Wanted};
