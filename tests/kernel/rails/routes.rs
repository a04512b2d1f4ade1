//! Routes and source routing.

use super::*;
use crate::faults::survives_every_fault;

pub const RAILS: &str = r#"
interfaces:
  rails:
    match: {name: [ra, rb]}
    expect: {count: 2}
    addresses: ["10.1.0.{index+10}/16", "fd01::{index+10}/64"]
    routes: [{to: 198.51.100.0/24, via: 10.1.0.1}, {to: default, via: "fd01::1"}]
    source-routing: {table: "{index+101}"}
"#;

fn one(routes: &str) -> String {
    format!("interfaces: {{ra: {{addresses: [10.1.0.10/16], routes: [{routes}]}}}}")
}

#[test]
fn two_rails_in_one_subnet_each_answer_arp_for_themselves_and_reply_by_their_own_link() {
    let guest = with_rails();
    // The far end counts the echo replies that come in by each port.
    guest.sh("for port in pa pb; do
            tc -n far qdisc add dev $port clsact
            tc -n far filter add dev $port ingress protocol ip flower ip_proto icmp type 0 action pass
        done");
    let replies = |port: &str| {
        let listed =
            guest.try_sh(&format!("tc -n far -s -j filter show dev {port} ingress")).json();
        listed[1]["options"]["actions"][0]["stats"]["packets"].as_u64().unwrap()
    };
    let ping = |from: &str, to: &str| {
        guest.sh(&format!("ip netns exec far ping -qc 1 -w 20 -I {from} {to}"))
    };
    let mac = |name: &str| guest.interface(name)["address"].as_str().unwrap().to_owned();

    guest.apply("interfaces: {ra: {state: up, addresses: [10.1.0.10/16]}, rb: {state: up, addresses: [10.1.0.11/16]}}").exits(0);
    ping("10.1.0.1", "10.1.0.11");
    assert_eq!([replies("pa"), replies("pb")], [1, 0], "without source routing, ra replies for rb");

    guest.apply(RAILS).exits(0);
    guest.sh("ip -n far neighbour flush dev br0");
    for from in ["10.1.0.1", "198.51.100.1"] {
        ping(from, "10.1.0.11");
    }
    assert_eq!([replies("pa"), replies("pb")], [1, 2]);
    ping("198.51.100.1", "10.1.0.10");
    assert_eq!([replies("pa"), replies("pb")], [2, 2]);
    for (rail, address) in [("ra", "10.1.0.10"), ("rb", "10.1.0.11")] {
        let answers =
            guest.sh(&format!("ip netns exec far busybox arping -bc 1 -w 1 -I br0 {address}"));
        assert_eq!(answers.matches("reply from").count(), 1, "{answers}");
        assert_mentions(answers, &mac(rail));
    }
    assert_mentions(
        &ip(&guest, "-6 route get fd99::1 from fd01::11")[0],
        "via fd01::1 dev rb table 102",
    );
    assert_quiet(guest.check(RAILS));

    let exported = guest.sh("rdma link add rxe0 type rxe netdev rb; rdmactl export");
    assert_mentions(&exported, "source-routing: {table: 102}");
    assert_mentions(&exported, "{to: 198.51.100.0/24, via: \"10.1.0.1\"}");
    guest.check(&exported).exits(0);
}

#[test]
fn a_change_of_table_gateway_and_address_survives_every_fault() {
    let guest = with_rails();
    let config = |address, gateway, table| {
        format!(
            "interfaces: {{ra: {{addresses: [{address}], other-addresses: remove,
                routes: [{{to: default, via: {gateway}}}], source-routing: {{table: {table}}}}}}}"
        )
    };
    guest.apply(&config("10.1.0.10/16", "10.1.0.1", 101)).exits(0);
    survives_every_fault(&guest, "", &config("10.2.0.10/16", "10.2.0.1", 102), &["--prune"]);
    assert_eq!(guest.addresses("ra"), ["10.2.0.10/16"]);
    assert_eq!(ip(&guest, "rule show priority 1000"), ["1000: from 10.2.0.10 lookup 102 proto 82"]);
    assert_eq!(
        ip(&guest, "route show table all proto 82"),
        ["default via 10.2.0.1 dev ra table 102", "10.2.0.0/16 dev ra table 102 scope link"]
    );
}

#[test]
fn only_the_owners_routes_and_rules_are_replaced_or_pruned() {
    let guest = with_rails();
    guest
        .apply(&one(
            "{to: 10.8.0.0/16, via: 10.1.0.1}, {to: 10.9.0.0/16, via: 10.1.0.1, metric: 5}",
        ))
        .exits(0);
    guest.sh("ip route add 10.7.0.0/16 via 10.1.0.1; ip route add 10.6.0.0/16 via 10.1.0.2");
    guest
        .apply("owner: other\ninterfaces: {ra: {routes: [{to: 10.5.0.0/16, via: 10.1.0.1}]}}")
        .exits(0);

    // Someone else's route serves, and stays theirs.
    let config = one("{to: 10.7.0.0/16, via: 10.1.0.1}, {to: 10.9.0.0/16, via: 10.1.0.3}");
    assert_mentions(
        said(&guest.apply(&config).exits(0), "undeclared"),
        "route 10.8.0.0/16 via 10.1.0.1 of ra",
    );
    assert_eq!(ip(&guest, "route show 10.9.0.0/16"), ["10.9.0.0/16 via 10.1.0.3 dev ra proto 82"]);
    for taken in ["10.5.0.0/16", "10.6.0.0/16"] {
        let config = one(&format!("{{to: {taken}, via: 10.1.0.3}}"));
        assert_mentions(refusal(&guest, &config, "route-collision"), "owner did not add");
    }

    guest.apply_with("version: 1", &["--prune"]).exits(0);
    let left = ip(&guest, "route show dev ra scope global");
    assert_eq!(
        left,
        [
            "10.5.0.0/16 via 10.1.0.1 proto 82",
            "10.6.0.0/16 via 10.1.0.2",
            "10.7.0.0/16 via 10.1.0.1"
        ]
    );
    guest.revert().exits(0);
    assert_eq!(
        guest.plan_with("version: 1", &["--prune"]).actions().len(),
        2,
        "they are the owner's again"
    );
}

#[test]
fn what_cannot_work_is_refused_with_its_line() {
    let guest = with_rails();
    guest.sh(
        "ip link set rb up; ip route add default dev rb table 7; ip rule add from 10.1.0.10 table 8
        ip -6 route add default dev rb table 50; ip -6 rule add priority 500 table 50",
    );
    let before = guest.dump();
    let routed = |table| {
        format!(
            "interfaces: {{ra: {{addresses: [10.1.0.10/16], source-routing: {{table: {table}}}}}}}"
        )
    };
    for (config, code, words) in [
        (one("{to: default, via: 10.2.0.1}"), "gateway-unreachable", "choose one in 10.1.0.0/16"),
        (one("{to: default, via: 10.1.0.10}"), "gateway-unreachable", "is an address of ra"),
        (one("{to: default, via: 'fd01::1'}"), "address-missing", "no IPv6 address"),
        (one("{to: default, via: 10.1.0.1}, {to: default, via: 10.1.0.2}"), "conflict", "collides"),
        (routed(9), "route-collision", "there is a rule from 10.1.0.10 lookup 8"),
        (
            routed(7).replace(".10/", ".12/"),
            "route-collision",
            "has the route default table 7 on rb",
        ),
        (
            routed(9).replace("10.1.0.10/16", "'fd01::10/64'"),
            "route-collision",
            "the rule from all lookup 50 comes first",
        ),
        (RAILS.replace("{index+101}", "8"), "conflict", "table 8 is declared for both ra and rb"),
        (RAILS.replace("count: 2", "count: 3"), "index-unknown", "matches 2 (ra, rb), not 3"),
    ] {
        assert_mentions(refusal(&guest, &config, code), words);
    }
    guest.assert_host(&before, "after the refusals");
}

#[test]
fn a_host_is_in_sync_only_while_the_kernel_takes_the_declared_route() {
    let guest = with_rails();
    let config = RAILS.replace("via: 10.1.0.1}", "via: 10.1.0.1, metric: 9}");
    guest.apply(&config).exits(0);
    guest.sh("ip route add default dev rb table 200; ip route add 10.1.7.0/24 dev rb table 201
        ip route add default dev rb table 202; ip route add throw 198.51.100.0/24 table 202
        ip route add throw 10.1.0.0/16 table 202");
    for (rival, words) in [
        (
            "rule add from 10.1.0.0/24 lookup 200",
            Some("the rule from 10.1.0.0/24 lookup 200 comes first"),
        ),
        ("rule add to 198.51.0.0/16 lookup 200", Some("to 198.51.0.0/16 lookup 200 comes first")),
        ("rule add not fwmark 7 lookup 200", Some("not from all ... lookup 200 comes first")),
        ("rule add iif lo lookup 200", Some("by default table 200 on rb")),
        ("rule add to 198.51.100.0/24 prohibit", Some("with no route")),
        ("rule add goto 32766", Some("the rule from all goto 32766 comes first")),
        (
            "route prepend 198.51.100.0/24 via 10.1.0.2 dev ra table 101 metric 9",
            Some("collides with"),
        ),
        ("route add blackhole 198.51.100.0/24 table 101 metric 1", Some("which comes first")),
        // These take only a part of the traffic, or none.
        ("rule add lookup 201", None),
        ("rule add lookup 202", None),
        ("rule add fwmark 7 lookup 200", None),
        ("rule add iif rb lookup 200", None),
        ("rule add not from 10.1.0.0/16 lookup 200", None),
        ("rule add to 198.51.100.128/25 lookup 200", None),
        ("rule add lookup 200 suppress_prefixlength 0", None),
        ("rule add goto 1000", None),
    ] {
        let rival = rival.replace("rule add", "rule add priority 500");
        guest.sh(&format!("ip {rival}"));
        let taken = guest.sh("ip route get 198.51.100.1 from 10.1.0.10 || true");
        assert_eq!(
            taken.contains("via 10.1.0.1 dev ra table 101"),
            words.is_none(),
            "{rival}: {taken}"
        );
        match words {
            Some(words) => assert_mentions(
                &guest.check(&config).exits(2).findings("route-collision")[0],
                words,
            ),
            None => assert_quiet(guest.check(&config)),
        }
        guest.sh(&format!("ip {}", rival.replace("add", "del").replace("prepend", "del")));
    }
}

#[test]
fn a_route_of_the_main_table_that_no_traffic_takes_is_warned_of() {
    let guest = with_rails();
    let config = |metric| {
        format!(
            "interfaces: {{ra: {{addresses: [10.1.0.10/16, 'fd01::10/64'],
                routes: [{{to: 10.8.0.0/16, via: 10.1.0.1}}, {{to: default, via: 'fd01::1'{metric}}}]}}}}"
        )
    };
    guest.apply(&config("")).exits(0);
    guest.sh("ip -6 route add default via fd01::2 metric 100");
    assert_mentions(
        said(&guest.check(&config("")).exits(0), "route-collision"),
        "whose metric is lower",
    );
    guest.apply(&config(", metric: 200")).exits(0);
    assert_quiet(guest.check(&config(", metric: 200")));
    guest.sh("ip rule add to 10.0.0.0/8 unreachable");
    assert_mentions(
        said(&guest.check(&config(", metric: 200")), "route-collision"),
        "for 10.8.0.0/16 with no route",
    );
}

#[test]
fn one_of_two_routes_to_a_destination_goes_only_with_prune() {
    let guest = with_rails();
    let backup = "{to: 10.8.0.0/16, via: 10.1.0.2, metric: 200}";
    guest.apply(&one(&format!("{{to: 10.8.0.0/16, via: 10.1.0.1}}, {backup}"))).exits(0);
    assert_mentions(said(&guest.apply(&one(backup)).exits(0), "undeclared"), "via 10.1.0.1");
    assert_eq!(ip(&guest, "route show 10.8.0.0/16").len(), 2);
}

#[test]
fn a_rail_is_excluded_with_its_sysctls() {
    let guest = with_rails();
    guest
        .apply_with(
            &RAILS.replace("name: [ra, rb]}", "kind: veth}\n    name: 'r{index}'"),
            &["--exclude", "interface/r1"],
        )
        .exits(0);
    assert_eq!((guest.addresses("r0").len(), guest.addresses("rb").len()), (2, 0));
}

#[test]
fn watch_brings_routes_and_rules_back() {
    let guest = with_rails();
    let watch = guest
        .spawn(&format!("exec rdmactl watch --interval 1h -f {}", guest.config(RAILS).display()));
    let state = "ip rule; ip -6 rule; ip route show table all proto 82 | sed 's/ linkdown//'";
    guest.wait_until("it is in sync", || watch.stderr().contains("in sync"));
    let desired = guest.sh(state);
    assert_mentions(&desired, "198.51.100.0/24 via 10.1.0.1 dev rb table 102");
    for loss in [
        "ip link set ra down; ip link set ra up",
        "ip route flush table 102",
        "ip -6 route flush table 102",
        "ip rule del from 10.1.0.11",
        "ip -6 rule del from fd01::10",
    ] {
        guest.sh(loss);
        let sorted =
            |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(str::to_owned));
        guest.wait_until(loss, || sorted(&guest.sh(state)) == sorted(&desired));
    }
}

#[test]
fn a_further_address_does_not_bring_a_deleted_subnet_route_back() {
    let guest = with_rails();
    guest.sh("ip link set ra up; ip address add 10.1.0.10/16 dev ra; ip route del 10.1.0.0/16");
    for address in ["10.1.0.11/16", "10.2.0.10/16"] {
        let config = format!(
            "interfaces: {{ra: {{addresses: [{address}], routes: [{{to: 10.9.0.0/16, via: 10.1.0.1}}]}}}}"
        );
        assert_mentions(refusal(&guest, &config, "gateway-unreachable"), "has no route");
    }
}

#[test]
fn an_address_that_becomes_the_primary_one_brings_its_subnet_route() {
    let guest = with_rails();
    guest.sh("ip link set ra up; ip address add 10.1.0.5/16 dev ra noprefixroute");
    let fields = "addresses: [10.1.0.6/16], other-addresses: remove, routes: [{to: 10.0.0.0/8, via: 10.1.0.1}]";
    guest
        .apply_with(&format!("interfaces: {{ra: {{{fields}}}}}"), &["--allow-disruption"])
        .exits(0);
    assert_mentions(&ip(&guest, "route get 10.9.0.1")[0], "via 10.1.0.1 dev ra src 10.1.0.6");
}

#[test]
fn source_routing_is_refused_for_an_ipv6_address_that_an_ipvlan_keeps_below_the_least_mtu() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; ip link add link d0 name iv0 up type ipvlan
              ip address add fd00:6::1/64 dev iv0 nodad; ip address add 10.6.0.1/24 dev iv0");
    let config = "interfaces: {d0: {mtu: 1200}, iv0: {source-routing: {table: 116}}}";
    assert_mentions(said(&guest.plan(config).exits(1), "ipv6-disabled"), "fd00:6::1/64");

    guest.sh("ip address del fd00:6::1/64 dev iv0");
    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert_eq!(ip(&guest, "route show table all proto 82").len(), 1);
}

#[test]
fn the_ipv6_routes_that_an_ipvlan_keeps_below_the_least_mtu_are_pruned() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; ip link add link d0 name iv0 up type ipvlan
              ip address add fd00:6::1/64 dev iv0 nodad");
    guest.apply("interfaces: {iv0: {source-routing: {table: 116}}}").exits(0);
    assert_eq!(ip(&guest, "-6 route show table all proto 82").len(), 1);

    guest.apply_with("interfaces: {d0: {mtu: 1200}}", &["--prune", "--allow-disruption"]).exits(0);
    assert!(ip(&guest, "-6 route show table all proto 82").is_empty());
}
