//! Running the program under test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Guest, Run};

impl Guest {
    /// The guest's own copy, which is also on `PATH` and which every user may run.
    pub const RDMACTL: &str = "/guest/bin/rdmactl";

    /// Writes a new config file that every user may read, and that outlives resets.
    pub fn config(&self, yaml: &str) -> PathBuf {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = PathBuf::from(format!("/guest/configs/{number}/host.yaml"));
        self.write(&path, yaml);
        path
    }

    #[track_caller]
    pub fn rdmactl(&self, arguments: &[&str]) -> Run {
        self.start(Command::new(Self::RDMACTL).args(arguments)).wait()
    }

    #[track_caller]
    pub fn plan(&self, yaml: &str) -> Run {
        self.plan_with(yaml, &[])
    }

    #[track_caller]
    pub fn apply(&self, yaml: &str) -> Run {
        self.apply_with(yaml, &[])
    }

    #[track_caller]
    pub fn check(&self, yaml: &str) -> Run {
        self.check_with(yaml, &[])
    }

    #[track_caller]
    pub fn plan_with(&self, yaml: &str, flags: &[&str]) -> Run {
        self.run_on_config("plan", yaml, flags)
    }

    #[track_caller]
    pub fn apply_with(&self, yaml: &str, flags: &[&str]) -> Run {
        self.run_on_config("apply", yaml, flags)
    }

    #[track_caller]
    pub fn check_with(&self, yaml: &str, flags: &[&str]) -> Run {
        self.run_on_config("check", yaml, flags)
    }

    #[track_caller]
    pub fn revert(&self) -> Run {
        self.revert_with(&[])
    }

    #[track_caller]
    pub fn revert_with(&self, flags: &[&str]) -> Run {
        self.rdmactl(&[&["revert", "--format", "json"], flags].concat())
    }

    /// Asks for JSON unless `flags` name a format.
    #[track_caller]
    fn run_on_config(&self, command: &str, yaml: &str, flags: &[&str]) -> Run {
        let config = self.config(yaml);
        let mut arguments = vec![command, "-f", config.to_str().unwrap()];
        if !flags.iter().any(|flag| flag.starts_with("--format")) {
            arguments.extend(["--format", "json"]);
        }
        arguments.extend(flags);
        self.rdmactl(&arguments)
    }
}
