//! IPoIB: its modes, its partitions, and a fabric whose broadcast group has an MTU of 2048.

use super::{INFINIBAND, assert_mentions, observed, start_ipoib, with_adapters};
use crate::faults::survives_every_fault;
use crate::soft_roce::said;

const PARTITION: &str = "ip link add ib0.8001 link ib0 type ipoib pkey 0x8001; ip link set ib0.8001 up
                         ip address add fd00::1/64 dev ib0.8001 nodad; ip address add 192.0.2.1/24 dev ib0.8001
                         ip route add 198.51.100.0/24 via 192.0.2.254";

#[test]
fn one_apply_sets_up_an_idle_host_and_its_revert_says_what_the_fabric_keeps() {
    let guest = with_adapters();
    guest.apply("modules: [ib_ipoib]\ninterfaces: {ib0: {state: up, mtu: 2000}}").exits(0);
    guest.wait_until("ib0 has a link", || guest.interface("ib0")["operstate"] == "UP");
    assert_eq!(guest.mtu("ib0"), 2000);

    // It had 4092 before it joined the group.
    let lost = guest.revert().exits(0).findings("not-restored");
    assert_mentions(&lost[0], "broadcast group");
    assert_eq!((guest.mtu("ib0"), guest.is_up("ib0")), (2044, false));
}

#[test]
fn an_mtu_that_the_fabric_cuts_when_the_link_comes_up_is_explained() {
    let guest = with_adapters();
    guest.sh("modprobe ib_ipoib");
    let failed = guest.apply("interfaces: {ib0: {state: up, mtu: 4092}}").exits(3);
    assert_mentions(&failed.findings("not-converged")[0], "broadcast group");
    assert!(failed.findings("undo-failed").is_empty(), "{failed}");
}

#[test]
fn one_apply_loads_ipoib_and_configures_the_device_of_a_new_virtual_function() {
    let guest = with_adapters();
    let config = "modules: [ib_ipoib]
interfaces: {ib0: {sriov: {vfs: 1}}}
devices: {mlx5_3: {expect: {link-layer: infiniband}}}";
    guest.apply(config).exits(0);
    assert!(guest.devices().contains_key("mlx5_3"));
}

#[test]
fn the_mode_and_the_fabric_limit_the_mtu() {
    let guest = with_adapters();
    start_ipoib(&guest);
    let mtu = |mtu: u32| format!("interfaces: {{ib0: {{mtu: {mtu}}}}}");

    for refused in [71, 4093, 65520] {
        assert_mentions(
            said(&guest.plan(&mtu(refused)).exits(1), "mtu-out-of-range"),
            "datagram mode",
        );
        guest.try_sh(&format!("ip link set ib0 mtu {refused}")).exits(2);
    }
    assert_mentions(
        said(&guest.apply(&mtu(4092)).exits(1), "action-failed"),
        "its MTU is 2044, the maximum that the broadcast group",
    );

    guest.sh("echo connected >/sys/class/net/ib0/mode; ip link set ib0 mtu 9000");
    guest.apply(&mtu(65520)).exits(0);
    assert_eq!(guest.mtu("ib0"), 65520);
}

#[test]
fn an_interfaces_mtu_bears_on_neither_the_ports_users_nor_a_partition() {
    let guest = with_adapters();
    start_ipoib(&guest);
    guest.sh(PARTITION);
    guest.wait_until("the partition has joined", || guest.mtu("ib0.8001") == 2044);
    let _holder = guest.hold("mlx5_2");

    guest.apply("interfaces: {ib0: {mtu: 1500}}").exits(0);
    assert_eq!((guest.mtu("ib0.8001"), guest.active_mtu("mlx5_2")), (2044, 4096));
    guest.apply("interfaces: {ib0.8001: {mtu: 2000}}").exits(0);
    assert_eq!([guest.mtu("ib0"), guest.mtu("ib0.8001")], [1500, 2000]);
}

#[test]
fn a_partition_follows_its_parent_down_and_comes_back_whole() {
    let guest = with_adapters();
    start_ipoib(&guest);
    guest.sh(PARTITION);
    guest.wait_until("the partition has joined", || guest.mtu("ib0.8001") == 2044);
    let config = "interfaces: {ib0: {state: down}}";

    assert_mentions(said(&guest.apply(config).exits(1), "disruptive"), "ib0.8001 loses fd00::1/64");
    survives_every_fault(&guest, "", config, &["--allow-disruption"]);
    assert!(!guest.is_up("ib0.8001"));
}

#[test]
fn partitions_and_connected_mode_come_back_with_ipoib() {
    let guest = with_adapters();
    start_ipoib(&guest);
    guest.sh(&format!("echo connected >/sys/class/net/ib0/mode; {PARTITION}"));
    guest.wait_until("the partition has joined", || guest.mtu("ib0.8001") == 2044);
    let before = guest.dump();

    guest.apply_with("modules: {ib_ipoib: {state: absent}}", &["--allow-disruption"]).exits(0);
    assert!(!guest.module_loaded("ib_ipoib"));

    let reverted = guest.revert().exits(0);
    guest.assert_host(&before, reverted);
    assert_eq!(guest.mtu("ib0"), 65520);
}

#[test]
fn the_link_local_address_is_the_kernels_also_where_nothing_marks_it() {
    let guest = with_adapters();
    start_ipoib(&guest);
    // Linux 5.10 lists its own as it lists one that was added.
    let own = "fe80::e42:a103:0:300/64";
    guest.wait_until("it has its address", || guest.sh("ip address show ib0").contains(own));
    guest.sh(&format!("ip address del {own} dev ib0; ip address add {own} dev ib0; ip address add fe80::5/64 dev ib0"));

    assert_mentions(observed(&guest, "rdmactl export"), "addresses: [\"fe80::5/64\"]");
}

#[test]
fn functions_with_ipoib_survive_every_fault() {
    let guest = with_adapters();
    let config = "
        interfaces:
          ib0: {mtu: 2000, addresses: [192.0.2.1/24], sriov: {vfs: 1}}
          ib1: {mtu: 2044, state: up}";
    survives_every_fault(&guest, "modprobe ib_ipoib", config, &["--allow-disruption"]);
    assert_eq!(
        (guest.read(format!("{INFINIBAND}/sriov_numvfs")), guest.is_up("ib1")),
        ("1".into(), true)
    );
}
