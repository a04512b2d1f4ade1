//! `rdmactl status`.

use clap::Args;

use super::target::TargetArguments;
use super::{Exit, Stop, TextOrJson, output};
use crate::catalog::{Scope, Spec};
use crate::{report, workflow};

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
    let scope = if arguments.libraries { Scope::Everything } else { Scope::Kernel };
    let snapshot = workflow::observe(&arguments.target.host()?, &Spec::default(), scope)?;
    match arguments.format {
        TextOrJson::Text => output::print(&report::status::text(&snapshot, arguments.libraries)),
        TextOrJson::Json => output::json(&report::status::json(&snapshot, arguments.libraries)),
    }
    Ok(Exit::Success)
}
