//! Renaming interfaces.

use super::*;
use crate::faults::survives_every_fault;

fn by_mac(guest: &Guest, interface: &str, fields: &str) -> String {
    format!("{interface}: {{match: {{mac: {}}}, {fields}}}", guest.interface(interface)["address"])
}

#[test]
fn a_link_that_is_up_keeps_all_it_has_through_a_rename() {
    let guest = with_rails();
    guest.sh("ip -batch - <<<'link set ra up
            address add 10.1.0.10/16 dev ra
            address add fd01::10/64 dev ra nodad
            route add 198.51.100.0/24 via 10.1.0.1
            route add fd99::/64 via fd01::1 table 7
            neighbour add 10.1.0.9 lladdr 02:00:00:00:00:09 dev ra
            link add v7 link ra up type vlan id 7
            link add v8 link ra type vlan id 8
            address add fd07::1/64 dev v7 nodad'");
    guest.wait_until("v7 has a link", || guest.interface("v7")["operstate"] == "UP");
    guest.sh("sysctl -qw net.ipv6.conf.ra.mtu=1400");
    let state = |name: &str| {
        guest.sh(&format!(
            "{{ ip -br link; ip -br address show scope global; ip route; ip -6 route show table 7
            ip neighbour show nud permanent; cat /proc/sys/net/ipv6/conf/{name}/mtu
            }} | sed -E 's/\\b{name}\\b/it/; s/ +/ /g'"
        ))
    };
    let (before, config) =
        (state("ra"), format!("interfaces: {{{}}}", by_mac(&guest, "ra", "name: rail0")));

    let connection = guest.connect_across("", "far", "198.51.100.1");
    let is_disruptive = guest.plan(&config).exits(0).actions()[0]["disruptive"] == true;
    assert_eq!(is_disruptive, guest.kernel() < (6, 2), "only an older kernel takes the link down");
    drop(connection);

    guest.apply(&config).exits(0);
    guest.wait_for(&before, || state("rail0"));
    guest.revert().exits(0);
    guest.wait_for(&before, || state("ra"));
}

#[test]
fn a_link_keeps_its_address_whichever_request_of_its_rename_fails() {
    let guest = with_rails();
    guest.sh("ip link set ra up; ip address add fd01::10/64 dev ra nodad");
    let config = format!("interfaces: {{{}}}", by_mac(&guest, "ra", "name: rail0"));
    let file = guest.config(&config);
    let apply = |fault: &str| {
        let file = file.display();
        guest.try_sh(&format!(
            "strace -o /tmp/trace -e trace=sendto {fault} rdmactl apply -f {file}"
        ))
    };

    apply("").exits(0);
    guest.revert().exits(0);
    let requests = guest.read("/tmp/trace");
    let is_change = |line: &str| line.contains("=RTM_NEW") || line.contains("=RTM_SET");
    let changes = Vec::from_iter((1..).zip(requests.lines()).filter(|(_, own)| is_change(own)));
    let (first, last) = (changes.first().expect(&requests).0, changes.last().unwrap().0);
    for number in first..=last + 1 {
        let applied = apply(&format!("-e inject=sendto:error=EIO:when={number}"));
        assert_mentions(guest.sh("ip -6 address"), "fd01::10/64");
        if guest.sh("ip -br link").contains("rail0") {
            applied.exits(0);
            guest.revert().exits(0);
        }
    }
}

#[test]
fn a_swap_of_names_with_what_follows_it_survives_every_fault() {
    let guest = with_rails();
    let (was_ra, first, second) = (
        guest.interface("ra")["ifindex"].clone(),
        by_mac(&guest, "ra", "name: rb"),
        by_mac(&guest, "rb", "name: ra"),
    );
    let config = format!(
        "interfaces: {{first_{first}, second_{second}, rb: {{mtu: 2000, sysctl: {{ipv4: {{arp_ignore: 1}}}}}}}}"
    );
    survives_every_fault(&guest, "sysctl -qw net.ipv4.conf.rb.arp_ignore=1", &config, &[]);
    assert_eq!(
        (&guest.interface("rb")["ifindex"], guest.mtu("rb"), guest.mtu("ra")),
        (&was_ra, 2000, 1500)
    );
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/rb/arp_ignore"), "1");
}

#[test]
fn the_rest_of_a_config_goes_by_the_new_names() {
    let guest = with_rails();
    let config = r#"
interfaces:
  rails: {match: {kind: veth}, name: "rail{index}", expect: {count: 2}}
  carried: {match: {device: "rxe1"}, mtu: 9000}
devices:
  rails: {type: rxe, netdev: {ref: rails}, name: "rxe{index}", description: "{hostname} {name} of {index+1}"}
system: {sysctl: {net.ipv4.conf.rail1.arp_filter: 1}}
flows:
  drop: {interface: rail0, matchers: MATCHERS}
"#;
    let config = &config.replace("MATCHERS", MATCHERS);
    guest.apply(config).exits(0);
    assert_eq!(Vec::from_iter(guest.devices().into_values()), ["rail0", "rail1"]);
    assert_eq!([guest.mtu("rail0"), guest.mtu("rail1")], [1500, 9000]);
    assert_eq!(
        std::fs::read("/sys/class/infiniband/rxe1/node_desc").unwrap(),
        b"rdmactl-guest rxe1 of 2\n"
    );
    assert_mentions(guest.sh("tc filter show dev rail0 ingress"), "flower");
    assert_quiet(guest.check(config));
    assert_mentions(guest.sh("rdmactl export"), "{hostname} {name} of 2");

    // Without a PCI address, the one that kept its name keeps its place.
    guest.sh("ip link del rail0");
    assert_mentions(refusal(&guest, config, "index-unknown"), "matches 1 (rail1), not 2");
    guest.sh("ip link add zz type veth peer name pa netns far");
    let [kept, new] = ["rail1", "zz"].map(|name| guest.interface(name)["ifindex"].clone());
    guest.apply(config).exits(0);
    assert_eq!(
        ["rail1", "rail0"].map(|name| guest.interface(name)["ifindex"].clone()),
        [kept, new]
    );

    guest.sh("ip rule add oif rail0 lookup 7");
    let named = format!("interfaces: {{{}}}", by_mac(&guest, "rail0", "name: other"));
    assert_mentions(refusal(&guest, &named, "disruptive"), "the routing rules that name rail0");
    let taken = format!("interfaces: {{{}}}", by_mac(&guest, "rail0", "name: eth0"));
    assert_mentions(refusal(&guest, &taken, "name-taken"), "another interface has that name");
}

#[test]
fn the_former_name_of_a_bridge_is_not_awaited_from_new_virtual_functions() {
    let guest = Guest::fresh();
    guest.sh("ip link add br0 type bridge");
    let config = "interfaces:
  lan: {match: {kind: bridge}, name: lan}
  br0: {mtu: 1400}
  eth2: {sriov: {vfs: 2}}";
    assert!(said(&guest.plan(config).exits(1), "conflict").contains("as it is renamed to lan"));
}
