//! What an undo cannot bring back is announced in the plan, and reported when it is lost.

use super::restoration::{ADDRESS, DOWN, NO_IGB, dummies, ipv6_multipath, undo_restores_the_host};
use super::*;
use crate::guest::assert_mentions;
use crate::soft_roce::said;

/// The sentences of a plan that say what no undo brings back.
#[track_caller]
fn irreversible(guest: &Guest, config: &str) -> String {
    let plan = guest.plan(config).exits(0);
    let mut actions = plan.actions();
    actions.retain(|action| action["irreversible"].as_array().is_some_and(|list| !list.is_empty()));
    assert!(!actions.is_empty(), "nothing is irreversible in {plan}");
    assert!(actions.iter().all(|action| action["disruptive"] == true), "{plan}");
    actions.iter().map(|action| action["irreversible"].to_string()).collect()
}

/// Applies and reverts a config. Gives the warning that something is not restored.
#[track_caller]
fn lost_by_revert(guest: &Guest, config: &str) -> String {
    guest.apply_with(config, &[ALLOW]).exits(0);
    warned(&guest.revert_with(&[ALLOW]).exits(0), "not-restored")
}

#[test]
fn removing_the_last_ipv4_address_announces_every_route_that_goes() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 192.0.2.1/24 dev d0
         route add 172.18.0.0/16 dev d0
         route add 172.19.0.0/16 via 198.51.100.1 dev d0 onlink
         route add 172.20.0.0/16 via 192.0.2.254
         nexthop add id 1 via 192.0.2.254 dev d0
         route add 172.21.0.0/16 nhid 1",
    );
    let removal = "interfaces: {d0: {other-addresses: remove}}";
    undo_restores_the_host(&guest, &[removal]);
    let applied = guest.apply(removal).exits(0);
    assert_eq!(guest.sh("ip route show root 172.16.0.0/12 | cut -d' ' -f1"), "172.21.0.0/16");
    for route in ["172.18.0.0/16", "172.19.0.0/16", "172.20.0.0/16"] {
        assert_mentions(&applied.actions()[0]["notes"], route);
    }
}

#[test]
fn a_rename_announces_the_label_of_each_of_several_addresses() {
    let guest = Guest::fresh();
    dummies(&guest, "link set d0 address 02:00:00:00:00:d0\naddress add 192.0.2.1/24 dev d0");
    let rename = "interfaces: {it: {match: {mac: '02:00:00:00:00:d0'}, name: other}}";
    undo_restores_the_host(&guest, &[rename]);
    guest.sh("ip address add 198.51.100.1/24 dev d0");
    let announced = irreversible(&guest, rename);
    assert_mentions(&announced, "the label of 192.0.2.1/24");
    assert_mentions(&announced, "the label of 198.51.100.1/24");
}

#[test]
fn ipv6_hops_come_back_one_by_one_if_another_has_lost_its_subnet() {
    let guest = Guest::fresh();
    ipv6_multipath(&guest, "address delete 2001:db8:2::1/64 dev d1");
    let route = || guest.sh("ip -6 route show 2001:db8:9::/48");
    guest.apply_with("interfaces: {d0: {mtu: 1200}}", &[ALLOW]).exits(0);
    assert!(!route().contains("dev d0"));
    guest.revert_with(&[ALLOW]).exits(0);
    assert!(route().contains("dev d0") && route().contains("dev d1"));
    assert!(
        irreversible(&guest, "interfaces: {d1: {mtu: 1200, state: down}}")
            .contains("the hop of 2001:db8:9::/48")
    );
}

#[test]
fn a_route_that_is_left_with_a_dead_hop_is_announced_when_its_link_comes_up() {
    let guest = Guest::fresh();
    ipv6_multipath(&guest, "link set d0 down\nroute delete 2001:db8:9::/48 via 2001:db8:2::fe");
    assert!(irreversible(&guest, "interfaces: {d0: {state: up}}").contains("2001:db8:9::/48"));
}

#[test]
fn a_gateway_whose_subnet_is_only_in_another_table_is_announced() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 10.1.0.7/24 dev d0
         route add 172.31.0.0/16 via 10.1.0.1
         route add 10.1.0.0/24 dev d0 table 130
         route add 172.30.0.0/16 via 10.1.0.1 table 130
         route delete 10.1.0.0/24",
    );
    let lost = irreversible(&guest, DOWN);
    assert!(lost.contains("172.31.0.0/16") && !lost.contains("172.30."), "{lost}");
    assert_mentions(lost_by_revert(&guest, DOWN), "172.31.0.0/16");
    assert!(guest.sh("ip route show table 130").contains("172.30.0.0/16"));
}

#[test]
fn a_route_through_a_nexthop_object_is_announced_as_irreversible_and_reported_as_lost() {
    let guest = Guest::fresh();
    dummies(&guest, "address add 192.0.2.1/24 dev d0\nroute add 203.0.113.0/24 via 192.0.2.254");
    let add_route =
        "ip nexthop replace id 1 via 192.0.2.254 dev d0; ip route add 172.31.0.0/16 nhid 1";
    guest.sh(add_route);
    let rest = guest.dump().without("172.31.0.0/16").without("nexthop d0");

    let losses = irreversible(&guest, DOWN);
    assert!(losses.contains("172.31.0.0/16") && !losses.contains("203.0.113.0"), "{losses}");

    let failed = faulty_apply(&guest, DOWN, "fail:1", ALLOW).exits(3);
    assert!(said(&failed, "not-restored").contains("172.31.0.0/16"));
    guest.assert_host(&rest, "after the rollback");

    guest.sh(add_route);
    assert_mentions(lost_by_revert(&guest, DOWN), "172.31.0.0/16");
    guest.assert_host(&rest, "after revert");
}

#[test]
fn ipv6_that_an_ipvlan_kept_below_its_least_mtu_is_announced_as_irreversible() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 type ipvlan\nlink set iv0 up\nlink set d0 mtu 1200");
    let has_ipv6 = || std::path::Path::new("/proc/sys/net/ipv6/conf/iv0").exists();
    assert!(has_ipv6());
    let config = "interfaces: {iv0: {state: down}}";
    assert!(irreversible(&guest, config).contains("IPv6 on iv0"));

    lost_by_revert(&guest, config);
    assert!(!has_ipv6());
}

#[test]
fn ipv6_starts_on_an_ipvlan_with_its_own_mtu_and_not_with_its_parents() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 up type ipvlan\nlink set iv0 mtu 1200");
    let config = |own| {
        format!(
            "interfaces: {{d0: {{mtu: 9000}}, iv0: {{{own} sysctl: {{ipv6: {{hop_limit: 9}}}}}}}}"
        )
    };
    assert_mentions(said(&guest.plan(&config("")).exits(1), "sysctl-missing"), "ipvlan");
    undo_restores_the_host(&guest, &[&config("mtu: 4096,")]);

    guest.sh("ip link set d0 mtu 1200; ip link set iv0 mtu 1100; ip link set iv0 mtu 1200");
    assert_mentions(irreversible(&guest, &config("mtu: 4096,")), "the absence of IPv6 on iv0");
    lost_by_revert(&guest, &config("mtu: 4096,"));
    assert!(std::path::Path::new("/proc/sys/net/ipv6/conf/iv0").exists());
}

#[test]
fn a_route_is_refused_on_an_ipvlan_on_which_ipv6_has_not_started() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 up type ipvlan\nlink set iv0 mtu 1200");
    guest.sh("ip link set d0 mtu 9000; ! ip route add 2001:db8::/48 dev iv0");
    let routed = "interfaces: {iv0: {routes: [{to: '2001:db8::/48'}]}}";
    said(&guest.plan(routed).exits(1), "ipv6-disabled");
}

#[test]
fn the_first_address_of_a_peers_subnet_is_announced_if_another_stays() {
    let guest = Guest::fresh();
    dummies(&guest, "address add 10.4.0.1 peer 10.5.0.0/24 dev d0\naddress add 10.5.0.7/24 dev d0");
    let removal = "interfaces: {d0: {addresses: [10.5.0.7/24], other-addresses: remove}}";
    assert_mentions(irreversible(&guest, removal), "10.4.0.1/24 as the primary address");
}

#[test]
fn an_ipv6_mtu_above_its_links_is_announced_as_lost() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 up type ipvlan");
    guest.wait_until("iv0 has a link", || guest.interface("iv0")["operstate"] != "LOWERLAYERDOWN");
    guest.sh("ip link set d0 mtu 1400");
    let ipv6_mtu = || guest.read("/proc/sys/net/ipv6/conf/iv0/mtu");
    assert_eq!(ipv6_mtu(), "1500");

    let applied = guest.apply("interfaces: {iv0: {state: down}}").exits(0);
    assert_mentions(applied, "the IPv6 MTU of iv0 is above its link's");
    assert_eq!(guest.revert().exits(0).findings("not-restored").len(), 1);
    assert_eq!(ipv6_mtu(), "1400");
}

#[test]
fn tc_filters_on_an_interface_that_goes_with_its_driver_are_announced_as_irreversible() {
    let guest = Guest::fresh();
    guest.sh("tc qdisc add dev eth2 clsact
              tc filter add dev eth2 ingress protocol ip flower ip_proto tcp action drop");
    let losses = irreversible(&guest, NO_IGB);
    assert!(losses.contains("filter") && losses.contains("eth2"), "{losses}");

    lost_by_revert(&guest, NO_IGB);
    assert_eq!(guest.sh("tc filter show dev eth2 ingress"), "");
}

#[test]
fn a_route_through_a_nexthop_object_on_a_bond_is_lost_with_the_last_member() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add bond0 up type bond mode active-backup miimon 100
              link add d0 type dummy
              link set d0 master bond0
              address add 10.1.0.7/24 dev bond0'");
    guest.wait_until("the bond has a carrier", || guest.interface("bond0")["operstate"] == "UP");
    guest.sh("ip nexthop add id 1 via 10.1.0.1 dev bond0; ip route add 172.31.0.0/16 nhid 1");
    assert!(irreversible(&guest, DOWN).contains("172.31.0.0/16"));
    guest.apply_with(DOWN, &[ALLOW]).exits(0);
    guest.wait_until("the route is gone", || guest.sh("ip route show 172.31.0.0/16").is_empty());
}

#[test]
fn a_stable_secret_and_a_macsec_link_come_back_after_a_low_mtu_and_a_token_is_announced() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "link add ms0 link d0 up type macsec\naddress add fd00::1/64 dev ms0 nodad\nlink add va type veth",
    );
    guest.sh("sysctl -qw net.ipv6.conf.d1.stable_secret=1:2:3:4:5:6:7:8; ip token set ::5 dev va");
    undo_restores_the_host(&guest, &["interfaces: {d0: {mtu: 1300}, d1: {mtu: 1200}}"]);
    assert!(irreversible(&guest, "interfaces: {va: {mtu: 1200}}").contains("token"));
    said(&guest.plan("interfaces: {ms0: {mtu: 1500}}").exits(1), "mtu-above-parent");
}

#[test]
fn a_lease_that_has_run_out_since_it_was_made_static_is_reported() {
    let guest = Guest::fresh();
    dummies(&guest, "address add 192.0.2.1/24 dev d0 valid_lft 8 preferred_lft 8");
    guest.apply(ADDRESS).exits(0);
    guest.sh("sleep 8");
    assert!(warned(&guest.revert().exits(0), "not-restored").contains("lease"));
    assert_eq!(guest.addresses("d0"), ["192.0.2.1/24"]);
}

#[test]
fn what_is_above_a_bridge_comes_back_with_the_driver_of_its_port() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add br0 up type bridge
              link set eth2 mtu 9000 up master br0
              link add br0.7 link br0 up type vlan id 7
              neighbour add 10.7.0.9 lladdr 02:00:00:00:00:09 dev br0.7 nud permanent'
              tc qdisc add dev eth2 root handle 1: prio");
    assert!(irreversible(&guest, NO_IGB).contains("qdiscs"));
    guest.apply_with(NO_IGB, &[ALLOW]).exits(0);
    guest.revert_with(&[ALLOW]).exits(0);
    assert_eq!(guest.mtu("br0.7"), 9000);
    assert!(guest.sh("ip neighbour show dev br0.7").contains("10.7.0.9"));
}

#[test]
fn a_nexthop_group_loses_its_hop_for_good_and_so_does_an_unused_object() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 10.1.0.7/24 dev d0
         address add 10.2.0.7/24 dev d1
         nexthop add id 1 via 10.1.0.1 dev d0
         nexthop add id 2 via 10.2.0.1 dev d1
         nexthop add id 3 group 1/2
         nexthop add id 4 via 10.1.0.2 dev d0
         route add 172.31.0.0/16 nhid 3",
    );
    let losses = irreversible(&guest, DOWN);
    assert!(losses.contains("the hop of 172.31.0.0/16") && losses.contains("object 4"), "{losses}");

    lost_by_revert(&guest, DOWN);
    assert_eq!(guest.sh("ip nexthop show dev d0"), "");
}

#[test]
fn a_vxlans_mtu_must_fit_its_link_and_one_that_does_not_is_lowered_for_good() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "link add vx4 type vxlan id 4 dev d0 remote 192.0.2.9 dstport 4789
         link add vx6 type vxlan id 6 dev d1 remote 2001:db8::9 dstport 4789",
    );
    for config in ["interfaces: {vx4: {mtu: 1451}}", "interfaces: {vx6: {mtu: 1431}}"] {
        assert_eq!(guest.plan(config).exits(1).findings("mtu-above-parent").len(), 1);
    }
    guest.sh("ip link set d0 mtu 1400");
    let config = "interfaces: {vx4: {mtu: 1350}}";
    assert!(irreversible(&guest, config).contains("the MTU of vx4"));

    guest.apply_with(config, &[ALLOW]).exits(0);
    let reverted = guest.revert_with(&[ALLOW]).exits(0);
    assert!(!reverted.findings("not-restored").is_empty(), "{reverted}");
    assert_eq!(guest.mtu("vx4"), 1350);
}

#[test]
fn recovery_asks_before_it_loses_a_route_that_came_later() {
    let guest = Guest::fresh();
    dummies(&guest, "link set d0 mtu 1400");
    faulty_apply(&guest, "interfaces: {d0: {addresses: [10.1.0.7/24]}}", "kill:1", "").exits(137);
    guest.sh("ip route add 172.31.0.0/16 via 10.1.0.1");
    let other = "interfaces: {d1: {mtu: 1400}}";

    assert!(said(&guest.apply(other).exits(1), "disruptive").contains("172.31.0.0/16"));
    assert_ne!(guest.sh("ip route show 172.31.0.0/16"), "");
    guest.apply_with(other, &[ALLOW]).exits(0);
    assert_eq!((guest.addresses("d0").len(), guest.mtu("d1")), (0, 1400));
}
