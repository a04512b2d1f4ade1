//! An mlx5 subfunction, which has the PCI address of its parent.

use super::*;

/// `mlx5_2` and `enp59s0f0s88`, under the function of `mlx5_0`.
fn with_subfunction() -> Tree {
    let host = Tree::of("roce-storage");
    let folder = host.auxiliary(PF, "mlx5_core.sf.2", "mlx5_core.sf");
    host.put(&folder, &["sfnum=88"]);
    host.auxiliary(&folder, "mlx5_core.eth.2", "mlx5_core.eth");
    host.auxiliary(&folder, "mlx5_core.rdma.2", "mlx5_ib.rdma");
    host.roce(&folder, "mlx5_2", "enp59s0f0s88", Some("203.0.113.1"));
    host
}

#[test]
fn a_pci_address_stands_for_the_parent_alone() {
    let host = with_subfunction();
    assert_eq!(
        changes(&host, "devices: {first: {match: {pci: '0000:3b:00.0'}, name: storage0}}"),
        ["device/storage0 name storage0"]
    );
    assert_eq!(
        changes(&host, "interfaces: {first: {match: {pci: '0000:3b:00.0'}, mtu: 4200}}"),
        ["interface/ens1f0np0 mtu 4200"]
    );
}

#[test]
fn a_subfunction_can_be_asked_for() {
    let host = with_subfunction();
    for entry in ["mlx5_2: {", "sf: {match: {pci: '0000:3b:00.0', driver: mlx5_core.sf}, "] {
        let yaml = format!("devices: {{{entry}mtu: 4096}}}}");
        assert_eq!(changes(&host, &yaml), ["interface/enp59s0f0s88 mtu 4192"]);
    }
}

#[test]
fn unloading_mlx5_core_counts_the_subfunction() {
    let yaml = "modules: {mlx5_ib: {state: absent}, mlx5_core: {state: absent}}";
    let lost = disruptions(&with_subfunction(), yaml);
    assert_mentions(&lost, "it removes mlx5_0, mlx5_1, mlx5_2\n");
    assert_mentions(&lost, "it removes enp59s0f0s88, ens1f0np0, ens1f1np1\n");
}

#[test]
fn an_export_names_the_subfunction_only_in_a_comment() {
    let yaml = round_trip(with_subfunction().root());
    assert_mentions(&yaml, "# Left out devices.mlx5_2: ");
    check(&tree("roce-storage"), &yaml).exits(0);
}
