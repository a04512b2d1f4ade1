//! `rdmactl counters`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum, ValueHint};

use super::arguments::{DeviceArguments, SinceArgument, period};
use super::target::{Target, TargetArguments};
use super::{Exit, Stop, output};
use crate::catalog::Snapshot;
use crate::fleet;
use crate::model::text::printable;
use crate::model::{Code, Finding, SavedCounters};
use crate::report::counters as report;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl counters mlx5_0
  rdmactl counters --save before.json     then: rdmactl doctor --since before.json
  rdmactl counters --interval 1s
  rdmactl counters --format prometheus")]
pub struct Arguments {
    #[command(flatten)]
    devices: DeviceArguments,
    #[command(flatten)]
    target: TargetArguments,
    /// Save the counters to this file, for --since
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    save: Option<PathBuf>,
    #[command(flatten)]
    since: SinceArgument,
    /// Show rates, and repeat at this interval
    #[arg(long, value_name = "DURATION", value_parser = period, conflicts_with_all = ["save", "since", "from"])]
    interval: Option<Duration>,
    /// With --interval, stop after this many rounds
    #[arg(long, value_name = "N", requires = "interval")]
    count: Option<usize>,
    /// Also show the counters that are zero or have not changed
    #[arg(long)]
    all: bool,
    /// How to print the counters
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Prometheus,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let targets = &arguments.target;
    if arguments.format == Format::Prometheus
        && (arguments.interval.is_some() || arguments.since.is_given())
    {
        return Err(Stop::usage(
            "Prometheus works out rates itself, so its format takes no --interval or --since",
        ));
    }
    if targets.are_many() && arguments.save.is_some() {
        return Err(Stop::usage("--save takes one host"));
    }
    let mut metrics = report::Prometheus::default();
    let exit = targets.each(|target| match arguments.interval {
        Some(interval) => follow(&arguments, &target, interval),
        None => show(&arguments, &target, &mut metrics),
    });
    output::print_plain(&metrics.render());
    Ok(exit)
}

fn read(arguments: &Arguments, target: &Target) -> Result<Snapshot, Finding> {
    let snapshot = target.look(|host| Snapshot::of_counters(host, arguments.save.is_some()))?;
    arguments.devices.narrow(snapshot.into_owned())
}

fn saved(snapshot: &Snapshot) -> SavedCounters {
    SavedCounters::new(&snapshot.identity, &snapshot.topology, &snapshot.platform)
}

fn show(
    arguments: &Arguments,
    target: &Target,
    metrics: &mut report::Prometheus,
) -> Result<Exit, Stop> {
    let since = arguments.since.read(&target.identity)?;
    let snapshot = read(arguments, target)?;
    if let Some(path) = &arguments.save {
        fleet::write_counters(path, &saved(&snapshot)).map_err(|failure| {
            Finding::failed(Code::ReadingUnwritable, failure)
                .hint("give --save a path that this user can write")
        })?;
        if arguments.format == Format::Text {
            output::print(&format!(
                "Saved the counters to {}.\n",
                printable(&path.to_string_lossy())
            ));
        }
    }
    let (targets, topology, since) = (&arguments.target, &snapshot.topology, since.as_ref());
    match arguments.format {
        Format::Text => targets.print_text(target, &report::text(topology, since, arguments.all)),
        Format::Json => targets.print_json(&report::json(&target.name, topology, since, None)),
        Format::Prometheus => metrics.add(&target.label, topology),
    }
    Stop::if_any_timed_out(topology)
}

/// It ends at an adapter that does not answer, as each further read would hang too.
fn follow(arguments: &Arguments, target: &Target, interval: Duration) -> Result<Exit, Stop> {
    let (mut began, mut before) = (Instant::now(), read(arguments, target)?);
    for _ in 0..arguments.count.unwrap_or(usize::MAX) {
        Stop::if_any_timed_out(&before.topology)?;
        std::thread::sleep(interval.saturating_sub(began.elapsed()));
        let (time, now) = (Instant::now(), read(arguments, target)?);
        let (elapsed, since) = (time - began, saved(&before));
        match arguments.format {
            Format::Json => output::json_styled(
                &report::json(&target.name, &now.topology, Some(&since), Some(elapsed)),
                false,
            ),
            _ => output::print(&report::rates(&now.topology, &since, elapsed)),
        }
        (began, before) = (time, now);
        if output::is_closed() {
            break;
        }
    }
    Stop::if_any_timed_out(&before.topology)
}
