//! Modules, interfaces and software devices.

mod devices;
mod interfaces;
mod modules;
mod namespaces;
mod observing;
mod siw;

pub use observing::AS_TESTER;

pub const RXE0: &str = "devices: {rxe0: {type: rxe, netdev: eth0, mtu: 4096}}";

/// Each action as `create device/rxe0`.
pub fn outline(run: &crate::guest::Run) -> Vec<String> {
    let word = |action: &serde_json::Value, key: &str| action[key].as_str().unwrap().to_owned();
    run.actions()
        .iter()
        .map(|action| word(action, "operation") + " " + &word(action, "resource"))
        .collect()
}

/// The message and hint of the one finding with this code.
#[track_caller]
pub fn said(run: &crate::guest::Run, code: &str) -> String {
    let findings = run.findings(code);
    assert_eq!(findings.len(), 1, "wanted one {code} from {run}");
    format!(
        "{} {}",
        findings[0]["message"].as_str().unwrap(),
        findings[0]["hint"].as_str().unwrap_or_default()
    )
}

pub fn bound(guest: &crate::guest::Guest) -> String {
    guest
        .devices()
        .iter()
        .map(|(name, netdev)| format!("{name}:{netdev}"))
        .collect::<Vec<_>>()
        .join(" ")
}
