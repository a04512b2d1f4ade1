//! Ports without a link or an address: which are faults, and which are spare.

use super::*;

/// An InfiniBand card with one port, which has never had a cable.
fn add_spare(host: &Tree, model: &[&str]) {
    let function = host.function("0000:e1:00.0", "mlx5_core");
    host.interface(&function, "ib8", &[&["type=32", "mtu=4092", "mode=datagram"], SHUT].concat());
    host.device(&function, "mlx5_9", model);
    host.port("mlx5_9", 1, &[&["link_layer=InfiniBand"], POLLING, NEVER_LINKED].concat());
}

fn unplug_rail(host: &Tree, rail: u8) {
    host.put(&port(&format!("mlx5_{rail}")), POLLING);
    host.put(&net(&format!("ib{rail}")), NO_CARRIER);
}

/// One card with four functions, of which only the first has a cable.
fn four_ports() -> Tree {
    let host = Tree::without_adapters();
    for number in 0..4 {
        let function = host.function(&format!("0000:3b:00.{number}"), "mlx5_core");
        let (device, netdev) = (format!("mlx5_{number}"), format!("ens1f{number}"));
        host.roce(&function, &device, &netdev, (number == 0).then_some("192.0.2.1"));
        if number > 0 {
            host.put(&port(&device), &[DISABLED, &["rate=40 Gb/sec (4X QDR)"]].concat());
            host.put(&net(&netdev), if number == 1 { NO_CARRIER } else { SHUT });
        }
    }
    host
}

#[test]
fn names_the_rail_that_lost_its_link_and_not_the_spare() {
    for model in [
        ["board_id=MT_0000000223", "fw_ver=20.39.1002"],
        ["board_id=MT_0000000838", "fw_ver=28.41.1000"],
    ] {
        let host = Tree::of("gpu-node");
        add_spare(&host, &model);
        assert_eq!(problems(&host), NONE);
        unplug_rail(&host, 3);
        assert_eq!(problems(&host), ["port-down device/mlx5_3"]);
        assert_mentions(&said(&doctor(&host), "port-down"), "no link (Polling)");
    }
}

#[test]
fn exports_a_spare_as_down_but_not_a_rail_that_lost_its_link() {
    let host = Tree::of("gpu-node");
    add_spare(&host, &["board_id=MT_0000000223", "fw_ver=20.39.1002"]);
    unplug_rail(&host, 3);
    let yaml = round_trip(host.root());
    assert_mentions(&yaml, "mlx5_9\n    expect: {link-layer: infiniband, state: down, firmware");
    assert_mentions(&yaml, "mlx5_3\n    expect: {link-layer: infiniband, firmware");
    assert_mentions(&yaml, "# Left out devices.mlx5_3.expect.state: port 1 has lost its link");
}

#[test]
fn unwired_functions_of_a_card_are_no_problem_until_none_is_wired() {
    let host = four_ports();
    assert_eq!(problems(&host), NONE);
    let yaml = round_trip(host.root());
    host.put(&port("mlx5_0"), DISABLED);
    host.put(&net("ens1f0"), NO_CARRIER);
    assert_mentions(&problems(&host).join("\n"), "port-down device/mlx5_0");
    assert_mentions(&said(&check(host.root(), &yaml).exits(2), "state-unmet"), "mlx5_0");
}

#[test]
fn unwired_functions_do_not_hide_a_wired_one_without_an_address() {
    let host = four_ports();
    host.gids("mlx5_0", "ens1f0", &[]);
    assert_eq!(problems(&host), ["no-usable-gid device/mlx5_0"]);
}

#[test]
fn an_unwired_port_of_a_device_is_no_problem_but_one_that_lost_its_link_is() {
    let host = Tree::without_adapters();
    host.device(&host.function("0000:3b:00.0", "mlx4_core"), "mlx4_0", &["fw_ver=2.42.5000"]);
    let wired = ["link_layer=InfiniBand", "rate=56 Gb/sec (4X FDR)", "lid=0x7", "sm_lid=0x1"];
    host.port("mlx4_0", 1, &wired);
    let second = host.port("mlx4_0", 2, &[&["link_layer=InfiniBand"], POLLING].concat());
    assert_eq!(problems(&host), NONE);
    assert_mentions(&round_trip(host.root()), "2: {expect: {state: down}}");
    host.put(&second, &["lid=0x8", "sm_lid=0x1"]);
    assert_mentions(&said(&doctor(&host).exits(2), "port-down"), "mlx4_0 port 2 is down");
}

#[test]
fn a_self_assigned_address_gives_no_usable_gid() {
    let host = Tree::without_adapters();
    host.roce(&host.function("0000:3b:00.0", "mlx5_core"), "mlx5_0", "ens1", Some("169.254.17.5"));
    let expect = "devices: {mlx5_0: {expect: {gid: roce-v2-ipv4}}}";
    let usable = || status(&host, "devices", "mlx5_0")["ports"][0]["usable_gid"].clone();
    assert_eq!(usable(), Value::Null);
    assert_mentions(&said(&check(host.root(), expect).exits(2), "gid-unmet"), "mlx5_0");
    assert_eq!(problems(&host), ["no-usable-gid device/mlx5_0"]);

    host.gids("mlx5_0", "ens1", &[("ens1", "169.254.17.5"), ("ens1", "10.0.0.2")]);
    assert_eq!([&usable()["index"], &usable()["address"]].map(text), ["5", "10.0.0.2"]);
    check(host.root(), expect).exits(0);
    assert_eq!(problems(&host), NONE);
}
