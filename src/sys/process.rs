//! Running a program by argument list, with a deadline.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::model::{Failure, While};

/// Root's programs are looked for here, whatever PATH the caller came with.
const SYSTEM_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/current-system/sw/bin";
const STDOUT_LIMIT: usize = 64 << 20;
const STDERR_LIMIT: usize = 64 << 10;

pub struct Finished {
    /// None when the deadline passed first.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub fn find(program: &str) -> Option<PathBuf> {
    SYSTEM_PATH.split(':').map(|folder| Path::new(folder).join(program)).find(|path| path.is_file())
}

/// A command whose environment owes nothing to the caller's.
pub fn clean_command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", SYSTEM_PATH).env("LC_ALL", "C");
    command
}

/// Runs a system program and gives its output. A failure holds the program's own words.
pub fn run(program: &str, arguments: &[&str], limit: Duration) -> Result<String, Failure> {
    let path = find(program).ok_or_else(|| Failure::new(format!("{program} is not installed")))?;
    let finished = capture(clean_command(path).args(arguments), &[], limit)?;
    match finished.status {
        Some(status) if status.success() => {
            Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
        }
        Some(status) if finished.stderr.trim().is_empty() => {
            Err(Failure::new(format!("{program} ended with {status}")))
        }
        Some(_) => Err(Failure::new(finished.stderr.trim().replace('\n', "; "))),
        None => Err(Failure::new(format!("{program} did not finish within {} s", limit.as_secs()))),
    }
}

/// Returns by the deadline even if the program is stuck in the kernel. The program has its own
/// process group, so Ctrl-C does not cut it short in the middle of a step.
pub fn capture(command: &mut Command, input: &[u8], limit: Duration) -> Result<Finished, Failure> {
    capture_until(command, input, limit, limit)
}

/// As `capture`, but once the program has closed its stdout it gets only `linger` to exit.
pub fn capture_until(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
    linger: Duration,
) -> Result<Finished, Failure> {
    let mut deadline = Instant::now() + limit;
    let name = command.get_program().display().to_string();
    log::debug!("run {name} {:?}", Vec::from_iter(command.get_args()));
    let start = |command: &mut Command| -> std::io::Result<Child> {
        // A file, unlike a pipe, cannot block us on a child that does not read.
        let mut stdin = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()
    };
    let mut child = start(command).cannot(format_args!("run {name}"))?;
    let mut streams = [
        Stream::new(child.stdout.take().map(Into::into), STDOUT_LIMIT),
        Stream::new(child.stderr.take().map(Into::into), STDERR_LIMIT),
    ];

    let mut status = None;
    let mut pause = Duration::from_micros(100);
    while Instant::now() < deadline {
        // Asked before reading, so that all it wrote is read; a helper that it left behind may
        // keep the pipes open for ever.
        status = child.try_wait().cannot(format_args!("wait for {name}"))?;
        let read = read_ready(&mut streams, if status.is_some() { 0 } else { 20 });
        if !read && status.is_some() {
            break;
        }
        if streams[0].pipe.is_none() {
            deadline = deadline.min(Instant::now() + linger);
        }
        if streams.iter().all(|stream| stream.pipe.is_none()) && status.is_none() {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }
    if status.is_none() {
        let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
        std::thread::spawn(move || child.wait());
    }
    let [stdout, stderr] = streams.map(|stream| stream.bytes);
    Ok(Finished { status, stdout, stderr: String::from_utf8_lossy(&stderr).into_owned() })
}

struct Stream {
    pipe: Option<File>,
    bytes: Vec<u8>,
    limit: usize,
}

impl Stream {
    fn new(pipe: Option<std::os::fd::OwnedFd>, limit: usize) -> Self {
        Self { pipe: pipe.map(File::from), bytes: Vec::new(), limit }
    }
}

/// Says whether any stream had something.
fn read_ready(streams: &mut [Stream; 2], milliseconds: u8) -> bool {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut waits: Vec<_> =
        pipes.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    if waits.is_empty() || poll(&mut waits, PollTimeout::from(milliseconds)).unwrap_or(0) == 0 {
        return false;
    }
    let ready: Vec<bool> = waits.iter().map(|wait| wait.any().unwrap_or(true)).collect();
    let mut buffer = [0; 16 << 10];
    for (stream, ready) in streams.iter_mut().filter(|stream| stream.pipe.is_some()).zip(ready) {
        if !ready {
            continue;
        }
        match stream.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            None => {}
            Some(Ok(0) | Err(_)) => stream.pipe = None,
            Some(Ok(length)) => {
                let kept = length.min(stream.limit - stream.bytes.len());
                stream.bytes.extend_from_slice(&buffer[..kept]);
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_up_on_a_program_that_never_ends() {
        let error = run("sleep", &["600"], Duration::from_millis(50)).unwrap_err();
        assert!(error.message.contains("did not finish"), "{error}");
    }

    #[test]
    fn passes_more_than_a_pipe_holds() {
        let input = vec![b'x'; 1 << 20];
        let finished = capture(&mut clean_command("cat"), &input, Duration::from_secs(60)).unwrap();
        assert_eq!(finished.stdout, input);
    }
}
