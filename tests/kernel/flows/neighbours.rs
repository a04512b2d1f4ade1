//! tc rules beside the filters and qdiscs of others.

use super::{filters, guard, matcher, port_rule};
use crate::guest::Guest;

fn dropping(target: &str) -> String {
    guard(target, &matcher("ports", 0, 1, &port_rule(9, "action: drop")))
}

#[test]
fn foreign_filters_block_their_place_and_survive() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.sh("tc -batch - <<<'qdisc add dev vb root handle 1: pfifo
              qdisc add dev vb clsact
              filter add dev vb ingress pref 5 protocol ip flower ip_proto tcp action drop
              filter add dev vb ingress pref 6 protocol all flower action pass cookie 0123
              filter add dev vb ingress chain 2 pref 9 protocol ip u32 match u8 0 0 action pass'");
    let dump = || guest.sh("tc qdisc show dev vb; tc filter show dev vb ingress");
    let before = dump();

    let taken = matcher("a", 0, 5, "") + &matcher("b", 0, 6, "") + &matcher("c", 2, 1, "");
    assert_eq!(
        guest.apply(&guard("interface: vb", &taken)).exits(1).findings("flow-collision").len(),
        3
    );

    guest.sh("ip link property add dev vb altname a-long-alternative-name");
    guest.apply(&dropping("interface: a-long-alternative-name")).exits(0);
    assert_ne!(dump(), before);
    assert_eq!(guest.check("flows: {}\nversion: 1").exits(0).findings("undeclared").len(), 1);
    guest.apply_with("flows: {}\nversion: 1", &["--prune"]).exits(0);
    assert_eq!(dump(), before);
}

#[test]
fn an_ingress_qdisc_takes_rx_rules_and_never_a_tx_rule() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.sh("tc qdisc add dev vb ingress; tc qdisc add dev va ingress_block 4 clsact");

    for target in ["interface: vb, direction: tx", "interface: va"] {
        assert_eq!(guest.apply(&dropping(target)).exits(1).findings("flow-qdisc").len(), 1);
    }
    assert_eq!(filters(&guest, "vb ingress").len(), 0);

    guest.apply(&dropping("interface: vb")).exits(0);
    assert_eq!(filters(&guest, "vb ingress").len(), 1);
    guest.apply("flows: {guard: {state: absent}}").exits(0);
    assert_eq!(filters(&guest, "vb ingress").len(), 0);
    assert!(guest.sh("tc qdisc show dev vb").contains("qdisc ingress"));
}

#[test]
fn planning_loads_no_module_and_knows_that_offload_would_fail() {
    let guest = Guest::fresh();
    guest.veth_pair();
    let modules = guest.sh("cut -d' ' -f1 /proc/modules");
    assert!(!modules.contains("cls_flower"));

    let refused = guest.plan(&dropping("interface: vb, offload: required")).exits(1);
    assert_eq!(refused.findings("flow-offload").len(), 1);
    assert_eq!(guest.sh("cut -d' ' -f1 /proc/modules"), modules);

    // The devices under a bond would run its rules, so only trying shows that none does.
    guest.sh("ip link add team type bond");
    let failed = guest.apply(&dropping("interface: team, offload: required")).exits(1);
    let hint = &failed.findings("action-failed")[0]["hint"];
    assert!(hint.as_str().unwrap().contains("`offload: auto`"), "{failed}");
    assert_eq!(guest.sh("tc qdisc show dev team ingress"), "");
}

#[test]
fn a_label_gives_the_rules_to_each_of_its_interfaces_until_reverted() {
    let guest = Guest::fresh();
    guest.veth_pair();
    let flows = dropping("interface: {ref: pair}");

    guest.apply(&format!("interfaces: {{pair: {{match: {{kind: veth}}}}}}\n{flows}")).exits(0);
    assert_eq!(["va ingress", "vb ingress"].map(|hook| filters(&guest, hook).len()), [1, 1]);

    guest.rdmactl(&["revert"]).exits(0);
    assert!(!guest.sh("tc qdisc show").contains("clsact"));
}
