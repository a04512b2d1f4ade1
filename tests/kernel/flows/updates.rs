//! Changing the tc rules of a flow that is in force.

use std::time::Duration;

use super::frames::{Frame, Wire};
use super::{filters, guard, matcher, port_rule};
use crate::faults::survives_every_fault;
use crate::guest::Guest;

const DROP: &str = "action: drop";
const PASS: &str = "action: pass";

#[test]
fn no_packet_of_a_stream_changes_its_verdict_during_an_update() {
    let guest = Guest::fresh();
    let wire = Wire::new(&guest);
    // These rules match nothing. They make each stage last for many packets.
    let idle = |mask: u32, first: u32| -> String {
        (first..first + 30).map(|port| port_rule(format!("{}/{mask}", port * 16), PASS)).collect()
    };
    let one = |name, table, priority, port: u32, mask: u32, action, first| {
        matcher(
            name,
            table,
            priority,
            &(port_rule(format!("{port}/{mask}"), action) + &idle(mask, first)),
        )
    };
    // In all of them, port 16 passes and port 20 is dropped.
    let configs = [
        one("a", 0, 1, 16, 0xffff, PASS, 100) + &one("b", 0, 2, 16, 0xfff8, DROP, 200),
        // Other masks at the same priorities.
        one("a", 0, 1, 16, 0xfffe, PASS, 100) + &one("b", 0, 2, 16, 0xfff0, DROP, 200),
        // Other priorities.
        one("a", 0, 2, 16, 0xfffe, PASS, 100) + &one("b", 0, 3, 16, 0xfff0, DROP, 200),
        // Table 1 would drop 16 and pass 20, and then the reverse, while table 0 sends it the other.
        one("a", 0, 1, 20, 0xffff, "goto: 1", 100) + &one("b", 1, 1, 16, 0xfff0, DROP, 200),
        one("a", 0, 1, 16, 0xffff, "goto: 1", 300)
            + &one("c", 0, 2, 20, 0xffff, DROP, 500)
            + &one("b", 1, 1, 16, 0xfff0, PASS, 400),
        one("a", 0, 1, 20, 0xffff, "goto: 1", 100) + &one("b", 1, 1, 16, 0xfff0, DROP, 200),
    ];
    guest.apply(&guard("interface: vb", &configs[0])).exits(0);

    for matchers in &configs[1..] {
        let config = guest.config(&guard("interface: vb", matchers));
        let mut apply = guest.spawn(&format!("exec nice rdmactl apply -f {}", config.display()));
        let mut rounds = 0;
        while apply.is_running() {
            assert_eq!(wire.passes(&[16, 20].map(Frame::udp_to)), [true, false], "{matchers:.200}");
            rounds += 1;
            std::thread::sleep(Duration::from_millis(2));
        }
        apply.wait().exits(0);
        assert!(rounds > 0);
    }
    let chains = guest.sh("tc -j chain show dev vb ingress | jq -c 'map(.chain) | sort'");
    assert_eq!(chains, "[0,1]");
}

#[test]
fn changing_one_rule_of_a_thousand_touches_one() {
    let guest = Guest::fresh();
    guest.veth_pair();
    let config = |passed| {
        let rule = |port| port_rule(port, if port == passed { PASS } else { DROP });
        guard("interface: vb", &matcher("ports", 0, 1, &(1..=1100).map(rule).collect::<String>()))
    };
    // The kernel numbers each action as it makes it.
    let actions = || guest.sh("tc filter show dev vb ingress | grep -o 'index [0-9]*'");
    guest.apply(&config(0)).exits(0);
    let before = actions();

    guest.apply(&config(1050)).exits(0);

    let after = actions();
    assert_eq!(after.lines().count(), 1100);
    assert_eq!(before.lines().zip(after.lines()).filter(|(old, new)| old != new).count(), 1);
}

#[test]
fn a_rule_that_was_deleted_or_edited_is_drift_and_is_put_back() {
    let guest = Guest::fresh();
    let wire = Wire::new(&guest);
    let rules: String = (1..=4)
        .map(|last| format!("{{match: {{src-mac: 02:00:00:00:01:0{last}}}, {DROP}}},"))
        .collect();
    let config = guard("interface: vb", &matcher("senders", 0, 1, &rules));
    let frames =
        [1, 2, 3, 4].map(|last| Frame { source_mac: [2, 0, 0, 0, 1, last], ..Frame::udp_to(9) });
    guest.apply(&config).exits(0);
    let installed = filters(&guest, "vb ingress");
    let filter = |place: usize| {
        format!("dev vb ingress pref 1 handle {} flower", installed[place]["options"]["handle"])
    };

    let action = &installed[2]["options"]["actions"][0]["index"];
    guest.sh(&format!(
        "tc filter delete {}
         tc filter replace {} src_mac 02:00:00:00:01:02 action pass
         tc actions replace action pass index {action}",
        filter(0),
        filter(1)
    ));
    assert_eq!(wire.passes(&frames), [true, true, true, false]);
    let plan = guest.check_with(&config, &["--format", "text"]).exits(2).stdout;
    assert!(plan.contains("1 added, 2 changed, 1 untouched"), "{plan}");
    assert!(plan.contains("~ senders {src-mac: 02:00:00:00:01:03}: pass → drop"), "{plan}");
    guest.apply(&config).exits(0);
    assert_eq!(wire.passes(&frames), [false; 4]);

    // No rule can express this action, so no rollback could restore it.
    guest.sh(&format!("tc filter replace {} src_mac 02:00:00:00:01:04 action continue", filter(3)));
    guest.apply(&config).exits(1);
    guest.apply_with(&config, &["--allow-disruption"]).exits(0);
    assert_eq!(wire.passes(&frames), [false; 4]);
}

#[test]
fn flow_operations_survive_every_fault() {
    let guest = Guest::fresh();
    let tables = |port, action| {
        matcher("entry", 0, 1, &port_rule(port, "goto: 1"))
            + &matcher("deep", 1, 1, &port_rule(port, action))
    };
    let before = format!(
        "flows: {{changed: {{interface: va, matchers: {{{}}}}}, pruned: {{interface: eth0, matchers: {{{}}}}}}}",
        tables(1, DROP),
        tables(2, DROP)
    );
    let after = format!(
        "flows: {{changed: {{interface: va, matchers: {{{}}}}}, new: {{interface: vb, matchers: {{{}}}}}}}",
        tables(3, PASS),
        tables(4, DROP)
    );
    let setup = format!(
        "ip link add va type veth peer name vb; rdmactl apply -f {}",
        guest.config(&before).display()
    );
    survives_every_fault(&guest, &setup, &after, &["--prune"]);
}
