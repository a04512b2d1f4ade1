//! `rdmactl probe`.

mod two_hosts;

use std::time::Duration;

use clap::value_parser;
use indicatif::ProgressBar;

use super::{Exit, Stop, TextOrJson, output};
use crate::model::{DeviceName, text};
use crate::probe::{self, Moderation, Outcome, Request, Selection, Trial, Verdict};
use crate::sys::Host;
use crate::{catalog, report};

const EXAMPLES: &str = "\
Examples:
  rdmactl probe                            Each active port, on its own
  rdmactl probe rxe0 --peer rxe1           Across the link between two devices
  rdmactl probe mlx5_0 --cq-period 1000us  Does moderation bound completion events?
  rdmactl probe --listen 192.0.2.2         On one host, and then on the other:
  rdmactl probe --connect 192.0.2.2 --min-rate 350

Exits 0 if every probe passed, and 2 if one failed, was unsupported or was inconclusive.";

/// Send real RDMA traffic, on this host or to another, and measure completion events
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The RDMA device to probe [default: every active port]
    device: Option<DeviceName>,
    /// Probe only this port of the device
    #[arg(long, value_name = "N", requires = "device")]
    port: Option<u32>,
    /// Send from this GID [default: the best usable one]
    #[arg(long, value_name = "N", requires = "device")]
    gid_index: Option<u8>,
    /// Send to this other device of the host, so that traffic crosses the link
    #[arg(long, value_name = "DEVICE", requires = "device")]
    peer: Option<DeviceName>,
    /// The peer's port [default: its first active one]
    #[arg(long, value_name = "N", requires = "peer")]
    peer_port: Option<u32>,
    /// The peer's GID [default: the one that best suits the sender's]
    #[arg(long, value_name = "N", requires = "peer")]
    peer_gid_index: Option<u8>,
    /// How long to wait for a message before calling it lost [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,

    /// Also measure moderation with this period, such as 1000us
    #[arg(long, value_name = "TIME", value_parser = period, help_heading = "Moderation")]
    cq_period: Option<u16>,
    /// Raise an event after this many completions too [default: the device's largest]
    #[arg(long, value_name = "N", requires = "cq_period", help_heading = "Moderation")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    cq_count: Option<u16>,
    /// Measure each queue up to this many times; it passes if one result is within the bound
    #[arg(long, value_name = "N", requires = "cq_period", help_heading = "Moderation")]
    #[arg(default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    repeats: u32,
    /// How long to send in each window
    #[arg(long, value_name = "TIME", requires = "cq_period", help_heading = "Moderation")]
    #[arg(default_value = "1s", value_parser = duration)]
    window: Duration,

    #[command(flatten)]
    two_hosts: two_hosts::Arguments,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    if let Some(request) = arguments.two_hosts.request(arguments.patience())? {
        return two_hosts::run(&request, arguments.format).map(|outcome| exit(&outcome));
    }
    let request = arguments.request()?;
    let host = Host::live();
    let topology = catalog::topology(&host, |name| request.names(name))?;

    let spinner = ProgressBar::new_spinner();
    let progress = |doing: String| spinner.set_message(text::printable(&doing).into_owned());
    let outcome = probe::run(&host, &topology, &request, &progress);
    spinner.finish_and_clear();

    match arguments.format {
        TextOrJson::Json => output::json(&outcome),
        TextOrJson::Text => {
            output::print(&report::probe::text(&outcome));
            output::findings(&outcome.findings);
        }
    }
    Ok(exit(&outcome))
}

fn exit(outcome: &Outcome) -> Exit {
    if outcome.status == Verdict::Passed { Exit::Success } else { Exit::Differs }
}

impl Arguments {
    fn patience(&self) -> Duration {
        self.timeout.unwrap_or(probe::PATIENCE)
    }

    fn request(&self) -> Result<Request, Stop> {
        let Self { port, gid_index, window, repeats, .. } = *self;
        if self.peer.is_some() && self.peer == self.device && self.peer_port == port {
            return Err(Stop::usage(
                "--peer must name another device, or --peer-port another port of this one",
            ));
        }
        if self.cq_period.is_some_and(|period| window.as_micros() < 2 * u128::from(period)) {
            return Err(Stop::usage("--window must be at least twice --cq-period"));
        }
        let peer = |device| Selection {
            device: Some(device),
            port: self.peer_port,
            gid_index: self.peer_gid_index,
        };
        let trial = |period_microseconds| Trial {
            moderation: Moderation { period_microseconds, count: self.cq_count },
            window,
            repeats,
        };
        Ok(Request {
            sender: Selection { device: self.device.clone(), port, gid_index },
            peer: self.peer.clone().map(peer),
            patience: self.patience(),
            timed: true,
            trial: self.cq_period.map(trial),
        })
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(600);
    allowed.contains(&duration).then_some(duration).ok_or("it must be from 1ms to 10min".to_owned())
}

/// In microseconds, as verbs takes it.
fn period(text: &str) -> Result<u16, String> {
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    u16::try_from(period.as_micros())
        .ok()
        .filter(|&microseconds| microseconds > 0 && period.subsec_nanos() % 1000 == 0)
        .ok_or("it must be whole microseconds, from 1us to 65535us".to_owned())
}
