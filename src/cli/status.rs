//! `rdmactl status`.

use clap::Args;

use super::target::TargetArguments;
use super::{Exit, Stop, TextOrJson};
use crate::catalog::Scope;
use crate::report::status;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl status
  rdmactl status --libraries --format json")]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// Also load and show libfabric, UCX and URMA
    #[arg(long)]
    libraries: bool,
    /// How to print the status
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let scope = if arguments.libraries { Scope::Libraries } else { Scope::Kernel };
    let Arguments { target: targets, libraries, format } = &arguments;
    Ok(targets.each(|target| {
        let snapshot = target.snapshot(scope)?;
        match format {
            TextOrJson::Text => targets.print_text(&target, &status::text(&snapshot, *libraries)),
            TextOrJson::Json => {
                targets.print_json(&status::json(&target.name, &snapshot, *libraries))
            }
        }
        Ok(Exit::Success)
    }))
}
