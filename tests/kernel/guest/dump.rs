//! The whole configuration of the host, from the differential test's witness.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Guest;

/// The kernel finishes some changes a moment after the call that made them.
const SETTLING: Duration = Duration::from_secs(3);

/// Facts by name, such as `link eth0`. `tests/differential/dump.py` says what it holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Dump(BTreeMap<String, Value>);

impl Dump {
    /// A line for each field that is otherwise in `later`.
    pub fn changes(&self, later: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let mut lines = Vec::new();
        for name in names {
            compare(name, self.0.get(name), later.0.get(name), &mut lines);
        }
        lines
    }

    /// Takes out the facts whose names hold `text`, of which there must be one.
    #[track_caller]
    pub fn without(mut self, text: &str) -> Self {
        let count = self.0.len();
        self.0.retain(|name, _| !name.contains(text));
        assert!(self.0.len() < count, "the dump has no {text}");
        self
    }
}

fn compare(name: &str, old: Option<&Value>, new: Option<&Value>, lines: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for field in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(&format!("{name}: {field}"), old.get(field), new.get(field), lines);
            }
        }
        _ => {
            let [old, new] = [old, new].map(|side| side.map_or("absent".into(), Value::to_string));
            lines.push(format!("{name}: {old} -> {new}"));
        }
    }
}

/// One process serves a whole test, as Python takes seconds to start under emulation.
pub struct Dumper(Child);

impl Dumper {
    fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential/dump.py");
        let mut python = Command::new("python3");
        python.args(["-S", "-X", "pycache_prefix=/guest/pycache", script]);
        Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn ask(&mut self) -> Dump {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Dump(serde_json::from_str(&line).expect("dump.py failed; its error is above"))
    }
}

impl Drop for Dumper {
    fn drop(&mut self) {
        // This closes its stdin, which ends it.
        let _ = self.0.wait();
    }
}

impl Guest {
    pub fn dump(&self) -> Dump {
        self.dumper.lock().unwrap().get_or_insert_with(Dumper::start).ask()
    }

    /// The host must be as in `expected`. More modules may be loaded, as an undo leaves those.
    #[track_caller]
    pub fn assert_host(&self, expected: &Dump, when: impl Display) {
        let deadline = Instant::now() + SETTLING;
        loop {
            let mut found = self.dump();
            found.0.retain(|name, _| !name.starts_with("module ") || expected.0.contains_key(name));
            let changes = expected.changes(&found);
            if changes.is_empty() {
                return;
            }
            assert!(Instant::now() < deadline, "the host differs:\n{}\n{when}", changes.join("\n"));
        }
    }
}
