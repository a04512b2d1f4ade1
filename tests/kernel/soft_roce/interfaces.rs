use super::{outline, said};
use crate::guest::Guest;

const VLAN: &str = "ip link add link eth0 name eth0.100 type vlan id 100";

#[test]
fn raises_a_parent_before_its_vlan_and_lowers_it_after() {
    let guest = Guest::fresh();
    guest.sh(VLAN);
    let raised = guest
        .apply("interfaces: {eth0.100: {mtu: 8000, state: up}, eth0: {mtu: 9000, state: up}}")
        .exits(0);
    assert_eq!(outline(&raised)[0], "update interface/eth0");
    assert_eq!(
        (guest.mtu("eth0"), guest.mtu("eth0.100"), guest.is_up("eth0.100")),
        (9000, 8000, true)
    );

    let lowered = guest.apply("interfaces: {eth0: {mtu: 4000}, eth0.100: {mtu: 3000}}").exits(0);
    assert_eq!(outline(&lowered), ["update interface/eth0.100", "update interface/eth0"]);
    assert_eq!(lowered.actions()[1]["depends_on"], serde_json::json!([1]));
    assert_eq!((guest.mtu("eth0"), guest.mtu("eth0.100")), (4000, 3000));
}

#[test]
fn refuses_mtus_that_the_kernel_would() {
    let guest = Guest::fresh();
    guest.sh(VLAN);
    let refused = guest.plan("interfaces: {eth0.100: {mtu: 9000}, eth2: {mtu: 9217}}").exits(1);
    assert!(
        said(&refused, "mtu-above-parent")
            .contains("eth0.100 cannot have an MTU of 9000, as its parent eth0 has 1500")
    );
    assert!(said(&refused, "mtu-out-of-range").contains("at most 9216"));
}

#[test]
fn a_declared_value_holds_against_what_the_kernel_does_besides() {
    let guest = Guest::fresh();
    guest.sh(&format!(
        "{VLAN}; ip -batch - <<<'link add bond0 type bond
         link set eth1 master bond0
         link add br0 type bridge
         link add port type dummy
         link set port master br0'"
    ));
    let config = "interfaces:
  eth0: {state: up}
  eth0.100: {state: down}
  bond0: {mtu: 3000}
  eth1: {mtu: 1500}
  port: {mtu: 1400}
  br0: {mtu: 1500}";
    guest.apply(config).exits(0);
    assert!(guest.is_up("eth0") && !guest.is_up("eth0.100"));
    assert_eq!(
        ["bond0", "eth1", "port", "br0"].map(|name| guest.mtu(name)),
        [3000, 1500, 1400, 1500]
    );
    guest.check(config).exits(0);
}

#[test]
fn raises_the_parent_of_a_macvlan_that_carries_a_device() {
    let guest = Guest::fresh();
    guest.sh("ip link add link eth0 name mv0 type macvlan; ip link set eth0 up");
    guest.apply("devices: {rxe0: {type: rxe, netdev: mv0, mtu: 2048}}").exits(0);
    assert_eq!((guest.mtu("eth0"), guest.mtu("mv0"), guest.active_mtu("rxe0")), (2128, 2128, 2048));
}

#[test]
fn omitted_fields_and_other_addresses_stay() {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 mtu 2345; ip address add 198.51.100.1/24 dev eth0");
    let applied = guest.apply("interfaces: {eth0: {addresses: [192.0.2.1/24]}}").exits(0);
    assert_eq!(applied.actions().len(), 1);
    assert_eq!(guest.addresses("eth0"), ["192.0.2.1/24", "198.51.100.1/24"]);
    assert_eq!(
        (guest.mtu("eth0"), guest.is_up("eth0"), guest.module_loaded("ib_core")),
        (2345, false, false)
    );
}

#[test]
fn a_declared_ipv6_address_outlasts_its_link_going_down() {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 up; ip address add 2001:db8::1/64 dev eth0");
    let config = "interfaces: {eth0: {state: down, addresses: '2001:db8::1/64'}}";
    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert_eq!(guest.addresses("eth0"), ["2001:db8::1/64"]);
    guest.check(config).exits(0);
}
