//! Expectations, snapshots, many hosts, CI formats, `export` and `doctor`, on captured trees.

mod across;
mod captures;
mod damage;
mod doctor;
mod expectations;
mod export;
mod formats;
mod snapshots;

use serde_json::Value;

use crate::support::*;

/// The folder of a device's first port, in a tree.
fn port(device: &str) -> String {
    format!("sys/class/infiniband/{device}/ports/1")
}

/// A copy of a tree with some files replaced.
fn edited(name: &str, files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::copy_of(name);
    for (path, text) in files {
        scratch.write(path, format!("{text}\n"));
    }
    scratch
}

fn snapshot(root: &str) -> Value {
    rdmactl(&["snapshot", "--root", root]).exits(0).json()
}

/// Each finding as `severity code: message`.
fn findings(result: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let [severity, code, message] =
            ["severity", "code", "message"].map(|key| finding[key].as_str().unwrap());
        format!("{severity} {code}: {message}")
    };
    result["findings"].as_array().unwrap().iter().map(line).collect()
}

fn json_lines(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_mentions(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "wanted {wanted:?} in:\n{text}");
}

/// Exports a tree, proves that the config is in sync there, and gives it.
#[track_caller]
fn round_trip(root: &str) -> String {
    let yaml = rdmactl(&["export", "--root", root]).exits(0).stdout;
    let run = check(root, &yaml);
    assert!(run.code == 0 && run.actions().is_empty(), "{yaml}\n{run}");
    yaml
}
