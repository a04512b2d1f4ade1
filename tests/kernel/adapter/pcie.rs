//! The read request size and ACS, with setpci as the witness.

use super::{FIRST_PORT, as_tester, assert_mentions, observed, of_first_port, with_adapters};
use crate::guest::Guest;
use crate::soft_roce::said;

/// The root port above the RoCE card.
const ACS: &str = "-s 00:13.0 ECAP_ACS+6.w";
const DEVICE_CONTROL: &str = "-s 02:00.0 CAP_EXP+8.w";

fn setpci(guest: &Guest, arguments: &str) -> String {
    let folder = guest.fixture("trixie-packages").join("pciutils").display().to_string();
    guest.sh(&format!("{folder}/usr/bin/setpci {arguments}"))
}

#[test]
fn only_the_bits_concerned_are_written_and_a_failure_puts_them_back() {
    let guest = with_adapters();
    setpci(&guest, &format!("{ACS}=001d {DEVICE_CONTROL}=2000"));
    let registers = || setpci(&guest, &format!("{ACS} {DEVICE_CONTROL}")).replace('\n', " ");
    let config = "adapters: {ports: {match: {pci: '0000:02:00.*', function: physical}, max-read-request: 4096, acs-redirect: false}}";
    let file = guest.config(config).display().to_string();
    // Both ports are below one bridge.
    assert_eq!(guest.plan(config).exits(0).actions().len(), 3);
    for step in 1..=3 {
        guest.try_sh(&format!("RDMACTL_FAULT=fail:{step} rdmactl apply -f {file}")).exits(1);
        assert_eq!(registers(), "001d 2000");
    }
    guest.apply(config).exits(0);
    assert_eq!(registers(), "0011 5000");
    assert_eq!(guest.read(format!("{FIRST_PORT}/simulation/wide_config_writes")), "0");
    assert_mentions(observed(&guest, "rdmactl export"), "max-read-request: 4096");
    assert_eq!(as_tester(&guest, "check", config).exits(1).json()["status"], "unknown");

    // The root complex may refuse a running job's traffic.
    let holder = guest.hold("mlx5_1");
    assert_mentions(said(&guest.revert().exits(1), "disruptive"), &format!("pid {}", holder.pid()));
    drop(holder);
    guest.revert().exits(0);
    assert_eq!(registers(), "001d 2000");

    let both = "adapters: {'02:00.0': {acs-redirect: true}, '02:00.1': {acs-redirect: false}}";
    assert_mentions(said(&guest.plan(both).exits(1), "conflict"), "0000:00:13.0");
    setpci(&guest, &format!("{ACS}=0000"));
    guest.apply(&of_first_port("acs-redirect: true")).exits(0);
    assert_eq!(setpci(&guest, ACS), "000c");
    setpci(&guest, &format!("{ACS}=0000 {DEVICE_CONTROL}=2000"));
}

#[test]
fn a_function_that_ignores_the_size_fails_the_apply() {
    let guest = Guest::fresh();
    let failed =
        guest.apply("adapters: {nic: {match: {driver: igb}, max-read-request: 4096}}").exits(1);
    assert_mentions(said(&failed, "action-failed"), "no error was reported, but it is");
}
