//! RDMA devices that came with the host's ordinary network ports, beside the real adapter.

use super::*;

/// An Intel X722 (iWARP) and a Broadcom NIC (RoCE). Each has one port with a link, and one without.
fn with_onboard(name: &str) -> Tree {
    let host = Tree::of(name);
    for number in 0..2 {
        let (iwarp, roce) = (format!("irdma{number}"), format!("bnxt_re{number}"));
        let netdevs = [format!("eno{number}"), format!("eno{}", number + 2)];
        let function = host.function(&format!("0000:01:00.{number}"), "i40e");
        host.interface(&function, &netdevs[0], &[]);
        host.device(&function, &iwarp, &["node_type=4: RNIC", "fw_ver=0.2"]);
        let gid = format!("gids/0=3cec:ef01:020{number}:0000:0000:0000:0000:0000");
        host.port(&iwarp, 1, &["rate=10 Gb/sec (1X FDR10)", &gid]);
        let function = host.function(&format!("0000:02:00.{number}"), "bnxt_en");
        host.roce(&function, &roce, &netdevs[1], None);
        host.put(&port(&roce), &["rate=25 Gb/sec (1X EDR)"]);
        if number == 1 {
            host.put(&port(&iwarp), DISABLED);
            host.put(&port(&roce), DISABLED);
            host.put(&net(&netdevs[0]), NO_CARRIER);
            host.put(&net(&netdevs[1]), SHUT);
        }
    }
    host
}

#[test]
fn unused_onboard_devices_are_no_problem() {
    for name in ["gpu-node", "roce-storage"] {
        assert_eq!(problems(&with_onboard(name)), NONE);
    }
}

#[test]
fn working_onboard_devices_do_not_hide_an_adapter_without_a_link() {
    let host = with_onboard("roce-storage");
    host.gids("bnxt_re0", "eno2", &[("eno2", "10.0.0.2")]);
    for (device, netdev) in [("mlx5_0", "ens1f0np0"), ("mlx5_1", "ens1f1np1")] {
        host.put(&port(device), DISABLED);
        host.put(&net(netdev), NO_CARRIER);
    }
    assert_eq!(problems(&host), ["port-down device/mlx5_0", "port-down device/mlx5_1"]);
}

#[test]
fn working_onboard_devices_do_not_hide_an_adapter_without_an_address() {
    let host = with_onboard("roce-storage");
    host.gids("bnxt_re0", "eno2", &[("eno2", "10.0.0.2")]);
    host.gids("mlx5_0", "ens1f0np0", &[]);
    host.gids("mlx5_1", "ens1f1np1", &[]);
    assert_eq!(problems(&host), ["no-usable-gid device/mlx5_0", "no-usable-gid device/mlx5_1"]);
}

#[test]
fn a_slow_nic_of_the_adapters_driver_does_not_hide_rails_without_an_address() {
    let host = Tree::of("roce-storage");
    host.roce(&host.function("0000:02:00.0", "mlx5_core"), "mlx5_2", "eno1", None);
    host.put("sys/class/infiniband/mlx5_2", &["board_id=MT_2420110034", "fw_ver=14.32.1010"]);
    host.put(&port("mlx5_2"), &["rate=25 Gb/sec (1X EDR)"]);
    host.gids("mlx5_2", "eno1", &[("eno1", "10.0.0.2")]);
    assert_eq!(problems(&host), NONE);
    host.gids("mlx5_0", "ens1f0np0", &[]);
    host.gids("mlx5_1", "ens1f1np1", &[]);
    assert_eq!(problems(&host), ["no-usable-gid device/mlx5_0", "no-usable-gid device/mlx5_1"]);
}

#[test]
fn such_a_nic_is_examined_where_it_is_the_only_adapter() {
    let host = Tree::without_adapters();
    host.roce(&host.function("0000:02:00.0", "bnxt_en"), "bnxt_re0", "eno1", None);
    host.put(&port("bnxt_re0"), &["rate=25 Gb/sec (1X EDR)"]);
    assert_eq!(problems(&host), ["no-usable-gid device/bnxt_re0"]);
}

#[test]
fn an_export_with_onboard_devices_plans_nothing_and_still_catches_drift() {
    let host = with_onboard("gpu-node");
    let yaml = round_trip(host.root());
    host.put(&port("irdma1"), &["state=4: ACTIVE"]);
    check(host.root(), &yaml).exits(0);
    host.put(&port("mlx5_3"), POLLING);
    assert_mentions(&said(&check(host.root(), &yaml).exits(2), "state-unmet"), "mlx5_3");
}

#[test]
fn a_roce_port_that_has_lost_its_link_is_told_by_its_gids() {
    let host = with_onboard("roce-storage");
    host.put(&port("mlx5_1"), DISABLED);
    host.put(&net("ens1f1np1"), NO_CARRIER);
    assert_eq!(problems(&host), ["port-down device/mlx5_1"]);
}
