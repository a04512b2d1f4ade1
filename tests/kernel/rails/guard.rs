//! Who is cut off when a route or a rule comes or goes.

use super::*;

const ADDRESS: &str = "interfaces: {ra: {state: up, addresses: [10.1.0.10/16]}}";
const ROUTED: &str =
    "interfaces: {ra: {addresses: [10.1.0.10/16], routes: [{to: 198.51.100.0/24, via: 10.1.0.1}]}}";

#[test]
fn taking_away_the_callers_own_route_is_warned_of_and_disruptive() {
    let guest = with_rails();
    guest.apply(ROUTED).exits(0);
    let _connection = guest.connect_across("", "far", "198.51.100.1");
    let ends =
        guest.sh("ss -Htn state established dst 198.51.100.1 | awk '{print $4, $3}' | tr : ' '");
    // As with sudo, only a parent has the variable.
    let over_ssh = |command: &str, config: &str| {
        let file = guest.config(config);
        guest.try_sh(&format!(
            "SSH_CONNECTION='{ends}' bash -c 'env -u SSH_CONNECTION rdmactl {command} -f {} --format json; exit'",
            file.display()
        ))
    };
    for config in
        [ADDRESS, "interfaces: {ra: {state: down}}", "interfaces: {ra: {other-addresses: remove}}"]
    {
        let plan = over_ssh("plan --prune", config).exits(0);
        assert_mentions(
            &plan.findings("own-connection")[0],
            "the SSH connection from 198.51.100.1",
        );
        assert!(!over_ssh("apply --prune", config).exits(1).findings("disruptive").is_empty());
    }
    assert!(
        over_ssh("plan", "interfaces: {rb: {state: up}}").findings("own-connection").is_empty()
    );

    // For any other connection it is only disruptive, and `revert` asks the same.
    let pruned = guest.apply_with(ADDRESS, &["--prune"]).exits(1);
    assert_mentions(said(&pruned, "disruptive"), "lose their route");
    assert!(pruned.findings("own-connection").is_empty());
    assert_mentions(&guest.revert().exits(1).findings("disruptive")[0], "198.51.100.1");
    assert_eq!(ip(&guest, "route show proto 82").len(), 1);
}

#[test]
fn a_route_that_draws_a_connection_away_is_disruptive_unless_it_is_known_to_work() {
    let guest = with_rails();
    guest.apply(ROUTED).exits(0);
    guest.sh("ip address add 10.1.0.11/16 dev rb; ip link set rb up; sysctl -qw net.ipv4.conf.{all,ra,rb}.rp_filter=0");
    let _from_ra = guest.connect_across("", "far", "198.51.100.1");
    let other = |fields: &str| format!("owner: other\ninterfaces: {{rb: {{{fields}}}}}");
    let narrower = other("routes: [{to: 198.51.100.0/25, via: 10.1.0.1}]");
    assert_mentions(refusal(&guest, &narrower, "disruptive"), "take another route");

    guest.sh("ip link add d0 type dummy");
    let subnet = "interfaces: {d0: {state: up, addresses: [198.51.100.9/25]}}";
    assert_mentions(refusal(&guest, subnet, "disruptive"), "to add 198.51.100.9/25");
    guest.sh("ip address add 198.51.100.9/25 dev d0");
    assert_mentions(refusal(&guest, subnet, "disruptive"), "to set d0 up");

    let _to_rb = guest.connect_across("far", "", "10.1.0.11");
    assert_mentions(&ip(&guest, "route get 10.1.0.1 from 10.1.0.11")[0], "dev ra");
    guest.apply(&other("source-routing: {table: 102}")).exits(0);
    assert_mentions(&ip(&guest, "route get 10.1.0.1 from 10.1.0.11")[0], "dev rb");

    // Nothing tells that a new gateway works. One that the owner had is put back.
    guest.sh("ip route add 198.51.100.0/24 via 10.1.0.1 dev rb table 102 proto static; ip -n far route add 10.1.0.11 dev br0 src 198.51.100.1");
    let _from_afar = guest.connect_across("far", "", "10.1.0.11");
    guest.sh("ip route del 198.51.100.0/24 table 102");
    let routed =
        other("source-routing: {table: 102}, routes: [{to: 198.51.100.0/24, via: 10.1.0.1}]");
    assert_mentions(refusal(&guest, &routed, "disruptive"), "take another route");
    guest.apply_with(&routed, &["--allow-disruption"]).exits(0);
    guest.sh("ip route flush table 102");
    guest.apply(&routed).exits(0);
}

#[test]
fn a_connection_is_followed_through_a_rule_for_its_destination() {
    let guest = with_rails();
    let config =
        |routes| format!("interfaces: {{ra: {{addresses: [10.1.0.10/16], routes: [{routes}]}}}}");
    guest.apply(&config("{to: 198.51.100.0/24, via: 10.1.0.1, table: 7}")).exits(0);
    guest.sh("ip rule add to 198.51.100.0/24 lookup 7");
    let _connection = guest.connect_across("", "far", "198.51.100.1");
    let refused = guest.apply_with(&config(""), &["--prune"]).exits(1);
    assert_mentions(said(&refused, "disruptive"), "lose their route");
    assert_eq!(ip(&guest, "route show table 7").len(), 1);
}

#[test]
fn a_route_goes_with_its_source_address_on_another_interface() {
    let guest = with_rails();
    guest.sh("ip -batch - <<<'address add 10.1.0.10/16 dev ra
        link set ra up
        link add v7 link eth0 type vlan id 7
        address add 172.31.0.7/32 dev v7
        route add 198.51.100.0/24 via 10.1.0.1'");
    let _connection = guest.connect_across("", "far", "198.51.100.1");
    let removal = "interfaces: {v7: {other-addresses: remove}}";
    for hops in ["via 10.1.0.1", "nexthop via 10.1.0.1 nexthop via 10.1.0.2"] {
        guest.sh(&format!("ip route replace 198.51.100.0/24 src 172.31.0.7 {hops}"));
        for config in [removal, "interfaces: {v7: {state: absent}}"] {
            assert_mentions(refusal(&guest, config, "disruptive"), "lose their route");
        }
    }
    guest.apply_with(removal, &["--allow-disruption"]).exits(0);
    assert_eq!(ip(&guest, "route show 198.51.100.0/24"), [""; 0]);
}

#[test]
fn taking_the_address_of_a_connections_peer_is_disruptive() {
    let guest = with_rails();
    guest.apply(ROUTED).exits(0);
    let _connection = guest.connect_across("", "far", "198.51.100.1");
    let config = "owner: other\ninterfaces: {rb: {addresses: [198.51.100.1/32]}}";
    assert_mentions(refusal(&guest, config, "disruptive"), "no longer leave this host");
    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert_mentions(&ip(&guest, "route get 198.51.100.1")[0], "dev lo");
}

#[test]
fn an_rdma_user_may_need_any_route_or_rule_of_its_rail() {
    let guest = with_rails();
    let device = "devices: {rxe0: {type: rxe, netdev: ra}}";
    let routed = "interfaces: {ra: {addresses: [10.1.0.10/16], source-routing: {table: 101}}}";
    guest.apply(&format!("{device}\n{ADDRESS}")).exits(0);
    let holder = guest.hold("rxe0");
    guest.apply(&format!("{device}\n{routed}")).exits(0);
    let refused = guest.apply_with(&format!("{device}\n{ADDRESS}"), &["--prune"]).exits(1);
    assert_eq!(refused.findings("disruptive").len(), 2, "{refused}");
    assert_mentions(&refused, &format!("rxe0 is in use by pid {}", holder.pid()));
}

#[test]
fn a_new_gateway_for_what_an_rdma_users_rail_reaches_is_disruptive() {
    let guest = with_rails();
    let config = |fields: &str| {
        format!(
            "devices: {{rxe0: {{type: rxe, netdev: ra}}}}
interfaces: {{ra: {{addresses: [10.1.0.10/16], {fields}}}}}"
        )
    };
    let routes =
        |more: &str| config(&format!("routes: [{{to: 10.9.0.0/16, via: 10.1.0.1}}, {more}]"));
    guest.apply(&routes("")).exits(0);
    let holder = guest.hold("rxe0");
    for drawn in [
        routes("{to: 10.9.0.0/24, via: 10.1.0.99}"),
        config("source-routing: {table: 101}, routes: [{to: 10.0.0.0/8, via: 10.1.0.99}]"),
    ] {
        assert_mentions(refusal(&guest, &drawn, "disruptive"), &format!("pid {}", holder.pid()));
    }
    guest
        .apply(&routes("{to: 10.0.0.0/8, via: 10.1.0.99}, {to: 10.9.1.0/24, via: 10.1.0.1}"))
        .exits(0);
    assert_mentions(&ip(&guest, "route get 10.9.0.1")[0], "via 10.1.0.1 ");

    // A rule that comes back is no mere repair if its table has changed.
    let own_table = |more: &str| config(&format!("source-routing: {{table: 101}}, {more}"));
    guest.apply(&own_table("")).exits(0);
    guest.sh("ip rule del from 10.1.0.10");
    let drawn = own_table("routes: [{to: 10.9.0.0/16, via: 10.1.0.99}]");
    assert_mentions(refusal(&guest, &drawn, "disruptive"), &format!("pid {}", holder.pid()));
    // Another owner's route is no new one.
    let theirs =
        "owner: other\ninterfaces: {ra: {routes: [{to: 10.7.0.0/16, via: 10.1.0.99, table: 101}]}}";
    guest.apply_with(theirs, &["--allow-disruption"]).exits(0);
    guest.apply(&own_table("")).exits(0);
    assert_eq!(ip(&guest, "rule show from 10.1.0.10").len(), 1);
}

#[test]
fn another_rails_route_draws_an_rdma_user_away_only_in_ipv6() {
    let guest = with_rails();
    let config = |route: &str| {
        format!(
            "devices: {{rxe0: {{type: rxe, netdev: ra}}}}
interfaces:
  ra:
    addresses: [10.1.0.10/16, 'fd01::10/64']
    routes: [{{to: 10.0.0.0/8, via: 10.1.0.1}}, {{to: 'fd00::/8', via: 'fd01::1'}}]
  rb: {{addresses: [10.2.0.10/16, 'fd02::10/64'], routes: [{route}]}}"
        )
    };
    guest.apply(&config("")).exits(0);
    let holder = guest.hold("rxe0");
    guest.apply(&config("{to: 10.9.0.0/16, via: 10.2.0.1}")).exits(0);
    assert_mentions(&ip(&guest, "route get 10.9.0.1 from 10.1.0.10 oif ra")[0], "via 10.1.0.1 ");
    guest.apply(&config("{to: 'fd09::/64', via: 'fd02::1', table: 7}")).exits(0);
    let drawn = config("{to: 'fd09::/64', via: 'fd02::1'}");
    assert_mentions(refusal(&guest, &drawn, "disruptive"), &format!("pid {}", holder.pid()));
    guest.apply_with(&drawn, &["--allow-disruption"]).exits(0);
    assert_mentions(&ip(&guest, "route get fd09::1 from fd01::10 oif ra")[0], "dev rb");
}

#[test]
fn an_address_that_only_the_hosts_own_processes_talk_over_is_put_back() {
    let guest = with_rails();
    guest.apply(ROUTED).exits(0);
    let _connection = guest.connect("10.1.0.10");
    guest.sh("ip -4 address flush dev ra");
    guest.apply(ROUTED).exits(0);
    assert_mentions(&ip(&guest, "route get 198.51.100.1")[0], "src 10.1.0.10");
}

#[test]
fn no_longer_answering_arp_for_a_connections_address_is_disruptive() {
    let guest = with_rails();
    guest.apply(ADDRESS).exits(0);
    guest.sh("ip link add d0 up type dummy; ip address add 10.1.0.50/32 dev d0");
    let routed = "interfaces: {ra: {source-routing: {table: 101}}}";
    let _within_the_host = guest.connect("10.1.0.50");
    guest.apply(routed).exits(0);
    guest.revert().exits(0);

    let _connection = guest.connect_across("far", "", "10.1.0.50");
    assert_mentions(refusal(&guest, routed, "disruptive"), "answers ARP for 10.1.0.50");
    guest.sh("ip address add 10.1.0.51/16 dev d0 noprefixroute");
    assert_mentions(refusal(&guest, routed, "disruptive"), "answers ARP for 10.1.0.50");
    guest.sh("ip link del d0; ip -n far link set pb down
        ip link set rb up; ip address add 10.1.0.50/16 dev rb noprefixroute");
    assert_mentions(refusal(&guest, routed, "disruptive"), "answers ARP for 10.1.0.50");
    guest.apply_with(routed, &["--allow-disruption"]).exits(0);
    guest
        .try_sh("ip -n far neighbour flush all; ip netns exec far ping -c1 -W1 10.1.0.50")
        .exits(1);
}

#[test]
fn a_pruned_route_gets_its_place_back_and_a_rule_that_cannot_says_so() {
    let guest = with_rails();
    guest.apply(ROUTED).exits(0);
    for rival in ["append 198.51.100.0/24 via 10.1.0.2", "prepend 198.51.100.0/24 via 10.1.0.3"] {
        guest.sh(&format!("ip route flush 198.51.100.0/24 proto boot; ip route {rival}"));
        let before = ip(&guest, "route show 198.51.100.0/24");
        guest.apply_with(ADDRESS, &["--prune"]).exits(0);
        guest.revert().exits(0);
        assert_eq!((before.len(), ip(&guest, "route show 198.51.100.0/24")), (2, before));
    }

    guest.apply("interfaces: {ra: {routes: [{to: 'fd05::/64'}]}}").exits(0);
    guest.sh("ip link set rb up; ip route append fd05::/64 dev rb");
    let refused = guest.apply_with(ADDRESS, &["--prune"]).exits(1);
    assert_mentions(said(&refused, "disruptive"), "no undo restores the first place of the route");
    guest.sh("ip -6 route flush fd05::/64");

    guest.apply("interfaces: {ra: {source-routing: {table: 101}}}").exits(0);
    guest.sh("ip rule add priority 1000 from 10.1.0.0/16 table 50");
    let refused = guest.apply_with(ADDRESS, &["--prune"]).exits(1);
    assert_mentions(said(&refused, "disruptive"), "no undo restores the place of the rule");
}

#[test]
fn a_declared_route_that_goes_with_its_source_address_is_added_again() {
    let guest = with_rails();
    guest.apply(ADDRESS).exits(0);
    guest.sh("ip link add z0 up type dummy; ip address add 172.31.0.7/32 dev z0
        ip route add 198.51.100.0/24 via 10.1.0.1 src 172.31.0.7");
    let before = guest.dump();
    guest.apply(&ROUTED.replace("{ra:", "{z0: {other-addresses: remove}, ra:")).exits(0);
    assert_eq!(ip(&guest, "route show proto 82"), ["198.51.100.0/24 via 10.1.0.1 dev ra"]);
    guest.revert_with(&["--allow-disruption"]).exits(0);
    guest.assert_host(&before, "after the revert");
}

/// With rxe0 on `ra`, which reaches 10.9.0.0/16 and fd09::/48 through its router.
fn with_a_routed_device() -> Guest {
    let guest = with_rails();
    guest.sh("ip -batch - <<<'link set ra up
        link set rb up
        address add 10.1.0.10/16 dev ra
        address add fd01::10/64 dev ra nodad
        address add fd02::10/64 dev rb nodad
        route add 10.9.0.0/16 via 10.1.0.1
        route add fd09::/48 via fd01::1'
        modprobe -a rdma_rxe rdma_ucm; rdma link add rxe0 type rxe netdev ra");
    guest
}

#[test]
fn revert_asks_before_it_puts_back_a_route_that_changes_an_rdma_users_gateway() {
    let guest = with_a_routed_device();
    let _holder = guest.hold("rxe0");
    let routed = "interfaces: {ra: {routes: [{to: 10.9.0.0/24, via: 10.1.0.99}]}}";
    guest.apply_with(routed, &["--allow-disruption"]).exits(0);
    guest.apply_with(ADDRESS, &["--prune", "--allow-disruption"]).exits(0);
    assert_mentions(refusal(&guest, routed, "disruptive"), "rxe0 is in use");
    assert_mentions(said(&guest.revert().exits(1), "disruptive"), "rxe0 is in use");
    assert_mentions(&ip(&guest, "route get 10.9.0.7")[0], "via 10.1.0.1 ");
}

#[test]
fn a_wider_ipv6_route_in_an_earlier_table_draws_an_rdma_user_away() {
    let guest = with_a_routed_device();
    let _holder = guest.hold("rxe0");
    guest.sh("ip -6 rule add pref 100 lookup 100");
    let wider = "interfaces: {rb: {routes: [{to: 'fd00::/8', via: 'fd02::1', table: 100}]}}";
    assert_mentions(refusal(&guest, wider, "disruptive"), "rxe0 is in use");
    guest.apply_with(wider, &["--allow-disruption"]).exits(0);
    assert_mentions(&ip(&guest, "route get fd09::7 from fd01::10")[0], "dev rb");
}

#[test]
fn a_route_through_one_hop_of_a_multipath_route_takes_the_traffic_of_the_other() {
    let guest = with_a_routed_device();
    let _holder = guest.hold("rxe0");
    guest.sh("ip route replace 10.9.0.0/16 nexthop via 10.1.0.1 nexthop via 10.1.0.2");
    for via in ["10.1.0.1", "10.1.0.2"] {
        let config = format!("interfaces: {{ra: {{routes: [{{to: 10.9.0.0/24, via: {via}}}]}}}}");
        assert_mentions(refusal(&guest, &config, "disruptive"), "rxe0 is in use");
    }
}
