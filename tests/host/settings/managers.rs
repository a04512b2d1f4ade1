//! Network managers that would put another MTU back.

use super::told;
use crate::support::{Scratch, plan};

#[test]
fn names_the_file_that_declares_another_mtu() {
    let host = Scratch::copy_of("roce-storage");
    for (path, text) in [
        ("etc/netplan/50-init.yaml", "network: {version: 2, ethernets: {ens1f0np0: {mtu: 1500}}}"),
        (
            "etc/netplan/60-rails.yaml",
            "network: {ethernets: {a: {match: {macaddress: 'B8:3F:D2:20:40:00'}, mtu: 1500}}}",
        ),
        ("etc/systemd/network/10-a.network", "[Match]\nName=eno1 ens1f0*\n[Link]\nMTUBytes=1500\n"),
        ("run/systemd/network/10-a.link", "[Match]\nDriver=mlx5_core\n[Link]\nMTUBytes=1500\n"),
        (
            "etc/NetworkManager/system-connections/a.nmconnection",
            "[connection]\ninterface-name=ens1f0np0\n[ethernet]\nmtu=1500\n",
        ),
        (
            "etc/network/interfaces",
            "iface lo inet loopback\niface ens1f0np0 inet manual\n mtu 1500\n",
        ),
        ("etc/sysconfig/network-scripts/ifcfg-a", "DEVICE=ens1f0np0\nMTU=\"1500\"\n"),
    ] {
        let file = host.write(path, text);
        let warnings =
            |config| plan(host.root(), config).exits(0).findings("mtu-managed-elsewhere");
        let differing = plan(host.root(), "interfaces: {ens1f0np0: {mtu: 9000}}").exits(0);
        let warning = told(&differing, "mtu-managed-elsewhere");
        assert!(warning.contains(&format!("/{path} declares an MTU of 1500")), "{warning}");
        assert_eq!(warnings("devices: {mlx5_0: {mtu: 4096}}").len(), 1, "{path}");
        assert!(warnings("devices: {mlx5_0: {mtu: 1024}}").is_empty(), "{path}");
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn only_the_declaration_that_counts_is_told() {
    let host = Scratch::copy_of("roce-storage");
    host.write("etc/netplan/10.yaml", "network: {ethernets: {ens1f0np0: {mtu: 1500}}}");
    host.write("etc/netplan/20.yaml", "network: {ethernets: {ens1f0np0: {mtu: 9000}}}");
    host.write("etc/netplan/30.yaml", "network: [not, netplan");
    host.write("etc/systemd/network/10.network", "[Match]\nName=ens*\n");
    host.write("etc/systemd/network/20.network", "[Match]\nName=*\n[Link]\nMTUBytes=1500\n");
    let planned = plan(host.root(), "interfaces: {ens1f0np0: {mtu: 9000}}").exits(0);
    assert!(planned.findings("mtu-managed-elsewhere").is_empty(), "{planned}");
}
