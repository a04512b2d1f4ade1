//! Flow rules as both backends see them, and traffic control over route netlink.

pub mod ability;
mod constants;
pub mod control;
mod field;
mod filter;
mod flower;
mod matching;
pub mod reply;
mod rule;
pub mod value;

pub use field::{Field, IPV4, SCTP, TCP, UDP};
pub use filter::{
    Edit, Filter, Hook, Installed, Listing, Mark, Occupant, Offload, Qdisc, Representable,
};
pub use matching::{Key, Match, RAW_CHUNK, Term};
pub use rule::{Direction, Pairing, Rule, Traffic, Verdict};
pub use value::Masked;
