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

fn json_lines(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
