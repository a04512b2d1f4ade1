//! libfabric, UCX and URMA, as far as they can be checked without changing the host.

#[path = "../../kernel/libraries/findings.rs"]
mod findings;
mod loading;
mod offline;
mod urma;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use findings::Findings;

use crate::support::{self, Run, Scratch};

/// A private copy of the stand-in libraries, which root will load whoever owns the repository.
struct StandIns(Scratch);

impl StandIns {
    fn new() -> Self {
        static BUILD: Once = Once::new();
        let script = support::repository().join("scripts/fixtures/stand-in-libraries");
        BUILD.call_once(|| assert!(Command::new(script).status().unwrap().success()));
        let fixtures = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("fixtures");
        let (source, scratch) = (fixtures.join("stand-in-libraries/."), Scratch::empty());
        assert!(
            Command::new("cp")
                .arg("-r")
                .arg(source)
                .arg(scratch.root())
                .status()
                .unwrap()
                .success()
        );
        Self(scratch)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    /// Checks this machine. `@` in the config stands for the folder of stand-ins.
    fn check(&self, config: &str) -> Run {
        self.check_with(config, &[])
    }

    fn check_with(&self, config: &str, environment: &[(&str, &str)]) -> Run {
        let file = self.0.write("host.yaml", config.replace('@', self.0.root()));
        let mut command = Command::new(env!("CARGO_BIN_EXE_rdmactl"));
        command.args(["check", "--format", "json", "-f", &file]).envs(environment.iter().copied());
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { command: config.to_owned(), code: output.status.code().unwrap(), stdout, stderr }
    }
}
