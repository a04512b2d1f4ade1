//! `rdmactl doctor`.

use clap::Args;

use super::target::TargetArguments;
use super::{Exit, Stop, TextOrJson};
use crate::catalog::Scope;
use crate::doctor;
use crate::report::doctor as report;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl doctor                    exit 0 healthy, 2 if a problem is found
  rdmactl doctor --from snapshots/")]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let Arguments { target: targets, format } = &arguments;
    Ok(targets.each(|target| {
        let problems = target.snapshot(Scope::Kernel).map(|snapshot| doctor::examine(&snapshot));
        match (format, &problems) {
            (TextOrJson::Json, _) => targets.print_json(&report::json(&target.name, &problems)),
            (TextOrJson::Text, Ok(problems)) => {
                targets.print_text(&target, &report::text(problems))
            }
            (TextOrJson::Text, Err(_)) => {}
        }
        Ok(if problems?.is_empty() { Exit::Success } else { Exit::Differs })
    }))
}
