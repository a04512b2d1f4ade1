//! One small synchronous netlink socket and one attribute codec, for every family.

mod codec;
pub mod ethtool;
pub mod rdma;
pub mod route;
pub mod routes;
mod socket;

#[cfg(any(test, fuzzing))]
pub use codec::frames;
#[allow(unused_imports)]
pub(crate) use codec::uapi;
pub use codec::{Attributes, Message, field, flags, ip_address, number, string};
pub use socket::{Family, Socket};
