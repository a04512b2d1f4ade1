//! Sysctls, whichever section declares them.

mod export;
mod observe;
mod plan;
mod record;

pub use export::{export, export_interface};
pub use observe::{Observed, observe};
pub use plan::{Wanted, has_ipv6, plan};
pub use record::{await_link, link_mtu, record, record_interface};
