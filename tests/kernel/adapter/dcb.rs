//! `dcb` and `ecn`, with each driver's ways.

use nix::sys::signal::Signal;

use super::{assert_mentions, link_drops, on_eth3, shown, with_driver};
use crate::faults::survives_every_fault;
use crate::soft_roce::said;

const ALLOW: &str = "--allow-disruption";
const ETS: &str = "dcb ets show dev eth3 tc-tsa tc-bw prio-tc";
const APP: &str = "dcb -N app show dev eth3";
const PFC: &str = "dcb pfc show dev eth3 prio-pfc";

#[test]
fn dcb_and_ecn_survive_every_fault() {
    let guest = with_driver("ofed");
    let config = on_eth3(
        "dcb: {pfc: [4, 3], dscp: {26: 3, 8: none, 10: 2}, ets: {0: 10, 3: 90, 6: strict}},
         ecn: {priorities: [3], cnp-dscp: 46, cnp-priority: 7}",
    );

    survives_every_fault(&guest, "dcb app add dev eth3 dscp-prio 8:1 10:1 12:5", &config, &[]);

    assert_mentions(shown(&guest, PFC), "2:off 3:on 4:on 5:off");
    assert_eq!(shown(&guest, APP), "dscp-prio 10:2 12:5 26:3");
    let ets = shown(&guest, ETS);
    for part in [
        "0:ets 1:strict 2:strict 3:ets",
        "tc-bw 0:10 1:100 2:100 3:90",
        "prio-tc 0:0 1:0 2:0 3:3 4:0 5:0 6:6 7:0",
    ] {
        assert_mentions(&ets, part);
    }
    let ecn = "cd /sys/class/net/eth3/ecn; cat roce_rp/enable/* roce_np/enable/[23] roce_np/cnp_{dscp,802p_prio}";
    assert_eq!(shown(&guest, ecn), "0 0 0 1 0 0 0 0 0 1 46 7");
}

#[test]
fn only_a_change_that_drops_the_link_waits_for_users() {
    let guest = with_driver("ofed");
    guest.sh("dcb app add dev eth3 dscp-prio 8:1");
    let (_holder, drops) = (guest.hold("mlx5_0"), link_drops(&guest));

    for fields in ["dcb: {pfc: [3]}", "dcb: {dscp: {8: none}}"] {
        said(&guest.apply(&on_eth3(fields)).exits(1), "disruptive");
    }
    guest
        .apply(&on_eth3("dcb: {pfc: [], dscp: {8: 2}, ets: {0: 50, 2: 50}}, pause: {rx: false}"))
        .exits(0);
    assert_eq!(link_drops(&guest), drops);

    guest.apply_with(&on_eth3("dcb: {pfc: [3]}"), &[ALLOW]).exits(0);
    assert_ne!(link_drops(&guest), drops);
    said(&guest.revert().exits(1), "disruptive");
}

#[test]
fn the_plan_tells_of_trust_and_of_hidden_priorities() {
    let guest = with_driver("mlx5");
    let hidden = |dscp: usize| {
        let trust = guest.read("/sys/class/net/eth3/device/simulation/trust");
        let all = guest.read("/sys/class/net/eth3/device/simulation/dscp_to_priority");
        format!("{trust} {}", all.split(' ').nth(dscp).unwrap())
    };

    let applied = guest.apply(&on_eth3("dcb: {dscp: {26: 4}}")).exits(0);
    assert_mentions(&applied, "will take priorities from DSCP");
    assert_mentions(&applied, "after an undo, DSCP 26 would have priority 0");
    assert_eq!([hidden(26), hidden(40)], ["dscp 4", "dscp 5"]);

    guest.apply(&on_eth3("dcb: {dscp: {40: 5}}")).exits(0);
    assert_mentions(
        said(&guest.revert_with(&[ALLOW]).exits(0), "maybe-not-restored"),
        "entry of DSCP 40",
    );
    assert_eq!(hidden(40), "dscp 0");

    assert_mentions(
        guest.apply(&on_eth3("dcb: {dscp: {26: none}}")).exits(0),
        "will take priorities from the VLAN tag",
    );
    assert_eq!(hidden(26), "pcp 0");
}

#[test]
fn pause_that_a_pfc_change_turns_off_is_written_again_or_restored() {
    let guest = with_driver("mlx5");
    let before = guest.dump();
    assert_mentions(guest.apply(&on_eth3("dcb: {pfc: [3]}")).exits(0), "turns global pause off");
    assert_mentions(shown(&guest, "ethtool -a eth3"), "RX: off TX: off");
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");

    guest.sh("dcb pfc set dev eth3 prio-pfc 3:on; ethtool -A eth3 rx on tx on");
    said(&guest.plan(&on_eth3("dcb: {pfc: [3]}")).exits(0), "pause-beside-pfc");
    guest.apply(&on_eth3("dcb: {pfc: []}, pause: {rx: true, tx: true}")).exits(0);
    guest.assert_host(&before, "with pause in the place of PFC");
}

#[test]
fn shares_that_mlx5_would_refuse_or_misreport_are_refused() {
    let guest = with_driver("mlx5");
    for (ets, words) in
        [("{0: 10, 3: 80, 6: strict}", "total 90"), ("{0: 0, 3: 100}", "both 100 and 0")]
    {
        let refused = guest.plan(&on_eth3(&format!("dcb: {{ets: {ets}}}"))).exits(1);
        assert_mentions(said(&refused, "setting-out-of-range"), words);
    }

    guest.sh("dcb ets set dev eth3 tc-tsa all:ets tc-bw all:0 3:100");
    let before = guest.dump();
    guest.apply(&on_eth3("dcb: {ets: {0: 40, 3: 60}}")).exits(0);
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn the_plan_names_whoever_else_owns_dcbx() {
    let guest = with_driver("mlx5");
    guest.sh("echo 1 >/sys/class/net/eth3/device/simulation/firmware_dcbx");
    let (before, pfc) = (guest.dump(), on_eth3("dcb: {pfc: [3]}"));
    assert_mentions(said(&guest.plan(&pfc).exits(0), "dcbx-owned"), "dcbx: host");
    guest.apply(&pfc).exits(0);
    guest.sh("ip link set eth3 down; ip link set eth3 up; ethtool -A eth3 rx on tx on");
    guest.assert_host(&before, "after the firmware took PFC back");

    let applied = guest.apply(&on_eth3("dcb: {pfc: [3], dcbx: host}")).exits(0);
    assert!(applied.findings("dcbx-owned").is_empty(), "{applied}");
    guest.sh("ip link set eth3 down; ip link set eth3 up");
    assert_mentions(shown(&guest, PFC), "3:on");

    guest.sh("mkdir -p /run/systemd/units; ln -s 1 /run/systemd/units/invocation:lldpad.service");
    assert_mentions(said(&guest.plan(&pfc).exits(0), "dcbx-owned"), "lldpad");
    guest.revert().exits(0);
    guest.sh("rm -r /run/systemd/units");
    guest.assert_host(&before, "after the revert");
}

#[test]
fn a_refusal_that_the_kernel_acknowledges_fails_the_apply() {
    let guest = with_driver("ice");
    guest.sh("ethtool --set-priv-flags eth3 fw-lldp-agent off; ip link add bond0 type bond");
    let file = guest.config(&on_eth3("dcb: {pfc: [3]}"));
    let apply = guest.spawn(&format!(
        "RDMACTL_FAULT=stop:1 exec rdmactl apply -f {} --format json",
        file.display()
    ));
    let status = format!("/proc/{}/status", apply.pid());
    guest.wait_until("the apply pauses", || guest.read(&status).contains("T (stopped)"));

    guest.sh("ip link set eth3 down; ip link set eth3 master bond0");
    apply.signal(Signal::SIGCONT);

    assert_mentions(
        said(&apply.wait().exits(1), "action-failed"),
        "cannot set PFC: Invalid argument",
    );
}

#[test]
fn bnxt_gets_one_entry_for_a_code_point_and_no_more_than_it_can_do() {
    let guest = with_driver("bnxt_en");
    guest.sh("dcb app add dev eth3 dscp-prio 26:1 26:2");
    let before = guest.dump();

    said(&guest.apply(&on_eth3("dcb: {pfc: [3], dscp: {26: 3}}")).exits(0), "pfc-class-shared");
    assert_eq!(shown(&guest, APP), "dscp-prio 26:3");
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");

    let refusal = |fields, code| said(&guest.plan(&on_eth3(fields)).exits(1), code);
    assert_mentions(
        refusal("dcb: {pfc: [0, 1, 2], ets: {0: 30%, 1: 30, 2: 40}}", "setting-out-of-range"),
        "the maximum is 2",
    );
    guest.sh("echo 1 >/sys/class/net/eth3/device/simulation/firmware_dcbx");
    assert_mentions(refusal("dcb: {pfc: [4]}", "dcbx-owned"), "NVRAM");
    assert_mentions(refusal("dcb: {dcbx: host}", "setting-unsupported"), "NVRAM");
}

#[test]
fn ice_keeps_pfc_and_ets_when_its_only_entry_is_replaced() {
    let guest = with_driver("ice");
    guest.try_sh(
        "ethtool --set-priv-flags eth3 fw-lldp-agent off; dcb app add dev eth3 dscp-prio 26:5
                  dcb ets set dev eth3 tc-bw 0:30 3:70; dcb pfc set dev eth3 prio-pfc 3:on",
    );
    let (before, rest) = (guest.dump(), || shown(&guest, &format!("{PFC}; {ETS}")));
    let kept = rest();
    assert!(kept.contains("3:on") && kept.contains("3:70"), "{kept}");

    guest.apply(&on_eth3("dcb: {dscp: {26: 4}}")).exits(0);

    assert_eq!([shown(&guest, APP), rest()], ["dscp-prio 26:4", &kept]);
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");
    for (fields, code) in [
        ("private-flags: {fw-lldp-agent: true}", "conflict"),
        ("dcb: {dcbx: cee}", "setting-unsupported"),
        ("dcb: {classes: {3: 5}}", "setting-unsupported"),
    ] {
        assert_mentions(said(&guest.plan(&on_eth3(fields)).exits(1), code), "while it maps DSCP");
    }
}

#[test]
fn ice_reopens_the_link_and_it_keeps_its_state_addresses_and_routes() {
    let guest = with_driver("ice");
    guest.sh("ethtool --set-priv-flags eth3 fw-lldp-agent off; ethtool --set-priv-flags eth4 fw-lldp-agent off
              dcb ets set dev eth3 tc-tsa 0:ets 1:ets tc-bw 0:30 1:70 prio-tc 3:1
              ip -batch - <<<'link set eth4 down
              address add fd01::1/64 dev eth4 nodad
              link add link eth3 name eth3.5 up type vlan id 5
              address add fd00::1/64 dev eth3 nodad
              address add 192.0.2.1/24 dev eth3.5
              route add 10.0.0.0/8 via 192.0.2.254'");
    let network = || guest.dump().without("dcb");
    let (before, kept) = (guest.dump(), network());

    guest
        .apply("interfaces: {both: {match: {driver: ice}, dcb: {pfc: [3], dscp: {26: 3, 48: 6}}}}")
        .exits(0);

    assert_eq!(shown(&guest, APP), "dscp-prio 26:3 48:6");
    assert_eq!(kept.changes(&network()), [""; 0]);
    guest.revert().exits(0);
    guest.assert_host(&before, "after the revert");

    guest.sh("ip link add bond0 type bond; ip link set eth4 master bond0");
    let refused = guest.plan("interfaces: {eth4: {dcb: {pfc: [3]}}}").exits(1);
    assert_mentions(said(&refused, "setting-unsupported"), "member of bond0");
}

#[test]
fn the_inbox_driver_sets_the_marking_of_cnps_and_says_what_it_cannot() {
    let guest = with_driver("mlx5");
    let knobs = "cd /sys/kernel/debug/mlx5/0000:02:00.0/cc_params";
    let config = "devices: {mlx5_0: {ecn: {priorities: [3], cnp-dscp: 46, cnp-priority: 7}}}";

    survives_every_fault(&guest, &format!("{knobs}; echo 1 >np_cnp_prio_mode"), config, &[]);

    assert_eq!(shown(&guest, &format!("{knobs}; cat np_cnp_{{dscp,prio,prio_mode}}")), "46 7 0");
    assert_mentions(said(&guest.check(config).exits(0), "ecn-unavailable"), "neither show nor set");
    guest.sh("umount /sys/kernel/debug");
    assert_mentions(said(&guest.plan(config).exits(1), "ecn-unavailable"), "debugfs");
}
