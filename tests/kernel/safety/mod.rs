//! What keeps `apply` from harming a host that has jobs on it.

mod confirmation;
mod cutoffs;
mod damage;
mod identity;
mod irreversible;
mod journal;
mod link_local;
mod ownership;
mod paths;
mod restoration;
mod saved_plans;
mod side_effects;
mod terminal;
mod undo;
mod users;

use nix::sys::signal::Signal;

use crate::guest::{Background, Guest, Run};

pub use cutoffs::refused_as_disruptive;

const ALLOW: &str = "--allow-disruption";

/// Three steps, none of which needs a module.
const MTUS: &str = "interfaces: {eth0: {mtu: 2000}, eth1: {mtu: 2100}, eth2: {mtu: 2200}}";
const BEFORE: [u64; 3] = [1500; 3];
const AFTER: [u64; 3] = [2000, 2100, 2200];

fn mtus(guest: &Guest) -> [u64; 3] {
    let links = guest.try_sh("ip -json link").exits(0).json();
    let mtu = |name| {
        links.as_array().unwrap().iter().find(|link| link["ifname"] == name).unwrap()["mtu"]
            .as_u64()
            .unwrap()
    };
    ["eth0", "eth1", "eth2"].map(mtu)
}

fn apply_command(guest: &Guest, config: &str, fault: &str, flags: &str) -> String {
    let config = guest.config(config);
    format!(
        "RDMACTL_FAULT={fault} exec rdmactl apply -f {} --format json {flags}",
        config.display()
    )
}

fn faulty_apply(guest: &Guest, config: &str, fault: &str, flags: &str) -> Run {
    guest.try_sh(&apply_command(guest, config, fault, flags))
}

/// An apply that has stopped itself just before this step.
pub fn paused_apply(guest: &Guest, config: &str, step: usize, flags: &str) -> Background {
    let mut apply = guest.spawn(&apply_command(guest, config, &format!("stop:{step}"), flags));
    guest.wait_until("the apply pauses", || {
        assert!(apply.is_running(), "{}{}", apply.stdout(), apply.stderr());
        guest.read(format!("/proc/{}/status", apply.pid())).contains("T (stopped)")
    });
    apply
}

pub fn resume(apply: Background) -> Run {
    apply.signal(Signal::SIGCONT);
    apply.wait()
}

/// The messages of the findings with this code. There must be one, and each must be a warning.
#[track_caller]
fn warned(run: &Run, code: &str) -> String {
    let findings = run.findings(code);
    let are_warnings = findings.iter().all(|finding| finding["severity"] == "warning");
    assert!(!findings.is_empty() && are_warnings, "wanted the warning {code} from {run}");
    findings.iter().map(|finding| finding["message"].to_string()).collect()
}

fn outcomes(run: &Run) -> Vec<String> {
    run.actions().iter().map(|action| action["outcome"].as_str().unwrap().to_owned()).collect()
}

fn history(guest: &Guest) -> Vec<String> {
    let history = guest.rdmactl(&["history", "--format", "json"]).exits(0).json();
    history["applies"]
        .as_array()
        .unwrap()
        .iter()
        .map(|apply| apply["outcome"].as_str().unwrap().to_owned())
        .collect()
}
