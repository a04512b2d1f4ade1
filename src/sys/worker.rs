//! A second rdmactl process that answers many requests, and can be left behind if it hangs.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{self, Unanswered};
use super::{child, process};

/// How long a worker may take to destroy its objects. After that the kernel does it.
const LEAVING_TIME: Duration = Duration::from_secs(10);
const DYING_TIME: Duration = Duration::from_secs(1);

/// When it is dropped, the process ends.
pub struct Worker {
    process: Option<Child>,
    stream: UnixStream,
}

impl Worker {
    pub fn start(name: &str, stderr: Stdio) -> io::Result<Self> {
        let (stream, theirs) = UnixStream::pair()?;
        let mut command = process::clean_command("/proc/self/exe");
        command.arg0("rdmactl").args([child::ARGUMENT, name]).current_dir("/");
        // In a group of its own, it outlives Ctrl-C for long enough to finish a request.
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(stderr).process_group(0);
        Ok(Self { process: Some(command.spawn()?), stream })
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|own| matches!(own.try_wait(), Ok(None)))
    }

    /// After a failure the process is gone.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        timeout: Duration,
    ) -> Result<T, Unanswered> {
        messages::ask(&self.stream, request, timeout).map_err(|error| {
            let patience =
                if matches!(error, Unanswered::Hung(_)) { Duration::ZERO } else { DYING_TIME };
            let signal =
                self.end(patience).and_then(|status| Signal::try_from(status.signal()?).ok());
            signal.map_or(error, Unanswered::Crashed)
        })
    }

    /// Gives the status if the process ends by itself in time.
    fn end(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let mut process = self.process.take()?;
        let _ = self.stream.shutdown(Shutdown::Both);
        let status = wait(&mut process, timeout);
        if status.is_none() && process.kill().is_ok() && wait(&mut process, DYING_TIME).is_none() {
            std::thread::spawn(move || process.wait());
        }
        status
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end(LEAVING_TIME);
    }
}

fn wait(process: &mut Child, timeout: Duration) -> Option<ExitStatus> {
    let deadline = Instant::now() + timeout;
    loop {
        match process.try_wait() {
            Ok(None) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            outcome => return outcome.ok().flatten(),
        }
    }
}

/// Runs in the child, until its parent hangs up or dies.
pub fn serve(handle_requests: impl FnOnce(&UnixStream) -> io::Result<()>) -> ! {
    child::close_inherited();
    let _ = SigSet::empty().thread_set_mask();
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    if let Ok(descriptor) = io::stdin().as_fd().try_clone_to_owned() {
        let _ = handle_requests(&descriptor.into());
    }
    // SAFETY: _exit takes no pointer. It skips the destructors of libraries, which can hang or crash.
    unsafe { nix::libc::_exit(0) }
}
