//! Running rdmactl on this machine, where it must never apply anything.
#![allow(dead_code)]

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

#[path = "../kernel/guest/run.rs"]
mod run;

pub use run::Run;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// One of `testdata/sysfs/`.
pub fn tree(name: &str) -> String {
    format!("{}/testdata/sysfs/{name}", repository().display())
}

/// Runs in the repository's folder.
pub fn rdmactl(arguments: &[&str]) -> Run {
    rdmactl_with_input(arguments, "")
}

pub fn rdmactl_with_input(arguments: &[&str], input: impl Into<Vec<u8>>) -> Run {
    assert!(
        !matches!(arguments.first(), Some(&"apply" | &"revert")) || arguments.contains(&"--help")
    );
    let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_rdmactl"));
    command.args(arguments).current_dir(repository()).env_remove("CLICOLOR_FORCE");
    let output =
        command.write_stdin(input).timeout(std::time::Duration::from_secs(120)).output().unwrap();
    Run {
        command: format!("rdmactl {}", arguments.join(" ")),
        code: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs `plan` or `check` with a config on stdin. Asks for JSON unless `flags` name a format.
pub fn run_on(command: &str, root: &str, yaml: &str, flags: &[&str]) -> Run {
    let format: &[&str] = if flags.contains(&"--format") { &[] } else { &["--format", "json"] };
    rdmactl_with_input(&[&[command, "-f", "-", "--root", root], format, flags].concat(), yaml)
}

pub fn plan(root: &str, yaml: &str) -> Run {
    run_on("plan", root, yaml, &[])
}

pub fn check(root: &str, yaml: &str) -> Run {
    run_on("check", root, yaml, &[])
}

/// `validate --print` of a config on stdin.
pub fn validate(yaml: impl Into<Vec<u8>>) -> Run {
    rdmactl_with_input(&["validate", "--print", "-f", "-"], yaml)
}

/// All that a person sees, for a snapshot.
pub fn transcript(run: &Run) -> String {
    format!("{}{}exit {}", run.stdout, run.stderr, run.code)
}

/// The folder of a device's first port, in a tree.
pub fn port(device: &str) -> String {
    format!("sys/class/infiniband/{device}/ports/1")
}

/// Each finding as `severity code: message`.
pub fn findings(result: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let [severity, code, message] =
            ["severity", "code", "message"].map(|key| finding[key].as_str().unwrap());
        format!("{severity} {code}: {message}")
    };
    result["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn assert_mentions(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "wanted {wanted:?} in:\n{text}");
}

/// Exports a tree, proves that the config is in sync there, and gives it.
#[track_caller]
pub fn round_trip(root: &str) -> String {
    let yaml = rdmactl(&["export", "--root", root]).exits(0).stdout;
    let run = check(root, &yaml);
    assert!(run.code == 0 && run.actions().is_empty(), "{yaml}\n{run}");
    yaml
}

/// A temporary folder, such as a copy of a tree to edit.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(name: &str) -> Self {
        let scratch = Self::empty();
        let mut copy = std::process::Command::new("cp");
        assert!(
            copy.args(["-a", &format!("{}/.", tree(name)), scratch.root()])
                .status()
                .unwrap()
                .success()
        );
        scratch
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Gives the file's path.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }
}
