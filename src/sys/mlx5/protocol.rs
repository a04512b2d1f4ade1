//! What commands, the holder and its workers say to each other: JSON, after its length.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{DeviceName, Failure};
use crate::sys::steering::{Direction, Rule, Traffic};

pub const FOLDER: &str = "/run/rdmactl";
pub const SOCKET: &str = "/run/rdmactl/holder.sock";
pub const MESSAGE_LIMIT: u32 = 256 << 20;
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

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    stream.write_all(&u32::try_from(body.len()).map_err(io::Error::other)?.to_be_bytes())?;
    stream.write_all(&body)
}

pub fn receive<T: DeserializeOwned>(mut stream: &UnixStream, limit: u32) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    if length > limit {
        return Err(io::Error::other(format!("the message is longer than {limit} bytes")));
    }
    let mut body = Vec::new();
    stream.take(length.into()).read_to_end(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

/// Sends a message and waits for its answer.
pub fn ask<T: DeserializeOwned>(
    stream: &UnixStream,
    message: &impl Serialize,
    timeout: Duration,
) -> Result<T, Failure> {
    let exchange = || {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        send(stream, message)?;
        receive(stream, MESSAGE_LIMIT)
    };
    exchange().map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => Failure::new(format!("it hung for {} s", timeout.as_secs())),
        io::ErrorKind::UnexpectedEof => Failure::new("it hung up without an answer"),
        _ => error.into(),
    })
}
