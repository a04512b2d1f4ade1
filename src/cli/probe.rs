//! `rdmactl probe`.

use super::{Exit, Stop};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<Exit, Stop> {
    Err(Stop::usage("probe is not built yet"))
}
