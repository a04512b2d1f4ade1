//! The limit on locked memory, which registering memory for RDMA counts against. PAM sets it for
//! logins, and systemd for services.

mod limit;
mod observe;
mod plan;

pub use limit::{Limit, Limits};
pub use observe::{Configured, Observed, SYSTEMCTL_LIMIT, manager, observe};
pub use plan::plan;
