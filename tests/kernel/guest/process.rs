//! Running commands. Each has a deadline, because RDMA tools tend to hang when something is wrong.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::{Guest, Run};

const DEADLINE: Duration = Duration::from_secs(120);

impl Guest {
    /// Runs bash with `-e` and `pipefail`. It must succeed. Returns stdout without final newlines.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let run = self.try_sh(script).exits(0);
        run.stdout.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Run {
        self.spawn(script).wait()
    }

    /// Starts a script in the background. Begin it with `exec` where the pid must be the command's.
    pub fn spawn(&self, script: &str) -> Background {
        self.start(Command::new("/bin/bash").args(["-e", "-o", "pipefail", "-c", script]))
    }

    /// Starts any command in the background, with no input, in a process group of its own.
    pub fn start(&self, command: &mut Command) -> Background {
        // Files, because a pipe would stay open in whatever the command leaves running.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile_in("/guest").unwrap());
        let mut child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let pid = Pid::from_raw(child.id().cast_signed());
        let (sender, exit) = channel();
        thread::spawn(move || child.wait().map(|status| sender.send(status)));
        Background { command: format!("{command:?}"), pid, stdout, stderr, exit, status: None }
    }
}

/// A running command. Dropping it kills its process group.
#[must_use = "dropping it kills the command"]
pub struct Background {
    command: String,
    pid: Pid,
    stdout: File,
    stderr: File,
    exit: Receiver<ExitStatus>,
    status: Option<ExitStatus>,
}

impl Background {
    pub fn pid(&self) -> i32 {
        self.pid.as_raw()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid, signal).expect("the command is still running");
    }

    pub fn is_running(&mut self) -> bool {
        self.status_within(Duration::ZERO).is_none()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Waits for it to exit. What it started in turn lives on until the next reset.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        let Some(status) = self.status_within(DEADLINE) else {
            panic!(
                "`{}` still runs after {DEADLINE:?}\n--- stdout\n{}\n--- stderr\n{}",
                self.command,
                self.stdout(),
                self.stderr()
            );
        };
        Run {
            command: self.command.clone(),
            code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    fn status_within(&mut self, limit: Duration) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = self.exit.recv_timeout(limit).ok();
        }
        self.status
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = killpg(self.pid, Signal::SIGKILL);
            // Bounded, because a process that deletes a device in use outlives SIGKILL.
            self.status_within(Duration::from_secs(5));
        }
    }
}

/// Reads without moving the offset, which the command shares.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
