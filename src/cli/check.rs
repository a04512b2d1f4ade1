//! `rdmactl check`.

use clap::Args;

use super::arguments::{ConfigArguments, PlanningArguments};
use super::target::TargetArguments;
use super::{Exit, Stop, TextOrJson, output};
use crate::engine::Status;
use crate::report;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl check -f host.yaml                 exit 0 in sync, 2 drifted, 1 unknown
  rdmactl check -f host.yaml --format json")]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    #[command(flatten)]
    planning: PlanningArguments,
    #[command(flatten)]
    target: TargetArguments,
    /// Also send traffic where the config expects it to flow
    #[arg(long, conflicts_with = "root")]
    probe: bool,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let (_, verdict) =
        arguments.target.assess(&arguments.config.load(), &arguments.planning, arguments.probe);
    match arguments.format {
        TextOrJson::Json => output::json(&report::json::document(&verdict)),
        TextOrJson::Text if verdict.status == Status::Failed => {
            output::findings(&verdict.plan.findings)
        }
        TextOrJson::Text => output::print(&report::plan::check(&verdict)),
    }
    Ok(Exit::of_check(&verdict))
}
