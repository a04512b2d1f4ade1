//! Very large configs that are within the limits.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// The exit code and the JSON of a plan that may map at most 1 GiB.
fn plan_in_one_gibibyte(config: &str, flags: &[&str]) -> (Option<i32>, Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let mut command = Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -v 1048576 && exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_rdmactl"),
        "plan",
        "-f",
    ]);
    let output = command
        .arg(file.path())
        .args(["--root", &tree("soft-roce"), "--format", "json"])
        .args(flags)
        .output()
        .unwrap();
    let json = serde_json::from_slice(&output.stdout);
    (
        output.status.code(),
        json.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))),
    )
}

fn entries(count: usize, entry: &str) -> String {
    (0..count)
        .fold("interfaces:\n".to_owned(), |all, number| all + &format!("  n{number}: {entry}\n"))
}

#[test]
fn three_hundred_thousand_globs_plan_in_one_gibibyte() {
    let (code, plan) =
        plan_in_one_gibibyte(&entries(300_000, "{match: {name: 'eth[02]'}, mtu: 9000}"), &[]);
    let resources =
        Vec::from_iter(plan["actions"].as_array().unwrap().iter().map(|own| &own["resource"]));
    assert_eq!(code, Some(0), "{}", plan["findings"][0]);
    assert!(resources.contains(&&"interface/eth2".into()), "{resources:?}");
}

#[test]
fn a_blocker_that_a_plan_has_no_room_for_still_blocks_it() {
    let config = entries(120_010, "{mtu: 9000}") + "  eth2: {mtu: 9000}";
    // The last by name, whose own finding is left out.
    let (code, plan) =
        plan_in_one_gibibyte(&config, &["--only", "interface/n99999", "--only", "interface/eth2"]);
    assert_eq!((code, &plan["findings"][0]["code"]), (Some(1), &"plan-too-large".into()));
    assert_eq!(plan["actions"], Value::Array(Vec::new()));
}

#[test]
fn a_finding_in_a_large_map_or_on_a_long_line_has_its_place() {
    let config =
        entries(40, "{optional: true}") + "  é: {optional: true}\n  zé: {optional: true, mtu: 1}\n";
    let config = config + "devices: {é: {match: {name: é}, optional: true}, a: {}}";
    let config = config.replace("  n17: {optional: true}", "  n17: {}");
    let (_, plan) = plan_in_one_gibibyte(&config, &[]);
    let places =
        plan["findings"].as_array().unwrap().iter().filter(|own| own["severity"] == "blocker");
    let places = Vec::from_iter(
        places.map(|own| format!("{}:{}", own["source"]["line"], own["source"]["column"])),
    );
    assert_eq!(places, ["19:3", "44:50"]);
}

#[test]
fn more_modules_than_any_kernel_has_are_not_looked_up() {
    let config =
        (0..500_001).fold("modules:\n".to_owned(), |all, number| all + &format!("- m{number}\n"));
    let (code, plan) = plan_in_one_gibibyte(&config, &[]);
    assert_eq!((code, &plan["findings"][0]["code"]), (Some(1), &"plan-too-large".into()));
}

#[test]
fn addresses_that_aliases_repeat_count_towards_what_is_looked_up() {
    let addresses = Vec::from_iter((0..1000).map(|own| format!("'fd00::{own:x}/64'"))).join(", ");
    let config = (0..501).fold(format!("x-a: &a [{addresses}]\ninterfaces:\n"), |all, number| {
        all + &format!("  n{number}: {{addresses: *a}}\n")
    });
    let (code, plan) = plan_in_one_gibibyte(&config, &[]);
    assert_eq!((code, &plan["findings"][0]["code"]), (Some(1), &"plan-too-large".into()));
}
