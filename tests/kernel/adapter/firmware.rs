//! Firmware settings, through the stand-in for mstconfig.

use super::{ALLOW, as_tester, assert_mentions, observed, of_first_port, shown, with_adapters};
use crate::guest::Guest;
use crate::soft_roce::said;

const STATE: &str = "/var/lib/mstconfig-stand-in";
const CARD: &str =
    "adapters: {card: {match: {pci: '0000:02:00.*'}, firmware: {NUM_OF_VFS: 4, ats_enabled: yes}}}";

fn with_firmware() -> Guest {
    let guest = with_adapters();
    guest.sh("install-mstconfig");
    guest
}

fn vfs(guest: &Guest) -> String {
    shown(guest, "mstconfig -d 02:00.1 -e query NUM_OF_VFS | grep -o 'NUM_OF_VFS .*'")
}

fn writes(guest: &Guest) -> usize {
    guest.read(format!("{STATE}/calls")).lines().filter(|own| own.contains("set")).count()
}

#[test]
fn a_card_is_written_once_is_pending_until_the_reboot_and_is_put_back() {
    let guest = with_firmware();
    let file = guest.config(CARD).display().to_string();
    let applied = guest.apply(CARD).exits(0);
    assert_eq!((applied.actions().len(), &applied.json()["reboot_required"]), (1, &true.into()));
    assert_eq!((vfs(&guest), writes(&guest)), ("NUM_OF_VFS 7 7 4".to_owned(), 1));
    assert_mentions(said(&guest.check(CARD).exits(2), "firmware-pending"), "NUM_OF_VFS 7 → 4");
    assert_eq!(guest.apply(CARD).exits(0).actions().len(), 0);

    guest.sh("mstconfig --stand-in-reboot");
    guest.check(CARD).exits(0);
    assert_mentions(observed(&guest, "rdmactl export"), "ATS_ENABLED: true");
    assert_eq!(as_tester(&guest, "check", CARD).exits(1).json()["status"], "unknown");
    assert_eq!(guest.revert().exits(0).json()["reboot_required"], true);
    assert_eq!(vfs(&guest), "NUM_OF_VFS 7 4 7");

    guest.try_sh(&format!("RDMACTL_FAULT=fail:1 rdmactl apply -f {file}")).exits(1);
    assert_eq!(vfs(&guest), "NUM_OF_VFS 7 4 7");
    guest.try_sh(&format!("RDMACTL_FAULT=kill:1 rdmactl apply -f {file}")).exits(137);
    guest.revert().exits(0);
    assert_eq!(vfs(&guest), "NUM_OF_VFS 7 4 7");
}

#[test]
fn firmware_that_tells_no_current_value_is_pending_too() {
    let guest = with_firmware();
    guest.write(format!("{STATE}/old-firmware"), "");
    assert_eq!(guest.apply(CARD).exits(0).json()["reboot_required"], true);
}

#[test]
fn a_new_link_type_is_disruptive_and_what_it_brings_is_awaited() {
    let guest = with_firmware();
    let config = "adapters: {'03:00.0': {firmware: {LINK_TYPE_P1: ETH}}}\ninterfaces: {new: {match: {pci: '0000:03:00.0'}, mtu: 9000}}";
    assert_mentions(said(&guest.apply(config).exits(1), "disruptive"), "another link type");
    assert_eq!(guest.apply_with(config, ALLOW).exits(0).findings("awaits-reboot").len(), 1);
}

#[test]
fn what_cannot_be_written_is_a_blocker() {
    let guest = with_adapters();
    let blocker = |config: &str, code| said(&guest.apply(config).exits(1), code);
    assert_mentions(blocker(CARD, "firmware-unreadable"), "mstconfig is not installed");

    guest.sh("install-mstconfig");
    let firmware = |fields: &str| of_first_port(&format!("firmware: {{{fields}}}"));
    assert_mentions(
        blocker(&firmware("NUM_OF_VF: 4"), "firmware-key-unknown"),
        "did you mean NUM_OF_VFS?",
    );
    let read_only = guest.sh("mstconfig -d 02:00.0 -e query | awk '/^.RO/ {print $2; exit}'");
    blocker(&firmware(&format!("{read_only}: 99")), "firmware-read-only");
    blocker(
        "adapters: {'02:00.0': {firmware: {NUM_OF_VFS: 4}}, '02:00.1': {firmware: {num_of_vfs: 5}}}",
        "conflict",
    );
    let too_few = firmware("NUM_OF_VFS: 2") + "\ninterfaces: {eth4: {sriov: {vfs: 3}}}";
    assert_mentions(blocker(&too_few, "conflict"), "allow 2");
    assert_mentions(
        blocker(&firmware("ATS_ENABLED: maybe"), "setting-out-of-range"),
        "true or false",
    );
    assert_mentions(blocker(&firmware("NUM_OF_VFS: 010"), "setting-out-of-range"), "leading zero");
    let second = "adapters: {a: {match: {pci: '02:00.1'}, firmware: {ATS_ENABLED: true}}}";
    guest.check_with(second, &["--only", "adapter/a"]).exits(2);
    guest.check_with(CARD, &["--only", "adapter/0000:02:00.1"]).exits(2);
    guest.apply_with(second, &["--exclude", "adapter/a"]).exits(0);
    for port in ["0", "1"] {
        let half = guest.apply_with(CARD, &["--exclude", &format!("adapter/0000:02:00.{port}")]);
        assert_mentions(said(&half.exits(1), "excluded-needed"), "shares `firmware`");
    }
    let apart = second.replace("}}}", "}}, '02:00.0': {firmware: {NUM_OF_VFS: 4}}}");
    assert_eq!(guest.plan(&apart).exits(0).actions().len(), 1);
    guest.write(format!("{STATE}/garbled"), "");
    assert_mentions(blocker(CARD, "firmware-unreadable"), "not understood");
    guest.write(format!("{STATE}/hang"), "");
    assert_mentions(
        said(&guest.check_with(CARD, &["--timeout", "1s"]), "firmware-unreadable"),
        "did not finish",
    );
    assert_eq!(writes(&guest), 0);
}

#[test]
fn the_real_mstconfig_says_why_it_cannot_open_a_card() {
    let guest = with_adapters();
    guest.sh(&format!("install-mstconfig {}/mstflint", guest.fixture("trixie-packages").display()));
    assert_mentions(
        said(&guest.plan(CARD).exits(1), "firmware-unreadable"),
        "mstconfig says: Failed to open the device",
    );
}
