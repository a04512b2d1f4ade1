//! The plan notes each side effect that an undo leaves, and the undo warns of it.

use super::link_local::{NEW_MAC, OF_NEW_MAC, link_local};
use super::restoration::{DOWN, LOW_MTU, dummies, undo_restores_the_host};
use super::*;
use crate::guest::assert_mentions;

/// Applies with no flag, and reverts. Both must say `words`.
#[track_caller]
fn stays(guest: &Guest, config: &str, words: &str) {
    let applied = guest.apply(config).exits(0);
    let notes: String = applied.actions().iter().map(|own| own["notes"].to_string()).collect();
    assert_mentions(notes, words);
    assert_mentions(warned(&guest.revert_with(&[ALLOW]).exits(0), "maybe-not-restored"), words);
}

#[track_caller]
fn nothing_stays(guest: &Guest, config: &str) {
    undo_restores_the_host(guest, &[config]);
    guest.apply_with(config, &[ALLOW]).exits(0);
    let reverted = guest.revert_with(&[ALLOW]).exits(0);
    assert!(reverted.findings("maybe-not-restored").is_empty(), "{reverted}");
}

#[test]
fn the_link_local_address_of_a_first_carrier_stays() {
    let guest = Guest::fresh();
    guest.sh(&format!("ip link add va {NEW_MAC} type veth peer name vb; ip link set va up"));
    let up = "interfaces: {vb: {state: up}}";
    assert_eq!(link_local(&guest, "va"), "");
    let applied = guest.apply(up).exits(0);
    assert_mentions(applied.actions()[0]["notes"].to_string(), "address that va may get");
    guest.wait_until("va has an address", || !link_local(&guest, "va").is_empty());
    assert_mentions(warned(&guest.revert().exits(0), "maybe-not-restored"), "va may get");
    assert_mentions(link_local(&guest, "va"), OF_NEW_MAC);
    nothing_stays(&guest, up);
}

#[test]
fn a_deleted_link_local_address_returns_if_ipv6_starts_again_with_no_carrier() {
    let guest = Guest::fresh();
    dummies(&guest, "link set d0 carrier off\nlink set d1 carrier off\naddress flush dev d0");
    nothing_stays(&guest, "interfaces: {d1: {state: down}}");
    for config in [DOWN, LOW_MTU] {
        stays(&guest, config, "address that d0 may get");
        guest.sh("ip link set d0 carrier on");
        guest.wait_until("d0 has an address", || !link_local(&guest, "d0").is_empty());
        guest.sh("ip link set d0 carrier off; ip address flush dev d0");
    }
}

#[test]
fn the_mac_address_that_a_vlan_takes_from_its_parent_stays() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name v1 type vlan id 1");
    let up = "interfaces: {v1: {state: up}}";
    nothing_stays(&guest, up);

    // The undo of the second brings the VLAN up along with its parent.
    for (config, mac) in [(up, "02:00:00:00:00:08"), (DOWN, "02:00:00:00:00:09")] {
        guest.sh(&format!("ip link set d0 address {mac}"));
        assert_ne!(guest.interface("v1")["address"], mac);
        stays(&guest, config, "MAC address that v1 may take");
        assert_eq!(guest.interface("v1")["address"], mac);
    }

    guest.sh(&format!("ip link set v1 {NEW_MAC}"));
    nothing_stays(&guest, up);
}

#[test]
fn a_deleted_vlan_with_a_former_mac_address_of_its_parent_comes_back_following_it() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link add link d0 name v1 type vlan id 1\nlink set d0 {NEW_MAC}"));
    stays(&guest, "interfaces: {v1: {state: absent}}", "MAC address that v1 may take");
    guest.sh("ip link set v1 up; ip link set d0 address 02:00:00:00:00:08");
    assert_eq!(guest.interface("v1")["address"], "02:00:00:00:00:08");
}

#[test]
fn ipv6_that_starts_late_on_an_ipvlan_stays_on() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "link set d0 mtu 1200\nlink add link d0 name iv0 type ipvlan\nlink set d0 mtu 1500",
    );
    let has_ipv6 = || guest.sh("ls /proc/sys/net/ipv6/conf").contains("iv0");
    assert!(!has_ipv6());
    stays(&guest, "interfaces: {iv0: {state: up}}", "does not stop IPv6 on iv0");
    assert!(has_ipv6());
}

#[test]
fn a_bridge_whose_mtu_was_set_stops_following_its_ports() {
    let guest = Guest::fresh();
    dummies(&guest, "link add br0 up type bridge\nlink set d0 master br0");
    nothing_stays(&guest, "interfaces: {d0: {mtu: 1400}}");
    guest.sh("ip link set d0 mtu 1450");
    assert_eq!(guest.interface("br0")["mtu"], 1450);

    stays(&guest, "interfaces: {br0: {mtu: 1400}}", "does not make br0 follow the MTU");
    guest.sh("ip link set d0 mtu 1500");
    assert_eq!(guest.interface("br0")["mtu"], 1450);
}

#[test]
fn each_link_that_gets_an_address_is_named_once_even_in_another_namespace() {
    let guest = Guest::fresh();
    guest.sh(
        "ip netns add pod; ip link add bond0 type bond miimon 100
         ip link add va type veth peer name inner netns pod; ip -netns pod link set inner up
         for n in 0 1; do ip link add m$n type veth peer name p$n; ip link set m$n master bond0; done
         ip link set bond0 up",
    );
    guest.wait_until("bond0 has no carrier", || guest.read("/sys/class/net/bond0/carrier") == "0");
    let plan =
        guest.plan("interfaces: {va: {state: up}, p0: {state: up}, p1: {state: up}}").exits(0);
    let notes: String = plan.actions().iter().map(|own| own["notes"].to_string()).collect();
    assert_mentions(&notes, "that inner in");
    assert!(notes.matches("that bond0 may").count() == 1 && !notes.contains("that m0"), "{notes}");
}

#[test]
fn a_rollback_that_leaves_a_side_effect_does_not_say_that_all_is_as_it_was() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link add link d0 name v1 type vlan id 1\nlink set d0 {NEW_MAC}"));
    let config = guest.config("interfaces: {v1: {state: up}}");
    let apply =
        format!("RDMACTL_FAULT=fail:1 rdmactl apply -f {} 2>&1 || echo exit $?", config.display());
    let said = guest.sh(&apply);
    assert_mentions(&said, "the side effects in the warnings may remain");
    assert!(said.ends_with("exit 1") && !said.contains("as it was"), "{said}");
    assert_eq!(guest.interface("v1")["address"], guest.interface("d0")["address"]);
    assert_mentions(guest.sh(&apply), "the configuration is as it was");
}
