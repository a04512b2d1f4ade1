//! RDMA devices: software ones are created and deleted, and any can be renamed and checked.

mod bindings;
mod bonds;
pub mod expect;
mod gids;
mod hardware;
mod health;
mod lossless;
mod namespace;
mod observe;
mod operation;
mod plan;
mod ports;
mod spec;
mod warnings;

pub use hardware::ReadHardware;
pub use lossless::{Lossless, Marking};
pub use namespace::Move;
pub use observe::{CLASS, CounterDetail, Detail, add_verbs, instance, observe};
pub use operation::{Binding, Operation, record};
pub use plan::{Deletion, Entry, Wanted, plan};
pub use spec::{DeviceSpec, Selector, Spec, State, validate};
pub use warnings::{RDMA_NDD, lacks_socket, small_vlan, warn_of_rdma_ndd, warn_of_small_vlans};
