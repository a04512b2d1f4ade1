//! mlx5 in switchdev mode, where the representors hang on the uplink's function.

use super::*;

const UPLINK: &str = "ens1f0np0";
/// The first two sort before the uplink.
const REPRESENTORS: [(&str, &str); 4] =
    [("0a1b2c3d4e5f", "pf0vf0"), ("ens1f0_1", "pf0vf1"), ("host0", "c1pf0"), ("sf0", "pf0sf8")];

/// `mlx5_0` has a port for each possible vport, and the uplink's is the last. None has a GID.
fn switchdev(ports: u32) -> Tree {
    let host = Tree::of("roce-storage");
    let switch = "phys_switch_id=0040200003d23fb8";
    host.put(PF, &["sriov_numvfs=2"]);
    host.put(&net(UPLINK), &[switch, "phys_port_name=p0", "mtu=1500"]);
    for (name, port) in REPRESENTORS {
        host.interface(PF, name, &[switch, &format!("phys_port_name={port}")]);
    }
    for number in 0..2 {
        let function = host.function(&format!("0000:3b:00.{}", number + 2), "mlx5_core");
        host.link(PF, &format!("virtfn{number}"), &function);
        host.link(&function, "physfn", PF);
        host.interface(&function, &format!("ens1f0v{number}"), &[]);
    }
    host.remove_device("mlx5_0");
    host.device(PF, "mlx5_0", &["board_id=MT_0000000359"]);
    for number in 1..=ports {
        let is_used = [2, 3, ports].contains(&number);
        host.port("mlx5_0", number, if is_used { &[] } else { DISABLED });
    }
    host
}

#[test]
fn a_pci_address_stands_for_the_uplink_alone() {
    let host = switchdev(10);
    let by_pci = |rest| format!("interfaces: {{up: {{match: {{pci: '0000:3b:00.0'}}, {rest}}}}}");
    assert_eq!(changes(&host, &by_pci("mtu: 9000")), ["interface/ens1f0np0 mtu 9000"]);
    assert_eq!(changes(&host, &by_pci("sriov: {vfs: 4}")), ["interface/ens1f0np0 sriov.vfs 4"]);
    let by_name = "interfaces: {ens1f0_1: {mtu: 9000}}";
    assert_eq!(changes(&host, by_name), ["interface/ens1f0_1 mtu 9000"]);
}

#[test]
fn a_pci_address_still_stands_for_both_ports_of_one_function() {
    let host = switchdev(10);
    let function = host.function("0000:5e:00.0", "mlx4_core");
    host.interface(&function, "ens2", &[]);
    host.interface(&function, "ens2d1", &["dev_port=1"]);
    assert_eq!(
        changes(&host, "interfaces: {both: {match: {pci: '0000:5e:00.0'}, mtu: 9000}}"),
        ["interface/ens2 mtu 9000", "interface/ens2d1 mtu 9000"]
    );
}

#[test]
fn a_representor_takes_no_vfs() {
    let host = switchdev(10);
    let run = plan(host.root(), "interfaces: {ens1f0_1: {sriov: {vfs: 4}}}").exits(1);
    assert_mentions(&said(&run, "sriov-unsupported"), "ens1f0_1 is a representor");
    let with_uplink = "interfaces: {card: {match: {name: 'ens1f0[n_]*'}, sriov: {vfs: 4}}}";
    assert_eq!(changes(&host, with_uplink), ["interface/ens1f0np0 sriov.vfs 4"]);
}

#[test]
fn new_vfs_cost_the_representors_of_the_old_ones_only() {
    let lost = disruptions(&switchdev(10), "interfaces: {ens1f0np0: {sriov: {vfs: 4}}}");
    assert_mentions(&lost, "it removes 0a1b2c3d4e5f, ens1f0_1, ens1f0v0, ens1f0v1\n");
}

#[test]
fn the_uplink_stands_for_a_device_with_many_ports() {
    for ports in [10, 300] {
        let host = switchdev(ports);
        let device = status(&host, "devices", "mlx5_0");
        let [only] = &device["ports"].as_array().unwrap()[..] else { panic!("{device}") };
        assert!(only["port"] == ports && only["netdev"] == UPLINK, "{device}");
        assert_eq!(
            changes(&host, "devices: {mlx5_0: {mtu: 4096}}"),
            ["interface/ens1f0np0 mtu 4192"]
        );
    }
}

#[test]
fn unused_vports_are_no_problem_but_an_uplink_that_is_down_is() {
    let host = switchdev(10);
    host.remove_device("mlx5_1");
    let active = "devices: {mlx5_0: {expect: {state: active}}}";
    assert_eq!(problems(&host), NONE);
    check(host.root(), active).exits(0);
    host.port("mlx5_0", 10, DISABLED);
    host.put(&net(UPLINK), NO_CARRIER);
    assert_eq!(problems(&host), ["port-down device/mlx5_0"]);
    assert_mentions(&said(&check(host.root(), active).exits(2), "state-unmet"), "port 10");
}

#[test]
fn refuses_roce_only_on_the_device_in_switchdev_mode() {
    let run =
        plan(switchdev(10).root(), "devices: {mlx5_0: {roce: {tos: 4}}, mlx5_1: {roce: {tos: 4}}}");
    let refusal = said(&run.exits(1), "roce-unsupported");
    assert_mentions(&refusal, "mlx5_0 has no RoCE port");
    assert_mentions(&refusal, "switchdev");
}

#[test]
fn exports_the_vfs_once_and_no_representor() {
    let yaml = round_trip(switchdev(10).root());
    assert_mentions(&yaml, "ens1f0np0: {state: up, mtu: 1500, sriov: {vfs: 2}}");
    assert_mentions(&yaml, "mlx5_0: {expect: {link-layer: ethernet, state: active, rate: 100,");
    assert_mentions(&yaml, "# Left out devices.mlx5_0.eswitch: it is in switchdev mode");
    for (name, _) in REPRESENTORS {
        assert_omits(&stated(&yaml), name);
    }
}
