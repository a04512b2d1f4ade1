//! The settings of virtual functions, picking them, and the eswitch mode.

use super::{
    ALLOW, FIRST_PORT, FIRST_VF, INFINIBAND, assert_mentions, observed, of_first_port, on_eth3,
    shown, with_adapters, with_driver,
};
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::said;

const MAC: &str = "02:00:00:00:01:00";

fn with_vfs() -> Guest {
    let guest = with_adapters();
    guest.sh(&format!("ip link set eth3 up; echo 2 >{FIRST_PORT}/sriov_numvfs"));
    guest
}

fn with_mac() -> String {
    on_eth3(&format!("sriov: {{functions: {{0: {{mac: '{MAC}'}}}}}}"))
}

fn mode(guest: &Guest) -> String {
    guest.sh("devlink dev eswitch show pci/0000:02:00.0")
}

#[test]
fn one_apply_makes_vfs_sets_them_and_finds_them_by_their_parent() {
    let guest = with_adapters();
    let config = format!(
        "interfaces:
           eth3:
             sriov:
               vfs: 3
               each: {{trust: true, spoof-check: true, link-state: enable}}
               functions: {{0: {{mac: '{MAC}', vlan-id: 100}}, 2: {{trust: false}}}}
           second: {{match: {{parent: eth3, vf: 1}}, name: second}}
           virtual: {{match: {{function: virtual}}, mtu: 2000, expect: {{count: 3}}}}
           physical: {{match: {{function: physical, driver: mlx5_core}}, mtu: 3000}}
devices:
           last: {{match: {{parent: '02:00.0', vf: 2}}, name: last}}"
    );
    guest.apply(&config).exits(0);
    let listed = shown(&guest, "ip link show eth3");
    assert_mentions(
        &listed,
        &format!(
            "vf 0 link/ether {MAC} brd ff:ff:ff:ff:ff:ff, vlan 100, spoof checking on, link-state enable, trust on"
        ),
    );
    assert!(listed.contains("trust off") && listed.matches("trust on").count() == 2, "{listed}");
    assert_eq!(guest.interface("eth5")["address"], MAC);
    assert_eq!(guest.sh("ls /sys/bus/pci/devices/0000:02:10.2/net /sys/bus/pci/devices/0000:02:10.4/infiniband | grep -v : | xargs"), "second last");
    assert_eq!(
        ["eth3", "eth4", "eth5", "second"].map(|own| guest.mtu(own)),
        [3000, 3000, 2000, 2000]
    );
    assert_eq!(guest.apply(&config).exits(0).actions().len(), 0);

    let exported = observed(&guest, "rdmactl export");
    assert_mentions(&exported, MAC);
    observed(&guest, "rdmactl snapshot >/tmp/snapshot.json; ip link set eth3 vf 0 vlan 7");
    assert_eq!(
        guest.check(&exported).exits(2).actions()[0]["changes"][0]["field"],
        "sriov.functions.0.vlan-id"
    );
    guest.check_with(&config, &["--from", "/tmp/snapshot.json"]).exits(0);
}

#[test]
fn a_mac_that_is_only_noted_is_not_in_sync_and_its_rebind_keeps_the_vfs_state() {
    let guest = with_vfs();
    guest.sh(&format!(
        "devlink dev param set pci/0000:02:10.0 name io_eq_size value 128 cmode driverinit; devlink dev reload pci/0000:02:10.0
         ip link set eth3 vf 0 mac {MAC}; rdma dev set mlx5_3 name kept
         ip link set eth5 name data mtu 4200 address 02:00:00:00:09:09 up; ip address add 192.0.2.5/24 dev data
         ip route add 198.51.100.0/24 via 192.0.2.1; ip link add link data name data.7 up type vlan id 7"
    ));
    guest.check(&with_mac()).exits(2);

    let holder = guest.hold("kept");
    assert_mentions(
        said(&guest.apply(&with_mac()).exits(1), "disruptive"),
        &format!("pid {}", holder.pid()),
    );
    drop(holder);
    guest.apply(&with_mac()).exits(0);
    assert_eq!(guest.interface("data")["address"], MAC);
    assert_eq!(
        (guest.mtu("data"), guest.addresses("data")),
        (4200, vec!["192.0.2.5/24".to_owned()])
    );
    assert_eq!(guest.read(format!("{FIRST_VF}/simulation/io_eq_size")), "128");
    assert!(guest.is_up("data.7") && guest.devices()["kept"] == "data");
    assert_mentions(guest.sh("ip route"), "198.51.100.0/24 via 192.0.2.1 dev data");
}

#[test]
fn settings_survive_every_fault() {
    let config = on_eth3(&format!(
        "sriov: {{each: {{trust: true}}, functions: {{0: {{mac: '{MAC}', vlan-id: 9}}}}}}"
    ));
    let setup = "ip link set eth3 vf 0 vlan 5 qos 3; ip link set eth5 name data mtu 4200 up; ip address add 192.0.2.5/24 dev data";
    survives_every_fault(&with_vfs(), setup, &config, &[]);
}

#[test]
fn what_is_not_declared_outlasts_a_rebind_and_an_undone_change_of_their_number() {
    let guest = with_vfs();
    guest.sh("modprobe rdma_rxe; rdma link add rxe0 type rxe netdev eth5; ip link set eth3 vf 1 vlan 5 qos 3 trust on");
    guest.apply(&with_mac()).exits(0);
    assert_eq!(guest.devices()["rxe0"], "eth5");
    guest.apply(&on_eth3("sriov: {functions: {1: {vlan-id: 6}}}")).exits(0);
    assert_mentions(guest.sh("ip link show eth3"), "vlan 6, qos 3");

    guest.sh("devlink dev param set pci/0000:02:10.0 name flow_steering_mode value dmfs cmode runtime
              devlink dev param set pci/0000:02:10.0 name io_eq_size value 128 cmode driverinit
              rdma link delete rxe0; devlink dev reload pci/0000:02:10.0; echo 0000:02:10.2 >/sys/bus/pci/drivers/mlx5_core/unbind");
    let before = guest.dump();
    guest.apply_with(&on_eth3("sriov: {vfs: 1}"), ALLOW).exits(0);
    guest.revert_with(ALLOW).exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn infiniband_vfs_get_their_guids_whether_or_not_ipoib_is_loaded() {
    for setup in ["true", "modprobe ib_ipoib"] {
        let guest = with_adapters();
        guest.sh(setup);
        let config = "interfaces: {ib0: {sriov: {vfs: 2, functions: {1: {guid: '02:00:00:00:00:00:01:01', link-state: enable}}}}}
devices: {job: {match: {parent: '0000:03:00.0', vf: 1}, name: job, expect: {count: 1}}}";
        guest.apply(config).exits(0);
        assert_eq!(guest.read("/sys/class/infiniband/job/node_guid"), "0200:0000:0000:0101");
        assert!(
            guest.read("/sys/class/infiniband/job/ports/1/gids/0").ends_with("0200:0000:0000:0101")
        );
        guest.check(config).exits(0);
        let wrong = "interfaces: {ib0: {sriov: {each: {vlan-id: 3}}}}";
        assert_mentions(said(&guest.plan(wrong).exits(1), "setting-unsupported"), "InfiniBand");

        // mlx5 remembers the GUIDs of functions that are gone.
        guest.revert_with(ALLOW).exits(0);
        guest.sh(&format!("echo 2 >{INFINIBAND}/sriov_numvfs"));
        assert!(!guest.sh("cat /sys/class/infiniband/*/node_guid").contains("0200:"));
    }
}

#[test]
fn the_real_igb_takes_its_vfs_settings() {
    let guest = Guest::fresh();
    let config = format!(
        "interfaces: {{eth2: {{sriov: {{vfs: 1, functions: {{0: {{mac: '{MAC}', vlan-id: 9, spoof-check: false}}}}}}}}}}"
    );
    survives_every_fault(&guest, "modprobe igbvf", &config, ALLOW);
    assert_mentions(
        shown(&guest, "ip link show eth2"),
        &format!("{MAC} brd ff:ff:ff:ff:ff:ff, vlan 9, spoof checking off"),
    );
    let lacking = guest.plan("interfaces: {eth2: {sriov: {each: {link-state: disable}}}}").exits(1);
    assert_mentions(said(&lacking, "setting-unsupported"), "igb lacks it");
}

#[test]
fn what_cannot_work_is_refused_in_the_plan() {
    let guest = with_vfs();
    let both = format!("sriov: {{functions: {{0: {{mac: '{MAC}'}}, 1: {{mac: '{MAC}'}}}}}}");
    let in_switchdev =
        of_first_port("eswitch: switchdev") + "\n" + &on_eth3("sriov: {each: {trust: true}}");
    for (config, code, text) in [
        (on_eth3(&both), "conflict", "VF 0 of eth3 and VF 1 of eth3"),
        (on_eth3("sriov: {functions: {2: {trust: true}}}"), "vf-missing", "no VF 2"),
        (
            on_eth3("sriov: {functions: {0: {guid: 0x0200000000000001}}}"),
            "setting-unsupported",
            "Ethernet",
        ),
        (in_switchdev, "setting-unsupported", "switchdev"),
        (
            of_first_port("eswitch: switchdev") + "\ndevices: {mlx5_0: {lossless: true}}",
            "roce-unsupported",
            "takes from",
        ),
        (
            of_first_port("eswitch: switchdev")
                + "\ndevices: {mlx5_0: {ports: {1: {roce: {tos: 96}}}}}",
            "roce-unsupported",
            "takes from",
        ),
        (
            "adapters: {'03:00.0': {eswitch: switchdev}}".to_owned(),
            "setting-unsupported",
            "no eswitch",
        ),
        (
            "adapters: {'09:00.0': {eswitch: legacy}}".to_owned(),
            "adapter-missing",
            "0000:02:00.1 (mlx5_core",
        ),
    ] {
        assert_mentions(said(&guest.plan(&config).exits(1), code), text);
    }
}

#[test]
fn each_driver_gets_switchdev_mode_in_its_own_order() {
    for driver in ["mlx5", "ice", "bnxt_en"] {
        let guest = with_driver(driver);
        guest.sh("ip address add 192.0.2.1/24 dev eth3");
        let before = guest.dump();
        let vfs = on_eth3(&format!("sriov: {{vfs: 2, functions: {{0: {{mac: '{MAC}'}}}}}}"));
        let config = |mode: &str| of_first_port(&format!("eswitch: {mode}")) + "\n" + &vfs;
        guest.apply(&config("switchdev")).exits(0);
        assert_mentions(mode(&guest), "switchdev");
        assert_eq!(
            guest.sh("cat /sys/class/net/*/phys_port_name 2>/dev/null | grep -c pf0vf || true"),
            "2"
        );
        assert_eq!(guest.addresses("eth3"), ["192.0.2.1/24"]);
        assert_mentions(observed(&guest, "rdmactl export"), "eswitch: switchdev");

        // The virtual functions stay, with their settings.
        guest.apply_with(&config("legacy"), ALLOW).exits(0);
        assert_mentions(mode(&guest), "legacy");
        assert_eq!(guest.sh(&format!("cat {FIRST_VF}/net/*/address")), MAC, "{driver}");
        if driver == "mlx5" {
            assert_eq!(
                guest.read(format!("{FIRST_PORT}/simulation/mode_changes_with_bound_vfs")),
                "0"
            );
        }
        guest.revert_with(ALLOW).exits(0);
        guest.revert_with(ALLOW).exits(0);
        guest.assert_host(&before, driver);
    }
}

#[test]
fn ice_keeps_an_unbound_vf_through_a_change_of_mode_and_refuses_a_trusted_one() {
    let (guest, config) = (with_driver("ice"), of_first_port("eswitch: switchdev"));
    guest.sh(&format!("echo 1 >{FIRST_PORT}/sriov_numvfs; ip link set eth3 vf 0 trust on"));
    assert_mentions(said(&guest.plan(&config).exits(1), "setting-unsupported"), "is trusted");
    guest.sh(&format!(
        "ip link set eth3 vf 0 trust off; echo 0000:02:10.0 >{FIRST_VF}/driver/unbind"
    ));
    let before = guest.dump();
    guest.apply(&config).exits(0);
    guest.sh(&format!("! test -e {FIRST_VF}/driver"));
    guest.revert_with(ALLOW).exits(0);
    guest.assert_host(&before, "after the revert");
}

#[test]
fn switchdev_mode_survives_every_fault_and_heeds_a_vfs_user() {
    let guest = with_vfs();
    let config = of_first_port("eswitch: switchdev");
    let holder = guest.hold("mlx5_4");
    assert_mentions(
        said(&guest.apply(&config).exits(1), "disruptive"),
        &format!("pid {}", holder.pid()),
    );
    drop(holder);
    let setup = "rdma dev set mlx5_0 name rail0; dcb pfc set dev eth3 prio-pfc 3:on; ip link set eth6 mtu 4200 up
                 ip address add 192.0.2.6/24 dev eth6";
    survives_every_fault(&guest, setup, &config, ALLOW);
    assert!(guest.devices().contains_key("rail0"));
    assert_mentions(guest.sh("dcb pfc show dev eth3"), "3:on");
}

#[test]
fn flows_do_not_put_the_number_of_vfs_off_until_after_the_eswitch_mode() {
    let guest = with_vfs();
    let flows = "flows: {a: {interface: eth3, matchers: {m: {priority: 1, rules: [{match: {ip-version: 4}, action: pass}]}}}}";
    let config =
        [&of_first_port("eswitch: switchdev"), &on_eth3("sriov: {vfs: 1}"), flows].join("\n");

    guest.apply_with(&config, ALLOW).exits(0);

    assert_eq!(guest.read(format!("{FIRST_PORT}/sriov_numvfs")), "1");
    assert_mentions(mode(&guest), "mode switchdev");
    assert_mentions(guest.sh("tc filter show dev eth3 ingress"), "flower");
}
