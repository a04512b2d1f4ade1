//! Flow rules, against real traffic.

mod direct;
mod frames;
mod neighbours;
mod traffic;
mod updates;

use serde_json::Value;

use crate::guest::Guest;

/// The flow `guard`. `target` and `matchers` are YAML in flow style, without their braces.
fn guard(target: &str, matchers: &str) -> String {
    format!("flows: {{guard: {{{target}, matchers: {{{matchers}}}}}}}")
}

/// A rule for IPv4 packets to a UDP port.
fn port_rule(port: impl std::fmt::Display, action: &str) -> String {
    format!("{{match: {{ip-version: 4, protocol: udp, dst-port: {port}}}, {action}}},")
}

fn matcher(name: &str, table: u32, priority: u32, rules: &str) -> String {
    format!("{name}: {{table: {table}, priority: {priority}, rules: [{rules}]}},")
}

/// The filters that tc lists for a hook such as `vb ingress`, without their headings.
pub fn filters(guest: &Guest, hook: &str) -> Vec<Value> {
    let listing = guest.sh(&format!("tc -s -j filter show dev {hook}"));
    let all: Vec<Value> = serde_json::from_str(&listing).unwrap();
    all.into_iter().filter(|filter| filter.get("options").is_some()).collect()
}

/// The rules of the first flow in `status`.
fn status_rules(guest: &Guest) -> Vec<Value> {
    let status = guest.rdmactl(&["status", "--format", "json"]).exits(0).json();
    status["flows"][0]["rules"].as_array().unwrap().clone()
}

/// The `flows` section of `export`, as a config.
fn exported_flows(guest: &Guest) -> String {
    let export: Value = serde_yaml::from_str(&guest.rdmactl(&["export"]).exits(0).stdout).unwrap();
    assert!(export["flows"].is_object(), "{export}");
    serde_json::json!({"flows": export["flows"]}).to_string()
}
