//! An undo brings back what the kernel changed on the side.

use super::*;

pub const DOWN: &str = "interfaces: {d0: {state: down}}";
pub const LOW_MTU: &str = "interfaces: {d0: {mtu: 1200}}";
pub const NO_IPV6: &str = "interfaces: {d0: {sysctl: {ipv6: {disable_ipv6: 1}}}}";
pub const ADDRESS: &str = "interfaces: {d0: {addresses: 192.0.2.1/24}}";
pub const NO_IGB: &str = "modules: {igb: {state: absent}}";

/// Makes `d0` and `d1`, both up, and then gives these lines to `ip`.
pub fn dummies(guest: &Guest, lines: &str) {
    guest.sh(&format!(
        "ip -batch - <<<'link add d0 up type dummy\nlink add d1 up type dummy\n{lines}'"
    ));
}

/// As `dummies`, after a route to 2001:db8:9::/48 with a hop on each.
pub fn ipv6_multipath(guest: &Guest, lines: &str) {
    let route = "address add 2001:db8:1::1/64 dev d0
        address add 2001:db8:2::1/64 dev d1
        route add 2001:db8:9::/48 nexthop via 2001:db8:1::fe nexthop via 2001:db8:2::fe";
    dummies(guest, &format!("{route}\n{lines}"));
}

/// Both a revert and a rollback of each config must leave the whole host as it is now.
#[track_caller]
pub fn undo_restores_the_host(guest: &Guest, configs: &[&str]) {
    let before = guest.dump();
    for config in configs {
        let steps = guest.apply_with(config, &[ALLOW]).exits(0).actions().len();
        let reverted = guest.revert_with(&[ALLOW]).exits(0);
        guest.assert_host(&before, format_args!("after {config} and {reverted}"));
        let failed = faulty_apply(guest, config, &format!("fail:{steps}"), ALLOW).exits(1);
        guest.assert_host(&before, format_args!("after {config} in {failed}"));
    }
}

#[test]
fn undoing_the_first_ipv4_address_keeps_device_routes_and_neighbours() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "route add 203.0.113.0/24 dev d0
         route add 198.51.100.0/24 dev d0 table 100 mtu 1400
         neighbour add 203.0.113.9 lladdr 02:00:00:00:00:09 dev d0 nud permanent",
    );
    undo_restores_the_host(&guest, &[ADDRESS]);
}

#[test]
fn an_undeclared_address_is_removed_whether_or_not_it_goes_with_its_link() {
    let guest = Guest::fresh();
    dummies(&guest, "address add 2001:db8::1/64 dev d0 nodad");
    let config = "interfaces: {d0: {state: down, other-addresses: remove}}";
    undo_restores_the_host(&guest, &[config]);
    guest.sh("sysctl -qw net.ipv6.conf.d0.keep_addr_on_down=1");
    undo_restores_the_host(&guest, &[config]);
    guest.apply_with(config, &[ALLOW]).exits(0);
    assert_eq!(guest.sh("ip -6 -o address show dev d0 scope global"), "");
}

#[test]
fn revert_keeps_an_address_that_was_added_later_in_the_same_subnet() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    guest.apply(ADDRESS).exits(0);
    guest.sh("ip address add 192.0.2.2/24 dev d0; ip route add 203.0.113.0/24 via 192.0.2.254");
    guest.revert().exits(0);
    assert_eq!(guest.addresses("d0"), ["192.0.2.2/24"]);
    assert!(guest.sh("ip route").contains("203.0.113.0/24 via 192.0.2.254 dev d0"));
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/d0/promote_secondaries"), "0");
}

#[test]
fn revert_keeps_a_device_route_that_was_added_later() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    guest.apply(ADDRESS).exits(0);
    guest.sh("ip route add 203.0.113.0/24 dev d0 metric 7");
    guest.revert().exits(0);
    assert_eq!(guest.addresses("d0"), [""; 0]);
    assert_eq!(guest.sh("ip route").trim(), "203.0.113.0/24 dev d0 scope link metric 7");
}

#[test]
fn ipv6_addresses_come_back_with_their_peer_metric_flags_and_remaining_lifetime() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 2001:db8:1::1 peer 2001:db8:1::2/128 dev d0
         address add 2001:db8:2::1/64 dev d0 metric 77
         address add 2001:db8:3::1/64 dev d0 noprefixroute nodad preferred_lft 0
         address add 2001:db8:4::1/64 dev d0 valid_lft 9000 preferred_lft 8000",
    );
    let lifetime = || guest.address("d0", "2001:db8:4::1")["valid_life_time"].as_u64().unwrap();
    guest.wait_until("some of the lifetime has passed", || lifetime() < 8999);
    let left = lifetime();
    undo_restores_the_host(&guest, &[DOWN, LOW_MTU, NO_IPV6]);
    assert!((8700..=left).contains(&lifetime()), "{} s are left of {left}", lifetime());
}

#[test]
fn ipv4_addresses_come_back_with_their_peer_metric_label_broadcast_and_lifetime() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link set eth2 up
        address add 192.0.2.1/24 dev eth2 broadcast 192.0.2.127 label eth2:a metric 77
        address add 192.0.2.2/24 dev eth2
        address add 198.51.100.1 peer 198.51.100.2/32 dev eth2
        address add 203.0.113.1/24 dev eth2 valid_lft 9000 preferred_lft 8000'");
    undo_restores_the_host(&guest, &["interfaces: {eth2: {state: down}}", NO_IGB]);
    let left = guest.address("eth2", "203.0.113.1")["valid_life_time"].as_u64().unwrap();
    assert!((8700..9000).contains(&left), "{left} s are left");
}

#[test]
fn permanent_neighbours_come_back() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev d0 nud permanent
         neighbour add 2001:db8::9 lladdr 02:00:00:00:00:09 dev d0 nud permanent",
    );
    undo_restores_the_host(&guest, &[DOWN, LOW_MTU]);
}

#[test]
fn multipath_routes_come_back_with_their_weights() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 192.0.2.1/24 dev d0
         address add 198.51.100.1/24 dev d1
         address add 2001:db8:1::1/64 dev d0
         address add 2001:db8:2::1/64 dev d1
         route add 172.31.0.0/16 nexthop via 192.0.2.254 weight 3 nexthop via 198.51.100.254
         route add 2001:db8:9::/48 nexthop via 2001:db8:1::fe weight 3 nexthop via 2001:db8:2::fe",
    );
    let both_down = "interfaces: {d0: {state: down}, d1: {state: down}}";
    undo_restores_the_host(&guest, &[both_down, DOWN, LOW_MTU]);

    // The kernel does not revive the IPv6 hop on a bond's member.
    guest.sh("ip -batch - <<<'link add b0 up type bond mode active-backup
        link add m0 type dummy
        link set m0 master b0
        address add 2001:db8:3::1/64 dev m0
        route add 2001:db8:8::/48 nexthop via 2001:db8:2::fe weight 3 nexthop via 2001:db8:3::fe'");
    undo_restores_the_host(&guest, &["interfaces: {m0: {state: down}}"]);

    // That on a bridge's port comes back with the carrier.
    guest.sh("ip -batch - <<<'link add br0 up type bridge
        link add p0 up master br0 type dummy
        address add 2001:db8:4::1/64 dev p0
        route add 2001:db8:7::/48 nexthop via 2001:db8:2::fe nexthop via 2001:db8:4::fe'
        sysctl -q net.ipv6.conf.p0.ignore_routes_with_linkdown=1");
    let before = guest.dump();
    guest.apply_with("interfaces: {p0: {state: down}}", &[ALLOW]).exits(0);
    guest.sh("ip link set p0 carrier off");
    guest.revert_with(&[ALLOW]).exits(0);
    guest.sh("ip link set p0 carrier on");
    guest.assert_host(&before, "once the carrier is back");
}

#[test]
fn an_ipv6_hop_that_only_waits_for_its_link_counts_as_restored() {
    let guest = Guest::fresh();
    ipv6_multipath(&guest, "");
    guest.sh("sysctl -qw net.ipv6.conf.d0.ignore_routes_with_linkdown=1");
    let route = || guest.sh("ip -6 route show 2001:db8:9::/48");
    let before = route();
    guest.apply_with(DOWN, &[ALLOW]).exits(0);
    guest.sh("ip link set d0 carrier off");
    guest.revert_with(&[ALLOW]).exits(0);
    guest.sh("ip link set d0 carrier on");
    guest.wait_for(&before, route);
}

#[test]
fn ipv6_revives_a_hop_that_had_no_carrier() {
    let guest = Guest::fresh();
    ipv6_multipath(&guest, "link set d0 carrier off");
    guest.wait_until("the hop has no carrier", || {
        guest.sh("ip -6 route").contains("weight 1 linkdown")
    });
    undo_restores_the_host(&guest, &[DOWN]);
    assert!(!guest.sh("ip -6 route").contains("dead"));
}

#[test]
fn ipv6_sysctls_come_back_after_an_mtu_change() {
    let guest = Guest::fresh();
    dummies(&guest, "link add d0.7 link d0 up type vlan id 7");
    guest.sh("sysctl -qw net/ipv6/conf/{d0,d0.7}/{hop_limit=32,accept_ra=0,mtu=1400}");
    undo_restores_the_host(&guest, &[LOW_MTU, "interfaces: {d0: {mtu: 1450}}"]);
}

#[test]
fn vlans_and_macvlans_come_back_with_the_driver_of_their_parent() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link set eth2 mtu 4200 up
        link add eth2.7 link eth2 mtu 4000 up type vlan id 7
        link add inner link eth2.7 up type vlan id 8
        link add mv0 link eth2 address 02:00:00:00:00:07 up type macvlan mode bridge
        address add 192.0.2.1/24 dev eth2.7
        address add 2001:db8::1/64 dev eth2.7 nodad
        address add 198.51.100.1/24 dev mv0
        route add 203.0.113.0/24 via 192.0.2.254
        route add 172.16.0.0/16 via 198.51.100.254 table 100'");
    undo_restores_the_host(&guest, &[NO_IGB]);
}

#[test]
fn ipv6_of_an_ipvlan_outlasts_a_parent_that_goes_down_and_below_the_least_mtu() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add va up type veth peer name vb
              link set vb up
              link add link va name iv0 up type ipvlan'");
    guest.wait_until("iv0 has a link", || guest.interface("iv0")["operstate"] != "LOWERLAYERDOWN");
    let before = guest.dump();

    let applied = guest.apply_with("interfaces: {va: {mtu: 1200, state: down}}", &[ALLOW]).exits(0);
    assert!(applied.actions().iter().all(|own| own.get("irreversible").is_none()), "{applied}");
    assert_eq!(guest.revert_with(&[ALLOW]).exits(0).findings("not-restored").len(), 0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn routes_come_back_in_their_order_with_their_mtu_and_also_in_the_kernels_name() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 10.1.0.7/24 dev d0
         address add 10.2.0.7/24 dev d1
         address add fd00::1/64 dev d0 nodad
         route add 10.1.0.0/24 dev d0 proto kernel scope link src 10.1.0.7 table 101
         route add fd10::/48 via fd00::fe dev d0 mtu 1400
         route add 203.0.113.0/24 via 10.1.0.1
         route append 203.0.113.0/24 via 10.2.0.1",
    );
    let routes = || guest.sh("ip route show 203.0.113.0/24; ip route show table 101");
    let before = routes();
    undo_restores_the_host(&guest, &[DOWN, "interfaces: {d0: {mtu: 1300}}"]);
    assert_eq!(routes(), before);
}

#[test]
fn the_route_of_a_subnet_comes_back_as_someone_edited_replaced_or_deleted_it() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 10.1.0.7/24 dev d0
         address add 10.2.0.7/24 dev d0
         address add 10.3.0.7/24 dev d0
         address add 10.4.0.7/24 dev d0
         address add fd00::7/64 dev d0 nodad
         address add fe80::1:ff:fe00:5/64 dev d0 nodad
         route change 10.1.0.0/24 dev d0 proto kernel scope link src 10.1.0.7 mtu 1400 initcwnd 20
         route add 10.9.0.0/24 via 10.1.0.1 dev d0 proto kernel
         route delete 10.2.0.0/24
         route add 10.2.0.0/24 dev d0 proto kernel scope link src 10.2.0.7 metric 100
         route change 10.3.0.0/24 dev d0 mtu 1400
         route delete 10.4.0.0/24
         route delete fd00::/64
         route add fd00::/64 dev d0 proto kernel metric 7",
    );
    let listed = || {
        guest.sh("ip route show dev d0; ip -6 route show fd00::/64; ip -br address show d0 | grep -o fe80::1:ff:fe00:5")
    };
    let before = listed();
    undo_restores_the_host(&guest, &[DOWN]);
    assert_eq!(listed(), before);
}

#[test]
fn an_edited_route_of_a_subnet_comes_back_alone_in_a_vrf() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "link add red up type vrf table 10
         link set d0 master red
         address add 10.2.0.7/24 dev d0
         route change 10.2.0.0/24 dev d0 table 10 proto kernel scope link src 10.2.0.7 mtu 1400",
    );
    undo_restores_the_host(&guest, &[DOWN]);
    assert!(guest.sh("ip route get 10.2.0.9 vrf red").contains("mtu 1400"));
}

#[test]
fn the_ipv6_mtu_comes_back_after_ipv6_was_off() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    guest.sh("sysctl -qw net.ipv6.conf.d0.mtu=1400");
    undo_restores_the_host(&guest, &["interfaces: {d0: {sysctl: {ipv6: {disable_ipv6: 1}}}}"]);
}

#[test]
fn a_subnets_route_in_another_table_comes_back_though_main_has_none() {
    let guest = Guest::fresh();
    dummies(
        &guest,
        "address add 10.7.0.1/24 dev d0
         route add 10.7.0.0/24 dev d0 scope link src 10.7.0.1 proto kernel table 101
         route delete 10.7.0.0/24 dev d0",
    );
    undo_restores_the_host(&guest, &[DOWN]);
}

#[test]
fn an_ipv6_address_that_a_bonds_member_kept_works_again_after_an_undo() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add bond0 up type bond mode active-backup
              link add d0 type dummy
              link set d0 master bond0
              address add fd00:7::1/64 dev d0'
              sysctl -qw net.ipv6.conf.d0.keep_addr_on_down=1");
    guest
        .wait_until("the address is ready", || guest.sh("ip address show d0 tentative").is_empty());
    guest.sh("ip route add fd10:8::/48 via fd00:7::fe dev d0");
    undo_restores_the_host(&guest, &[DOWN]);
}

#[test]
fn an_ipvlan_that_never_was_up_loses_its_noarp_flag_again() {
    let guest = Guest::fresh();
    dummies(&guest, "link add link d0 name iv0 type ipvlan mode l3");
    let up = "interfaces: {iv0: {state: up}}";
    undo_restores_the_host(&guest, &[up]);
    assert!(!guest.sh("ip link show iv0").contains("NOARP"));
    guest.apply(up).exits(0);
    assert!(guest.sh("ip link show iv0").contains("NOARP"));
}

#[test]
fn ipv4_addresses_that_differ_only_in_their_peers_are_told_apart() {
    let guest = Guest::fresh();
    dummies(&guest, "");
    guest.apply(ADDRESS).exits(0);
    guest.sh("ip address add 192.0.2.1 peer 10.8.0.0/24 dev d0");
    guest.revert().exits(0);
    assert_eq!(guest.sh("ip -4 -o address show dev d0 | awk '{print $6}'"), "10.8.0.0/24");

    guest.sh("ip address add 192.0.2.1 peer 10.9.0.0/24 dev d0; ip address add 192.0.2.1/24 dev d0
              ip route add 203.0.113.0/24 dev d0");
    let removal = "interfaces: {d0: {other-addresses: remove}}";
    undo_restores_the_host(&guest, &[removal]);

    // A peer in the address's own subnet does not make it another.
    guest.sh("ip -4 address flush dev d0; ip address add 192.0.2.1/24 dev d0");
    guest.apply(removal).exits(0);
    guest.sh("ip address add 192.0.2.1 peer 192.0.2.2/24 dev d0");
    assert_eq!(guest.revert().exits(1).findings("host-moved").len(), 1);
}
