//! What commands, the holder and its workers say to each other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{DeviceName, Failure};
use crate::sys::steering::{Direction, Rule, Traffic};

pub const FOLDER: &str = "/run/rdmactl";
pub const SOCKET: &str = "/run/rdmactl/holder.sock";
/// How long a worker may take to read its rules, and to change them.
pub const READING_TIME: Duration = Duration::from_secs(30);
pub const CHANGING_TIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub device: DeviceName,
    /// A driver reload gives a device of the same name, without the rules.
    pub instance: Option<u64>,
    pub direction: Direction,
}

/// All the rules of one flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub target: Target,
    pub rules: Arc<[Rule]>,
    /// The number of rules expected, by table and priority.
    pub size_hints: Vec<((u32, u16), u32)>,
}

/// The rules of one flow that exist now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub target: Target,
    /// With their counters, if those were asked for and could be read.
    pub rules: Vec<(Rule, Option<Traffic>)>,
}

impl Held {
    /// Whether these are exactly the program's rules.
    pub fn runs(&self, program: &Program) -> bool {
        let held: HashSet<_> = self.rules.iter().map(|(rule, _)| rule).collect();
        self.target == program.target && held == program.rules.iter().collect()
    }
}

/// Why a program cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    NotMlx5,
    NoVerbs,
    Library(Failure),
    Device(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Device(failure)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotMlx5 => Self::new("libmlx5 does not drive this device"),
            Refusal::NoVerbs => {
                Self::new("ib_uverbs is not loaded").hint("declare it under `modules`")
            }
            Refusal::Library(failure) | Refusal::Device(failure) => failure,
        }
    }
}

/// From a command to the holder. Each is answered with a `Result<_, Refusal>`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    List {
        counters: bool,
    },
    /// Creates all but the rules, and destroys it again.
    Rehearse(Program),
    /// Without a program, removes the flow.
    Set {
        flow: String,
        program: Option<Program>,
    },
}
