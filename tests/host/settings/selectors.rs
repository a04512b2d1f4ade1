//! Which objects an entry stands for.

use super::{changes, lines, told};
use crate::support::{Scratch, plan, tree};

#[test]
fn picks_interfaces_by_each_property() {
    let (first, second) = ("interface/ens1f0np0 mtu 4200", "interface/ens1f1np1 mtu 4200");
    for (selector, picked) in [
        ("driver: mlx5_core", &[first, second][..]),
        ("pci: '0000:3B:00.*'", &[first, second]),
        ("pci: '3b:00.1'", &[second]),
        ("mac: B8-3F-D2-20-40-00", &[first]),
        ("kind: physical, name: '*np1'", &[second]),
    ] {
        let config = format!("interfaces: {{label: {{match: {{{selector}}}, mtu: 4200}}}}");
        assert_eq!(changes(&plan(&tree("roce-storage"), &config).exits(0)), picked, "{selector}");
    }
}

#[test]
fn renames_the_device_that_each_property_picks_and_only_once() {
    let root = tree("roce-storage");
    for selector in ["pci: '0000:3b:00.1'", "guid: '0xb83fd20300204001'", "netdev: ens1f1np1"] {
        let named = |name| format!("devices: {{label: {{match: {{{selector}}}, name: {name}}}}}");
        let renamed = plan(&root, &named("roce1")).exits(0);
        assert_eq!(changes(&renamed), ["device/roce1 name roce1"], "{selector}");
        assert_eq!(renamed.actions()[0]["changes"][0]["before"], "mlx5_1");
        assert!(plan(&root, &named("mlx5_1")).exits(0).actions().is_empty());
        told(&plan(&root, &named("mlx5_0")).exits(1), "name-taken");
    }
    let several = plan(&root, "devices: {all: {match: {pci: '*3b:00.*'}, name: roce0}}").exits(1);
    assert!(told(&several, "ambiguous-match").contains("mlx5_0, mlx5_1"));
}

#[test]
fn an_entry_that_matches_nothing_lists_what_there_is_unless_it_is_optional() {
    let root = tree("roce-storage");
    let config = |optional| {
        format!(
            "
interfaces: {{fast: {{match: {{driver: ice}}, optional: {optional}, mtu: 9000}}}}
devices:
  soft: {{type: rxe, netdev: {{ref: fast}}}}
  rails: {{match: {{link-layer: infiniband}}, optional: {optional}}}"
        )
    };
    let listed = told(&plan(&root, &config(false)).exits(1), "no-match");
    assert!(listed.contains("ens1f0np0 (mlx5_core 0000:3b:00.0)") && listed.contains("mlx5_1 ("));
    assert_eq!(plan(&root, &config(true)).exits(0).json()["status"], "in_sync");
}

#[test]
fn a_later_document_counts_only_on_its_hosts_and_can_cancel_an_entry() {
    let config = "
interfaces: {ens5: {mtu: 9000}}
---
when: {hostname: 'roce-*'}
interfaces: {ens5: {state: ignore}, ens1f0np0: {mtu: 4200}}";
    assert_eq!(changes(&plan(&tree("gpu-node"), config).exits(0)), ["interface/ens5 mtu 9000"]);
    let storage = plan(&tree("roce-storage"), config).exits(0);
    assert_eq!(changes(&storage), ["interface/ens1f0np0 mtu 4200"]);
}

#[test]
fn entries_that_disagree_about_an_object_are_refused_with_both_lines() {
    for (section, all, one, field) in [
        ("interfaces", "driver: mlx5_core", "ens1f0np0", "mtu: 900#"),
        ("interfaces", "driver: mlx5_core", "ens1f0np0", "sriov: {vfs: #}"),
        ("interfaces", "driver: mlx5_core", "ens1f0np0", "coalesce: {rx-usecs: #}"),
        ("interfaces", "driver: mlx5_core", "ens1f0np0", "sysctl: {ipv4: {rp_filter: #}}"),
        ("devices", "name: 'mlx5_*'", "mlx5_0", "roce: {tos: #}"),
        ("devices", "name: 'mlx5_*'", "mlx5_0", "adaptive-moderation: #"),
    ] {
        let run = |other: &str| {
            let (first, second) = (field.replace('#', "1"), field.replace('#', other));
            let config =
                format!("{section}:\n  all: {{match: {{{all}}}, {first}}}\n  {one}: {{{second}}}");
            plan(&tree("roce-storage"), &config)
        };
        assert_eq!(lines(&run("0").exits(1), "conflict"), [2, 3], "{field}");
        assert!(run("1").findings("conflict").is_empty(), "{field}");
    }
}

#[test]
fn hardware_roce_needs_96_bytes_of_headers_and_infiniband_is_only_checked() {
    let root = tree("gpu-node");
    let roce = "devices: {front: {match: {link-layer: ethernet}, mtu: 4096}}\n";
    assert_eq!(changes(&plan(&root, roce).exits(0)), ["interface/ens5 mtu 4192"]);
    let small = plan(&root, &format!("{roce}interfaces: {{ens5: {{mtu: 4176}}}}")).exits(1);
    assert_eq!(lines(&small, "mtu-too-small"), [1, 2]);

    let infiniband = plan(&root, "devices: {mlx5_0: {mtu: 4096, roce: {tos: 106}}}").exits(1);
    assert!(told(&infiniband, "unobservable").contains("RDMA MTU of mlx5_0"));
    assert!(told(&infiniband, "roce-unsupported").contains("mlx5_0 has no RoCE port"));
    assert!(infiniband.actions().is_empty());
}

#[test]
fn a_device_that_might_match_is_unknown_even_if_others_do() {
    let host = Scratch::copy_of("gpu-node");
    let layer = host.path("sys/class/infiniband/mlx5_3/ports/1/link_layer");
    std::fs::remove_file(&layer).unwrap();
    std::fs::create_dir(&layer).unwrap();
    let picking = |name| {
        let selector = format!("{{name: '{name}', link-layer: infiniband}}");
        plan(host.root(), &format!("devices: {{rails: {{match: {selector}, optional: true}}}}"))
    };
    assert!(told(&picking("mlx5_*").exits(1), "unobservable").contains("whether mlx5_3 matches"));
    picking("mlx5_[0-2]").exits(0);
}
