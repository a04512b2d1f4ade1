//! Arguments that several commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};

use crate::catalog::Snapshot;
use crate::config::{self, Config};
use crate::engine::Selection;
use crate::fleet;
use crate::model::{Code, Device, Finding, HostIdentity, SavedCounters, text};
use crate::resources::persist;
use crate::sys::{Host, identity};
use crate::workflow::PlanOptions;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

#[derive(Args)]
pub struct ConfigArguments {
    /// A config file, a folder of *.yaml and *.yml, or - for stdin. Later files override earlier ones [default: /etc/rdmactl/, or else what is persisted]
    #[arg(short = 'f', long = "file", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
}

impl ConfigArguments {
    pub fn load(&self) -> Result<Config, Vec<Finding>> {
        match self.persisted().as_slice() {
            [] if self.files.is_empty() => Config::load(&[config::DEFAULT_PATH.into()]),
            [] => Config::load(&self.files),
            lone @ [_] => Config::load(lone),
            several => {
                let copies = text::list(several.iter().map(|copy| copy.display()));
                let message = format!("several owners have persisted a config: {copies}");
                Err(vec![Finding::error(Code::SeveralOwners, message).hint("name one with -f")])
            }
        }
    }

    /// Like `load`, but without -f it adds each owner's persisted config. They are never merged.
    pub fn load_each(&self) -> Vec<Result<Config, Vec<Finding>>> {
        if !self.files.is_empty() {
            return vec![self.load()];
        }
        let host = Host::live();
        let own = self.persisted().is_empty().then(|| self.load());
        // A config that persists has its own copy checked already, as one of its files.
        let covered = own.iter().flatten().find_map(|config| {
            let merged = config.for_host(&identity::observe(&host)).ok()?;
            merged.spec().persists().then(|| persist::copy_of(&merged.spec().owner()))
        });
        let others =
            persist::copies(&host).into_iter().filter(|copy| Some(copy) != covered.as_ref());
        own.into_iter().chain(others.map(|copy| Config::load(&[copy]))).collect()
    }

    /// The persisted copies, if they stand in for a config that is neither named nor in its folder.
    pub fn persisted(&self) -> Vec<PathBuf> {
        let host = Host::live();
        let is_config = |name: &String| {
            !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
        };
        let has_own =
            || host.list(config::DEFAULT_PATH).ok().unwrap_or_default().iter().any(is_config);
        if !self.files.is_empty() || has_own() { Vec::new() } else { persist::copies(&host) }
    }
}

#[derive(Args)]
pub struct PlanningArguments {
    /// Only this kind or resource, and what it depends on. Can be given more than once
    #[arg(long, value_name = "KIND[/NAME]")]
    only: Vec<Selection>,
    /// Leave out this kind or resource. Can be given more than once
    #[arg(long, value_name = "KIND[/NAME]")]
    exclude: Vec<Selection>,
    /// Also delete what this config's owner created and no longer declares
    #[arg(long)]
    prune: bool,
    /// Wait this long for interfaces, ports and GIDs that are not ready yet
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0s", hide_default_value = true)]
    pub wait: Duration,
}

impl PlanningArguments {
    pub fn options(&self) -> PlanOptions {
        PlanOptions {
            prune: self.prune,
            only: self.only.clone(),
            exclude: self.exclude.clone(),
            since: None,
        }
    }
}

#[derive(Args)]
pub struct SinceArgument {
    /// Count errors only since this file was saved with `counters --save`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    since: Option<PathBuf>,
}

impl SinceArgument {
    pub fn is_given(&self) -> bool {
        self.since.is_some()
    }

    /// It must be of this host and this boot.
    pub fn read(&self, host: &HostIdentity) -> Result<Option<SavedCounters>, Finding> {
        let read = self.since.as_deref().map(|path| fleet::read_counters(path, host)).transpose();
        read.map_err(|failure| Finding::failed(Code::ReadingUnusable, failure))
    }
}

#[derive(Args)]
pub struct DeviceArguments {
    /// Only these RDMA devices, or those on these interfaces [default: all]
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
}

impl DeviceArguments {
    pub fn are_given(&self) -> bool {
        !self.devices.is_empty()
    }

    /// Keeps the devices that are named, and their interfaces.
    pub fn narrow(&self, mut snapshot: Snapshot) -> Result<Snapshot, Finding> {
        if !self.are_given() {
            return Ok(snapshot);
        }
        let topology = Arc::make_mut(&mut snapshot.topology);
        let is_named = |typed: &str, name: &str, device: &Device| {
            typed == name || device.known_by().any(|own| **own == *typed)
        };
        let is_known =
            |typed: &&String| topology.devices.iter().any(|(name, own)| is_named(typed, name, own));
        if let Some(typed) = self.devices.iter().find(|typed| !is_known(typed)) {
            let finding =
                Finding::blocker(Code::DeviceMissing, format!("there is no RDMA device {typed}"));
            return Err(
                finding.hint(format!("this host has {}", text::list(topology.devices.keys())))
            );
        }
        topology
            .devices
            .retain(|name, own| self.devices.iter().any(|typed| is_named(typed, name, own)));
        let used = topology.devices.values().flat_map(Device::known_by);
        let used: BTreeSet<_> = used.flat_map(|own| topology.with_uppers(own)).cloned().collect();
        topology.interfaces.retain(|name, _| used.contains(name));
        Ok(snapshot)
    }
}

#[derive(Args)]
pub struct LockArguments {
    /// How long to wait for another rdmactl that is changing the host
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub lock_timeout: Duration,
}

/// `60s` or `2m`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    parsed
        .ok()
        .filter(|duration| *duration <= YEAR)
        .ok_or_else(|| "write a duration of at most a year, like 30s or 5m".to_owned())
}

/// A duration that is not zero.
pub fn period(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|own| !own.is_zero())
        .ok_or_else(|| "write one above zero".to_owned())
}
