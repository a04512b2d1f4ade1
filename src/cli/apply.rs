//! `rdmactl apply`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::arguments::{ConfigArguments, LockArguments, PlanningArguments, duration};
use super::progress::Progress;
use super::{Exit, Stop, TextOrJson, output};
use crate::model::{Code, Finding};
use crate::report;
use crate::sys::{Host, identity};
use crate::workflow::{self, ApplyOptions, Event, Operator, Plan, SavedPlan, Verdict};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl apply -f host.yaml
  rdmactl apply -f host.yaml --confirm-within 60s     then, from a new login: rdmactl confirm
  rdmactl apply --plan host.plan")]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    #[command(flatten)]
    planning: PlanningArguments,
    /// Apply a plan saved by `plan --out`, unless the host has changed since
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "only", "exclude", "prune"])]
    plan: Option<PathBuf>,
    /// Do not ask first. It asks only when stdin is a terminal
    #[arg(short, long)]
    yes: bool,
    /// Also run actions that cut off programs or connections, or that cannot be undone
    #[arg(long)]
    allow_disruption: bool,
    /// Undo the apply unless `rdmactl confirm` comes within this time
    #[arg(long, value_name = "DURATION", value_parser = duration, conflicts_with = "no_rollback")]
    confirm_within: Option<Duration>,
    /// Do not roll back after a failure
    #[arg(long)]
    no_rollback: bool,
    #[command(flatten)]
    lock: LockArguments,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let verdict = converge(&arguments).unwrap_or_else(|findings| {
        Verdict::refused(&identity::observe(&Host::live()).hostname, Plan::of_findings(findings))
    });
    Ok(conclude(&verdict, arguments.format, report::plan::applied))
}

/// Prints the result of a command that changes the host.
pub fn conclude(verdict: &Verdict, format: TextOrJson, text: fn(&Verdict) -> String) -> Exit {
    match format {
        TextOrJson::Json => output::json(&report::json::document(verdict)),
        TextOrJson::Text => {
            output::print(&text(verdict));
            output::findings(&verdict.plan.findings);
        }
    }
    // Exit 1 would claim that the host is as it was.
    if verdict.changed {
        output::forgive_lost_output();
    }
    Exit::of_change(verdict)
}

fn converge(arguments: &Arguments) -> Result<Verdict, Vec<Finding>> {
    let saved = arguments.plan.as_deref().map(SavedPlan::read).transpose();
    let saved = saved.map_err(|failure| vec![Finding::failed(Code::PlanUnreadable, failure)])?;
    let config = saved.as_ref().map_or_else(|| arguments.config.load(), SavedPlan::config)?;
    let options = ApplyOptions {
        plan: saved
            .as_ref()
            .map_or_else(|| arguments.planning.options(), |saved| saved.options.clone()),
        allow_disruption: arguments.allow_disruption,
        no_rollback: arguments.no_rollback,
        lock_timeout: arguments.lock.lock_timeout,
        wait: arguments.planning.wait,
        confirm_within: arguments.confirm_within,
        saved: saved.as_ref(),
        best_effort: false,
    };
    let asks = !arguments.yes && io::stdin().is_terminal();
    Ok(workflow::apply(&config, &options, &mut Terminal { asks, progress: Progress::default() }))
}

struct Terminal {
    asks: bool,
    progress: Progress,
}

impl Operator for Terminal {
    fn approves(&mut self, plan: &Plan) -> Option<bool> {
        self.asks.then(|| {
            output::print_error(&report::plan::planned(&plan.actions));
            output::findings(&plan.findings);
            output::print_error("Apply these changes? [y/N] ");
            let mut answer = String::new();
            io::stdin().read_line(&mut answer).is_ok()
                && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
        })
    }

    fn tell(&mut self, event: Event<'_>) {
        self.progress.show(event);
    }
}
