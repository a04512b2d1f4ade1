//! What the previous release wrote still works. `scripts/fixtures/previous-release` builds it.

use std::path::Path;

use crate::guest::{Guest, Run};
use crate::soft_roce::{bound, outline, said};

const HOST: &str = "modprobe -a rdma_rxe rdma_ucm
    ip -batch - <<<'link add out up type dummy
    address add 198.51.100.1/24 dev out
    address add 2001:db8:2::1/64 dev out nodad
    route add 203.0.113.0/24 via 198.51.100.254
    route add 2001:db8:3::/64 via 2001:db8:2::2
    link set eth1 up'
    rdma link add theirs type rxe netdev eth1";

/// Something of each kind of step. The routes of `out` go with it, and come back in the undo.
const CONFIG: &str = "
interfaces:
  eth0: {mtu: 4200, state: up, addresses: 192.0.2.1/24, sysctl: {ipv4: {arp_ignore: 2}}}
  eth2: {coalesce: {rx-usecs: 20}}
  out: {state: down}
devices:
  rxe0: {type: rxe, netdev: eth0}
  theirs: {roce: {tos: 96}, adaptive-moderation: true}
flows:
  guard:
    interface: eth0
    matchers: {all: {priority: 1, rules: [{match: {ip-version: 4, protocol: udp}, action: drop}]}}
system: {memlock: unlimited, sysctl: {net.ipv4.neigh.default.gc_thresh3: 8192}}";

const ALLOW: &str = "--allow-disruption";
const LIMITS: &str = "/etc/security/limits.d/90-rdmactl.conf";

fn prepared() -> Guest {
    let guest = Guest::fresh();
    guest.sh(HOST);
    guest
}

fn previous_with_fault(guest: &Guest, fault: &str, arguments: &str, config: &str) -> Run {
    let (binary, file) = (guest.fixture("previous-release").join("rdmactl"), guest.config(config));
    guest.try_sh(&format!(
        "RDMACTL_FAULT={fault} exec '{}' {arguments} -f {}",
        binary.display(),
        file.display()
    ))
}

#[track_caller]
fn previous(guest: &Guest, arguments: &str, config: &str) -> Run {
    previous_with_fault(guest, "", arguments, config).exits(0)
}

#[track_caller]
fn assert_applied(guest: &Guest) {
    assert_eq!(bound(guest), "rxe0:eth0 theirs:eth1");
    assert!(guest.mtu("eth0") == 4200 && !guest.is_up("out") && Path::new(LIMITS).exists());
    assert!(guest.sh("ethtool -c eth2").replace('\t', " ").contains("rx-usecs: 20\n"));
    assert!(guest.sh("tc filter show dev eth0 ingress").contains("ip_proto udp"));
    guest.check(CONFIG).exits(0);
}

#[test]
fn prunes_the_devices_flows_and_drop_ins_that_it_recorded() {
    let guest = prepared();
    previous(&guest, "apply --allow-disruption", CONFIG);
    assert_applied(&guest);
    guest.apply_with("owner: other", &["--prune"]).exits(0);
    assert_applied(&guest);

    guest.apply_with("owner: default", &["--prune"]).exits(0);

    assert_eq!(bound(&guest), "theirs:eth1");
    assert!(!guest.sh("tc qdisc show").contains("clsact") && !Path::new(LIMITS).exists());
}

#[test]
fn lists_and_reverts_its_history() {
    let guest = prepared();
    let before = guest.dump();
    previous(&guest, "apply --allow-disruption", CONFIG);
    let first = guest.dump();
    previous(
        &guest,
        "apply",
        "interfaces: {eth0: {mtu: 9000}}\ndevices: {theirs: {roce: {tos: 8}}}",
    );
    guest.apply("interfaces: {eth1: {mtu: 2000}}").exits(0);
    let outcomes =
        || guest.sh("rdmactl history --format json | jq -r '.applies[].outcome' | xargs");
    assert_eq!(outcomes(), "applied applied applied");

    guest.revert().exits(0);
    guest.revert().exits(0);
    guest.assert_host(&first, "after reverting the later applies");
    guest.revert_with(&[ALLOW]).exits(0);
    guest.assert_host(&before, "after reverting the first");
    assert_eq!(outcomes(), "reverted reverted reverted");
}

#[test]
fn plans_from_its_snapshots_as_it_did() {
    let guest = prepared();
    let snapshot = |path: &str| guest.write(path, &previous(&guest, "snapshot", CONFIG).stdout);
    snapshot("/tmp/before.json");
    let theirs = previous(&guest, "plan --format json --from /tmp/before.json", CONFIG);
    previous(&guest, "apply --allow-disruption", CONFIG);
    snapshot("/tmp/after.json");

    let ours = guest.plan_with(CONFIG, &["--from", "/tmp/before.json"]).exits(0);

    let changes = |plan: &Run| {
        let mut changes = Vec::new();
        for action in plan.actions() {
            let of_action = action["changes"].as_array().unwrap().iter();
            changes.extend(of_action.map(|change| format!("{} {change}", action["resource"])));
        }
        changes.sort();
        changes
    };
    assert_eq!(changes(&ours), changes(&theirs));
    let fields = changes(&ours).concat();
    assert!(fields.contains("rx-usecs") && fields.contains("tos"), "{fields}");
    guest.check_with(CONFIG, &["--from", "/tmp/after.json"]).exits(0);
}

#[test]
fn applies_its_saved_plan_unless_the_host_has_changed() {
    let guest = prepared();
    previous(&guest, "plan --out /tmp/host.plan", CONFIG);
    let apply = || guest.rdmactl(&["apply", "--plan", "/tmp/host.plan", ALLOW, "--format", "json"]);
    guest.sh("ethtool -C eth2 rx-usecs 50");
    said(&apply().exits(1), "stale-plan");
    guest.sh("ethtool -C eth2 rx-usecs 3");
    apply().exits(0);
    assert_applied(&guest);
}

#[test]
fn keeps_its_persisted_config_in_force_and_prunes_it() {
    let guest = prepared();
    previous(&guest, "apply --allow-disruption", &format!("persist: true{CONFIG}"));
    guest.sh("rdma link delete rxe0; ip link set eth0 mtu 1500; ethtool -C eth2 rx-usecs 50");
    let drift = outline(&guest.rdmactl(&["check", "--format", "json"]).exits(2));
    assert!(drift.contains(&"create device/rxe0".into()), "{drift:?}");

    let watch = guest.spawn("exec rdmactl watch --persisted");
    guest.wait_until("watch has repaired it", || {
        guest.devices().len() == 2 && !Path::new("/var/lib/rdmactl/journal.jsonl").exists()
    });
    drop(watch);
    assert_applied(&guest);

    guest.apply_with("owner: default", &["--prune"]).exits(0);
    assert_eq!(
        guest.sh(
            "find /etc/rdmactl /etc/systemd/system -name '*rdmactl?*' -o -name '*.yaml' || true"
        ),
        ""
    );
}

#[test]
fn rolls_back_the_journal_that_it_left_when_killed() {
    let guest = prepared();
    let before = guest.dump();
    let steps = previous(&guest, "plan --format json", CONFIG).actions().len();
    let (apply, revert) =
        (|| guest.apply_with("owner: idle", &[ALLOW]), || guest.revert_with(&[ALLOW]));
    let ways: [(usize, &dyn Fn() -> Run); 3] =
        [(steps, &apply), (steps, &revert), (steps / 2, &apply)];
    for (step, recover) in ways {
        previous_with_fault(&guest, &format!("kill:{step}"), "apply --allow-disruption", CONFIG)
            .exits(137);
        assert!(guest.read("/var/lib/rdmactl/journal.jsonl").starts_with("{\"format\":1,"));
        assert!(guest.dump() != before);
        let recovered = recover().exits(0);
        guest.assert_host(&before, format_args!("after a kill at step {step}: {recovered}"));
    }
}
