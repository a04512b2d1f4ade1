//! The process in which libmlx5 runs, and the holder's handle on it.

use std::io;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{CHANGING_TIME, READING_TIME};
use super::ruleset::Ruleset;
use super::{Program, Refusal};
use crate::model::{Failure, While};
use crate::sys::messages::{self, MESSAGE_LIMIT, Unanswered};
use crate::sys::worker;

pub const NAME: &str = "mlx5";

#[derive(Serialize, Deserialize)]
pub enum WorkerRequest {
    List { counters: bool },
    Rehearse(Program),
    Set(Program),
}

/// When dropped, the process destroys its objects and ends.
pub struct Worker(worker::Worker);

impl Worker {
    pub fn start() -> Result<Self, Failure> {
        worker::Worker::start(NAME, Stdio::inherit())
            .map(Self)
            .cannot("start a process for libmlx5")
    }

    /// After a failure the process is gone.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &WorkerRequest) -> Result<T, Failure> {
        let timeout =
            if matches!(request, WorkerRequest::Set(_)) { CHANGING_TIME } else { READING_TIME };
        self.0.ask(request, timeout).map_err(|error| match error {
            Unanswered::Crashed(signal) => Failure::new(format!("libmlx5 crashed with {signal}")),
            other => Failure::new(format!("libmlx5 failed: {other}")),
        })
    }
}

pub fn serve() -> ! {
    worker::serve(handle_requests)
}

fn handle_requests(stream: &UnixStream) -> io::Result<()> {
    let mut ruleset: Option<Ruleset> = None;
    loop {
        match messages::receive(stream, MESSAGE_LIMIT)? {
            WorkerRequest::List { counters } => {
                let rules = ruleset.as_ref().map(|ruleset| ruleset.list(counters));
                messages::send(stream, &rules.unwrap_or_default())?;
            }
            WorkerRequest::Rehearse(program) => {
                let outcome =
                    Ruleset::open(&program).and_then(|mut scratch| scratch.dry_run(&program));
                messages::send(stream, &outcome)?;
            }
            WorkerRequest::Set(program) => messages::send(stream, &set(&mut ruleset, &program))?,
        }
    }
}

fn set(ruleset: &mut Option<Ruleset>, program: &Program) -> Result<(), Refusal> {
    match ruleset {
        Some(ruleset) => ruleset.converge(program),
        None => ruleset.insert(Ruleset::open(program)?).converge(program),
    }
}
