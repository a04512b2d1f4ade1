//! `persist: true` without a running systemd. tests/system/ boots one.

use std::path::Path;

use crate::faults::survives_every_fault;
use crate::guest::Guest;

const STORAGE: &str = "persist: true\nowner: storage\ninterfaces: {eth0: {mtu: 2000}}";
const COMPUTE: &str = "persist: true\nowner: compute\ninterfaces: {eth1: {mtu: 3000}}";
const UNIT: &str = "/etc/systemd/system/rdmactl.service";

fn is_enabled(guest: &Guest) -> bool {
    guest.try_sh("systemctl --root / is-enabled rdmactl").stdout.trim() == "enabled"
}

#[test]
fn two_owners_share_the_service_until_the_last_is_pruned() {
    let guest = Guest::fresh();
    guest.apply(STORAGE).exits(0);
    assert!(is_enabled(&guest));
    guest.sh(&format!("$(sed -n 's/^ExecStart=//p' {UNIT}) --help"));
    guest.rdmactl(&["check"]).exits(0);
    guest.apply(COMPUTE).exits(0);
    assert!(guest.plan(STORAGE).exits(0).actions().is_empty());
    assert!(guest.rdmactl(&["apply"]).exits(65).stderr.contains("several-owners"));

    guest.sh("ip link set eth0 mtu 1500; ip link set eth1 mtu 1500");
    let watch = guest.spawn("exec rdmactl watch");
    guest.wait_until("both are applied", || (guest.mtu("eth0"), guest.mtu("eth1")) == (2000, 3000));

    // It follows a later apply, and does not put the former config back.
    guest.apply(&STORAGE.replace("2000", "2500")).exits(0);
    guest.sh("ip link set eth0 mtu 1500");
    guest.wait_until("the new config is in force", || guest.mtu("eth0") == 2500);
    drop(watch);

    assert_eq!(guest.apply("owner: storage").exits(0).findings("undeclared").len(), 1);
    guest.apply_with("owner: storage", &["--prune"]).exits(0);
    assert!(is_enabled(&guest));
    assert_eq!(guest.sh("ls /etc/rdmactl/persisted"), "compute.yaml");
    guest.apply_with("owner: compute", &["--prune"]).exits(0);
    assert_eq!(guest.sh("find /etc /usr/local -name '*rdmactl?*' -o -path '*persisted/*'"), "");
}

#[test]
fn a_plain_check_covers_every_owner() {
    let guest = Guest::fresh();
    guest.apply(STORAGE).exits(0);
    guest.apply(COMPUTE).exits(0);
    guest.sh("runuser -u tester rdmactl check");
    guest.sh("ip link set eth0 mtu 1500; ip link set eth1 mtu 1500");
    assert_eq!(guest.rdmactl(&["check", "--format", "json"]).exits(2).actions().len(), 2);

    guest.write("/etc/rdmactl/storage.yaml", STORAGE);
    assert_eq!(guest.rdmactl(&["check", "--format", "json"]).exits(2).actions().len(), 2);
}

#[test]
fn a_config_in_the_default_folder_is_not_merged_with_its_copy() {
    let guest = Guest::fresh();
    guest.write(
        "/etc/rdmactl/host.yaml",
        "persist: true\ninterfaces: {eth0: {mtu: 2000}, eth1: {mtu: 2000}}",
    );
    guest.rdmactl(&["apply"]).exits(0);
    guest.write("/etc/rdmactl/host.yaml", "persist: true\ninterfaces: {eth0: {mtu: 2000}}");
    guest.rdmactl(&["check"]).exits(2);
    guest.rdmactl(&["apply"]).exits(0);
    assert!(!guest.read("/etc/rdmactl/persisted/default.yaml").contains("eth1"));
    guest.rdmactl(&["check"]).exits(0);
}

#[test]
fn an_installed_binary_is_used_where_it_is() {
    let guest = Guest::fresh();
    let config = guest.config(STORAGE);
    guest.sh(&format!(
        "install {} /usr/local/bin/; rdmactl apply -f {}",
        Guest::RDMACTL,
        config.display()
    ));
    assert!(guest.read(UNIT).contains("\nExecStart=/usr/local/bin/rdmactl watch"));
    assert!(guest.check(STORAGE).exits(0).actions().is_empty());

    guest.sh("rm /usr/local/bin/rdmactl");
    guest.check(STORAGE).exits(2);
}

#[test]
fn refuses_where_a_boot_would_not_bring_the_state_back() {
    let guest = Guest::fresh();
    let config = guest.config("persist: true");
    let run =
        guest.try_sh(&format!("unshare --net rdmactl apply --format json -f {}", config.display()));
    assert_eq!(run.exits(1).findings("persist-in-namespace").len(), 1);
    guest.sh("rm /usr/lib/systemd/systemd");
    assert_eq!(guest.apply(STORAGE).exits(1).findings("no-systemd").len(), 1);
    assert!(!Path::new("/etc/rdmactl").exists());
}

#[test]
fn survives_a_fault_at_each_step() {
    survives_every_fault(&Guest::fresh(), "true", "persist: true", &[]);
}
