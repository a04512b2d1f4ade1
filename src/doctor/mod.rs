//! Known misconfigurations, found without a config. Pure: what a snapshot cannot tell is no problem.

mod access;
mod adapters;
mod arp;
mod links;
mod memlock;
mod subnets;

use serde::Serialize;
use serde_json::Value;

pub use subnets::{Subnet, memberships};

use crate::catalog::Snapshot;
use crate::config;
use crate::model::{Code, Finding, Pending};

#[derive(Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub finding: Finding,
    /// YAML that fixes it, where a config can.
    pub config: Option<String>,
}

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let examinations = [
        unfinished_work,
        access::examine,
        links::examine,
        arp::examine,
        memlock::examine,
        adapters::examine,
    ];
    examinations.into_iter().flat_map(|examine| examine(snapshot)).collect()
}

impl Problem {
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
