//! One small synchronous netlink socket and one attribute codec, for every family.

mod codec;
pub mod rdma;
pub mod route;
mod socket;

pub use codec::{Attributes, Message, field, flags, frames, number, string};
pub use socket::{Family, Socket};
