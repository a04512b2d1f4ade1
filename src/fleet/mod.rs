//! Hosts as files: snapshots, exported configs, and what shows when many are compared.

mod census;
mod export;
mod snapshot_file;

pub use census::Census;
pub use export::{cause, export};
pub use snapshot_file::{Stored, expand, is_folder, read, take};
