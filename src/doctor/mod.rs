//! Faults and known misconfigurations, found without a config. Pure: what a snapshot cannot tell is no problem.

mod access;
mod adapters;
mod alarms;
mod arp;
mod counters;
mod device_lists;
mod gpus;
mod links;
mod memlock;
mod pcie;
mod qos;
mod rails;
mod subnets;

use serde::Serialize;
use serde_json::Value;

pub use subnets::{Subnet, memberships};

use crate::catalog::Snapshot;
use crate::config;
use crate::model::{Code, Finding, Kind, Pending, ResourceId, SavedCounters, Severity};

#[derive(Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub finding: Finding,
    /// YAML that fixes it, where a config can.
    pub config: Option<String>,
}

/// The worst first. With a saved reading, only what came after it counts.
pub fn examine(snapshot: &Snapshot, since: Option<&SavedCounters>) -> Vec<Problem> {
    let mut problems: Vec<_> = [
        adapters::lost(snapshot, since),
        alarms::examine(snapshot, since),
        access::examine(snapshot),
        links::examine(snapshot, since),
        rails::examine(snapshot),
        pcie::examine(snapshot, since),
        counters::examine(snapshot, since),
        qos::examine(snapshot),
        gpus::examine(snapshot),
        device_lists::examine(snapshot),
        unfinished_work(snapshot),
        arp::examine(snapshot),
        memlock::examine(snapshot),
        adapters::examine(snapshot),
    ]
    .into_iter()
    .flatten()
    .collect();
    problems.sort_by_key(Problem::is_doubt);
    problems
}

/// The device of a PCI function, or else the function itself.
fn resource_at(snapshot: &Snapshot, address: &str) -> ResourceId {
    let mut devices = snapshot.topology.devices.iter();
    let own = devices.find(|(_, own)| own.pci.as_deref() == Some(address) && own.role.is_none());
    own.map_or_else(|| Kind::Adapter.id(address), |(name, _)| Kind::Device.id(name))
}

impl Problem {
    /// It is no problem, but keeps the host from passing for healthy.
    pub fn is_doubt(&self) -> bool {
        self.finding.severity == Severity::Unknown
    }

    fn with_fix(finding: Finding, config: Value) -> Self {
        Self { finding, config: Some(config::to_yaml(&config)) }
    }
}

impl From<Finding> for Problem {
    fn from(finding: Finding) -> Self {
        Self { finding, config: None }
    }
}

fn unfinished_work(snapshot: &Snapshot) -> Vec<Problem> {
    let interrupted = (snapshot.pending == Some(Pending::Interrupted)).then(|| {
        Finding::warning(Code::Interrupted, "an apply was cut short, so a change may be half made")
            .hint("`rdmactl revert` undoes it, and so does the next `apply`")
    });
    let damaged = snapshot.damaged_state.clone().map(|failure| Finding {
        hint: failure.hint,
        ..Finding::warning(Code::StateDamaged, failure.message)
    });
    interrupted.into_iter().chain(damaged).map(Problem::from).collect()
}
