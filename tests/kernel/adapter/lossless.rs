//! `lossless`, on each driver.

use super::{Guest, assert_mentions, bond, link_drops, shown, with_driver};
use crate::faults::survives_every_fault;
use crate::soft_roce::said;

const LOSSLESS: &str = "devices: {mlx5_0: {lossless: true}}";

fn tos(guest: &Guest, device: &str) -> String {
    guest.sh(&format!(
        "mount -t configfs none /sys/kernel/config; cd /sys/kernel/config/rdma_cm; mkdir {device}
         cat {device}/ports/1/default_roce_tos; rmdir {device}; cd /; umount /sys/kernel/config"
    ))
}

#[track_caller]
fn assert_lossless(guest: &Guest, interface: &str) {
    let all = format!(
        "dcb pfc show dev {interface} prio-pfc; dcb -N app show dev {interface}; ethtool -a {interface}"
    );
    let all = shown(guest, &all);
    for part in [
        "0:off 1:off 2:off 3:on 4:off 5:off 6:off 7:off dscp-prio 26:3 48:6 Pause",
        "RX: off TX: off",
    ] {
        assert_mentions(&all, part);
    }
}

#[test]
fn the_inbox_mlx5_driver_is_made_lossless_and_says_what_it_lacks() {
    let guest = with_driver("mlx5");
    let cnp_dscp = "/sys/kernel/debug/mlx5/0000:02:00.0/cc_params/np_cnp_dscp";
    guest.sh(&format!("echo 0 >{cnp_dscp}"));
    let plan = guest.plan(LOSSLESS).exits(0);
    assert_eq!(plan.actions().len(), 4, "{plan}");
    assert!(
        plan.actions().iter().all(|own| own["reason"] == "`lossless` of mlx5_0 needs it"),
        "{plan}"
    );
    assert_eq!(plan.actions()[0]["changes"][0]["field"], "pause.rx");
    assert_mentions(&plan, "cannot force a ToS");

    survives_every_fault(&guest, "", LOSSLESS, &[]);

    assert_lossless(&guest, "eth3");
    assert_eq!([tos(&guest, "mlx5_0"), guest.read(cnp_dscp)], ["106", "48"]);
    guest.sh("umount /sys/kernel/debug");
    said(&guest.check(LOSSLESS).exits(0), "ecn-unavailable");
}

#[test]
fn ofed_also_gets_its_traffic_class_and_ecn_on_the_priority() {
    let guest = with_driver("ofed");
    let config = "devices: {mlx5_0: {lossless: {priority: 5, dscp: 40, cnp-priority: 7}}}";
    let setup = "cd /sys/class/net/eth3/ecn; echo 0 | tee roce_{np,rp}/enable/[45]";

    survives_every_fault(&guest, setup, config, &[]);

    let ecn = "cd /sys/class/net/eth3/ecn; cat roce_{np,rp}/enable/[345] roce_np/cnp_802p_prio";
    assert_eq!(shown(&guest, ecn), "1 0 1 1 0 1 7");
    assert_eq!(guest.read("/sys/class/infiniband/mlx5_0/tc/1/traffic_class"), "Global tclass=162");
    assert_eq!(shown(&guest, "dcb -N app show dev eth3"), "dscp-prio 40:5 48:7");
}

#[test]
fn bnxt_also_gets_a_class_for_the_priority() {
    let guest = with_driver("bnxt_en");
    let config = "devices: {bnxt_re0: {lossless: true}}";

    survives_every_fault(&guest, "", config, &[]);

    assert_lossless(&guest, "eth3");
    assert_mentions(guest.sh("dcb ets show dev eth3 prio-tc"), "2:0 3:1 4:0 5:0 6:2");
    said(&guest.check(config).exits(0), "ecn-unavailable");
}

#[test]
fn ice_needs_its_firmware_agent_off_and_gets_a_share_for_the_priority() {
    let guest = with_driver("ice");
    let config = "devices: {irdma0: {lossless: true}}";
    assert_mentions(said(&guest.plan(config).exits(1), "dcbx-owned"), "fw-lldp-agent: false");

    let config =
        format!("{config}\ninterfaces: {{eth3: {{private-flags: {{fw-lldp-agent: false}}}}}}");
    let setup = "ethtool -A eth3 rx on tx on; ip address add fd00::1/64 dev eth3 nodad";
    survives_every_fault(&guest, setup, &config, &[]);

    assert_lossless(&guest, "eth3");
    assert_mentions(guest.sh("dcb ets show dev eth3 tc-bw"), "0:50 1:0 2:0 3:50");
    assert_mentions(guest.sh("ip address show eth3"), "fd00::1/64");
}

#[test]
fn on_a_bond_it_sets_each_member() {
    let guest = with_driver("mlx5");
    guest.sh("ip link set eth3 down; ip link set eth4 down");
    bond(&guest);
    let config = "devices: {mlx5_bond_0: {lossless: true}}";

    let (holder, drops) = (guest.hold("mlx5_bond_0"), link_drops(&guest));
    guest.apply(config).exits(1);
    assert_eq!(link_drops(&guest), drops);
    drop(holder);
    let applied = guest.apply(config).exits(0);

    assert!(applied.findings("ecn-unavailable").is_empty(), "{applied}");
    assert_lossless(&guest, "eth3");
    assert_lossless(&guest, "eth4");
    assert_eq!(tos(&guest, "mlx5_bond_0"), "106");
}

#[test]
fn a_field_that_contradicts_it_is_refused_with_both_lines() {
    let guest = with_driver("ofed");
    for other in [
        "interfaces: {eth3: {dcb: {pfc: [4]}}}",
        "interfaces: {eth3: {dcb: {dscp: {26: 4}}}}",
        "interfaces: {eth3: {pause: {tx: true}}}",
        "interfaces: {eth3: {ecn: {priorities: [4]}}}",
        "  more: {match: {name: mlx5_0}, ecn: {cnp-dscp: 46}}",
        "  more: {match: {name: mlx5_0}, roce: {tos: 96}}",
        "  more: {match: {name: mlx5_0}, roce: {mode: v1}}",
        "  more: {match: {name: mlx5_0}, traffic-class: none}",
        "nccl: {devices: mlx5_0, settings: {NCCL_IB_TC: 96}}",
    ] {
        let refused =
            guest.plan(&format!("devices:\n  mlx5_0: {{lossless: true}}\n{other}")).exits(1);
        assert_mentions(said(&refused, "conflict"), "`lossless` of mlx5_0 needs");
        let finding = &refused.findings("conflict")[0];
        assert_eq!(
            [&finding["source"]["line"], &finding["related"][0]["line"]],
            [3, 2],
            "{refused}"
        );
    }

    guest
        .apply(&format!(
            "{LOSSLESS}\ninterfaces: {{eth3: {{dcb: {{pfc: [3, 4], dscp: {{26: 3}}}}}}}}"
        ))
        .exits(0);
    assert_mentions(guest.sh("dcb pfc show dev eth3 prio-pfc"), "3:on 4:on");
}

#[test]
fn a_virtual_function_and_infiniband_are_refused() {
    // Unlike mlx5, it answers DCB requests for a virtual function.
    let guest = with_driver("bnxt_en");
    guest.sh("echo 1 >/sys/class/net/eth3/device/sriov_numvfs");
    let refusal = |entry: &str, code| {
        said(&guest.plan(&format!("devices: {{{entry}, lossless: true}}}}")).exits(1), code)
    };

    assert_mentions(
        refusal("vfs: {match: {function: virtual}", "pfc-unavailable"),
        "roce: {tos: 106}",
    );
    assert_mentions(refusal("ib: {match: {link-layer: infiniband}", "roce-unsupported"), "mlx5_0");
    let pause = guest.plan("interfaces: {eth5: {pause: {rx: false}}}").exits(1);
    assert_mentions(said(&pause, "setting-unsupported"), "is fixed at true");
}

#[test]
fn soft_roce_takes_the_tos_and_what_its_interface_offers() {
    let guest = with_driver("mlx5");
    let config = "devices:
      plain: {type: rxe, netdev: eth0, lossless: true}
      able: {type: rxe, netdev: eth4, lossless: true}";

    let applied = guest.apply(config).exits(0);

    assert_mentions(said(&applied, "pfc-unavailable"), "eth0");
    assert_lossless(&guest, "eth4");
    assert_eq!([tos(&guest, "plain"), tos(&guest, "able")], ["106", "106"]);
    guest.check(config).exits(0);
}

#[test]
fn nccl_and_ucx_follow_it_where_they_name_the_device() {
    let guest = with_driver("mlx5");
    // UCX may hang on a device whose queues it cannot map, as is the simulated one.
    let ucx_info = "unshare -m sh -c 'mount -t tmpfs none /dev/infiniband; ucx_info -c'";
    let classes = || {
        guest.sh(&format!(
            "grep -h _TC= /etc/nccl.conf || true; {ucx_info} | grep RC_VERBS_TRAFFIC_CLASS="
        ))
    };
    let with = |dscp: u8, libraries: &str| {
        format!("devices: {{mlx5_0: {{lossless: {{dscp: {dscp}}}}}}}\n{libraries}")
    };

    guest.apply(&with(26, "nccl: {devices: mlx5_0}\nucx: {devices: mlx5_0}")).exits(0);
    assert_eq!(classes(), "NCCL_IB_TC=106\nUCX_RC_VERBS_TRAFFIC_CLASS=106");

    let spelled = |name| {
        format!(
            "nccl: {{settings: {{NCCL_IB_HCA: ={name}}}}}\nucx: {{settings: {{UCX_NET_DEVICES: '{name}:1'}}}}"
        )
    };
    guest.apply(&with(24, &spelled("mlx5_0"))).exits(0);
    assert_eq!(classes(), "NCCL_IB_TC=98\nUCX_RC_VERBS_TRAFFIC_CLASS=98");

    guest.apply(&with(24, &spelled("mlx5_1"))).exits(0);
    assert_eq!(classes(), "UCX_RC_VERBS_TRAFFIC_CLASS=auto");
    said(&guest.plan(&with(24, "ucx: {devices: [mlx5_0, mlx5_1]}")).exits(1), "ucx-tos-differs");
}

#[test]
fn an_undo_brings_back_all_that_went_with_the_driver() {
    let guest = with_driver("ofed");
    let tuned = "devices: {mlx5_0: {lossless: {cnp-dscp: 46}}}
interfaces: {eth3: {channels: {combined: 8}, features: {lro: true}, private-flags: {tx_cqe_moder: true}, dcb: {ets: {0: 20, 3: 80}}}}";
    guest.apply(tuned).exits(0);
    let before = guest.dump();

    guest
        .apply_with("modules: {simulated_adapter: {state: absent}}", &["--allow-disruption"])
        .exits(0);
    guest.revert_with(&["--allow-disruption"]).exits(0);

    guest.assert_host(&before, "after the revert");
}

#[test]
fn a_conflict_is_found_before_the_driver_is_restarted() {
    let guest = with_driver("ofed");
    let config = format!("{LOSSLESS}\ninterfaces: {{eth3: {{dcb: {{dscp: {{26: 1}}}}}}}}\n");
    for restart in [
        "adapters: {'0000:02:00.0': {devlink: {io_eq_size: 128}}}",
        "modules: {simulated_adapter: {parameters: {infiniband_bus: 9}}}",
    ] {
        let refused = guest.plan(&(config.clone() + restart)).exits(1);
        assert_mentions(said(&refused, "conflict"), "needs `dcb.dscp.26` of eth3 to be 3");
        let contradiction = "eth3: {features: {lro: true}, private-flags: {rx_striding_rq: false}}";
        let rest = "flows: {f: {interface: eth0, matchers: {m: {priority: 1, rules: []}}}}";
        let refused =
            guest.plan(&format!("interfaces: {{{contradiction}}}\n{rest}\n{restart}")).exits(1);
        assert_mentions(said(&refused, "setting-ignored"), "rx_striding_rq is false");
    }
}
