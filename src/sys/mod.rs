//! The only I/O on the managed host, and the only `unsafe`.
#![allow(unsafe_code)]

pub mod bus;
pub mod child;
pub mod clock;
pub mod configfs;
pub mod deletion;
pub mod detach;
pub mod drop_ins;
pub mod events;
pub mod files;
#[cfg(test)]
mod headers;
mod host;
pub mod identity;
pub mod kernel_log;
pub mod libraries;
mod messages;
pub mod mlx5;
pub mod module_index;
pub mod mstconfig;
pub mod namespaces;
pub mod netlink;
pub mod notify;
pub mod pci;
pub mod process;
pub mod service;
pub mod signals;
pub mod sockets;
pub mod software;
pub mod ssh;
pub mod steering;
pub mod syslog;
pub mod udev;
pub mod users;
pub mod verbs;
mod worker;

pub use host::Host;
