//! Debian's UCX 1.13 and 1.18.

use super::*;

const FILE: &str = "/etc/ucx/ucx.conf";

#[test]
fn ucx_shows_the_settings_and_other_lines_stay() {
    let guest = Guest::fresh();
    let theirs = "UCX_NET_DEVICES=eth1\n[Other hosts]\nCPU model=none\nUCX_RNDV_SCHEME=auto";
    guest.write(FILE, theirs);
    guest.sh(&format!("chmod 640 {FILE}"));
    let config = "ucx: {settings: {UCX_NET_DEVICES: 'rxe0:1', UCX_RC_TX_CQ_MODERATION: 32,
                                   UCX_TCP_TX_SEG_SIZE: 16384, UCX_LOG_FILE: /tmp/ucx.log}}";

    guest.apply(config).exits(0);
    guest.check(config).exits(0);

    guest.sh("test ! -e /tmp/ucx.log");
    assert!(!guest.module_loaded("ib_core"), "asking UCX loaded a module");
    let shown = guest.sh("ucx_info -c");
    for line in ["NET_DEVICES=rxe0:1", "RC_VERBS_TX_CQ_MODERATION=32", "TCP_TX_SEG_SIZE=16K"] {
        assert!(shown.lines().any(|shown| shown == format!("UCX_{line}")), "{line} in {shown}");
    }
    assert!(guest.read(FILE).contains("# END rdmactl default\n[Other hosts]"));

    let exported = guest.rdmactl(&["export"]).exits(0).stdout;
    assert!(exported.contains("UCX_NET_DEVICES: \"rxe0:1\""), "{exported}");
    guest.check(&exported).exits(0);

    guest.apply_with("ucx: {}", &["--prune"]).exits(0);
    assert_eq!(guest.read(FILE), theirs);
    assert_eq!(guest.sh(&format!("stat -c %a {FILE}")), "640");
}

#[test]
fn refuses_what_ucx_would_ignore_or_fail_on() {
    let guest = Guest::fresh();
    guest.write(FILE, "UCX_RC_VERBS_TX_QUEUE_LEN=8\n[All]\nUCX_TLS=tcp\n");

    let refused = guest.apply(
        "ucx:
           settings:
             UCX_NET_DEVICE: all
             UCX_IB_TX_CQ_MODERATION: 32
             UCX_IB_RX_EVENT_MOD_PERIOD: 1000us
             UCX_RC_TX_CQ_MODERATION: often
             UCX_MEM_CUDA_RELOC: n
             UCX_IB_TX_QUEUE_LEN: 128
             UCX_TLS: rc",
    );

    let refused = refused.exits(1);
    refused.finds("blocker", "ucx-unknown-setting", &["mean UCX_NET_DEVICES?"]);
    refused.finds("blocker", "ucx-unknown-setting", &["mean UCX_RC_TX_CQ_MODERATION?"]);
    refused.finds("blocker", "ucx-unknown-setting", &["CUDA_RELOC is deprecated"]);
    refused.finds("blocker", "ucx-no-event-moderation", &["adaptive-moderation"]);
    refused.finds("blocker", "ucx-invalid-value", &["often", "unsigned"]);
    refused.finds("blocker", "ucx-setting-overridden", &["ucx.conf:3", "[All]"]);
    refused.finds("warning", "ucx-setting-shadowed", &["RC_VERBS_TX_QUEUE_LEN=8"]);
    assert_eq!(refused.findings("ucx-invalid-value").len(), 1, "{refused}");
    assert!(!guest.read(FILE).contains("rdmactl"));
}

#[test]
fn a_setting_that_does_not_take_effect_is_rolled_back() {
    let guest = Guest::fresh();
    // UCX reads an indented line as a new value for the name before it, which will be ours.
    let theirs = " [Indented]";
    guest.write(FILE, theirs);

    let failed = guest.apply("ucx: {settings: {UCX_NET_DEVICES: eth0}}").exits(1);

    assert!(failed.stdout.contains("UCX has UCX_NET_DEVICES="), "{failed}");
    assert_eq!(guest.read(FILE), theirs);
}

#[test]
fn a_setting_that_has_stopped_taking_effect_is_drift() {
    let guest = Guest::fresh();
    let config = "ucx: {settings: {UCX_NET_DEVICES: eth0}}";
    guest.apply(config).exits(0);

    guest.sh(&format!("echo ' eth1' >>{FILE}"));

    assert!(guest.sh("ucx_info -c").lines().any(|line| line == "UCX_NET_DEVICES=eth1"));
    guest.check(config).exits(2).finds("unmet", "ucx-setting-ineffective", &["eth1", FILE]);
}
