//! Settings that mlx5 ignores, resets, or changes only by dropping the link.

use super::{assert_mentions, on_eth3, shown, with_adapters, with_driver};
use crate::faults::survives_every_fault;
use crate::soft_roce::said;

#[test]
fn coalescing_numbers_need_adaptive_moderation_off() {
    let guest = with_adapters();
    let coalesce = |fields: &str| format!("interfaces: {{eth3: {{coalesce: {{{fields}}}}}}}");

    // 8 is what it shows, and it does not use that either.
    for fields in
        ["rx-usecs: 8", "rx-usecs: 16, adaptive-rx: true", "tx-frames: 4, adaptive-rx: false"]
    {
        assert_mentions(said(&guest.plan(&coalesce(fields)).exits(1), "setting-ignored"), "is on");
    }
    survives_every_fault(&guest, "", &coalesce("adaptive-rx: false, rx-usecs: 16"), &[]);
    let shown = guest.sh("ethtool -c eth3 | tr -s '\t ' ' '");
    assert!(shown.contains("Adaptive RX: off TX: on") && shown.contains("rx-usecs: 16"), "{shown}");

    guest.apply(&coalesce("rx-frames: 4")).exits(0);
    said(&guest.plan(&coalesce("adaptive-rx: true, rx-frames: 4")).exits(1), "setting-ignored");
}

#[test]
fn a_setting_that_drops_the_link_waits_for_the_devices_users() {
    let guest = with_adapters();
    guest.sh("ip link set eth3 up");
    let (config, drops) =
        ("interfaces: {eth3: {rings: {rx: max}}}", "/sys/class/net/eth3/carrier_down_count");
    let before = guest.read(drops);

    let holder = guest.hold("mlx5_0");
    said(&guest.apply(config).exits(1), "disruptive");
    assert_eq!(guest.read(drops), before);

    drop(holder);
    guest.apply(config).exits(0);
    assert_ne!(guest.read(drops), before);
}

#[test]
fn rings_channels_features_flags_and_pause_survive_every_fault() {
    let guest = with_driver("mlx5");
    let config = on_eth3(
        "rings: {rx: 3000, tx: max}, channels: {combined: 16}, features: {GRO: off, ntuple: on},
         private-flags: {rx-cqe-compress: true}, pause: {tx: false}",
    );
    assert_mentions(guest.plan(&config).exits(0), "rounds `rx` up from 3000 to 4096");

    survives_every_fault(&guest, "", &config, &[]);

    guest.check(&config).exits(0);
    let all =
        shown(&guest, "for option in -g -l -k -a --show-priv-flags; do ethtool $option eth3; done");
    for part in [
        "settings: RX: 4096 RX Mini: n/a RX Jumbo: n/a TX: 8192",
        "Combined: 16",
        "generic-receive-offload: off",
        "ntuple-filters: on",
        "RX: on TX: off",
        // The flag that was not declared stays on.
        "rx_cqe_compress : on rx_striding_rq : on",
    ] {
        assert_mentions(&all, part);
    }
}

#[test]
fn what_the_driver_cannot_do_is_refused_with_its_line() {
    let guest = with_driver("mlx5");
    let before = guest.dump();
    for (fields, code, words) in [
        ("rings: {rx: 8193}", "setting-out-of-range", "the maximum is 8192"),
        ("rings: {tx: 8}", "setting-out-of-range", "at least 64"),
        ("channels: {combined: 33}", "setting-out-of-range", "the maximum is 32"),
        ("channels: {combined: 0}", "setting-out-of-range", "at least 1"),
        ("channels: {rx: 4}", "setting-unsupported", "the driver has combined"),
        ("features: {rx-hashng: false}", "setting-unsupported", "did you mean `rx-hashing`?"),
        ("features: {highdma: false}", "setting-unsupported", "is fixed at true"),
        ("features: {gro: true, rx-gro: false}", "conflict", "the same feature"),
        ("features: {sg: false, gso: true}", "setting-ignored", "as tx-scatter-gather is off"),
        (
            "features: {rxhash: true}, private-flags: {rx_cqe_compress: true}",
            "setting-ignored",
            "rx_cqe_compress",
        ),
        (
            "private-flags: {rx_cqe_compres: false}",
            "setting-unsupported",
            "did you mean `rx_cqe_compress`?",
        ),
        ("features: {rx-gro-hw: true, lro: true}", "setting-ignored", "only one of"),
        ("pause: {autoneg: true}", "setting-unsupported", "cannot change"),
    ] {
        let refused = guest.apply(&format!("\n{}", on_eth3(fields))).exits(1);
        let finding = refused.findings(code).first().cloned().unwrap_or_default();
        assert_mentions(&finding, words);
        assert_eq!(finding["source"]["line"], 2, "{refused}");
    }
    guest.assert_host(&before, "after the refusals");
    guest
        .check(&on_eth3("features: {highdma: true, loopback: false, tso: true, tx: true}"))
        .exits(0);
}

#[test]
fn a_feature_that_stays_off_fails_the_apply_and_is_not_left_wanted() {
    let guest = with_driver("mlx5");
    // A VLAN has scatter-gather only while its parent has it.
    guest.sh(
        "ip link add v5 link eth3 type vlan id 5; ethtool -K v5 sg off; ethtool -K eth3 sg off",
    );
    let features = || guest.sh("ethtool -k v5");
    let before = features();

    let failed = guest.apply("interfaces: {v5: {features: {gro: false, sg: true}}}").exits(1);

    assert_mentions(said(&failed, "action-failed"), "left tx-scatter-gather");
    assert_eq!(features(), before);
}

#[test]
fn features_and_flags_that_need_each_other_are_written_in_order() {
    let guest = with_driver("mlx5");
    let both = |on| {
        on_eth3(&format!(
            "features: {{lro: {on}, rx-gro-list: true}}, private-flags: {{rx_striding_rq: {on}}}"
        ))
    };
    guest.sh("ethtool -K eth3 lro on");
    let alone = guest.plan(&on_eth3("private-flags: {rx_striding_rq: false}")).exits(1);
    assert_mentions(said(&alone, "conflict"), "while rx-lro is on");
    // With flows, the entry waits until the driver has re-created its interface.
    let later = "{interfaces: {eth3: {private-flags: {rx_striding_rq: false}}},
        flows: {f: {interface: eth0, matchers: {m: {priority: 1, rules: []}}}},
        adapters: {'0000:02:00.0': {eswitch: switchdev}}}";
    assert_mentions(said(&guest.plan(later).exits(1), "conflict"), "while rx-lro is on");
    for on in [false, true] {
        guest.apply(&both(on)).exits(0);
        assert_eq!(guest.sh("ethtool -k eth3").contains("large-receive-offload: on"), on);
    }

    // Without the flag, the kernel turns on what was wanted all along.
    guest.sh("ethtool --set-priv-flags eth3 rx_cqe_compress on");
    guest
        .apply(&on_eth3("features: {rxhash: false}, private-flags: {rx_cqe_compress: false}"))
        .exits(0);
    assert_mentions(guest.sh("ethtool -k eth3"), "receive-hashing: off");
}

#[test]
fn lro_under_a_vlan_is_refused_before_a_reload_that_the_entry_waits_for() {
    let guest = with_adapters();
    guest.sh("ip link add link eth3 name eth3.9 type vlan id 9");
    let config = "adapters: {'0000:02:00.0': {devlink: {io_eq_size: 128}}}
flows: {f: {interface: eth0, matchers: {m: {priority: 1, rules: [{match: {protocol: udp, ip-version: 4}, action: drop}]}}}}
interfaces: {eth3: {features: {lro: true}}}";
    assert_mentions(
        said(&guest.plan(config).exits(1), "setting-ignored"),
        "eth3.9 is on top of it",
    );
}

#[test]
fn rxe_on_a_vlan_is_refused_before_a_reload_that_the_entry_waits_for() {
    let guest = with_adapters();
    guest.sh("ip link add link eth3 name eth3.9 type vlan id 9");
    for vlan in ["eth3.9", "eth3.5"] {
        let config = format!(
            "adapters: {{'0000:02:00.0': {{devlink: {{io_eq_size: 128}}}}}}
interfaces: {{eth3.5: {{type: vlan, parent: eth3, vlan-id: 5}}}}
devices: {{rxe5: {{type: rxe, netdev: {vlan}}}}}"
        );
        assert_mentions(said(&guest.plan(&config).exits(1), "rxe-on-vlan"), vlan);
    }
}

#[test]
fn lro_that_forwarding_or_a_vlan_turns_off_comes_back() {
    let guest = with_driver("mlx5");
    guest.sh("ethtool -K eth3 lro on");
    let (before, forwarding) = (guest.dump(), "system: {sysctl: {net.ipv4.ip_forward: 1}}");

    let vlan = "interfaces:\n  eth3.5: {type: vlan, parent: eth3, vlan-id: 5}";
    for config in [forwarding, vlan] {
        guest.apply(config).exits(0);
        assert_mentions(guest.sh("ethtool -k eth3"), "large-receive-offload: off");
        guest.revert().exits(0);
        guest.assert_host(&before, "after the revert");
    }
    said(
        &guest.plan(&format!("{vlan}\n  eth3: {{features: {{lro: true}}}}")).exits(1),
        "setting-ignored",
    );

    guest.apply(&format!("{forwarding}\n{}", on_eth3("features: {lro: true}"))).exits(0);
    assert_mentions(guest.sh("ethtool -k eth3"), "large-receive-offload: on");

    // The undo brings the VLAN back, and LRO is then fixed as it was.
    guest.apply(vlan).exits(0);
    let with_vlan = guest.dump();
    guest.apply_with("interfaces: {}", &["--prune", "--allow-disruption"]).exits(0);
    let reverted = guest.revert().exits(0);
    assert!(reverted.findings("not-restored").is_empty(), "{reverted}");
    guest.assert_host(&with_vlan, "after the revert of the prune");
}

#[test]
fn a_flow_may_need_the_offload_that_the_same_config_turns_on() {
    let guest = with_driver("mlx5");
    guest.sh("ethtool -K eth3 hw-tc-offload off");
    let flow = "flows: {a: {interface: eth3, offload: required, matchers: {m: {priority: 1, rules: {match: {ip-version: 4, protocol: udp}, action: drop}}}}}";
    said(&guest.plan(flow).exits(1), "flow-offload");

    guest.apply(&format!("{flow}\n{}", on_eth3("features: {hw-tc-offload: true}"))).exits(0);

    assert_mentions(guest.sh("tc filter show dev eth3 ingress"), " in_hw");
}

#[test]
fn tuning_of_real_drivers_is_applied_and_reverted() {
    let guest = with_adapters();
    guest.sh("ip link add va numrxqueues 4 numtxqueues 4 type veth peer name vb numrxqueues 4 numtxqueues 4");
    let before = guest.dump();
    let config = "interfaces:
      eth2: {pause: {rx: false, tx: false}, private-flags: {legacy-rx: true}, rings: {rx: 500}, features: {tso: false}}
      va: {channels: {rx: 2}, features: {gro: true}}
      va.5: {type: vlan, parent: va, vlan-id: 5, features: {gro: false}}";

    guest.apply(config).exits(0);

    let all =
        shown(&guest, "for option in -a -g -k --show-priv-flags; do ethtool $option eth2; done");
    for part in [
        "Autonegotiate: off RX: off TX: off",
        "settings: RX: 504",
        "tcp-segmentation-offload: off",
        "legacy-rx: on",
    ] {
        assert_mentions(&all, part);
    }
    assert_mentions(shown(&guest, "ethtool -l va"), "settings: RX: 2 TX: 4");
    assert_mentions(guest.sh("ethtool -k va.5"), "generic-receive-offload: off");
    guest.revert_with(&["--allow-disruption"]).exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn lro_comes_back_through_a_stack_of_links() {
    let guest = with_driver("bnxt_en");
    guest.sh("ip -batch - <<<'link set eth3 down
              link add mid up type bond mode active-backup
              link set eth3 master mid
              link add link mid name top type macvlan'
              for name in top mid eth3; do ethtool -K $name lro on; done");
    let before = guest.dump();

    for config in [
        "system: {sysctl: {net.ipv4.ip_forward: 1}}",
        "interfaces: {top.5: {type: vlan, parent: top, vlan-id: 5}}",
    ] {
        guest.apply(config).exits(0);
        assert_mentions(guest.sh("ethtool -k eth3"), "large-receive-offload: off");
        guest.revert().exits(0);
        guest.assert_host(&before, config);
    }
}
