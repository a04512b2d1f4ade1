//! `offload: auto` on an interface that takes filters into hardware, but for those with SCTP ports.

use super::{observed, with_adapters};
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::said;

const UDP: &str = "vlan-id: 7, ip-version: 4, protocol: udp, dst-port: 9";
const SCTP: &str = "vlan-id: 7, ip-version: 4, protocol: sctp, dst-port: 9";
const UNTAGGED: &str = "ip-version: 4, protocol: udp, dst-port: 9";

/// Passes what `first` matches, and drops the rest.
fn flow(offload: &str, first: &str) -> String {
    format!(
        "flows: {{guard: {{interface: eth3, offload: {offload}, matchers: {{
           all: {{priority: 1, rules: [{{match: {{dst-mac: '02:00:00:00:00:01'}}, action: pass}}]}},
           some: {{priority: 2, rules: [{{match: {{{first}}}, action: pass}}]}},
           rest: {{priority: 3, rules: [{{match: {{}}, action: drop}}]}}}}}}}}"
    )
}

/// For each filter, whether tc says that it is in hardware.
fn in_hardware(guest: &Guest) -> Vec<bool> {
    crate::flows::filters(guest, "eth3 ingress")
        .iter()
        .map(|own| own["options"]["in_hw"] == true)
        .collect()
}

#[test]
fn a_flow_goes_to_hardware_whole_and_only_if_it_means_the_same_there() {
    let guest = with_adapters();
    for (first, offloaded) in [(UDP, true), (SCTP, false), (UDP, true), (UNTAGGED, false)] {
        let config = flow("auto", first);
        guest.apply(&config).exits(0);
        assert_eq!(in_hardware(&guest), [offloaded; 3], "{first}");
        assert!(guest.check(&config).exits(0).actions().is_empty());
    }
    assert!(!observed(&guest, "rdmactl export").contains(" offload:"));
    guest.apply(&flow("never", UDP)).exits(0);
    assert_eq!(in_hardware(&guest), [false; 3]);
    assert!(observed(&guest, "rdmactl export").contains("offload: never"));
    guest.apply(&flow("auto", UDP)).exits(0);
    assert_eq!(in_hardware(&guest), [true; 3]);
}

#[test]
fn a_flow_leaves_hardware_when_a_filter_in_the_kernel_comes_before_it() {
    let guest = with_adapters();
    let config = "flows: {guard: {interface: eth3, matchers: {rest: {priority: 2, rules: [{match: {}, action: drop}]}}}}";
    guest.apply(config).exits(0);
    assert_eq!(in_hardware(&guest), [true]);

    guest.sh("tc filter add dev eth3 ingress pref 1 flower skip_hw action pass");
    guest.check(config).exits(2);
    guest.apply(config).exits(0);
    assert_eq!(in_hardware(&guest), [false; 2]);
}

#[test]
fn a_flow_is_in_hardware_only_while_the_flows_before_it_are() {
    let guest = with_adapters();
    for (first, offloaded) in [(UDP, true), (SCTP, false)] {
        let config = format!(
            "flows:
               a: {{interface: eth3, matchers: {{rest: {{priority: 2, rules: [{{match: {{}}, action: drop}}]}}}}}}
               b: {{interface: eth3, matchers: {{some: {{priority: 1, rules: [{{match: {{{first}}}, action: pass}}]}}}}}}"
        );
        guest.apply(&config).exits(0);
        assert_eq!(in_hardware(&guest), [offloaded; 2], "{first}");
        guest.check(&config).exits(0);
    }
}

#[test]
fn an_undeclared_flow_in_hardware_that_would_win_is_named() {
    let guest = with_adapters();
    let config = |name: &str, priority: u16, fields: &str| {
        format!(
            "flows: {{{name}: {{interface: eth3, matchers: {{m: {{priority: {priority}, rules: [{{match: {{{fields}}}, action: drop}}]}}}}}}}}"
        )
    };
    guest.apply(&config("later", 5, "")).exits(0);
    said(&guest.apply(&config("earlier", 1, UNTAGGED)).exits(0), "flow-overtaken");
    assert_eq!(in_hardware(&guest), [false, true]);
}

#[test]
fn what_the_previous_release_left_half_in_hardware_is_drift() {
    let guest = with_adapters();
    let config = flow("auto", SCTP);
    let previous = guest.fixture("previous-release").join("rdmactl");
    guest.sh(&format!("{} apply -f {}", previous.display(), guest.config(&config).display()));
    assert_eq!(in_hardware(&guest), [true, false, true]);

    guest.check(&config).exits(2);
    guest.apply(&config).exits(0);
    assert_eq!(in_hardware(&guest), [false; 3]);
}

#[test]
fn required_warns_of_tagged_frames() {
    let guest = with_adapters();
    said(&guest.apply(&flow("required", UNTAGGED)).exits(0), "flow-tagged-frames");
    assert!(guest.plan(&flow("required", UDP)).exits(0).findings("flow-tagged-frames").is_empty());
}

#[test]
fn taking_a_flow_out_of_hardware_survives_every_fault() {
    let guest = with_adapters();
    guest.apply(&flow("auto", UDP)).exits(0);
    survives_every_fault(&guest, "", &flow("auto", SCTP), &[]);
}
