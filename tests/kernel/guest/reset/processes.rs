//! Ends what tests left running. Nothing else starts a process in this guest.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Guest, entries, name_of};

const KERNEL_THREAD: u64 = 0x0020_0000;

pub struct Processes(BTreeSet<Pid>);

impl Processes {
    pub fn record() -> Self {
        Self(running())
    }

    pub fn restore(&self, guest: &Guest) {
        guest.wait_until("the processes of earlier tests have ended", || {
            let left = &running() - &self.0;
            for pid in &left {
                let _ = kill(*pid, Signal::SIGKILL);
            }
            left.is_empty()
        });
    }
}

fn running() -> BTreeSet<Pid> {
    entries("/proc")
        .iter()
        .filter_map(|path| {
            let pid = name_of(path).parse().ok()?;
            let stat = fs::read_to_string(path.join("stat")).ok()?;
            let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
            let (state, flags) = (fields[0], fields[6].parse::<u64>().ok()?);
            (state != "Z" && flags & KERNEL_THREAD == 0).then(|| Pid::from_raw(pid))
        })
        .collect()
}
