use super::*;
use crate::resources::flows::spec::example;

const TC: &str = "interface: [eth0]";
const RX: &str = "backend: mlx5-dr, device: mlx5_0";
const TX: &str = "backend: mlx5-dr, device: mlx5_0, direction: tx";
const FDB: &str = "backend: mlx5-dr, device: mlx5_0, direction: fdb";

fn findings(target: &str, matchers: &str) -> Vec<Finding> {
    validate(&example(&format!("f: {{{target}, matchers: {{{matchers}}}}}")))
}

/// Each finding's code and keys.
fn places(target: &str, matchers: &str) -> Vec<String> {
    let place =
        |finding: Finding| format!("{} {}", finding.code, crate::model::text::list(finding.keys));
    let places = findings(target, matchers).into_iter().map(place);
    places.map(|place| place.replace("flows.f.matchers.", "")).collect()
}

#[test]
fn refuses_a_rule_that_its_backend_cannot_run() {
    let unsupported = "flow-unsupported";
    #[rustfmt::skip]
    let cases = [
        (TC, "{dst-port: 1}, action: drop", "flow-prerequisite", ".match.dst-port"),
        (TC, "{protocol: udp, dst-port: 1}, action: drop", "flow-prerequisite", ".match.protocol"),
        (TC, "{ethertype: arp, dscp: 1}, action: drop", "flow-prerequisite", ".match.dscp"),
        (TC, "{ethertype: 0x8100}, action: drop", "flow-prerequisite", ".match.ethertype"),
        (TC, "{src-ip: '::1', protocol: udp, tcp-flags: syn}, action: drop", "flow-prerequisite", ".match.tcp-flags"),
        (RX, "{ip-version: 4, inner: {ttl: 1}}, action: drop", "flow-prerequisite", ".match.inner.ttl"),
        (TC, "{vlan-id: 0/8}, action: drop", unsupported, ".match.vlan-id"),
        (TC, "{bth-opcode: 1}, action: drop", unsupported, ".match.bth-opcode"),
        (TC, "{inner: {vlan-id: 1}}, action: drop", unsupported, ".match.inner.vlan-id"),
        (TC, "{raw: {criteria: misc3, mask: ff, value: 01}}, action: drop", unsupported, ".match.raw"),
        (TC, "{}, tag: 1", unsupported, ".tag"),
        (TC, "{}, vport: 1", unsupported, ".vport"),
        (TC, "{}", "flow-action", ""),
        (TC, "{}, action: drop, goto: 2", "flow-action", ""),
        (TC, "{}, goto: 1", "flow-goto", ".goto"),
        (TC, "{}, goto: 2", "flow-goto", ".goto"),
        (RX, "{ip-version: 4, protocol: sctp, src-port: 1}, action: drop", unsupported, ".match.src-port"),
        (RX, "{src-mac: '2:0:0:0:0:1', raw: {criteria: 1, mask: ff, value: 00}}, action: drop", unsupported, ".match.raw"),
        (RX, "{}, tag: 16777216", unsupported, ".tag"),
        (RX, "{}, tag: 1, action: drop", unsupported, ".tag"),
        (RX, "{}, vport: 1", unsupported, ".vport"),
        (TX, "{}, tag: 1", unsupported, ".tag"),
        (TX, "{source-vport: 1}, action: drop", unsupported, ".match.source-vport"),
        (FDB, "{source-vport: 0/1}, action: drop", unsupported, ".match.source-vport"),
    ];
    for (target, rule, code, key) in cases {
        let matcher = format!("a: {{table: 1, priority: 1, rules: [{{match: {rule}}}]}}");
        assert_eq!(places(target, &matcher), [format!("{code} a.rules.0{key}")], "{rule}");
    }
}

#[test]
fn knows_the_limits_of_the_root_table() {
    let root = |priority, action| {
        format!(
            "a: {{priority: {priority}, rules: [{{match: {{}}, {action}}}]}}, b: {{table: 1, priority: 1}}"
        )
    };
    assert!(places(RX, &root(15, "action: drop")).is_empty());
    assert!(places(TX, &root(15, "goto: 1")).is_empty());
    assert!(places(TC, &root(65535, "goto: 1")).is_empty());
    assert_eq!(places(RX, &root(16, "action: drop")), ["flow-priority a.priority"]);
    assert_eq!(places(RX, &root(15, "goto: 1")), ["flow-priority a.priority"]);
    assert_eq!(places(RX, "a: {table: 1, priority: 65535}"), ["flow-priority a.priority"]);
    assert_eq!(places(FDB, &root(1, "vport: 1")), ["flow-unsupported a.rules.0.vport"]);
}

#[test]
fn refuses_a_flow_without_its_target_or_with_the_other_backends() {
    assert_eq!(places("backend: tc", ""), ["flow-incomplete flows.f"]);
    assert_eq!(places("device: mlx5_0", ""), ["flow-unsupported flows.f.device"]);
    assert_eq!(
        places(&format!("{TC}, direction: fdb"), ""),
        ["flow-unsupported flows.f.direction"]
    );
    assert_eq!(places(&format!("{RX}, offload: auto"), ""), ["flow-unsupported flows.f.offload"]);
    assert!(places("state: absent", "").is_empty());
}

#[test]
fn names_both_sides_of_a_disagreement() {
    let rules = |first, second| {
        format!(
            "a: {{priority: 1, rules: [{{match: {{{first}}}, action: drop}}, \
             {{match: {{{second}}}, action: pass}}]}}"
        )
    };
    assert_eq!(
        places(TC, &rules("src-ip: 10.0.0.0/8", "src-ip: 11.0.0.0/16")),
        ["flow-mask-differs a.rules.1, a.rules.0"]
    );
    assert_eq!(
        places(TC, &rules("ip-version: 4", "ethertype: 0x800")),
        ["flow-duplicate-rule a.rules.1, a.rules.0"]
    );
    assert!(places(TC, &rules("ip-version: 4", "ethertype: arp")).is_empty());
    assert_eq!(
        places(TC, "a: {priority: 1}, b: {priority: 1}, c: {priority: 0}, d: {}"),
        ["flow-priority b.priority, a.priority", "flow-priority c.priority", "flow-incomplete d"]
    );
}

#[test]
fn warns_only_of_rules_that_an_earlier_one_covers_whole() {
    let matchers = |network: u16| {
        format!(
            "network: {{priority: {network}, rules: [{{match: {{src-ip: 10.0.0.0/8}}, action: drop}}]}},
             hosts: {{priority: 2, rules: [
                {{match: {{src-ip: 11.0.0.1, ttl: 1}}, action: pass}},
                {{match: {{src-ip: 10.0.0.1, ttl: 1}}, action: pass}},
                {{match: {{src-ip: 10.0.0.2, ttl: 1}}, action: pass}}]}}"
        )
    };
    assert_eq!(places(TC, &matchers(1)), ["flow-shadowed hosts.rules.1, network.rules.0"]);
    assert!(findings(TC, &matchers(1))[0].message.contains("1 more rule of hosts"));
    assert!(places(TC, &matchers(3)).is_empty());
}

#[test]
fn follows_jumps_from_table_to_table() {
    let chain = |tables: std::ops::Range<u16>| {
        let last = format!("last: {{table: {}, priority: 1}}", tables.end);
        let jump = |table| {
            let next = table + 1;
            format!(
                "t{table}: {{table: {table}, priority: 1, rules: [{{match: {{}}, goto: {next}}}]}},"
            )
        };
        tables.map(jump).collect::<String>() + &last
    };
    assert!(places(TC, &chain(0..16)).is_empty());
    assert_eq!(places(TC, &chain(0..17)), ["flow-too-large flows.f"]);
    assert_eq!(places(TC, &chain(1..2)), ["flow-unreachable t1.table"]);
}
