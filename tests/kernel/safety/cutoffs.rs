//! Every path that cuts off a user asks first: `apply`, `revert` and recovery.

use super::*;
use crate::soft_roce::{bound, said};

const POD: &str = "ip netns add pod; ip link add net1 link d0 netns pod type macvlan mode bridge
    ip -n pod -batch - <<<'link set lo up
    address add 192.0.2.9/24 dev net1
    link set net1 up'";
const UP: &str = "interfaces: {d0: {state: up}}";
const DOWN: &str = "interfaces: {d0: {state: down}}";
const RELOAD_NVME: &str = "modules: {nvme_rdma: {parameters: {register_always: false}}}";

/// The plan must warn and the apply must refuse. Gives the refusal.
#[track_caller]
pub fn refused_as_disruptive(guest: &Guest, config: &str) -> Run {
    let plan = guest.plan(config).exits(0);
    assert!(is_disruptive(&plan), "nothing is disruptive in {plan}");
    refusal(guest.apply(config))
}

fn is_disruptive(plan: &Run) -> bool {
    plan.actions().iter().any(|action| action["disruptive"] == true)
}

#[track_caller]
fn refusal(run: Run) -> Run {
    let run = run.exits(1);
    assert!(!run.findings("disruptive").is_empty(), "wanted disruptive from {run}");
    assert_eq!(run.json()["changed"], false, "{run}");
    run
}

/// It must refuse and change nothing, and then go ahead when it is allowed to.
#[track_caller]
fn revert_needs_the_flag(guest: &Guest) {
    let applied = guest.dump();
    let refused = refusal(guest.revert());
    guest.assert_host(&applied, format_args!("after {refused}"));
    guest.revert_with(&[ALLOW]).exits(0);
}

fn rxe_with_two_vlans(guest: &Guest) {
    guest.sh("ip -batch - <<<'link set eth0 up
              link add eth0.100 link eth0 up type vlan id 100
              link add eth0.200 link eth0 up type vlan id 200
              address add 192.0.2.1/24 dev eth0.100'
              rdma link add rxe0 type rxe netdev eth0");
}

#[test]
fn reloading_or_unloading_nvme_rdma_under_a_connected_disk_is_refused() {
    let guest = Guest::fresh();
    rxe_with_two_vlans(&guest);
    let disk = guest.connect_disk("192.0.2.1");
    refused_as_disruptive(&guest, RELOAD_NVME);
    refused_as_disruptive(&guest, "modules: {nvme_rdma: {state: absent}}");
    disk.assert_readable();
}

#[test]
fn the_vlan_of_a_connected_disk_stays_up_and_another_goes_down_freely() {
    let guest = Guest::fresh();
    rxe_with_two_vlans(&guest);
    let disk = guest.connect_disk("192.0.2.1");
    guest.apply("interfaces: {eth0.200: {state: down}}").exits(0);
    refused_as_disruptive(&guest, "interfaces: {eth0.100: {state: down}}");
    assert!(guest.is_up("eth0.100") && !guest.is_up("eth0.200"));
    disk.assert_readable();
}

#[test]
fn revert_does_not_reload_nvme_rdma_under_a_disk_that_came_later() {
    let guest = Guest::fresh();
    rxe_with_two_vlans(&guest);
    guest.sh("modprobe nvme-rdma");
    guest.apply(RELOAD_NVME).exits(0);
    let disk = guest.connect_disk("192.0.2.1");
    refusal(guest.revert());
    disk.assert_readable();
}

#[test]
fn the_last_member_of_a_bond_stays_up_while_a_job_runs_over_it() {
    let guest = Guest::fresh();
    let member_down = "interfaces: {va: {state: down}}";
    guest.sh("modprobe -a rdma_rxe rdma_ucm
        ip -batch - <<<'link add va type veth peer name vb
        link add bond0 type bond mode active-backup miimon 100
        link set va master bond0
        address add 192.0.2.1/24 dev bond0
        address add 192.0.2.2/24 dev vb
        link set bond0 up
        link set vb up
        link set eth1 up'
        sysctl -qw net.ipv4.conf.{bond0,vb}.{accept_local,arp_ignore}=1
        rdma link add rxe0 type rxe netdev bond0; rdma link add rxe1 type rxe netdev vb");
    guest.wait_for_gid("", "192.0.2.1");
    guest.wait_until("the bond has a carrier", || guest.interface("bond0")["operstate"] == "UP");
    let server = guest.spawn("exec nice -n 19 rping -s -a 192.0.2.2");
    guest.wait_until("rping listens", || guest.sh("rdma resource show cm_id").contains("LISTEN"));
    let client = guest.spawn("exec nice -n 19 rping -c -I 192.0.2.1 -a 192.0.2.2");
    let is_connected = || guest.sh("rdma resource show qp link rxe0/1").contains("RC state RTS");
    guest.wait_until("rping connects", is_connected);

    guest.apply("interfaces: {eth1: {state: down}}").exits(0);
    let refused = refused_as_disruptive(&guest, member_down);
    assert!(said(&refused, "disruptive").contains(&format!("pid {} (rping)", client.pid())));
    assert!(guest.is_up("va") && is_connected());

    drop((client, server));
    guest.wait_until("the job has ended", || !guest.sh("rdma resource show qp").contains("RC"));
    guest.apply(member_down).exits(0);
    assert!(!guest.is_up("va"));
}

#[test]
fn taking_all_members_of_a_bond_down_at_once_cuts_off_a_vlan_on_it() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add bond0 type bond mode active-backup miimon 100
        link add m0 type dummy
        link add m1 type dummy
        link set m0 master bond0
        link set m1 master bond0
        link set bond0 up
        link add bond0.7 link bond0 up type vlan id 7
        address add 192.0.2.1/24 dev bond0.7'");
    let _connection = guest.connect("192.0.2.1");
    refused_as_disruptive(&guest, "interfaces: {m0: {state: down}, m1: {state: down}}");
    assert!(guest.is_up("m0") && guest.is_up("m1"));
}

#[test]
fn a_connection_on_a_macvlan_in_another_namespace_stops_apply_and_revert() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy");
    guest.apply(UP).exits(0);
    guest.sh(POD);
    let _process = guest.spawn("exec ip netns exec pod sleep 600");
    let _connection = guest.connect_in("pod", "192.0.2.9");

    refused_as_disruptive(&guest, DOWN);
    revert_needs_the_flag(&guest);
    assert!(!guest.is_up("d0"));
}

#[test]
fn an_rdma_user_on_a_macvlan_in_another_namespace_stops_apply_and_revert() {
    let guest = Guest::fresh();
    guest.sh("modprobe rdma_ucm; ip link add d0 type dummy; rdma link add rxe0 type rxe netdev d0");
    guest.apply(UP).exits(0);
    guest.sh(POD);
    guest.wait_for_gid("ip netns exec pod", "192.0.2.9");
    let _server = guest.spawn("exec ip netns exec pod rping -s -a 192.0.2.9");
    guest.wait_until("rping listens", || {
        guest.sh("ip netns exec pod rdma resource show cm_id").contains("LISTEN")
    });

    refused_as_disruptive(&guest, DOWN);
    revert_needs_the_flag(&guest);
    assert!(!guest.is_up("d0"));
}

#[test]
fn the_user_of_a_device_on_a_macvlan_in_another_namespace_stops_apply_and_revert() {
    let guest = Guest::fresh();
    guest.sh("modprobe -a rdma_rxe ib_uverbs; ip link add d0 type dummy");
    guest.apply(UP).exits(0);
    guest.sh(&format!("{POD}; ip netns exec pod rdma link add rxe0 type rxe netdev net1"));
    let _process = guest.spawn("exec ip netns exec pod sleep 600");
    let _holder = guest.hold_device();

    refused_as_disruptive(&guest, DOWN);
    revert_needs_the_flag(&guest);
    assert!(!guest.is_up("d0"));
}

#[test]
fn revert_asks_before_it_takes_down_a_link_with_connections() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy; ip address add 192.0.2.1/24 dev d0");
    guest.apply(UP).exits(0);
    let _connection = guest.connect("192.0.2.1");
    revert_needs_the_flag(&guest);
    assert!(!guest.is_up("d0"));
}

#[test]
fn revert_asks_before_it_lowers_the_rdma_mtu_of_a_device_in_use() {
    let guest = Guest::fresh();
    guest.sh("modprobe ib_uverbs; ip link set eth0 up; rdma link add rxe0 type rxe netdev eth0");
    guest.apply("interfaces: {eth0: {mtu: 4200}}").exits(0);
    let _holder = guest.hold_device();
    revert_needs_the_flag(&guest);
    assert_eq!(guest.active_mtu("rxe0"), 1024);
}

#[test]
fn revert_asks_before_a_low_mtu_loses_ipv6_addresses() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 mtu 1200 up type dummy");
    guest.apply("interfaces: {d0: {mtu: 1500}}").exits(0);
    guest.sh("ip address add 2001:db8::1/64 dev d0");
    revert_needs_the_flag(&guest);
    assert_eq!(guest.mtu("d0"), 1200);
}

#[test]
fn revert_asks_before_it_destroys_virtual_functions() {
    let guest = Guest::fresh();
    guest.sh("modprobe igbvf");
    guest.apply("interfaces: {eth2: {sriov: {vfs: 1}}}").exits(0);
    revert_needs_the_flag(&guest);
    assert_eq!(guest.read("/sys/class/net/eth2/device/sriov_numvfs"), "0");
}

#[test]
fn revert_asks_before_it_takes_away_an_address_in_use() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy");
    guest.apply("interfaces: {d0: {addresses: 192.0.2.1/24}}").exits(0);
    let _connection = guest.connect("192.0.2.1");
    revert_needs_the_flag(&guest);
    assert_eq!(guest.addresses("d0"), [""; 0]);
}

#[test]
fn revert_asks_before_it_loses_a_route_that_was_added_later() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy");
    guest.apply("interfaces: {d0: {addresses: 192.0.2.1/24}}").exits(0);
    guest.sh("ip route add 203.0.113.0/24 via 192.0.2.254");
    revert_needs_the_flag(&guest);
    assert_eq!(guest.addresses("d0"), [""; 0]);
}

#[test]
fn recovery_asks_before_it_cuts_off_a_connection() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy; ip address add 192.0.2.1/24 dev d0");
    faulty_apply(&guest, UP, "kill:1", "").exits(137);
    let _connection = guest.connect("192.0.2.1");

    refusal(guest.apply(MTUS));
    refusal(guest.revert());
    assert!(guest.is_up("d0") && mtus(&guest) == BEFORE);

    said(&guest.apply_with(MTUS, &[ALLOW]).exits(0), "recovered");
    assert!(!guest.is_up("d0") && mtus(&guest) == AFTER);
}

#[test]
fn recovery_asks_before_it_deletes_a_device_in_use() {
    let guest = Guest::fresh();
    guest.sh("modprobe -a rdma_rxe rdma_ucm; ip link set eth0 up");
    faulty_apply(&guest, "devices: {rxe0: {type: rxe, netdev: eth0}}", "kill:1", "").exits(137);
    let holder = guest.hold_device();
    refusal(guest.apply(MTUS));
    assert_eq!(bound(&guest), "rxe0:eth0");

    drop(holder);
    said(&guest.apply(MTUS).exits(0), "recovered");
    assert_eq!(bound(&guest), "");
}

#[test]
fn a_low_mtu_on_a_bridge_port_names_the_ipv6_addresses_of_a_vlan_on_the_bridge() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add br0 up type bridge
        link add port up master br0 type dummy
        link add br0.7 link br0 up type vlan id 7
        address add 2001:db8::1/64 dev br0.7 nodad'");
    let (before, config) = (guest.dump(), "interfaces: {port: {mtu: 1200}}");

    let refused = refused_as_disruptive(&guest, config);
    assert!(said(&refused, "disruptive").contains("2001:db8::1/64"), "{refused}");

    guest.apply_with(config, &[ALLOW]).exits(0);
    assert_eq!(guest.addresses("br0.7"), [""; 0]);
    guest.revert_with(&[ALLOW]).exits(0);
    guest.assert_host(&before, "after revert");
}

#[test]
fn disabling_ipv6_names_a_static_link_local_address_and_its_undo_brings_the_default_route_back() {
    let guest = Guest::fresh();
    guest.sh("ip -batch - <<<'link add d0 up type dummy
        address add fe80::5/64 dev d0
        route add default via fe80::1 dev d0'");
    let before = guest.dump();
    for config in [
        "interfaces: {d0: {sysctl: {ipv6: {disable_ipv6: 1}}}}",
        "system: {sysctl: {net.ipv6.conf.all.disable_ipv6: 1}}",
    ] {
        let refused = refused_as_disruptive(&guest, config);
        assert!(said(&refused, "disruptive").contains("fe80::5"), "{refused}");

        guest.apply_with(config, &[ALLOW]).exits(0);
        assert_eq!(guest.sh("ip -6 route show default"), "");
        guest.revert_with(&[ALLOW]).exits(0);
        guest.assert_host(&before, format_args!("after reverting {config}"));
    }
}
