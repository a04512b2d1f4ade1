//! `rdmactl confirm`.

use clap::Args;

use super::arguments::LockArguments;
use super::{Exit, Stop, output};
use crate::workflow;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl apply -f host.yaml --confirm-within 60s
  ssh node7 rdmactl confirm     a new login proves that the host can still be reached")]
pub struct Arguments {
    #[command(flatten)]
    lock: LockArguments,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let id = workflow::confirm(arguments.lock.lock_timeout)?;
    output::print(&format!("Apply {id} is confirmed.\n"));
    Ok(Exit::Success)
}
