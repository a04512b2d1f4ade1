//! mlx5 direct rules. They die with the process that made them, so a resident holder keeps one
//! worker process for each flow, and commands reach the holder through a Unix socket.

pub mod buffer;
pub mod client;
mod holder;
mod library;
mod objects;
mod protocol;
mod ruleset;
mod server;
mod worker;

pub use protocol::{Held, Program, Refusal, Target};
pub use ruleset::{MISS_PRIORITY, RETURN_PRIORITY, needs_return_rule};
pub use server::start;

/// Performs the named child task, if it is one of this module's.
pub fn serve(name: &str) {
    if name == worker::NAME {
        worker::serve();
    }
}
