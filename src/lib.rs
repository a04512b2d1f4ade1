//! The library under the `rdmactl` command.
//!
//! The command line and its JSON are the interface; docs/architecture.md describes the inside.

mod catalog;
mod cli;
mod config;
mod doctor;
mod engine;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod model;
mod probe;
mod report;
mod resolve;
mod resources;
mod settings;
mod sys;
mod watch;
mod workflow;

pub use cli::run;
