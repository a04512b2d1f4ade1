//! Virtual functions, and switchdev mode, where representors share their function's address.

use super::{FIRST_PORT, assert_mentions, doctor, observed, status_of, with_adapters};
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::{outline, said};

/// eth3 is the uplink. The representors, `a0` and `a1`, sort before it.
fn in_switchdev_mode() -> Guest {
    let guest = with_adapters();
    guest.sh(&format!(
        "devlink dev eswitch set pci/0000:02:00.0 mode switchdev
         echo 2 >{FIRST_PORT}/sriov_numvfs
         ip link set eth5 name a0; ip link set eth6 name a1; ip link set eth3 up"
    ));
    assert_eq!(guest.read("/sys/class/net/a1/phys_port_name"), "pf0vf1");
    guest
}

#[test]
fn a_pci_address_stands_for_the_uplink_and_its_functions_come_back_with_their_representors() {
    let guest = in_switchdev_mode();
    guest.sh("ip link set a1 mtu 9000 up; ip link add br0 type bridge; ip link set a0 master br0");
    let before = guest.dump();
    let config = "interfaces: {pf: {match: {pci: '02:00.0'}, mtu: 4200, sriov: {vfs: 3}}}";

    let refused = guest.apply(config).exits(1);
    assert_eq!(outline(&refused), ["update interface/eth3"; 2]);
    assert_mentions(said(&refused, "disruptive"), "a0, a1");

    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert_eq!(guest.read(format!("{FIRST_PORT}/sriov_numvfs")), "3");
    let reverted = guest.revert_with(&["--allow-disruption"]).exits(0);
    guest.assert_host(&before, reverted);
}

#[test]
fn a_representor_has_no_virtual_functions_of_its_own() {
    let guest = in_switchdev_mode();
    let refusal =
        said(&guest.plan("interfaces: {a0: {sriov: {vfs: 1}}}").exits(1), "sriov-unsupported");
    assert_mentions(refusal, "a0 is a representor");

    let all =
        "interfaces: {all: {match: {name: '[ae]*', pci: '02:00.0'}, mtu: 4200, sriov: {vfs: 2}}}";
    assert_eq!(
        outline(&guest.plan(all).exits(0)),
        ["a0", "a1", "eth3"].map(|name| format!("update interface/{name}"))
    );
    let exported = observed(&guest, "rdmactl export");
    assert_eq!(exported.matches("vfs: 2").count(), 1, "{exported}");
    assert!(!exported.contains("a0"), "{exported}");
    assert_mentions(exported, "\"0000:02:00.0\": {eswitch: switchdev}");
}

#[test]
fn the_uplink_stands_for_a_device_that_has_no_roce() {
    let guest = in_switchdev_mode();
    guest.sh("ip link set eth7 up; ip address add 192.0.2.1/24 dev eth7");
    guest.wait_for_gid("", "192.0.2.1");
    assert_eq!(guest.sh("ls /sys/class/infiniband/mlx5_0/ports | wc -l"), "9");

    guest.apply("devices: {pf: {match: {pci: '02:00.0'}, name: 'sw_{netdev}', mtu: 4096, expect: {state: active}}}").exits(0);

    assert_eq!(["eth3", "a0", "a1"].map(|name| guest.mtu(name)), [4192, 1500, 1500]);
    assert_eq!(status_of(&guest, "", "sw_eth3")["ports"].as_array().unwrap().len(), 1);
    let roce = guest.plan("devices: {sw_eth3: {roce: {tos: 106}}}").exits(1);
    assert_mentions(said(&roce, "roce-unsupported"), "switchdev");
    said(&guest.rdmactl(&["probe", "sw_eth3", "--format", "json"]).exits(2), "probe-unsupported");
    doctor(&guest, "").exits(0);
}

#[test]
fn unloading_the_driver_says_that_switchdev_mode_is_lost() {
    let guest = in_switchdev_mode();
    let planned = guest.plan("modules: {simulated_adapter: {state: absent}}").exits(0);
    let lost = planned.actions()[0]["irreversible"].to_string();
    for part in ["the interface a0", "the eswitch mode and devlink settings of mlx5_0"] {
        assert_mentions(&lost, part);
    }
}

#[test]
fn changing_functions_in_switchdev_mode_survives_every_fault() {
    let config = "interfaces: {pf: {match: {pci: '02:00.0'}, sriov: {vfs: 1}}}";
    survives_every_fault(
        &in_switchdev_mode(),
        "ip link set a1 mtu 9000",
        config,
        &["--allow-disruption"],
    );
}

#[test]
fn configuring_new_functions_and_their_devices_survives_every_fault() {
    let config = "
        interfaces: {eth3: {sriov: {vfs: 1}}}
        devices: {vf: {match: {pci: '02:10.0'}, name: vf0, mtu: 4096, roce: {tos: 106}}}";
    survives_every_fault(&with_adapters(), "", config, &["--allow-disruption"]);
}

#[test]
fn the_user_of_a_virtual_function_depends_on_its_physical_function() {
    let guest = with_adapters();
    guest.sh(
        "ip link set eth3 up; ip link set eth4 up; echo 1 >/sys/class/net/eth3/device/sriov_numvfs",
    );
    let holder = guest.hold("mlx5_3");
    let refusal = said(&guest.apply("interfaces: {eth3: {state: down}}").exits(1), "disruptive");
    assert_mentions(refusal, &format!("mlx5_3 is in use by pid {}", holder.pid()));
    guest.apply("interfaces: {eth4: {state: down}}").exits(0);
}

#[test]
fn the_user_of_a_virtual_function_depends_on_its_representor_alone() {
    let guest = in_switchdev_mode();
    guest.sh("ip link set a0 up; ip link set a1 up");
    let device = guest.sh("ls /sys/bus/pci/devices/0000:02:00.0/virtfn0/infiniband");
    let holder = guest.hold(&device);
    let refusal = said(&guest.apply("interfaces: {a0: {state: down}}").exits(1), "disruptive");
    assert_mentions(refusal, &format!("{device} is in use by pid {}", holder.pid()));
    guest.apply("interfaces: {a1: {state: down}}").exits(0);
}

#[test]
fn a_feature_that_switchdev_mode_forbids_goes_off_with_it_and_cannot_be_declared() {
    let guest = with_adapters();
    guest.sh("ethtool -K eth3 ntuple on");
    let before = guest.dump();
    let switchdev = "adapters: {'0000:02:00.0': {eswitch: switchdev}}";
    let ntuple = "interfaces: {eth3: {features: {ntuple: true}}}";
    let both = guest.plan(&format!("{switchdev}\n{ntuple}")).exits(1);
    assert_mentions(said(&both, "setting-ignored"), "switchdev mode");

    assert_mentions(
        guest.apply_with(switchdev, &["--allow-disruption"]).exits(0),
        "rx-ntuple-filter",
    );
    assert_mentions(guest.sh("ethtool -k eth3"), "ntuple-filters: off");
    assert_mentions(said(&guest.plan(ntuple).exits(1), "setting-ignored"), "switchdev mode");
    guest.assert_host(&before, guest.revert_with(&["--allow-disruption"]).exits(0));

    guest.apply_with(switchdev, &["--allow-disruption"]).exits(0);
    let legacy = format!("{}\n{ntuple}", switchdev.replace("switchdev", "legacy"));
    guest.apply_with(&legacy, &["--allow-disruption"]).exits(0);
    assert_mentions(guest.sh("ethtool -k eth3"), "ntuple-filters: on");
}

#[test]
fn a_device_in_switchdev_mode_cannot_move_to_a_namespace() {
    let guest = in_switchdev_mode();
    let plan = guest.plan("devices: {pf: {match: {pci: '02:00.0'}, namespace: pod}}").exits(1);
    assert_mentions(said(&plan, "namespace-unsupported"), "it is in switchdev mode");
}

#[test]
fn a_function_without_vfs_brings_no_interface_that_a_missing_one_could_be() {
    let guest = with_adapters();
    for change in ["eswitch: switchdev", "devlink: {io_eq_size: 128}"] {
        let config = format!(
            "adapters: {{'0000:02:00.0': {{{change}}}}}\ninterfaces: {{storage0: {{mtu: 4200}}}}"
        );
        assert_mentions(said(&guest.plan(&config).exits(1), "interface-missing"), "storage0");
    }
}

#[test]
fn a_link_that_the_config_creates_or_renames_may_come_after_a_restart() {
    let guest = with_adapters();
    let vlan = "eth3.5: {type: vlan, parent: eth3, vlan-id: 5}";
    let numbered = "r: {match: {pci: ['02:00.0']}, name: 'rail{index}'}";
    let named = "r: {match: {pci: '02:00.0'}, name: rail0}, rail0: {mtu: 4200}";
    let rules = "matchers: {m: {priority: 1, rules: [{match: {protocol: udp, ip-version: 4}, action: drop}]}}";
    let config = |change: &str, links: &str, target: &str| {
        format!(
            "adapters: {{'0000:02:00.0': {{{change}}}}}\ninterfaces: {{{links}}}\nflows: {{f: {{interface: {target}, {rules}}}}}"
        )
    };
    let (reload, allow) = ("devlink: {io_eq_size: 128}", ["--allow-disruption"]);
    for links in [vlan, numbered] {
        let missing = guest.plan(&config(reload, links, "storage0")).exits(1);
        assert_mentions(said(&missing, "flow-target-missing"), "storage0");
    }

    for (change, links, target) in [
        ("eswitch: switchdev", vlan, "eth3.5"),
        (reload, named, "rail0"),
        (reload, numbered, "rail0"),
    ] {
        guest.apply_with(&config(change, links, target), &allow).exits(0);
        assert_mentions(guest.sh(&format!("tc filter show dev {target} ingress")), "ip_proto udp");
        guest.revert_with(&allow).exits(0);
    }
}
