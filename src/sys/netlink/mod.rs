//! One small synchronous netlink socket and one attribute codec, for every family.

mod codec;
pub mod ethtool;
pub mod rdma;
pub mod route;
pub mod routes;
mod socket;

pub use codec::{Attributes, Message, field, flags, frames, ip_address, number, string};
pub use socket::{Family, Socket};
