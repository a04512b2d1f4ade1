//! `rdmactl probe --listen` and `--connect`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use clap::{ArgGroup, value_parser};
use indicatif::ProgressBar;

use crate::cli::{Stop, TextOrJson, output};
use crate::probe::Outcome;
use crate::probe::rails::{self, Destination, Progress, Request, Task};
use crate::sys::Host;
use crate::{catalog, report};

const LISTENER_WAIT: Duration = Duration::from_secs(60);
const CONNECTOR_WAIT: Duration = Duration::from_secs(3);

/// clap forgives a missing `requires` that conflicts with what is given, so each is named.
const OF_ONE_HOST: [&str; 10] = [
    "device",
    "port",
    "gid_index",
    "peer",
    "peer_port",
    "peer_gid_index",
    "cq_period",
    "cq_count",
    "repeats",
    "window",
];

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Two hosts")]
#[command(group(ArgGroup::new("role").args(["listen", "connect"]).conflicts_with_all(OF_ONE_HOST)))]
pub struct Arguments {
    /// Wait for one peer on each of these addresses of this host
    #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',', value_parser = address)]
    listen: Vec<IpAddr>,
    /// Probe each of these addresses, on which the other host listens
    #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',', value_parser = address)]
    connect: Vec<IpAddr>,
    /// Connect from these addresses: one for each of --connect, or one for all [default: a rail that reaches it]
    #[arg(long, value_name = "ADDRESS", num_args = 1.., value_delimiter = ',', value_parser = address)]
    #[arg(requires = "connect", conflicts_with = "listen", conflicts_with_all = OF_ONE_HOST)]
    from: Vec<IpAddr>,
    /// Fail if an address's bandwidth is below this many Gb/s
    #[arg(long, value_name = "GBPS", value_parser = rate)]
    #[arg(requires = "role", conflicts_with_all = OF_ONE_HOST)]
    min_rate: Option<f64>,
    /// How long to wait for the other host to start [default: 60s with --listen, 3s with --connect]
    #[arg(long, value_name = "TIME", value_parser = wait)]
    #[arg(requires = "role", conflicts_with_all = OF_ONE_HOST)]
    wait: Option<Duration>,
    /// The TCP port that the two sides use to set up the probe
    #[arg(long, value_name = "N", default_value_t = 18519, value_parser = value_parser!(u16).range(1..))]
    #[arg(requires = "role", conflicts_with_all = OF_ONE_HOST)]
    tcp_port: u16,
}

pub fn run(request: &Request, format: TextOrJson) -> Result<Outcome, Stop> {
    let host = Host::live();
    let topology = catalog::topology(&host, |_| false)?;

    let spinner = ProgressBar::new_spinner();
    // A listener may wait a minute for its last address, so text is not held back until then.
    let progress = |progress: Progress| match (progress, format) {
        (Progress::Doing(doing), _) => spinner.set_message(doing),
        (Progress::Done(rail, finding), TextOrJson::Text) => spinner.suspend(|| {
            output::print(&report::probe::rail(rail));
            output::findings(finding.as_slice());
        }),
        (Progress::Done(..), TextOrJson::Json) => {}
    };
    let outcome = rails::run(&host, &topology, request, &progress);
    spinner.finish_and_clear();

    if let TextOrJson::Json = format {
        output::json(&outcome);
    }
    Ok(outcome)
}

impl Arguments {
    /// None for a probe within this host.
    pub fn request(&self, patience: Duration) -> Result<Option<Request>, Stop> {
        let mut seen = BTreeSet::new();
        if let Some(twice) = self.listen.iter().chain(&self.connect).find(|own| !seen.insert(*own))
        {
            return Err(Stop::usage(format!(
                "{twice} is given twice; a listener takes one peer on it"
            )));
        }
        let (task, usual_wait) = match () {
            () if !self.listen.is_empty() => (Task::Listen(self.listen.clone()), LISTENER_WAIT),
            () if !self.connect.is_empty() => (Task::Connect(self.destinations()?), CONNECTOR_WAIT),
            () => return Ok(None),
        };
        let Self { tcp_port, min_rate, .. } = *self;
        Ok(Some(Request {
            task,
            tcp_port,
            wait: self.wait.unwrap_or(usual_wait),
            patience,
            min_rate,
        }))
    }

    fn destinations(&self) -> Result<Vec<Destination>, Stop> {
        if self.from.len() > 1 && self.from.len() != self.connect.len() {
            return Err(Stop::usage("--from takes one address, or as many as --connect"));
        }
        let mut sources = self.from.iter().copied().cycle();
        let destination = |&to: &IpAddr| match sources.next() {
            Some(from) if from.is_ipv4() != to.is_ipv4() => Err(Stop::usage(format!(
                "--from {from} cannot reach {to}: one is IPv4 and the other IPv6"
            ))),
            from => Ok(Destination { from, to }),
        };
        self.connect.iter().map(destination).collect()
    }
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    const LINK_LOCAL: &str =
        "a link-local IPv6 address cannot be probed; give the interface another";
    let Ok(address) = text.parse::<IpAddr>() else {
        return Err(match text.contains('%') {
            true => LINK_LOCAL,
            false => "it must be an IPv4 or IPv6 address, with no prefix length or port",
        });
    };
    match address.to_canonical() {
        own if own.is_unspecified() => Err("a wildcard is not allowed; name each rail's address"),
        own if own.is_multicast() || own == IpAddr::from([255; 4]) => {
            Err("it must be the address of one host")
        }
        IpAddr::V6(own) if own.is_unicast_link_local() => Err(LINK_LOCAL),
        own => Ok(own),
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|&rate| rate > 0.0 && rate <= 1e6);
    rate.ok_or("it must be a number of Gb/s, above 0 and at most 1000000, such as 350 or 0.5")
}

/// A bare number is seconds.
fn wait(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map(Duration::from_secs);
    let wait =
        seconds.or_else(|_| humantime::parse_duration(text)).map_err(|error| error.to_string())?;
    (wait <= Duration::from_secs(24 * 3600))
        .then_some(wait)
        .ok_or("it must be at most 24h".to_owned())
}
