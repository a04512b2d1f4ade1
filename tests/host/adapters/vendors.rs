//! Adapters that differ from mlx5: EFA, iWARP, and drivers that leave no room for headers.

use super::*;

fn efa() -> Tree {
    let host = Tree::without_adapters();
    host.interface(&host.function("0000:00:05.0", "ena"), "ens5", &["mtu=9001"]);
    let function = host.function("0000:00:06.0", "efa");
    host.device(&function, "efa_0", &["node_type=7: unspecified", "fw_ver=0.0.0.0"]);
    let gid = "gids/0=fe80:0000:0000:0000:0412:34ff:fe56:789a";
    host.port("efa_0", 1, &["link_layer=Unknown", gid, "gid_attrs/types/0=IB/RoCE v1"]);
    host
}

/// Its port reads INIT while the interface has a carrier but no IPv4 address.
fn cxgb4(state: &str) -> Tree {
    let host = Tree::without_adapters();
    let function = host.function("0000:3b:00.4", "cxgb4");
    host.interface(&function, "ens1f4", &[]);
    host.device(&function, "cxgb4_0", &["node_type=4: RNIC", "fw_ver=1.27.1.0"]);
    host.port("cxgb4_0", 1, &[state, "gids/0=0007:4304:0506:0000:0000:0000:0000:0000"]);
    host
}

/// `rdma0` on `ens1`.
fn roce_by(driver: &str, mtu: u32) -> Tree {
    let host = Tree::without_adapters();
    host.roce(&host.function("0000:3b:00.0", driver), "rdma0", "ens1", Some("192.0.2.1"));
    host.put(&net("ens1"), &[&format!("mtu={mtu}")]);
    host
}

fn rdma_mtu(host: &Tree) -> Value {
    status(host, "devices", "rdma0")["ports"][0]["mtu"].clone()
}

#[test]
fn efa_has_a_link_layer_of_its_own_and_needs_no_address() {
    let host = efa();
    let port_1 = &status(&host, "devices", "efa_0")["ports"][0];
    assert!(port_1["link_layer"] == "unknown" && port_1["netdev"].is_null(), "{port_1}");
    assert_eq!(problems(&host), NONE);
    assert_mentions(
        &round_trip(host.root()),
        "efa_0: {expect: {link-layer: unknown, state: active",
    );
    check(host.root(), "devices: {efa_0: {expect: {link-layer: ethernet}}}").exits(2);
    host.put(&port("efa_0"), DISABLED);
    assert_eq!(problems(&host), ["port-down device/efa_0"]);
}

#[test]
fn refuses_roce_on_efa_and_iwarp() {
    for (host, name) in [(efa(), "efa_0"), (cxgb4("state=4: ACTIVE"), "cxgb4_0")] {
        let run = plan(host.root(), &format!("devices: {{{name}: {{roce: {{tos: 4}}}}}}")).exits(1);
        assert_mentions(&said(&run, "roce-unsupported"), &format!("{name} has no RoCE port 1"));
        assert_eq!(findings(&run.json()).len(), 1, "{run}");
    }
}

#[test]
fn an_iwarp_port_in_init_needs_an_ipv4_address() {
    assert_eq!(problems(&cxgb4("state=4: ACTIVE")), NONE);
    let host = cxgb4("state=2: INIT");
    assert_eq!(problems(&host), ["no-usable-gid device/cxgb4_0"]);
    let unmet = check(host.root(), "devices: {cxgb4_0: {expect: {state: active}}}").exits(2);
    for advice in [said(&doctor(&host), "no-usable-gid"), said(&unmet, "state-unmet")] {
        assert_mentions(&advice, "ens1f4");
        assert_mentions(&advice, "an IPv4 address");
        assert_omits(&advice, "subnet manager");
    }
}

#[test]
fn an_infiniband_port_in_init_still_needs_a_subnet_manager() {
    let host = Tree::of("gpu-node");
    host.put(&port("mlx5_3"), &[&["state=2: INIT"], NEVER_LINKED].concat());
    assert_eq!(problems(&host), ["no-subnet-manager device/mlx5_3"]);
    let unmet = check(host.root(), "devices: {mlx5_3: {expect: {state: active}}}").exits(2);
    assert_mentions(&said(&unmet, "state-unmet"), "subnet manager");
}

#[test]
fn some_drivers_give_4096_for_an_interface_mtu_of_4096() {
    for driver in ["ice", "idpf", "mana", "erdma"] {
        let host = roce_by(driver, 4096);
        assert_eq!(rdma_mtu(&host), 4096, "{driver}");
        assert_eq!(problems(&host), NONE, "{driver}");
        assert_eq!(rdma_mtu(&roce_by(driver, 4095)), 2048, "{driver}");
    }
    for driver in ["mlx5_core", "bnxt_en"] {
        let host = roce_by(driver, 4096);
        assert_eq!(rdma_mtu(&host), 2048, "{driver}");
        assert_eq!(problems(&host), ["mtu-just-short device/rdma0"], "{driver}");
    }
}

#[test]
fn raises_the_mtu_with_room_for_headers_on_those_drivers_too() {
    let yaml = "devices: {rdma0: {mtu: 4096}}";
    assert_eq!(changes(&roce_by("ice", 1500), yaml), ["interface/ens1 mtu 4192"]);
    assert_eq!(changes(&roce_by("ice", 4192), yaml), NONE);
}
