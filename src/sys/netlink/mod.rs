//! One small synchronous netlink socket and one attribute codec, for every family.

pub mod address;
pub mod carrier;
mod codec;
pub mod dcb;
pub mod devlink;
pub mod ethtool;
pub mod features;
mod generic;
pub mod link;
mod names;
pub mod neighbour;
pub mod nexthop;
pub mod rdma;
pub mod route;
pub mod rule;
mod socket;
pub mod vf;

#[cfg(any(test, fuzzing))]
pub use codec::frames;
pub(crate) use codec::uapi;
pub use codec::{Attributes, Message, family, field, flags, ip_address, number, octets, string};
pub use socket::{Family, Socket};
