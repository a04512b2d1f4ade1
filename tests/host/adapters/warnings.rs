//! What the kernel allows, but what keeps RDMA traffic from passing.

use super::*;

/// The VLAN `storage` has the only address of `mlx5_0`, whose interface has an MTU of 9000.
fn with_vlan(mtu: u32) -> Tree {
    let host = Tree::of("roce-storage");
    host.stack("vlan", "storage", &["ens1f0np0"], mtu);
    host.gids("mlx5_0", "ens1f0np0", &[("storage", "192.0.2.20")]);
    host
}

#[test]
fn warns_of_one_address_on_two_interfaces() {
    let run = |one: &str, other: &str| {
        let entries =
            format!("ens1f0np0: {{addresses: ['{one}']}}, ens1f1np1: {{addresses: ['{other}']}}");
        plan(&tree("roce-storage"), &format!("interfaces: {{{entries}}}"))
    };
    for (address, one, other) in [("10.0.0.1", 24, 24), ("10.0.0.1", 24, 16), ("fd00::1", 64, 64)] {
        let run = run(&format!("{address}/{one}"), &format!("{address}/{other}"));
        let wanted = format!(
            "warning duplicate-address: {address} is declared on both ens1f0np0 and ens1f1np1"
        );
        assert!(findings(&run.json()).contains(&wanted), "{run}");
    }
    for (one, other) in [("10.0.0.1/24", "10.0.0.2/24"), ("fe80::1/64", "fe80::1/64")] {
        let run = run(one, other);
        assert!(run.findings("duplicate-address").is_empty(), "{run}");
    }
}

#[test]
fn doctor_finds_a_vlan_that_is_too_small_for_the_rdma_mtu() {
    assert_eq!(problems(&with_vlan(4192)), NONE);
    for mtu in [1500, 4191] {
        let host = with_vlan(mtu);
        assert_eq!(problems(&host), ["vlan-mtu-too-small interface/storage"]);
        let cure = text(&doctor(&host).json()["findings"][0]["config"]);
        assert_eq!(changes(&host, &cure), ["interface/storage mtu 4192"]);
    }
}

#[test]
fn a_plan_warns_of_the_vlan_mtu_that_it_leaves() {
    for (now, yaml, warns) in [
        (9000, "interfaces: {storage: {mtu: 1500}}", true),
        (1500, "devices: {mlx5_0: {mtu: 4096}}", true),
        (1500, "interfaces: {storage: {mtu: 4192}}", false),
        (1500, "interfaces: {ens1f0np0: {mtu: 1500}}", false),
        (1500, "devices: {mlx5_1: {mtu: 4096}}", false),
    ] {
        let run = plan(with_vlan(now).root(), yaml).exits(0);
        assert_eq!(run.findings("vlan-mtu-too-small").len(), usize::from(warns), "{yaml}: {run}");
    }
}

#[test]
fn a_plan_that_raises_only_the_parent_warns_of_its_vlan() {
    let host = with_vlan(1500);
    host.put(&net("ens1f0np0"), &["mtu=1500"]);
    assert_eq!(problems(&host), NONE);
    let run = plan(host.root(), "devices: {mlx5_0: {mtu: 4096}}").exits(0);
    assert_mentions(
        &said(&run, "vlan-mtu-too-small"),
        "storage has an MTU of 1500, too small for the RDMA MTU of 4096",
    );
}
