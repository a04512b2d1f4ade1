//! One file for each command. The only code that prints or picks an exit code.

mod apply;
mod arguments;
mod check;
mod completions;
mod confirm;
mod correction;
mod counters;
mod doctor;
mod exit;
mod explain;
mod export;
mod history;
mod internal;
mod manual;
mod output;
mod plan;
mod probe;
mod progress;
mod revert;
mod rxe;
mod schema;
mod snapshot;
mod status;
mod target;
mod topology;
mod validate;
mod verbose;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::arguments::TextOrJson;
use self::exit::{Exit, Stop};

/// Declare a Linux host's RDMA stack in YAML; plan, apply and check it.
#[derive(Parser)]
#[command(name = "rdmactl", version, after_help = EXAMPLES, max_term_width = 100)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Log each read and write of the host to stderr
    #[arg(short, long, global = true)]
    verbose: bool,
}

const EXAMPLES: &str = "Examples:
  rdmactl plan -f host.yaml      show what would change
  rdmactl apply -f host.yaml     change it, or leave the host as it was
  rdmactl check -f host.yaml     exit 2 if the host has drifted

Exit codes:
  0 done   1 failed, nothing left changed   2 the host differs   3 failed, changes left
  64 wrong usage   65 invalid config";

// Only the arguments of the command that runs are built.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show what `apply` would do
    Plan(plan::Arguments),
    /// Make the host match the config, or leave it as it was
    Apply(apply::Arguments),
    /// Check whether the host matches the config
    Check(check::Arguments),
    /// Check a config for errors, without reading the host
    Validate(validate::Arguments),
    /// Show interfaces, RDMA devices, ports, GIDs and flow counters
    Status(status::Arguments),
    /// Show traffic, error and congestion counters; save them, or follow their rates
    Counters(counters::Arguments),
    /// Show NUMA nodes, PCIe switches, GPUs and adapters as a tree
    Topology(topology::Arguments),
    /// Print a config that describes this host as it is now
    Export(export::Arguments),
    /// Print the host's whole RDMA state as JSON, for --from
    Snapshot(snapshot::Arguments),
    /// Look for faults and known misconfigurations; needs no config
    Doctor(doctor::Arguments),
    /// Send real RDMA traffic, and measure completion events
    Probe(probe::Arguments),
    /// Keep an apply that was made with --confirm-within
    Confirm(confirm::Arguments),
    /// Undo the last apply
    Revert(revert::Arguments),
    /// List past applies, or show one in full
    History(history::Arguments),
    /// Keep running: apply the config again after hotplug or drift, and hold mlx5-dr rules
    Watch(watch::Arguments),
    /// Set up Soft-RoCE without a config, as SPDK's rxe_cfg script does
    Rxe(rxe::Arguments),
    /// Explain an error or warning code, and how to fix it
    Explain(explain::Arguments),
    /// Print the JSON Schema of the config, or of results
    Schema(schema::Arguments),
    /// Print a shell's completions
    Completions(completions::Arguments),
    /// Write the man pages
    #[command(hide = true)]
    Manual(manual::Arguments),
}

/// Runs the `rdmactl` command with this process's arguments.
pub fn run() -> ExitCode {
    let exit = internal::serve().unwrap_or_else(|| match parse() {
        Ok(command) => dispatch(command).unwrap_or_else(Stop::report),
        Err(error) => {
            let _ = error.print();
            if let Some(help) = correction::help(std::env::args_os()) {
                output::print_error(&format!("\nhelp: {help}\n"));
            }
            if error.use_stderr() { Exit::Usage } else { Exit::Success }
        }
    });
    exit.into()
}

fn parse() -> Result<Command, clap::Error> {
    // It may stand in for a script, under a name like rxe_cfg.sh.
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match program
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(rxe::ALIAS.as_bytes()))
    {
        true => rxe::Arguments::try_parse().map(Command::Rxe),
        false => CommandLine::try_parse().map(|line| {
            if line.verbose {
                verbose::start();
            }
            line.command
        }),
    }
}

fn dispatch(command: Command) -> Result<Exit, Stop> {
    match command {
        Command::Plan(arguments) => plan::run(arguments),
        Command::Apply(arguments) => apply::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Validate(arguments) => validate::run(arguments),
        Command::Status(arguments) => status::run(arguments),
        Command::Counters(arguments) => counters::run(arguments),
        Command::Topology(arguments) => topology::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Snapshot(arguments) => snapshot::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Probe(arguments) => probe::run(arguments),
        Command::Confirm(arguments) => confirm::run(arguments),
        Command::Revert(arguments) => revert::run(arguments),
        Command::History(arguments) => history::run(arguments),
        Command::Watch(arguments) => watch::run(arguments),
        Command::Rxe(arguments) => rxe::run(arguments),
        Command::Manual(arguments) => manual::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Schema(arguments) => schema::run(arguments),
        Command::Completions(arguments) => completions::run(arguments),
    }
    .and_then(output::checked)
}
