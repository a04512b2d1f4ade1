//! Work done in a second rdmactl process, with a deadline and a clean environment.
//!
//! Foreign libraries install signal handlers, print, hang and crash, and reading an adapter
//! can block in the kernel for ever. None of that may happen to the process that holds the journal.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::process;
use crate::model::Failure;

/// The hidden first argument that makes rdmactl perform a task.
pub const ARGUMENT: &str = "__child";

/// With this in its environment a child logs too.
pub const LOG_VARIABLE: &str = "RDMACTL_CHILD_LOG";
/// Each line of the log starts with it.
pub const LOG_PREFIX: &str = "rdmactl: debug: ";

/// A child that has answered may have a thread that is stuck in the kernel, and never exit.
const LINGER: Duration = Duration::from_secs(1);

/// The task is its own request.
pub trait Task: Serialize + DeserializeOwned {
    const NAME: &'static str;
    type Reply: Serialize + DeserializeOwned;

    /// Runs in the child.
    fn perform(self) -> Self::Reply;

    /// Variables that the child gets besides PATH and LC_ALL.
    fn environment(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}

pub struct Answer<Reply> {
    pub reply: Reply,
    /// Whatever the child wrote to stdout or stderr.
    pub printed: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ChildError {
    #[error(transparent)]
    NotStarted(Failure),
    #[error("it hung for {}", humantime::format_duration(*.limit))]
    Hung { limit: Duration, printed: String },
    #[error("it crashed with {signal}")]
    Crashed { signal: &'static str, printed: String },
    #[error("it exited with status {status} before it answered")]
    Exited { status: i32, printed: String },
}

impl From<ChildError> for Failure {
    fn from(error: ChildError) -> Self {
        Self::new(error.to_string())
    }
}

pub fn run<T: Task>(task: &T, limit: Duration) -> Result<Answer<T::Reply>, ChildError> {
    let request = serde_json::to_vec(task).map_err(|error| ChildError::NotStarted(error.into()))?;
    // This path still works after a package upgrade has replaced the file.
    let mut command = process::clean_command("/proc/self/exe");
    command.arg0("rdmactl").args([ARGUMENT, T::NAME]).envs(task.environment()).current_dir("/");
    command.envs(log::log_enabled!(log::Level::Debug).then_some((LOG_VARIABLE, "1")));
    let finished = process::capture_until(&mut command, &request, limit, LINGER)
        .map_err(ChildError::NotStarted)?;
    let (logged, printed): (Vec<_>, Vec<_>) =
        finished.stderr.split_inclusive('\n').partition(|own| own.starts_with(LOG_PREFIX));
    logged.iter().for_each(|own| log::debug!("{}", own.trim_start_matches(LOG_PREFIX).trim_end()));
    let printed = printed.concat();
    match (serde_json::from_slice(&finished.stdout), finished.status) {
        (Ok(reply), _) => Ok(Answer { reply, printed }),
        (Err(_), None) => Err(ChildError::Hung { limit, printed }),
        (Err(_), Some(status)) => Err(match status.signal() {
            Some(number) => {
                let signal = Signal::try_from(number).map_or("a signal", Signal::as_str);
                ChildError::Crashed { signal, printed }
            }
            None => ChildError::Exited { status: status.code().unwrap_or_default(), printed },
        }),
    }
}

/// If `name` is this task's, performs it and ends the process.
pub fn serve<T: Task>(name: &str) {
    if name != T::NAME {
        return;
    }
    close_inherited();
    let answer = || -> io::Result<()> {
        // The reply gets stdout to itself; what a library prints there goes to stderr.
        let mut reply = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stdout(io::stderr())?;
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0)?;
        let task: T = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
        reply.write_all(&serde_json::to_vec(&task.perform())?)
    };
    let status = i32::from(answer().is_err());
    // SAFETY: fflush(NULL) and _exit take no pointer of ours. _exit skips the destructors of
    // foreign libraries, which can hang or crash.
    unsafe {
        nix::libc::fflush(std::ptr::null_mut());
        nix::libc::_exit(status)
    }
}

/// What the caller left open, such as a pipe or a lock, must not stay open in a child that hangs.
pub(super) fn close_inherited() {
    // SAFETY: it takes no pointer, and a child calls it before anything owns those descriptors.
    unsafe { nix::libc::syscall(nix::libc::SYS_close_range, 3, u32::MAX, 0) };
}
