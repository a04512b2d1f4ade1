//! mlx5 ignores the priority of a multicast rule in table 0.

use super::*;

const MULTICAST: [&str; 4] = [
    "dst-mac: '01:00:5e:00:00:01'",
    "dst-mac: 'ff:ff:ff:ff:ff:ff'",
    "dst-mac: '01:00:00:00:00:00/01:00:00:00:00:00'",
    "dst-ip: 224.0.0.0/3",
];

/// Validates a flow that drops what matches in this table, which table 0 leads to.
fn dropping(direction: &str, table: u16, matching: &str) -> Run {
    let mut yaml = format!(
        "flows:
  guard:
    backend: mlx5-dr
    device: mlx5_0
    direction: {direction}
    matchers:
      group: {{table: {table}, priority: 1, rules: [{{match: {{{matching}}}, action: drop}}]}}
"
    );
    if table > 0 {
        yaml += &format!("      root: {{priority: 1, rules: [{{match: {{}}, goto: {table}}}]}}\n");
    }
    validate(yaml)
}

#[test]
fn refuses_a_multicast_rule_in_table_0() {
    for direction in ["rx", "tx"] {
        for matching in MULTICAST {
            let run = dropping(direction, 0, matching).exits(65);
            assert_mentions(&run.stderr, "in table 0, mlx5 ignores the priority");
        }
    }
}

#[test]
fn takes_it_in_a_higher_table_and_in_the_embedded_switch() {
    for matching in MULTICAST {
        dropping("rx", 1, matching).exits(0);
        dropping("fdb", 0, matching).exits(0);
    }
}

#[test]
fn takes_what_the_kernel_does_not_count_as_multicast() {
    for matching in [
        "dst-ip: 224.0.0.0/4",
        "dst-ip: 239.1.2.3",
        "src-ip: 224.0.0.0/3",
        "dst-mac: '02:00:00:00:00:01'",
    ] {
        dropping("rx", 0, matching).exits(0);
    }
}
