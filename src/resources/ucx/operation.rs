//! Writing UCX's settings, and asking UCX whether they took.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{self, Claim, Failure, Lifetime, Verification};
use crate::resources::common::block::BlockOperation;
use crate::sys::Host;
use crate::sys::libraries::ucx::{self, Report};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub(super) block: BlockOperation,
    /// None for an undo or a removal, which the file alone proves.
    pub(super) proof: Option<Proof>,
}

/// The values that a fresh load of the library must show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Proof {
    pub library: PathBuf,
    pub values: BTreeMap<String, String>,
}

/// Says which variable first has another value than the wanted one.
pub(super) fn difference(report: &Report, wanted: &BTreeMap<String, String>) -> Option<String> {
    wanted.iter().find_map(|(name, wanted)| {
        let found = report.variables.get(name).and_then(|variable| variable.value.as_deref());
        (found != Some(wanted))
            .then(|| format!("UCX has {name}={}, not {wanted}", found.unwrap_or("nothing")))
    })
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.block.fmt(formatter)
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let written = self.block.verify(host)?;
        let (Some(proof), Verification::Reached) = (&self.proof, &written) else {
            return Ok(written);
        };
        let difference = match ucx::inspect(host, &proof.library, BTreeMap::new()).answer() {
            Ok(report) => difference(report, &proof.values),
            Err(trouble) => Some(format!("{} {trouble}", proof.library.display())),
        };
        Ok(difference.map_or(Verification::Reached, Verification::Differs))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        self.block.run(host)
    }

    /// Nothing here happens later by itself.
    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Permanent
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        self.block.claim(host)
    }
}
