//! What `doctor`, `status` and `export` make of a host that was set up by hand.

use serde_json::json;

use super::{Guest, assert_mentions, doctor, findings, observed, status_of, with_driver};
use crate::soft_roce::said;

/// As the vendor's recipe does it.
fn set_up(guest: &Guest, device: &str, interface: &str) {
    guest.sh(&format!(
        "dcb pfc set dev {interface} prio-pfc 3:on; dcb app add dev {interface} dscp-prio 26:3 48:6
         mount -t configfs none /sys/kernel/config; cd /sys/kernel/config/rdma_cm; mkdir {device}
         echo 106 >{device}/ports/1/default_roce_tos; rmdir {device}; cd /; umount /sys/kernel/config"
    ));
}

#[test]
fn doctor_finds_each_disagreement_and_its_config_fixes_it() {
    let guest = with_driver("mlx5");
    assert_eq!(findings(&doctor(&guest, "")), [""; 0]);
    // The other port may serve another network.
    set_up(&guest, "mlx5_0", "eth3");
    assert_eq!(findings(&doctor(&guest, "")), [""; 0]);

    for (mistake, code, words) in [
        ("dcb app replace dev eth3 dscp-prio 26:4", "tos-without-pfc", "gives it priority 4"),
        ("dcb app flush dev eth3 dscp-prio", "tos-without-pfc", "does not trust DSCP"),
        ("dcb pfc set dev eth3 prio-pfc all:off", "tos-without-pfc", "eth3 has no PFC"),
        ("ethtool -A eth3 rx on", "pause-beside-pfc", "eth3"),
    ] {
        guest.try_sh(mistake);
        let found = doctor(&guest, "");
        assert_mentions(said(&found, code), words);
        guest.apply(found.findings(code)[0]["config"].as_str().unwrap()).exits(0);
        assert_eq!(findings(&doctor(&guest, "")), [""; 0], "after {mistake}");
    }

    set_up(&guest, "mlx5_1", "eth4");
    assert_eq!(findings(&doctor(&guest, "")), [""; 0]);
    guest.sh("dcb pfc set dev eth4 prio-pfc 4:on");
    assert_mentions(said(&doctor(&guest, ""), "rails-differ"), "PFC [3, 4] on mlx5_1 (eth4)");
}

#[test]
fn doctor_names_the_host_that_differs_from_the_fleet() {
    let guest = with_driver("mlx5");
    set_up(&guest, "mlx5_0", "eth3");
    let save = |name: &str| {
        observed(
            &guest,
            &format!(
                r#"mkdir -p /tmp/fleet; unshare -u sh -c "hostname {name}; rdmactl snapshot >/tmp/fleet/{name}.json""#
            ),
        )
    };
    let fleet = || guest.try_sh("rdmactl doctor --from /tmp/fleet");
    ["one", "two", "three"].into_iter().for_each(|name| _ = save(name));
    assert!(!fleet().to_string().contains("fleet-lossless-outlier"), "{}", fleet());

    guest.sh("dcb pfc set dev eth3 prio-pfc 4:on");
    save("three");

    assert_mentions(fleet(), "fleet-lossless-outlier");
    assert_mentions(fleet(), "PFC [3, 4] on three (mlx5_0)");
}

#[test]
fn status_follows_the_tos_to_pfc() {
    let guest = with_driver("ofed");
    set_up(&guest, "mlx5_0", "eth3");
    let path = || status_of(&guest, "", "mlx5_0")["ports"][0]["qos"].take();
    assert_eq!(
        path(),
        json!([{"interface": "eth3", "tos": 106, "dscp": 26, "priority": 3, "priority_source": "listed",
                "pfc": [3], "pause": false, "lossless": true}])
    );

    // The traffic class beats the default of rdma_cm.
    guest.sh("echo 162 >/sys/class/infiniband/mlx5_0/tc/1/traffic_class");
    assert_mentions(
        guest.sh("rdmactl status | tr -s ' '"),
        "mlx5_0 1 eth3 162 40 5 (assumed) 3 off no",
    );
}

#[test]
fn export_writes_lossless_only_where_the_settings_amount_to_it() {
    let guest = with_driver("mlx5");
    set_up(&guest, "mlx5_0", "eth3");
    set_up(&guest, "mlx5_1", "eth4");
    guest.sh("dcb app add dev eth3 dscp-prio 8:2; ethtool -A eth4 rx on
              dcb ets set dev eth3 tc-tsa all:strict 0:ets 3:ets tc-bw all:0 0:30 3:70
              ethtool -K eth3 lro on gro off; ethtool -L eth3 combined 4");
    let (yaml, wanted) = (observed(&guest, "rdmactl export"), guest.dump());

    assert_mentions(&yaml, "mlx5_0:\n    lossless: true\n");
    assert_mentions(&yaml, "mlx5_1:\n    roce: {mode: v2, tos: 106}\n");
    assert_eq!([yaml.matches("pfc:").count(), yaml.matches("26: 3").count()], [1, 1], "{yaml}");
    assert_eq!(guest.plan(&yaml).exits(0).actions().len(), 0);
    let twin = with_driver("mlx5");
    let applied = twin.apply(&yaml).exits(0);
    twin.assert_host(&wanted, format_args!("{yaml}\n{applied}"));
}
