//! `rdmactl revert`.

use clap::Args;

use super::arguments::LockArguments;
use super::progress::Progress;
use super::{Exit, Stop, TextOrJson, apply};
use crate::{report, workflow};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl revert --dry-run     show what it would do
  rdmactl revert               undo the last apply; run again, it undoes the one before")]
pub struct Arguments {
    /// Show what it would do, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Continue even if that cuts off programs or connections
    #[arg(long)]
    allow_disruption: bool,
    /// Count the apply as reverted even if a part of it cannot be undone
    #[arg(long)]
    skip_failed: bool,
    /// Has no effect: `revert` never asks. It is accepted because `apply` takes it
    #[arg(short, long, hide = true)]
    yes: bool,
    #[command(flatten)]
    lock: LockArguments,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let mut progress = Progress::default();
    let options = workflow::RevertOptions {
        allow_disruption: arguments.allow_disruption,
        skip_failed: arguments.skip_failed,
        dry_run: arguments.dry_run,
        lock_timeout: arguments.lock.lock_timeout,
    };
    let verdict = workflow::revert(&options, &mut |event| progress.show(event));
    drop(progress);
    let text = if arguments.dry_run { report::plan::to_revert } else { report::plan::reverted };
    Ok(apply::conclude(&verdict, arguments.format, text))
}
