//! Hosts as files: snapshots, exported configs, and what shows when many are compared.

mod export;
mod snapshot_file;
mod summary;

pub use export::{cause, export};
pub use snapshot_file::{expand, is_folder, read, take, to_json};
pub use summary::FleetSummary;
