//! For `watch`: `start` makes this process the holder of direct rules, until its value is dropped.

pub use crate::sys::mlx5::start;
