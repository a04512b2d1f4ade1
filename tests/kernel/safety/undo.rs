use nix::sys::signal::Signal;

use super::*;
use crate::faults::survives_every_fault;
use crate::soft_roce::{RXE0, said};

#[test]
fn every_core_operation_survives_every_fault() {
    let setup = "modprobe -a rdma_rxe rdma_ucm ib_umad
        ip -batch - <<<'link set eth0 mtu 9000 up
        link add link eth0 name eth0.100 type vlan id 100
        link add link eth0 name mv0 type macvlan
        link set eth0.100 up
        address add 2001:db8:1::1/64 dev eth0.100 nodad
        link add bond0 type bond
        link set eth1 master bond0
        link set eth1 mtu 1400
        link add out type dummy
        link set out up
        address add 2001:db8:2::1/64 dev out nodad
        address add 198.51.100.1/24 dev out
        route add 203.0.113.0/24 via 198.51.100.254
        route add 2001:db8:3::/64 via 2001:db8:2::2
        link add da type dummy
        link add db type dummy
        address add 2001:db8:4::1/64 dev db nodad'
        rdma link add moving type rxe netdev da
        rdma link add old type rxe netdev eth2";
    let config = "modules: {ib_umad: {state: absent}}
interfaces:
  eth0: {mtu: 1200}
  bond0: {mtu: 3000}
  out: {state: down}
  db: {addresses: 192.0.2.1/24}
devices:
  moving: {type: rxe, netdev: db, mtu: 4096}
  renamed: {match: {netdev: eth2}, name: new}";
    survives_every_fault(&Guest::fresh(), setup, config, &["--allow-disruption"]);
}

#[test]
fn a_rollback_lists_the_modules_that_stay_loaded() {
    let guest = Guest::fresh();
    let failed = faulty_apply(&guest, RXE0, "fail:5", "").exits(1);
    assert_eq!(outcomes(&failed), ["done", "done", "done", "undone", "failed"]);
    assert!(said(&failed, "modules-left-loaded").contains("rdma_rxe"));
    assert!(guest.module_loaded("rdma_rxe") && guest.devices().is_empty() && !guest.is_up("eth0"));
}

#[test]
fn an_undo_carries_on_past_an_error_and_tells_what_is_left() {
    let guest = Guest::fresh();
    let failed = faulty_apply(&guest, MTUS, "fail:3,fail-undo:2", "").exits(3);
    assert_eq!(mtus(&guest), [1500, 2100, 1500]);
    assert!(said(&failed, "changes-left").contains("interface/eth1"));
    assert_eq!(failed.json()["changed"], true);
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(mtus(&guest), BEFORE);
}

#[test]
fn no_rollback_stops_where_it_failed() {
    let guest = Guest::fresh();
    let failed = faulty_apply(&guest, MTUS, "fail-before:2", "--no-rollback").exits(3);
    assert_eq!(outcomes(&failed), ["done", "failed", "skipped"]);
    assert_eq!(mtus(&guest), [2000, 1500, 1500]);
    guest.apply(MTUS).exits(0);
    assert_eq!(mtus(&guest), AFTER);
}

#[test]
fn sigint_and_sigterm_finish_the_step_and_roll_back() {
    let guest = Guest::fresh();
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let apply = paused_apply(&guest, MTUS, 2, "");
        apply.signal(signal);
        let stopped = resume(apply).exits(1);
        assert_eq!(outcomes(&stopped), ["undone", "undone", "skipped"]);
        assert!(said(&stopped, "signalled").contains(signal.as_str()));
        assert_eq!(mtus(&guest), BEFORE);
    }
}

#[test]
fn a_change_that_someone_undoes_meanwhile_fails_the_apply() {
    let guest = Guest::fresh();
    let apply = paused_apply(&guest, MTUS, 3, "");
    guest.sh("ip link set eth0 mtu 1500");
    assert!(said(&resume(apply).exits(1), "not-converged").contains("has mtu 1500, not"));
    assert_eq!(mtus(&guest), BEFORE);
}

#[test]
fn revert_walks_back_and_refuses_a_host_that_has_moved() {
    let guest = Guest::fresh();
    let revert = || guest.rdmactl(&["revert", "--format", "json"]);
    said(&revert().exits(1), "nothing-to-revert");
    guest.apply(MTUS).exits(0);
    guest.apply("interfaces: {eth0: {mtu: 3000}}").exits(0);

    guest.sh("ip link set eth0 mtu 4000");
    assert!(said(&revert().exits(1), "host-moved").contains("its MTU is 4000"));
    assert_eq!(guest.mtu("eth0"), 4000);

    guest.sh("ip link set eth0 mtu 3000");
    revert().exits(0);
    assert_eq!(mtus(&guest), AFTER);
    revert().exits(0);
    assert_eq!(mtus(&guest), BEFORE);
    assert_eq!(history(&guest), ["reverted", "reverted"]);
}

#[test]
fn files_come_back_with_their_content_mode_and_owner() {
    let setup = "echo 'system: {memlock: 65536}' | rdmactl apply -f -
        file=$(echo /etc/security/limits.d/*rdmactl*); echo '# edited' >>$file; chown tester: $file; chmod 640 $file
        rm -r /etc/systemd/system.conf.d";
    survives_every_fault(&Guest::fresh(), setup, "system: {memlock: unlimited}", &[]);
}

#[test]
fn a_revert_and_a_rollback_show_what_they_do() {
    let guest = Guest::fresh();
    let file = guest.config(
        "interfaces: {eth0: {mtu: 4200, state: up}}\ndevices: {rxe0: {type: rxe, netdev: eth0}}",
    );
    let apply = |fault: &str| {
        guest.try_sh(&format!("RDMACTL_FAULT={fault} rdmactl -v apply -f {}", file.display()))
    };
    let applied = apply("").exits(0);
    for logged in
        ["change: create rxe0 on eth0", "send RDMA_NLDEV_CMD_NEWLINK", "run /usr/sbin/modprobe"]
    {
        assert!(applied.stderr.contains(logged), "{applied}");
    }
    let dry = guest.rdmactl(&["apply", "host.yaml", "--dry-run"]).exits(64);
    assert!(dry.stderr.contains("type this instead: rdmactl plan -f host.yaml"), "{dry}");
    assert!(guest.sh("rdmactl history 1").contains("mtu 1500 → 4200"));
    guest.rdmactl(&["history", "2"]).exits(1);

    let (before, holder) = (guest.dump(), guest.hold_device());
    let foreseen = guest.sh("rdmactl revert --dry-run");
    assert!(
        foreseen.starts_with("- device rxe0") && foreseen.contains("mtu 4200 → 1500"),
        "{foreseen}"
    );
    assert!(
        foreseen.contains(&format!("pid {}", holder.pid()))
            && foreseen.ends_with("--allow-disruption."),
        "{foreseen}"
    );
    guest.assert_host(&before, "after a dry run");
    drop(holder);
    let reverted = guest.sh("rdmactl revert");
    assert!(reverted.contains("delete rxe0") && reverted.contains("mtu 4200 → 1500"), "{reverted}");

    let failed = apply("fail:2").exits(1).stdout;
    assert!(failed.split_once("Rolling back:").unwrap().1.contains("mtu 4200 → 1500"), "{failed}");
    assert!(guest.sh("rdmactl history 2").contains("undone (it failed)"));
}
