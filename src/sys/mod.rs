//! The only I/O on the managed host, and the only `unsafe`.
#![allow(unsafe_code)]

pub mod child;
pub mod files;
mod host;
pub mod identity;
pub mod libraries;
pub mod mlx5;
pub mod netlink;
pub mod process;
pub mod steering;
pub mod verbs;

pub use host::Host;
