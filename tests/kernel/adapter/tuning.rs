//! Settings that mlx5 ignores, resets, or changes only by dropping the link.

use super::{assert_mentions, with_adapters};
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
