//! Loading libraries in a child process.

pub mod trust;

/// Performs the named child task, if it is one of this module's.
pub fn serve(_name: &str) {}
