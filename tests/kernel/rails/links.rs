//! Creating and deleting VLANs.

use super::*;
use crate::faults::survives_every_fault;

fn vlan(id: u16) -> String {
    format!("interfaces: {{v: {{type: vlan, parent: ra, vlan-id: {id}}}}}")
}

#[track_caller]
fn id_of(guest: &Guest, name: &str) -> u64 {
    guest.interface(name)["linkinfo"]["info_data"]["id"].as_u64().unwrap()
}

#[test]
fn a_vlan_on_a_renamed_parent_carries_traffic_and_survives_every_fault() {
    let guest = with_rails();
    let config = format!(
        "interfaces:
  first: {{match: {{mac: {}}}, name: rail0, state: up, mtu: 9000}}
  tagged: {{type: vlan, parent: {{ref: first}}, name: '{{parent}}.7', vlan-id: 7, addresses: [10.7.0.10/24],
    routes: [{{to: 198.51.100.1, via: 10.7.0.1}}], sysctl: {{ipv4: {{arp_ignore: 1}}}}}}",
        guest.interface("ra")["address"]
    );
    let far = "modprobe 8021q; ip -n far -batch - <<<'link add v7 link pa up type vlan id 7\naddress add 10.7.0.1/24 dev v7'";
    survives_every_fault(&guest, far, &config, &[]);
    assert_eq!((id_of(&guest, "rail0.7"), guest.mtu("rail0.7")), (7, 9000));
    guest.sh("ping -qc 1 -w 20 198.51.100.1");
    guest.revert().exits(0);
    guest.try_sh("ip link show rail0.7").exits(1);
}

#[test]
fn only_the_owners_vlan_is_replaced_or_pruned() {
    let guest = with_rails();
    guest.apply(&vlan(7)).exits(0);
    guest.apply(&vlan(8)).exits(0);
    assert_eq!(id_of(&guest, "v"), 8);
    guest.revert().exits(0);
    assert_eq!(id_of(&guest, "v"), 7);
    assert_mentions(
        refusal(&guest, &format!("owner: other\n{}", vlan(9)), "name-taken"),
        "it is VLAN 7 on ra",
    );
    assert_mentions(
        refusal(
            &guest,
            &vlan(7).replace("{v:", "{w:").replace("}}", "}, v: {}}"),
            "interface-taken",
        ),
        "v is VLAN 7",
    );

    guest.sh("ip link set v name moved; ip link add theirs link ra type vlan id 9");
    assert_mentions(said(&guest.check("version: 1").exits(0), "undeclared"), "moved was created");
    guest.apply_with("version: 1", &["--prune"]).exits(0);
    assert_eq!(ip(&guest, "-br link show type vlan").len(), 1);

    // One that someone made again is theirs.
    guest.apply(&vlan(7)).exits(0);
    guest.sh("ip link del v; ip link add v link ra type vlan id 7");
    assert_quiet(guest.apply_with("version: 1", &["--prune"]));
    assert_mentions(
        refusal(&guest, "interfaces: {ra: {state: absent}}", "link-unsupported"),
        "not a VLAN",
    );
}

#[test]
fn deleting_a_vlan_asks_for_its_users_and_is_undone_whole() {
    let guest = with_rails();
    guest.sh("ip -batch - <<<'link set ra up
        link add v link ra up address 02:00:00:00:00:07 mtu 1400 txqueuelen 77 type vlan id 7 reorder_hdr off egress-qos-map 0:3
        link set v alias storage
        address add 10.7.0.10/24 dev v
        route add 10.8.0.0/24 via 10.7.0.1'");
    let absent = "interfaces: {v: {state: absent}}";
    let connection = guest.connect("10.7.0.10");
    assert_mentions(refusal(&guest, absent, "disruptive"), "v carries TCP connections");
    drop(connection);
    survives_every_fault(&guest, "", absent, &["--allow-disruption"]);
    assert_quiet(guest.check(absent));
}

#[test]
fn what_needs_a_new_vlans_driver_is_planned_once_it_exists() {
    let guest = with_rails();
    let config = format!(
        r#"
interfaces:
  rails: {{match: {{name: [ra, rb]}}, expect: {{count: 2}}}}
  outer: {{type: vlan, parent: {{ref: rails}}, name: "v{{index}}", vlan-id: "{{index+100}}"}}
  inner: {{type: vlan, parent: v1, vlan-id: 5, mtu: 1400}}
flows:
  drop: {{interface: inner, matchers: {MATCHERS}}}"#
    );
    guest.apply(&config).exits(0);
    assert_eq!((id_of(&guest, "v1"), id_of(&guest, "inner"), guest.mtu("inner")), (101, 5, 1400));
    assert_mentions(guest.sh("tc filter show dev inner ingress"), "flower");
    assert_quiet(guest.check(&config));
    guest.revert_with(&["--allow-disruption"]).exits(0);
    assert!(ip(&guest, "link show type vlan").is_empty());
}
