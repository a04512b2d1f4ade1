//! What tc rules do to packets.

use super::frames::{Frame, Wire};
use super::{exported_flows, filters, guard, matcher, port_rule, status_rules};
use crate::guest::Guest;

#[test]
fn roce_passes_is_dropped_and_passes_again() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.sh("modprobe rdma_ucm; rdma link add ra type rxe netdev va; rdma link add rb type rxe netdev vb");
    guest.rping_across();

    let others = matcher("others", 0, 2, &port_rule(4791, "action: drop"));
    guest.apply(&guard("interface: vb", &others)).exits(0);
    guest.try_rping_across(1).exits(124);
    let dropped = &filters(&guest, "vb ingress")[0]["options"]["actions"][0]["stats"];
    assert!(dropped["drops"].as_u64().unwrap() > 0, "{dropped}");

    let rule = "{match: {src-ip: 192.0.2.0/24, protocol: udp, dst-port: 4791}, action: pass}";
    guest.apply(&guard("interface: vb", &(matcher("trusted", 0, 1, rule) + &others))).exits(0);
    guest.rping_across();
}

type Change = fn(&mut Frame);

fn ipv6(frame: &mut Frame) {
    (frame.source, frame.destination) = ("2001:db8:1::1", "2001:db8:2::2");
}

/// A match, how to make a frame that it matches, and how to spoil that frame.
#[rustfmt::skip]
const FIELDS: &[(&str, Change, Change)] = &[
    ("src-mac: 02:00:00:00:00:01", |_| {}, |frame| frame.source_mac[5] = 3),
    ("src-mac: 02:00:00:00:00:00/ff:ff:ff:00:00:00", |_| {}, |frame| frame.source_mac[2] = 3),
    ("", |_| {}, |frame| frame.destination_mac[3] = 3),
    ("ethertype: 0x88b5", |frame| frame.ethertype = Some(0x88b5), |frame| frame.ethertype = None),
    ("vlan-id: 300", |frame| frame.vlan = Some((0, 300)), |frame| frame.vlan = Some((0, 301))),
    ("vlan-id: 0", |frame| frame.vlan = Some((1, 0)), |frame| frame.vlan = None),
    ("vlan-priority: 3", |frame| frame.vlan = Some((3, 7)), |frame| frame.vlan = Some((2, 7))),
    ("vlan-id: 7, ip-version: 4, protocol: udp, dst-port: 9", |frame| frame.vlan = Some((0, 7)), |frame| frame.ports.1 = 8),
    ("vlan-id: 7, src-ip: '2001:db8:1::1'", |frame| { ipv6(frame); frame.vlan = Some((0, 7)) }, |frame| frame.vlan = None),
    ("ip-version: 4, protocol: udp, dst-port: 9", |frame| frame.vlan = Some((0, 7)), |frame| frame.ports.1 = 8),
    ("ip-version: 4", |_| {}, ipv6),
    ("ip-version: 6", ipv6, |frame| (frame.source, frame.destination) = ("10.0.0.1", "10.0.0.2")),
    ("src-ip: 198.51.100.0/24", |_| {}, |frame| frame.source = "198.51.101.1"),
    ("dst-ip: 0.0.0.2/0.0.0.255", |_| {}, |frame| frame.destination = "198.51.100.3"),
    ("src-ip: '2001:db8:1::/48'", ipv6, |frame| frame.source = "2001:db8:3::1"),
    ("dst-ip: '2001:db8:2::2'", ipv6, |frame| frame.destination = "2001:db8:2::3"),
    ("ip-version: 4, protocol: udp", |_| {}, |frame| frame.protocol = 6),
    ("ip-version: 4, dscp: 26", |frame| frame.traffic_class = 26 << 2 | 1, |frame| frame.traffic_class = 27 << 2),
    ("ip-version: 4, ecn: 2", |frame| frame.traffic_class = 26 << 2 | 2, |frame| frame.traffic_class = 1),
    ("ip-version: 6, dscp: 24/0x38, ecn: 3", |frame| { ipv6(frame); frame.traffic_class = 26 << 2 | 3 }, |frame| frame.traffic_class = 3),
    ("ip-version: 4, ttl: 64", |_| {}, |frame| frame.ttl = 63),
    ("ip-version: 6, ttl: 64/0xc0", ipv6, |frame| frame.ttl = 63),
    ("ip-version: 4, protocol: udp, src-port: 1000", |_| {}, |frame| frame.ports.0 = 1001),
    ("ip-version: 6, protocol: udp, dst-port: 8/0xfff8", ipv6, |frame| frame.ports.1 = 16),
    ("ip-version: 4, protocol: tcp, src-port: 1000, dst-port: 9", |frame| frame.protocol = 6, |frame| frame.ports = (9, 1000)),
    ("ip-version: 4, protocol: sctp, src-port: 1000, dst-port: 9", |frame| frame.protocol = 132, |frame| frame.ports = (9, 1000)),
    ("ip-version: 4, protocol: tcp, tcp-flags: syn/syn+ack", |frame| (frame.protocol, frame.tcp_flags) = (6, 0x42), |frame| frame.tcp_flags = 0x12),
];

#[test]
fn every_field_tells_a_matching_packet_from_another_in_both_directions() {
    let guest = Guest::fresh();
    let wire = Wire::new(&guest);
    let (mut matchers, mut frames) = (String::new(), Vec::new());
    // Each case has a destination address of its own, which is also the test of `dst-mac`.
    for (number, (fields, fit, spoil)) in (1..).zip(FIELDS) {
        let rule =
            format!("{{match: {{dst-mac: 02:00:00:00:01:{number:02x}, {fields}}}, action: drop}}");
        matchers += &matcher(&format!("case{number}"), 0, number.into(), &rule);
        let mut frame = Frame { destination_mac: [2, 0, 0, 0, 1, number], ..Frame::udp_to(9) };
        for change in [fit, spoil] {
            change(&mut frame);
            frames.push(frame.clone());
        }
    }
    assert!(!wire.passes(&frames).contains(&false));

    for target in ["interface: vb", "interface: va, direction: tx, offload: never"] {
        guest.apply(&guard(target, &matchers)).exits(0);
        for (passed, (fields, ..)) in wire.passes(&frames).chunks(2).zip(FIELDS) {
            assert_eq!(passed, [false, true], "{target}: {fields}");
        }
    }
    assert_eq!(guest.sh("tc qdisc show dev vb ingress"), "", "the flow has left vb");
    assert_eq!(filters(&guest, "va egress")[0]["options"]["skip_hw"], true);
    guest.check(&exported_flows(&guest)).exits(0);
}

#[test]
fn status_counts_the_packets_of_each_rule_along_a_jump() {
    let guest = Guest::fresh();
    let wire = Wire::new(&guest);
    let versions = "{match: {ip-version: 4}, goto: 5}, {match: {ip-version: 6}, action: drop}";
    let matchers =
        matcher("entry", 0, 1, versions) + &matcher("ports", 5, 1, &port_rule(9, "action: drop"));
    guest.apply(&guard("interface: vb", &matchers)).exits(0);

    let mut frames = [9, 9, 10, 10].map(Frame::udp_to);
    ipv6(&mut frames[3]);
    assert_eq!(wire.passes(&frames), [false, false, true, false]);

    let witness =
        filters(&guest, "vb ingress").into_iter().find(|filter| filter["chain"] == 5).unwrap();
    let rule = &status_rules(&guest)[2];
    assert_eq!((&rule["matcher"], &rule["packets"]), (&"ports".into(), &2.into()));
    assert_eq!(rule["bytes"], witness["options"]["actions"][0]["stats"]["bytes"]);
    assert_eq!(rule["in_hardware"], false);
    let text = guest.sh("runuser -u tester -- rdmactl status");
    let row = text.lines().find(|line| line.starts_with("ports")).unwrap();
    assert_eq!(
        row.split_whitespace().collect::<Vec<_>>().join(" "),
        "ports 5 1 2 112 no {ip-version: 4, protocol: udp, dst-port: 9}: drop"
    );
}
