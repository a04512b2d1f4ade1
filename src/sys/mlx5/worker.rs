//! The process in which libmlx5 runs, and the holder's handle on it.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::{self, CHANGING_TIME, MESSAGE_LIMIT, READING_TIME};
use super::ruleset::Ruleset;
use super::{Program, Refusal};
use crate::model::{Failure, While};
use crate::sys::{child, process};

pub const NAME: &str = "mlx5";
/// How long a worker may take to destroy its objects. After that the kernel does it.
const LEAVING_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum WorkerRequest {
    List { counters: bool },
    Rehearse(Program),
    Set(Program),
}

/// When dropped, the process destroys its objects and ends.
pub struct Worker {
    process: Child,
    stream: UnixStream,
}

impl Worker {
    pub fn start() -> Result<Self, Failure> {
        let start = || -> io::Result<Self> {
            let (stream, theirs) = UnixStream::pair()?;
            let mut command = process::clean_command("/proc/self/exe");
            command.arg0("rdmactl").args([child::ARGUMENT, NAME]).current_dir("/");
            // In a group of its own, it outlives Ctrl-C for long enough to tidy up.
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0);
            Ok(Self { process: command.spawn()?, stream })
        };
        start().cannot("start a process for libmlx5")
    }

    /// After a failure the process is gone.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &WorkerRequest) -> Result<T, Failure> {
        let timeout =
            if matches!(request, WorkerRequest::Set(_)) { CHANGING_TIME } else { READING_TIME };
        protocol::ask(&self.stream, request, timeout).map_err(|failure| {
            let signal = self.end(Duration::from_secs(1)).and_then(|status| status.signal());
            match signal.and_then(|number| Signal::try_from(number).ok()) {
                Some(signal) => Failure::new(format!("libmlx5 crashed with {signal}")),
                None => Failure::new(format!("libmlx5 failed: {failure}")),
            }
        })
    }

    /// Gives the status if the process ends by itself in time.
    fn end(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let _ = self.stream.shutdown(Shutdown::Both);
        let status = self.wait(timeout);
        if status.is_none() && self.process.kill().is_ok() {
            self.wait(Duration::from_secs(1));
        }
        status
    }

    fn wait(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.process.try_wait() {
                Ok(None) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                outcome => return outcome.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end(LEAVING_TIME);
    }
}

/// Runs in the child, until the holder hangs up or dies.
pub fn serve() -> ! {
    let _ = SigSet::empty().thread_set_mask();
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    if let Ok(descriptor) = io::stdin().as_fd().try_clone_to_owned() {
        let _ = handle_requests(&descriptor.into());
    }
    // SAFETY: _exit takes no pointer. It skips the library's destructors, which can hang or crash.
    unsafe { nix::libc::_exit(0) }
}

fn handle_requests(stream: &UnixStream) -> io::Result<()> {
    let mut ruleset: Option<Ruleset> = None;
    loop {
        match protocol::receive(stream, MESSAGE_LIMIT)? {
            WorkerRequest::List { counters } => {
                let rules = ruleset.as_ref().map(|ruleset| ruleset.list(counters));
                protocol::send(stream, &rules.unwrap_or_default())?;
            }
            WorkerRequest::Rehearse(program) => {
                let outcome =
                    Ruleset::open(&program).and_then(|mut scratch| scratch.dry_run(&program));
                protocol::send(stream, &outcome)?;
            }
            WorkerRequest::Set(program) => protocol::send(stream, &set(&mut ruleset, &program))?,
        }
    }
}

fn set(ruleset: &mut Option<Ruleset>, program: &Program) -> Result<(), Refusal> {
    match ruleset {
        Some(ruleset) => ruleset.converge(program),
        None => ruleset.insert(Ruleset::open(program)?).converge(program),
    }
}
