//! Adapters under a bond: one device for both ports of a card, and devices that stay their own.

use super::{assert_mentions, bond, doctor, status_of, with_adapters};
use crate::faults::survives_every_fault;
use crate::soft_roce::said;

const MTU: &str = "devices: {mlx5_bond_0: {mtu: 4096, expect: {state: active, gid: roce-v2-ipv4}}}";

#[test]
fn a_bonded_device_gets_its_mtu_from_the_bond_before_and_after_a_failover() {
    let guest = with_adapters();
    bond(&guest);
    let named = "devices: {rail: {match: {netdev: eth3}, name: 'rdma_{netdev}', mtu: 4096}}";

    guest.apply(named).exits(0);

    assert_eq!(["bond0", "eth3", "eth4"].map(|name| guest.mtu(name)), [4192; 3]);
    assert_eq!(guest.active_mtu("rdma_bond0"), 4096);
    guest.sh("ip link set bond0 type bond active_slave eth4");
    guest.wait_until("the device names the other member", || {
        guest.devices()["rdma_bond0"] == "eth4"
    });
    assert!(guest.check(named).exits(0).actions().is_empty());
    assert_eq!(status_of(&guest, "", "rdma_bond0")["netdev"], "bond0");
    doctor(&guest, "").exits(0);
}

#[test]
fn the_users_of_a_bonded_device_keep_the_bond_and_its_last_member_up() {
    let guest = with_adapters();
    bond(&guest);
    let holder = guest.hold("mlx5_bond_0");

    for config in [
        "interfaces: {bond0: {state: down}}",
        "interfaces: {eth3: {state: down}, eth4: {state: down}}",
    ] {
        assert_mentions(
            said(&guest.apply(config).exits(1), "disruptive"),
            &format!("pid {}", holder.pid()),
        );
    }
    guest.apply("interfaces: {eth3: {state: down}}").exits(0);
    guest.wait_until("the other member carries it", || {
        guest
            .sh("rdma link show mlx5_bond_0/1")
            .contains("ACTIVE physical_state LINK_UP netdev eth4")
    });
}

#[test]
fn virtual_functions_on_any_member_end_the_bonded_device_for_good() {
    let guest = with_adapters();
    bond(&guest);
    let config = "interfaces: {eth4: {sriov: {vfs: 1}}}";

    let refusal = said(&guest.apply(config).exits(1), "disruptive");
    assert_mentions(refusal, "no undo restores the bonded device mlx5_bond_0");
    let both = format!("{config}\n{MTU}");
    assert_mentions(
        said(&guest.plan(&both).exits(1), "conflict"),
        "changing the VFs of eth4 destroys it",
    );
    assert!(guest.devices().contains_key("mlx5_bond_0"));

    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    let reverted = guest.revert_with(&["--allow-disruption"]).exits(0);
    assert_mentions(said(&reverted, "not-restored"), "mlx5_bond_0");
    assert_eq!(Vec::from_iter(guest.devices().into_keys()), ["mlx5_0", "mlx5_1", "mlx5_2"]);
}

#[test]
fn a_device_that_stays_its_own_under_a_bond_needs_both_the_bond_and_its_member() {
    let guest = with_adapters();
    guest.sh("ip -batch - <<<'link add bond0 type bond mode active-backup miimon 100
              link set eth3 master bond0
              link set eth1 master bond0
              link set bond0 up
              address add 192.0.2.1/24 dev bond0'");
    guest.wait_for_gid("", "192.0.2.1");
    let config = "devices: {rail: {match: {netdev: eth3}, name: 'rdma_{netdev}', mtu: 4096}}";

    guest.apply(config).exits(0);
    assert_eq!(
        ["bond0", "eth1", "eth3", "eth4"].map(|name| guest.mtu(name)),
        [4192, 4192, 4192, 1500]
    );

    // On standby it has no GID that names the bond.
    for change in [
        "eth3 mtu 1500",
        "bond0 type bond active_slave eth1 \nlink set bond0 mtu 1500\nlink set eth3 mtu 4192",
    ] {
        guest.sh(&format!("ip -batch - <<<'link set {change}'"));
        guest.check(config).exits(2);
        guest.apply(config).exits(0);
        assert_eq!((guest.mtu("bond0"), guest.active_mtu("rdma_eth3")), (4192, 4096));
    }
    let _holder = guest.hold("rdma_eth3");
    said(&guest.apply("interfaces: {eth3: {state: down}}").exits(1), "disruptive");
}

#[test]
fn configuring_a_bonded_device_survives_every_fault() {
    let guest = with_adapters();
    bond(&guest);
    let config =
        "devices: {rail: {match: {pci: '02:00.0'}, name: rail0, mtu: 4096, roce: {tos: 106}}}";
    survives_every_fault(&guest, "", config, &[]);
}
