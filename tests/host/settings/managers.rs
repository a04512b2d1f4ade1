//! Network managers that would put another MTU back, or go by the name of a link.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::told;
use crate::support::{Scratch, plan};

/// NetworkManager loads no other.
fn write_private(host: &Scratch, path: &str, text: &str) -> String {
    let file = host.write(path, text);
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    file
}

const KEYFILE: &str = "[connection]\nuuid=1\ninterface-name=ens1f0np0\n[ethernet]\nmtu=1500\n";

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
        ("etc/sysconfig/network-scripts/ifcfg-ens1f0np0", "#MTU=9000\nMTU=1500 # old\n"),
        ("etc/sysconfig/network-scripts/ifcfg-b", "HWADDR=B8:3F:D2:20:40:00\nexport MTU=1500\n"),
        (
            "etc/netplan/70.yaml",
            "network: {ethernets: {renderer: networkd, ens1f0np0: {mtu: '1500'}}}",
        ),
        (
            "etc/NetworkManager/system-connections/mlx",
            "[match]\ndriver=mlx5_core;\n[ethernet]\nmtu=1500\n",
        ),
        ("run/NetworkManager/system-connections/a.nmconnection", KEYFILE),
        ("usr/lib/NetworkManager/system-connections/a.nmconnection", KEYFILE),
        (
            "etc/NetworkManager/system-connections/rails",
            "[match]\ninterface-name=ens1f*;!ens1f1*;\n[ethernet]\nmtu=1500\n",
        ),
    ] {
        let file = write_private(&host, path, text);
        let warnings =
            |config| plan(host.root(), config).exits(0).findings("mtu-managed-elsewhere");
        let differing = plan(host.root(), "interfaces: {ens1f0np0: {mtu: 9000}}").exits(0);
        let warning = told(&differing, "mtu-managed-elsewhere");
        assert!(warning.contains(&format!("/{path} declares an MTU of 1500")), "{warning}");
        assert_eq!(warnings("devices: {mlx5_0: {mtu: 4096}}").len(), 1, "{path}");
        assert!(warnings("devices: {mlx5_0: {mtu: 1024}}").is_empty(), "{path}");
        fs::remove_file(file).unwrap();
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

#[test]
fn a_file_that_its_manager_does_not_use_raises_no_alarm() {
    let host = Scratch::copy_of("roce-storage");
    let count = || {
        let planned = plan(host.root(), "interfaces: {ens1f0np0: {mtu: 9000}}").exits(0);
        planned.findings("mtu-managed-elsewhere").len()
    };
    let keyfile = |root, name| format!("{root}/NetworkManager/system-connections/{name}");
    let script = |name| format!("etc/sysconfig/network-scripts/ifcfg-{name}");
    for name in ["a.nmconnection~", "a.nmconnection.rpmnew", "a.X1y2Z3"] {
        write_private(&host, &keyfile("etc", name), KEYFILE);
    }
    for (name, list) in
        [("ice", "interface-name=ens*;\ndriver=ice;"), ("both", "interface-name=&ens*;&*np1;")]
    {
        write_private(
            &host,
            &keyfile("etc", name),
            &format!("[match]\n{list}\n[ethernet]\nmtu=1500\n"),
        );
    }
    write_private(&host, &keyfile("run", "no-ending"), KEYFILE);
    let shared = host.write(&keyfile("etc", "shared.nmconnection"), KEYFILE);
    fs::set_permissions(shared, Permissions::from_mode(0o640)).unwrap();
    for name in ["a.rpmnew", "a.rej", "a.augnew", "a.augtmp", "a.bak", "a~"] {
        host.write(&script(name), "DEVICE=ens1f0np0\nMTU=1500\n");
    }
    host.write(&script("ens1f0np0"), "MTU=1500\nONBOOT=no\n");
    assert_eq!(count(), 0);

    write_private(&host, &keyfile("usr/lib", "a.nmconnection"), KEYFILE);
    write_private(
        &host,
        &keyfile("etc", "same-uuid.nmconnection"),
        &KEYFILE.replace("1500", "9000"),
    );
    assert_eq!(count(), 0);

    host.write("etc/netplan/10.yaml", "network: {ethernets: {ens1f0np0: {mtu: 1500}}}");
    write_private(&host, &keyfile("run", "netplan-ens1f0np0.nmconnection"), KEYFILE);
    assert_eq!(count(), 1);
}

/// What the running manager is said to match, if ens1f0np0 is renamed to rdma0.
fn rename_warning(unit: &str, files: &[(&str, &str)]) -> Option<String> {
    let host = Scratch::copy_of("roce-storage");
    host.write("run/systemd/units/.keep", "");
    let link = host.path(&format!("run/systemd/units/invocation:{unit}.service"));
    std::os::unix::fs::symlink("0", link).unwrap();
    for (path, text) in files {
        write_private(&host, path, text);
    }
    let config = "interfaces: {it: {match: {mac: 'b8:3f:d2:20:40:00'}, name: rdma0}}";
    let warnings = plan(host.root(), config).exits(0).findings("managed-elsewhere");
    Some(
        warnings.first()?["message"]
            .as_str()?
            .split(" matches ")
            .nth(1)?
            .split(" in ")
            .next()?
            .to_owned(),
    )
}

const LEAVES: Option<&str> = Some("ens1f0np0 and not rdma0");
const ENTERS: Option<&str> = Some("rdma0 and not ens1f0np0");

#[test]
fn a_rename_is_warned_of_only_where_networkd_goes_by_the_name() {
    for (first, second, wanted) in [
        ("Name=ens*", "", LEAVES),
        ("Name=rdma*", "", ENTERS),
        ("Name=!rdma*", "Driver=mlx5_core", LEAVES),
        ("Name=ens* rdma*", "", None),
        ("PermanentMACAddress=B8:3F:D2:20:40:00", "Name=ens*", None),
        ("MACAddress=b8:3f:d2:20:40:00\nName=ens1f0np0", "", LEAVES),
        ("MACAddress=02:00:00:00:00:01\nName=rdma0", "", None),
        ("Virtualization=container", "Name=ens*", LEAVES),
    ] {
        let [first, second] = [first, second].map(|own| format!("[Match]\n{own}\n"));
        let files = [
            ("run/systemd/network/10.network", &*first),
            ("usr/lib/systemd/network/20.network", &*second),
        ];
        assert_eq!(rename_warning("systemd-networkd", &files).as_deref(), wanted, "{files:?}");
        assert_eq!(rename_warning("NetworkManager", &files), None);
    }
}

#[test]
fn a_rename_is_warned_of_only_where_network_manager_goes_by_the_name() {
    let named = "[connection]\ninterface-name=ens1f0np0";
    for (config, profile, wanted) in [
        ("", named, LEAVES),
        ("", "[match]\ninterface-name=rdma*;!rdma9;", ENTERS),
        ("", "[ethernet]\nmac-address=B8:3F:D2:20:40:00", None),
        ("", "[connection]\ninterface-name=ens1f0np0\n[.nmmeta]\nexternal=true", None),
        ("[keyfile]\nunmanaged-devices=interface-name:rdma*", "", ENTERS),
        ("[keyfile]\nunmanaged-devices=ens*\nunmanaged-devices+=interface-name:rdma*", named, None),
        ("[keyfile]\nunmanaged-devices=mac:B8:3F:D2:20:40:00", named, None),
        ("[keyfile]\nunmanaged-devices=*,except:type:ethernet", named, LEAVES),
        ("[device-a]\nmatch-device=interface-name:ens*\nmanaged=0", "", LEAVES),
    ] {
        let files = [
            ("etc/NetworkManager/conf.d/a.conf", config),
            ("etc/NetworkManager/system-connections/a.nmconnection", profile),
        ];
        assert_eq!(rename_warning("NetworkManager", &files).as_deref(), wanted, "{files:?}");
    }
}
