//! `rdmactl watch`.

use std::time::Duration;

use clap::Args;

use super::arguments::{ConfigArguments, duration};
use super::{Exit, Stop, output};
use crate::model::text::printable;
use crate::watch::{self, Notice, Options, Origin};
use crate::{config, report};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl watch -f host.yaml     SIGHUP reads the file again
  rdmactl watch --persisted      what rdmactl.service runs; `persist: true` sets that up")]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Watch each owner's persisted config, and follow later applies
    #[arg(long, conflicts_with = "files")]
    persisted: bool,
    /// Also check at this interval, for changes that the kernel sends no event for
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "60s")]
    interval: Duration,
    /// Wait this long for interfaces, ports and GIDs before telling systemd that it is ready
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s", hide_default_value = true)]
    wait: Duration,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let Arguments { config, persisted, interval, wait } = arguments;
    let origin = match config.files.is_empty() {
        false => Origin::Files(config.files),
        true if persisted || !config.persisted().is_empty() => Origin::Persisted,
        true => Origin::Files(vec![config::DEFAULT_PATH.into()]),
    };
    watch::run(Options { origin, interval, wait }, &mut |notice| match notice {
        Notice::Repaired(actions) => output::print(&report::plan::list(actions)),
        Notice::Found(findings) => output::findings(findings),
        Notice::State(state) => output::print_error(&format!("{}\n", printable(state))),
    })?;
    // The log is no result: a full disk last week does not make this stop a failure.
    output::forgive_lost_output();
    Ok(Exit::Success)
}

fn interval(text: &str) -> Result<Duration, String> {
    let long_enough = |interval: &Duration| *interval >= Duration::from_millis(100);
    Some(duration(text)?).filter(long_enough).ok_or_else(|| "it must be at least 100ms".to_owned())
}
