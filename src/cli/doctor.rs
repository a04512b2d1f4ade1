//! `rdmactl doctor`.

use std::str::FromStr;

use clap::{Args, ValueEnum};

use super::arguments::SinceArgument;
use super::target::{Target, TargetArguments};
use super::{Exit, Stop, output};
use crate::catalog::Scope;
use crate::doctor::{self, Problem};
use crate::engine::Selection;
use crate::fleet::FleetSummary;
use crate::model::{Code, Finding};
use crate::report::{brief, doctor as report};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl doctor                    exit 0 healthy, 2 if a problem is found, 1 unknown
  rdmactl doctor --since before.json --format brief
  rdmactl doctor --exclude memlock-low --exclude device/mlx5_8
  rdmactl doctor --from snapshots/")]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    #[command(flatten)]
    since: SinceArgument,
    /// Leave out the findings with this code, or about this kind or resource. Can be given more than once
    #[arg(long, value_name = "CODE|KIND[/NAME]")]
    exclude: Vec<Exclusion>,
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// One line for each host, the worst finding first
    Brief,
}

#[derive(Clone)]
enum Exclusion {
    Code(Code),
    Resource(Selection),
}

impl FromStr for Exclusion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let resource = |_| {
            text.parse()
                .map(Self::Resource)
                .map_err(|own| format!("it is not a finding code, and {own}"))
        };
        text.replace('_', "-").to_ascii_lowercase().parse().map(Self::Code).or_else(resource)
    }
}

impl Arguments {
    fn is_wanted(&self, finding: &Finding) -> bool {
        !self.exclude.iter().any(|exclusion| match exclusion {
            Exclusion::Code(code) => finding.code == *code,
            Exclusion::Resource(own) => finding.resource.as_ref().is_some_and(|it| own.covers(it)),
        })
    }

    fn examine(
        &self,
        target: &Target,
        summary: &mut FleetSummary,
    ) -> Result<Vec<Problem>, Finding> {
        target.source()?;
        let since = self.since.read(&target.identity)?;
        let snapshot = target.snapshot(Scope::Health)?;
        summary.add(&target.label, &snapshot);
        let mut problems = doctor::examine(&snapshot, since.as_ref());
        problems.retain(|problem| self.is_wanted(&problem.finding));
        Ok(problems)
    }
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let (targets, mut summary) = (&arguments.target, FleetSummary::default());
    let exit = targets.each(|target| {
        let problems = arguments.examine(&target, &mut summary);
        let label = targets.are_many().then_some(target.label.as_str());
        match (arguments.format, &problems) {
            (Format::Json, _) => targets.print_json(&report::json(&target.name, &problems)),
            (Format::Brief, _) => output::print_plain(&report::brief(label, &problems)),
            (Format::Text, Ok(problems)) => targets.print_text(&target, &report::text(problems)),
            (Format::Text, Err(_)) => {}
        }
        Ok(match problems?.first() {
            None => Exit::Success,
            Some(worst) if worst.is_doubt() => Exit::Failed,
            Some(_) => Exit::Differs,
        })
    });

    let mut across = summary.findings();
    across.retain(|finding| arguments.is_wanted(finding));
    match arguments.format {
        _ if across.is_empty() => {}
        Format::Text => output::print(&report::text_across(&across)),
        Format::Json => targets.print_json(&report::json_across(&across)),
        Format::Brief => output::print_plain(&brief::across(&across)),
    }
    Ok(exit)
}
