//! The limit on locked memory, which registering memory for RDMA counts against. PAM sets it for
//! logins, and systemd for services.

mod limit;
mod observe;

pub use limit::{Limit, Limits};
pub use observe::{Configured, Observed, observe};
