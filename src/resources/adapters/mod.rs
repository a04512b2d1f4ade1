//! PCI functions, which need have no RDMA device yet: PCIe settings, the eswitch mode, devlink
//! parameters and firmware settings.

mod acs;
mod binding;
mod devlink;
mod eswitch;
mod export;
pub mod firmware;
mod observe;
mod plan;
mod read_request;
mod spec;
mod written;

pub use acs::SetRedirect;
pub use binding::Bind;
pub use devlink::SetParameters;
pub use eswitch::SetEswitch;
pub use export::export;
pub use firmware::SetFirmware;
pub use observe::{Needs, Observed};
pub use plan::{Changes, Wanted, record};
pub use read_request::SetReadRequest;
pub use spec::{AdapterSpec, Eswitch, Spec, validate};
