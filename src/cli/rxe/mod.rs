//! `rdmactl rxe`, which is also the whole program under the name `rxe_cfg`.

mod change;
mod survey;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use regex_lite::Regex;

use self::change::Change;
use super::arguments::LockArguments;
use super::{Exit, Stop, output};
use crate::model::text::printable;
use crate::sys::Host;
use crate::{catalog, report};

pub const ALIAS: &str = "rxe_cfg";

/// Set up Soft-RoCE without a config, as SPDK's rxe_cfg script does
#[derive(Parser)]
#[command(name = ALIAS, version, after_help = "Examples:
  rdmactl rxe start                        a device on each Ethernet interface
  NO_HEADER=1 rdmactl rxe status eth0
  ln -s \"$(command -v rdmactl)\" rxe_cfg    under that name, `rxe` is implied")]
pub struct Arguments {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Load the modules, then add a device to every Ethernet interface that has none
    Start(LockArguments),
    /// Remove every rxe device, and unload rdma_rxe
    Stop(RemovalArguments),
    /// Add an rxe device to an interface, and bring that up
    Add {
        /// An Ethernet interface, or `all`
        #[arg(default_value = "all")]
        interface: String,
        #[command(flatten)]
        lock: LockArguments,
    },
    /// Remove an rxe device, unless it is in use
    Remove {
        /// An rxe device, its interface, or `all`
        #[arg(default_value = "all")]
        device: String,
        #[command(flatten)]
        removal: RemovalArguments,
    },
    /// List Ethernet interfaces with their RDMA devices. This is the default; NO_HEADER=1 drops the header
    Status {
        /// Print only lines that match one of these extended regular expressions; exit 1 if none does
        #[arg(value_name = "FILTER")]
        filters: Vec<String>,
        #[command(flatten)]
        tree: TreeArguments,
    },
    /// List the Ethernet interfaces that have an RDMA device
    RxeNet(TreeArguments),
}

#[derive(Args)]
struct RemovalArguments {
    /// Continue even if a device is in use
    #[arg(long)]
    allow_disruption: bool,
    #[command(flatten)]
    lock: LockArguments,
}

#[derive(Args, Default)]
struct TreeArguments {
    /// Read a captured tree that holds sys/, in place of this host
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let adding = |lock| RemovalArguments { allow_disruption: false, lock };
    let (change, options) = match arguments.verb {
        None => return status(&[], &TreeArguments::default()),
        Some(Verb::Status { filters, tree }) => return status(&filters, &tree),
        Some(Verb::RxeNet(tree)) => return interfaces(&tree),
        Some(Verb::Start(lock)) => (Change::Add(None), adding(lock)),
        Some(Verb::Stop(removal)) => (Change::Stop, removal),
        Some(Verb::Add { interface, lock }) => (Change::Add(one(interface)), adding(lock)),
        Some(Verb::Remove { device, removal }) => (Change::Remove(one(device)), removal),
    };
    change.make(options.allow_disruption, options.lock.lock_timeout)
}

/// None stands for all. An unset shell variable does not, unlike in the script.
fn one(name: String) -> Option<String> {
    (name != "all").then_some(name)
}

impl TreeArguments {
    fn host(&self) -> Result<Host, Stop> {
        Ok(self.root.as_deref().map_or_else(|| Ok(Host::live()), Host::captured)?)
    }
}

fn status(filters: &[String], tree: &TreeArguments) -> Result<Exit, Stop> {
    let filter = Regex::new(&filters.join("|"))
        .map_err(|error| Stop::usage(format!("a filter is not a regular expression: {error}")))?;
    let host = tree.host()?;
    if !host.exists("/sys/module/rdma_rxe") {
        output::print_error("rdma_rxe module not loaded\n");
    }
    let lines = report::rxe::lines(&survey::rows(&host, &catalog::topology(&host, |_| true)?));
    let hides_header = std::env::var_os("NO_HEADER").is_some_and(|value| !value.is_empty());
    let shown = lines.into_iter().skip(hides_header.into()).filter(|line| filter.is_match(line));
    let text: String = shown.map(|line| line + "\n").collect();
    output::print_plain(&text);
    Ok(if text.is_empty() { Exit::Failed } else { Exit::Success })
}

fn interfaces(tree: &TreeArguments) -> Result<Exit, Stop> {
    let host = tree.host()?;
    let bindings = survey::bindings(&host, &catalog::topology(&host, |_| true)?);
    let mut names: Vec<_> = bindings.iter().map(|(interface, _)| printable(interface)).collect();
    names.sort();
    output::print_plain(&(names.join("\n") + "\n"));
    Ok(Exit::Success)
}
