//! `rdmactl snapshot`.

use clap::Args;

use super::{Exit, Stop};

#[derive(Args)]
pub struct Arguments {}

pub fn run(_arguments: Arguments) -> Result<Exit, Stop> {
    Err(Stop::usage("snapshot is not built yet"))
}
