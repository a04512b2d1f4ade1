//! A node's health, on written trees. Each fault is made on a node that was healthy just before.

mod across;
mod counters;
mod doctor;
mod expectations;
pub mod node;
mod selection;
mod topology;

use serde_json::Value;

use crate::adapters::sysfs::*;
use crate::support::*;
use node::*;

fn on(node: &Tree, command: &str, flags: &[&str]) -> Run {
    rdmactl(&[&[command, "--root", node.root()], flags].concat())
}

/// Each finding as `code resource: message`.
fn lines(run: &Run) -> Vec<String> {
    let line = |own: &Value| {
        let [code, resource, message] =
            ["code", "resource", "message"].map(|key| own[key].as_str().unwrap_or("-"));
        format!("{code} {resource}: {message}")
    };
    run.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

fn doctor(node: &Tree, flags: &[&str]) -> Run {
    on(node, "doctor", &[&["--format", "json"], flags].concat())
}

#[track_caller]
fn assert_healthy(node: &Tree, flags: &[&str]) {
    doctor(node, flags).exits(0);
}

/// `doctor` finds just these problems, each by the start of its line, and each with a hint.
#[track_caller]
fn assert_problems(node: &Tree, flags: &[&str], wanted: &[&str]) {
    let run = doctor(node, flags).exits(2);
    let found = lines(&run);
    let fits = found.iter().zip(wanted).all(|(found, wanted)| found.starts_with(wanted));
    assert!(fits && found.len() == wanted.len(), "wanted {wanted:#?}, found {found:#?}");
    assert!(run.json()["findings"].as_array().unwrap().iter().all(|own| own["hint"].is_string()));
}

/// Gives the reading's path.
fn save(node: &Tree) -> String {
    let path = format!("{}/reading.json", node.root());
    on(node, "counters", &["--save", &path]).exits(0);
    path
}
