//! An undo brings back the link-local addresses that an interface had, whichever the kernel derives now.

use super::restoration::{DOWN, LOW_MTU, NO_IPV6, dummies, undo_restores_the_host};
use super::*;
use crate::guest::assert_mentions;
use crate::soft_roce::said;

pub const NEW_MAC: &str = "address 02:00:00:00:00:07";
pub const OF_NEW_MAC: &str = "fe80::ff:fe00:7";

pub fn link_local(guest: &Guest, name: &str) -> String {
    guest.sh(&format!("ip -6 -o address show dev {name} scope link | awk '{{print $4}}'"))
}

#[test]
fn an_address_from_a_former_mac_address_comes_back() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link set d0 {NEW_MAC}"));
    let before = link_local(&guest, "d0");
    assert!(before.starts_with("fe80::") && !before.contains(OF_NEW_MAC), "{before}");
    undo_restores_the_host(&guest, &[DOWN, LOW_MTU, NO_IPV6]);
    assert_eq!(link_local(&guest, "d0"), before);
}

#[test]
fn a_bridge_keeps_the_address_that_it_had_before_its_port_came() {
    let guest = Guest::fresh();
    dummies(&guest, "link add br0 up type bridge\nlink set d0 master br0");
    guest.wait_until("br0 has an address", || !link_local(&guest, "br0").is_empty());
    guest.sh(&format!("ip link set d0 {NEW_MAC}"));
    let before = link_local(&guest, "br0");
    undo_restores_the_host(&guest, &[LOW_MTU, "interfaces: {br0: {state: down}}"]);
    assert_eq!(link_local(&guest, "br0"), before);
}

#[test]
fn an_interface_whose_address_was_deleted_gets_none() {
    let guest = Guest::fresh();
    dummies(&guest, "address flush dev d0\nlink set d1 addrgenmode none\naddress flush dev d1");
    undo_restores_the_host(&guest, &[DOWN, "interfaces: {d0: {mtu: 1200}, d1: {mtu: 1200}}"]);
    assert_eq!([link_local(&guest, "d0"), link_local(&guest, "d1")], ["", ""]);
}

#[test]
fn the_address_of_another_mode_goes_with_that_mode_unless_it_is_in_use() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link set d0 {NEW_MAC} addrgenmode none\naddress flush dev d0"));
    guest.sh("sysctl -qw net.ipv6.conf.d0.accept_dad=0");
    let eui64 = "interfaces: {d0: {sysctl: {ipv6: {addr_gen_mode: 0}}}}";
    undo_restores_the_host(&guest, &[eui64]);

    guest.apply(eui64).exits(0);
    assert_mentions(link_local(&guest, "d0"), OF_NEW_MAC);
    let index = guest.interface("d0")["ifindex"].clone();
    let _connection = guest.connect(&format!("{OF_NEW_MAC}%{index}"));
    assert_mentions(said(&guest.revert().exits(1), "disruptive"), OF_NEW_MAC);
    guest.revert_with(&[ALLOW]).exits(0);
    assert_eq!(link_local(&guest, "d0"), "");
}

#[test]
fn an_undo_warns_if_a_carrier_that_has_not_returned_will_bring_another_address() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link set d0 {NEW_MAC}"));
    let before = [link_local(&guest, "d0"), link_local(&guest, "d1")];
    guest.apply("interfaces: {d0: {state: down}, d1: {state: down}}").exits(0);
    guest.sh("ip link set d0 carrier off; ip link set d1 carrier off");
    let reverted = guest.revert().exits(0);
    assert_eq!(reverted.findings("not-restored").len(), 1, "{reverted}");
    assert_mentions(warned(&reverted, "not-restored"), "addresses of d0");
    assert_eq!([link_local(&guest, "d0"), link_local(&guest, "d1")], before);

    guest.sh("ip link set d0 carrier on; ip link set d1 carrier on");
    guest.wait_until("d0 has another address", || link_local(&guest, "d0").contains(OF_NEW_MAC));
    assert_eq!(link_local(&guest, "d1"), before[1]);
}

#[test]
fn a_link_that_started_under_the_new_mode_gets_the_address_of_the_former_one() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    for (former, new, address) in [(0, 1, format!("{OF_NEW_MAC}/64")), (1, 0, String::new())] {
        guest.sh(&format!(
            "ip link add va {NEW_MAC} type veth peer name vb
             sysctl -qw net.ipv6.conf.va.addr_gen_mode={former}; ip link set va up"
        ));
        let mode = format!("interfaces: {{va: {{sysctl: {{ipv6: {{addr_gen_mode: {new}}}}}}}}}");
        guest.apply(&mode).exits(0);
        guest.sh("ip link set vb up");
        guest.wait_until("va has a carrier", || guest.interface("va")["operstate"] == "UP");
        guest.revert().exits(0);
        assert_eq!(link_local(&guest, "va"), address);
        guest.sh("ip link delete va");
    }
}

#[test]
fn an_address_that_the_new_mode_lost_in_a_flap_comes_back() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    let before = guest.dump();
    guest.apply("interfaces: {d0: {sysctl: {ipv6: {addr_gen_mode: 1}}}}").exits(0);
    guest.sh("ip link set d0 down; ip link set d0 up");
    assert_eq!(link_local(&guest, "d0"), "");
    guest.assert_host(&before, guest.revert().exits(0));
}

#[test]
fn an_ipvlan_that_goes_down_again_keeps_no_address() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 type ipvlan");
    undo_restores_the_host(&guest, &["interfaces: {iv0: {state: up}}"]);
    assert_eq!(link_local(&guest, "iv0"), "");
}

#[test]
fn a_link_keeps_the_address_of_a_mode_that_someone_chose_later() {
    let guest = Guest::fresh();
    dummies(&guest, &format!("link set d0 down {NEW_MAC} addrgenmode none"));
    guest.apply(NO_IPV6).exits(0);
    guest.sh("ip link set d0 addrgenmode eui64; ip link set d0 up");
    guest.revert().exits(0);
    assert_mentions(link_local(&guest, "d0"), OF_NEW_MAC);
}
