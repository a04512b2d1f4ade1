//! Real adapters, on trees that are written as their drivers show them.

mod bonds;
mod export;
mod functions;
mod ipoib;
mod links;
mod modules;
mod multicast;
mod onboard;
mod subfunctions;
mod switchdev;
pub mod sysfs;
mod vendors;
mod warnings;

use serde_json::Value;

use crate::support::*;
use sysfs::*;

/// No problems, or no changes.
const NONE: [&str; 0] = [];

fn doctor(host: &Tree) -> Run {
    rdmactl(&["doctor", "--format", "json", "--root", host.root()])
}

/// Each finding of `doctor`, as `code resource`.
#[track_caller]
fn problems(host: &Tree) -> Vec<String> {
    let run = doctor(host);
    let line = |own: &Value| format!("{} {}", text(&own["code"]), text(&own["resource"]));
    let lines: Vec<_> = run.json()["findings"].as_array().unwrap().iter().map(line).collect();
    run.exits(if lines.is_empty() { 0 } else { 2 });
    lines
}

/// The message and the hint of the one finding that has this code.
#[track_caller]
fn said(run: &Run, code: &str) -> String {
    let [finding] = &run.findings(code)[..] else { panic!("wanted one {code} from {run}") };
    format!("{}; {}", text(&finding["message"]), text(&finding["hint"]))
}

/// What a plan changes, as `resource field value`.
#[track_caller]
fn changes(host: &Tree, yaml: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for action in plan(host.root(), yaml).exits(0).actions() {
        lines.extend(action["changes"].as_array().unwrap().iter().map(|change| {
            [&action["resource"], &change["field"], &change["after"]].map(text).join(" ")
        }));
    }
    lines
}

/// What a plan's actions disrupt, one on each line.
#[track_caller]
fn disruptions(host: &Tree, yaml: &str) -> String {
    let actions = plan(host.root(), yaml).exits(0).actions();
    let all = actions.iter().filter_map(|action| action["disruptions"].as_array()).flatten();
    all.map(|line| text(line) + "\n").collect()
}

/// One of the `devices` or `interfaces` that `status` lists.
#[track_caller]
fn status(host: &Tree, list: &str, name: &str) -> Value {
    let run = rdmactl(&["status", "--format", "json", "--root", host.root()]).exits(0);
    let found =
        run.json()[list].as_array().unwrap().iter().find(|own| own["name"] == name).cloned();
    found.unwrap_or_else(|| panic!("wanted {name} from {run}"))
}

/// An export without its comments.
fn stated(yaml: &str) -> String {
    yaml.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
}

#[track_caller]
fn assert_omits(text: &str, unwanted: &str) {
    assert!(!text.contains(unwanted), "did not want {unwanted:?} in:\n{text}");
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
