//! Starting a second rdmactl that outlives this one and its login.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use super::{Host, process};
use crate::model::{Failure, While};

const READY: &str = "ready";
const START_LIMIT: Duration = Duration::from_secs(30);

/// Returns once the new process has called `announce_ready`.
pub fn start(host: &Host, description: &str, arguments: &[&str]) -> Result<(), Failure> {
    let own_program = format!("/proc/{}/exe", std::process::id());
    // logind may kill all that is in a login's scope, and systemd all that is in a service's. A
    // scope of its own escapes both, and unlike a service it keeps our namespaces.
    let mut command = match process::find("systemd-run") {
        Some(systemd_run) if host.exists("/run/systemd/system") => {
            let mut command = process::clean_command(systemd_run);
            command.args([
                "--scope",
                "--quiet",
                "--collect",
                "--description",
                description,
                &own_program,
            ]);
            command
        }
        _ => {
            let mut command = process::clean_command(&own_program);
            command.arg0("rdmactl");
            command
        }
    };
    let (reader, writer) = std::io::pipe().cannot("make a pipe")?;
    command
        .args(arguments)
        .current_dir("/")
        .stdin(Stdio::null())
        .stderr(writer.try_clone()?)
        .stdout(writer);
    // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    let mut child = command.spawn().cannot("start it")?;
    drop(command);

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
        let mut complaints = Vec::new();
        let ready = lines.any(|line| {
            line == READY || {
                complaints.push(line);
                false
            }
        });
        sender.send(if ready { Ok(()) } else { Err(complaints.join("; ")) })
    });
    receiver
        .recv_timeout(START_LIMIT)
        .unwrap_or_else(|_| Err("it did not answer".to_owned()))
        .map_err(|cause| {
            let _ = child.kill();
            Failure::new(format!("it did not start: {cause}"))
        })
}

pub fn announce_ready() {
    let _ = writeln!(std::io::stdout(), "{READY}");
}
