//! Ports with no link, SMI devices, and VLANs that are too small.

use super::{INFINIBAND, assert_mentions, doctor, findings, observed, with_adapters};
use crate::soft_roce::{outline, said};

#[test]
fn doctor_tells_a_spare_port_from_one_that_has_lost_its_link() {
    let guest = with_adapters();
    guest.sh("ip link set eth3 up; ip link set eth4 up; ip address add 192.0.2.1/24 dev eth3
              ip address add 169.254.17.5/16 dev eth4");
    guest.wait_for_gid("", "192.0.2.1");
    let unplug = |function: &str| guest.write(format!("{function}/simulation/state"), "1");

    unplug("/sys/class/net/eth4/device");
    doctor(&guest, "").exits(0);

    unplug(INFINIBAND);
    let lost = doctor(&guest, "").exits(2);
    assert_eq!(findings(&lost), ["port-down device/mlx5_2"]);
    assert_mentions(said(&lost, "port-down"), "Polling");
}

#[test]
fn an_smi_device_is_left_out_unless_it_is_named() {
    let guest = with_adapters();
    guest.sh("rdma dev add a_smi type SMI parent mlx5_2");

    let renamed = guest.apply("devices: {ib: {match: {pci: '03:00.0'}, name: rail0}}").exits(0);
    assert_eq!(outline(&renamed), ["update device/rail0"]);
    assert!(guest.devices().contains_key("a_smi"));
    guest
        .check("devices: {smi: {match: {pci: '03:00.0', name: 'a_*'}, expect: {count: 1}}}")
        .exits(0);

    doctor(&guest, "").exits(0);
    let probed = guest.rdmactl(&["probe", "--format", "json"]).json();
    assert_eq!(
        [&probed["probes"][0]["sender"]["device"], &probed["probes"][0]["status"]],
        ["a_smi", "skipped"]
    );
    assert_mentions(
        observed(&guest, "rdmactl export"),
        "# Left out devices.a_smi: it is an SMI device",
    );
}

#[test]
fn a_vlan_that_cannot_carry_the_ports_packets_is_warned_of() {
    let guest = with_adapters();
    guest.sh("ip link set eth3 up; ip link add eth3.7 link eth3 up type vlan id 7; ip address add 192.0.2.1/24 dev eth3.7");
    guest.wait_for_gid("", "192.0.2.1");
    doctor(&guest, "").exits(0);

    let applied = guest.apply("devices: {mlx5_0: {mtu: 4096}}").exits(0);
    assert_eq!((guest.active_mtu("mlx5_0"), guest.mtu("eth3.7")), (4096, 1500));
    assert_mentions(said(&applied, "vlan-mtu-too-small"), "at least 4192");

    let sick = doctor(&guest, "").exits(2);
    let fixed =
        guest.apply(sick.findings("vlan-mtu-too-small")[0]["config"].as_str().unwrap()).exits(0);
    assert_eq!(findings(&fixed), [""; 0]);
    doctor(&guest, "").exits(0);
}
