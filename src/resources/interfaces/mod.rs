//! Network interfaces: names, state, MTU, addresses, routes and virtual functions. Of their kinds,
//! rdmactl creates VLANs and IPoIB partitions.

mod attachments;
mod connections;
mod foreign;
mod link_local;
pub mod links;
pub mod managers;
mod observe;
mod operation;
pub mod ownership;
mod plan;
mod record;
mod restore;
mod routing;
mod spec;
pub mod sriov;
mod sysctls;

pub use attachments::{add_caller, observe_attachments, observe_routing};
pub use observe::{add_addresses, observe};
pub use operation::Operation;
pub use plan::{SourceTable, Wanted, WantedInterface, plan_addresses, plan_links};
pub use record::Recorder;
pub use restore::Restore;
pub use routing::RoutingChange;
pub use spec::{
    AddressSpec, HostFrom, InterfaceSpec, LinkType, OtherAddresses, Selector, Spec, State, validate,
};
