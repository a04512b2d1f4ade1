//! `export`.

use std::fs;

use super::*;

#[test]
fn describes_the_rdma_stack_and_nothing_else() {
    assert_eq!(round_trip(&tree("bare")), "version: 1\n");
    let yaml = round_trip(&tree("soft-roce"));
    let (config, never) = yaml.split_once("# Never exported: ").unwrap();
    assert_mentions(never, "With --root, addresses and settings are left out");
    assert_eq!(
        config,
        "version: 1
interfaces:
  eth0: {state: up, mtu: 4200}
  eth0.100: {state: up, mtu: 4200}
devices:
  rxe0: {type: rxe, netdev: eth0}
# Left out interfaces.eth0.100.type: rdmactl does not create this vlan on eth0, whose id is not known, so make it first
"
    );
}

#[test]
fn an_export_catches_later_drift() {
    let yaml = round_trip(&tree("gpu-node"));
    // Its devices are not numbered in the order of the bus, so each has a `match` and a `name`.
    assert!(yaml.lines().count() < 55, "{yaml}");
    for (file, text) in [
        ("sys/class/net/ib3/mtu", "2044"),
        ("sys/class/infiniband/mlx5_2/fw_ver", "28.39.1002"),
        (&format!("{}/rate", port("mlx5_4")), "100 Gb/sec (1X NDR)"),
        (&format!("{}/state", port("mlx5_8")), "1: DOWN"),
    ] {
        check(edited("gpu-node", &[(file, text)]).root(), &yaml).exits(2);
    }
}

#[test]
fn says_where_the_host_departs_from_what_a_device_implies() {
    let host = edited("soft-roce", &[("sys/class/net/eth0/flags", "0x1002")]);
    fs::remove_dir_all(host.path("sys/module/rdma_ucm")).unwrap();
    let yaml = round_trip(host.root());
    for line in ["rdma_ucm: {state: absent}", "eth0: {state: down", "rxe0: {type: rxe"] {
        assert_mentions(&yaml, line);
    }
}

#[test]
fn leaves_out_what_is_unknown_or_cannot_be_written() {
    let host = edited(
        "roce-storage",
        &[
            ("sys/class/net/ens1f0np0/mtu", ""),
            ("sys/class/infiniband/mlx5_0/fw_ver", "unknown"),
            ("sys/class/infiniband/mlx5_0/ports/2/state", "1: DOWN"),
        ],
    );
    let class = host.path("sys/class/infiniband");
    fs::rename(class.join("mlx5_1"), class.join("odd\nname: *")).unwrap();
    let yaml = round_trip(host.root());
    assert_mentions(&yaml, "ens1f0np0: {state: up}\n");
    assert_mentions(&yaml, "2: {expect: {state: down}}");
    assert_mentions(&yaml, "\n# Left out devices.odd\\nname: *.name: ");
    assert_eq!(yaml.matches("firmware:").count(), 1, "{yaml}");
}

#[test]
fn many_snapshots_give_one_config_that_suits_each() {
    let folder = Scratch::empty();
    for name in ["gpu-node", "roce-storage", "soft-roce"] {
        folder.write(&format!("{name}.json"), snapshot(&tree(name)).to_string());
    }
    let yaml = rdmactl(&["export", "--from", folder.root()]).exits(0).stdout;
    rdmactl_with_input(&["check", "-f", "-", "--from", folder.root()], yaml.as_str()).exits(0);
    check(edited("gpu-node", &[("sys/class/net/ib3/mtu", "2044")]).root(), &yaml).exits(2);
}

#[test]
fn an_interface_whose_name_looks_like_a_glob_keeps_its_device() {
    let host = edited("soft-roce", &[("sys/class/infiniband/rxe0/parent", "eth[0")]);
    fs::rename(host.path("sys/class/net/eth0"), host.path("sys/class/net/eth[0")).unwrap();
    assert_mentions(&round_trip(host.root()), "rxe0: {type: rxe, netdev: {ref: \"eth[0\"}}");

    let host = edited("soft-roce", &[("sys/class/infiniband/rxe0/parent", "bond[0")]);
    fs::rename(host.path("sys/class/net/bond0"), host.path("sys/class/net/bond[0")).unwrap();
    assert_mentions(&round_trip(host.root()), "rxe0: {type: rxe, netdev: \"bond[[]0\"}");
}
