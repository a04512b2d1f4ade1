//! An undo in switchdev mode, where mlx5 keeps the values of its VFs but does not set them.

use super::{FIRST_PORT, assert_mentions, with_adapters};
use crate::guest::{Guest, Run};
use crate::soft_roce::said;

const ALLOW: [&str; 1] = ["--allow-disruption"];
const NO_VFS: &str = "interfaces: {eth3: {sriov: {vfs: 0}}}";
const LEGACY: &str = "adapters: {'0000:02:00.0': {eswitch: legacy}}";
const RELOAD: &str = "adapters: {'0000:02:00.0': {devlink: {io_eq_size: 128}}}";

fn with_vfs_from_legacy_mode() -> Guest {
    let guest = with_adapters();
    guest.sh(&format!(
        "echo 2 >{FIRST_PORT}/sriov_numvfs; ip link set eth3 vf 1 vlan 7 spoofchk on
         devlink dev eswitch set pci/0000:02:00.0 mode switchdev"
    ));
    guest
}

fn apply_and_revert(guest: &Guest, config: &str) -> Run {
    guest.apply_with(config, &ALLOW).exits(0);
    guest.revert_with(&ALLOW).exits(0)
}

#[track_caller]
fn loses(guest: &Guest, config: &str, lost: &str) {
    assert_mentions(said(&guest.apply(config).exits(1), "disruptive"), lost);
    let reverted = apply_and_revert(guest, config);
    assert_mentions(format!("{:?}", reverted.findings("not-restored")), lost);
}

#[test]
fn deleted_vfs_come_back_without_what_only_legacy_mode_sets() {
    let guest = with_vfs_from_legacy_mode();
    guest.sh("ip link set eth3 vf 1 mac 02:00:00:00:01:01");
    loses(&guest, NO_VFS, "vlan-id 7, spoof-check true, link-state disable on VF 1");
    let shown = guest.sh("ip link show eth3");
    assert!(shown.contains("02:00:00:00:01:01") && !shown.contains("vlan 7"), "{shown}");

    // These were made in switchdev mode, and have nothing to lose.
    let (before, reverted) = (guest.dump(), apply_and_revert(&guest, NO_VFS));
    assert!(reverted.findings("not-restored").is_empty(), "{reverted}");
    guest.assert_host(&before, reverted);
}

#[test]
fn a_link_state_that_the_mode_overwrites_as_it_starts_again_is_lost() {
    let guest = with_vfs_from_legacy_mode();
    for config in [LEGACY, RELOAD] {
        guest.sh(&format!("echo 0 >{FIRST_PORT}/sriov_numvfs; echo 2 >{FIRST_PORT}/sriov_numvfs"));
        loses(&guest, config, "link-state auto on VF 0; link-state auto on VF 1");
        assert!(!guest.sh("ip link show eth3").contains("link-state auto"));
    }
}

#[test]
fn vfs_that_change_after_the_mode_was_left_come_back_whole() {
    let guest = with_vfs_from_legacy_mode();
    let before = guest.dump();
    for sriov in ["vfs: 0", "vfs: 3", "vfs: 2, functions: {1: {vlan-id: 9, link-state: enable}}"] {
        let config = format!("{LEGACY}\ninterfaces: {{eth3: {{sriov: {{{sriov}}}}}}}");
        let reverted = apply_and_revert(&guest, &config);
        assert!(reverted.findings("not-restored").is_empty(), "{reverted}");
        guest.assert_host(&before, reverted);
    }
}
