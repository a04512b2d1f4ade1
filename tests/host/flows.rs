//! Flows as a user writes them, and what is said of them without a kernel.

use crate::support::{plan, rdmactl_with_input, transcript, tree, validate};

fn with_rules(rules: &[&str]) -> String {
    let heading = "flows:\n  guard:\n    interface: eth0\n    matchers:\n      first:\n        priority: 1\n        rules:\n";
    rules.iter().fold(heading.to_owned(), |config, rule| format!("{config}          - {rule}\n"))
}

#[test]
fn reads_rules_as_people_type_them() {
    validate(with_rules(&[
        "{Match: {SRC_MAC: 12:34:56:12:34:56, IP-Version: IPv6, protocol: UDP, dst_port: '010'}, action: DROP}",
        "{match: {src-mac: 12-34-56-12-34-57, ethertype: 0x800, protocol: 6, dst-port: 0x10}, action: pass}",
    ]))
    .exits(0);
}

#[test]
fn points_at_each_value_that_is_wrong() {
    let run = validate(with_rules(&[
        "{match: {src-ip: 192.0.2.1/24}, action: drop}",
        "{match: {vlan-id: 4096}, action: drop}",
        "{match: {src-ip: 192.0.2.1, ip-version: 6}, action: drop}",
        "{match: {raw: {criteria: 2, mask: ff, value: 00}}, action: drop}",
        "{match: {dst-prot: 1}, action: drop}",
    ]));
    insta::assert_snapshot!(transcript(&run));
}

#[test]
fn points_at_both_rules_whose_masks_differ() {
    let run = validate(with_rules(&[
        "{match: {src-ip: 192.0.2.0/24}, action: drop}",
        "{match: {src-ip: 10.0.0.0/8}, action: drop}",
        "{match: {src-ip: 198.51.100.0/24, dst-port: 4791}, action: drop}",
    ]));
    insta::assert_snapshot!(transcript(&run));
}

#[test]
fn a_rule_never_matches_everything_by_omission() {
    for rule in ["{action: drop}", "{match: , action: drop}", "{match: {src-ip: }, action: drop}"] {
        validate(with_rules(&[rule])).exits(65);
    }
    validate(with_rules(&["{match: {}, action: drop}"])).exits(0);
}

#[test]
fn a_shadowed_rule_is_only_a_warning() {
    let config = with_rules(&["{match: {ip-version: 4}, action: drop}"])
        + "      second: {priority: 2, rules: {match: {dst-ip: 192.0.2.1}, action: pass}}\n";
    let run = rdmactl_with_input(&["validate", "-f", "-"], config).exits(0);
    assert!(transcript(&run).contains("warning[flow-shadowed]"), "{run}");
}

#[test]
fn a_captured_tree_cannot_tell_the_filters() {
    let run = plan(&tree("soft-roce"), &with_rules(&["{match: {}, action: drop}"])).exits(1);
    assert_eq!(run.findings("unobservable")[0]["resource"], "flow/guard");
}
