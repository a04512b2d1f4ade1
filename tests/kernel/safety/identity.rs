//! An undo follows objects by identity. It leaves alone what is not the same, and never gets stuck.

use super::*;
use crate::soft_roce::{bound, said};

const D0: &str = "interfaces: {d0: {mtu: 2000}}";
const RXE0: &str = "devices: {rxe0: {type: rxe, netdev: eth0}}";
const READY_FOR_RXE: &str = "modprobe -a rdma_rxe rdma_ucm; ip link set eth0 up";
const MAKE_D0_AGAIN: &str = "ip link delete d0; ip link add d0 mtu 2000 type dummy";
const MAKE_RXE0_AGAIN: &str = "rdma link delete rxe0; rdma link add rxe0 type rxe netdev eth0";

/// A guest whose oldest apply, of `MTUS`, a last `revert` must still reach.
fn with_an_older_apply(setup: &str) -> Guest {
    let guest = Guest::fresh();
    guest.sh(setup);
    guest.apply(MTUS).exits(0);
    guest
}

#[track_caller]
fn assert_revert_reaches_the_older_apply(guest: &Guest) {
    assert_eq!(mtus(guest), AFTER);
    guest.revert().exits(0);
    assert_eq!(mtus(guest), BEFORE);
}

#[track_caller]
fn assert_same_object(reverted: Run) {
    assert!(reverted.clone().exits(0).findings("object-gone").is_empty(), "{reverted}");
}

fn in_namespace(guest: &Guest, namespace: &str, arguments: &str) -> Run {
    guest.try_sh(&format!("ip netns exec {namespace} rdmactl {arguments} --format json"))
}

fn apply_in(guest: &Guest, namespace: &str, config: &str, flags: &str) -> Run {
    in_namespace(guest, namespace, &format!("apply -f {} {flags}", guest.config(config).display()))
}

/// Deletes the namespace `pod`, and makes another that has its name, its inode number and a `d0`.
fn replace_pod(guest: &Guest) {
    let inode = || guest.sh("stat -c %i /run/netns/pod");
    let former = inode();
    // The kernel frees a namespace a moment later, and hands out the lowest free number.
    guest.wait_until("a new namespace reuses the inode number", || {
        guest.sh("ip netns delete pod; sleep 1; ip netns add pod");
        inode() == former
    });
    guest.sh("ip -n pod link add d0 mtu 2000 type dummy");
}

const POD: &str = "modprobe dummy numdummies=0; ip netns add pod; ip -n pod link add d0 type dummy";

#[test]
fn revert_leaves_a_device_that_someone_else_made_again() {
    let guest = with_an_older_apply(READY_FOR_RXE);
    guest.apply(RXE0).exits(0);
    guest.sh(MAKE_RXE0_AGAIN);
    let reverted = guest.revert().exits(0);
    assert_eq!(bound(&guest), "rxe0:eth0");
    assert!(warned(&reverted, "object-gone").contains("rxe0"));
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn revert_leaves_an_interface_that_someone_else_made_again() {
    let guest = with_an_older_apply("ip link add d0 type dummy");
    guest.apply(D0).exits(0);
    guest.sh(MAKE_D0_AGAIN);
    assert_eq!(outcomes(&guest.revert_with(&["--dry-run"]).exits(0)), ["skipped"]);
    let reverted = guest.revert().exits(0);
    assert_eq!(guest.mtu("d0"), 2000);
    assert_eq!(
        (outcomes(&reverted), &reverted.json()["changed"]),
        (vec!["skipped".into()], &false.into())
    );
    assert!(warned(&reverted, "object-gone").contains("d0"));
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn revert_skips_a_deletion_whose_name_someone_else_has_taken() {
    let guest = with_an_older_apply(READY_FOR_RXE);
    guest.sh("rdma link add rxe0 type rxe netdev eth0; ip link add v7 link eth0 type vlan id 7");
    let absent = "{devices: {rxe0: {state: absent}}, interfaces: {v7: {state: absent}}}";
    guest.apply_with(absent, &[ALLOW]).exits(0);
    guest.sh("rdma link add rxe0 type rxe netdev eth1; ip link add v7 link eth0 type vlan id 8");
    let before = guest.dump();
    assert_eq!(outcomes(&guest.revert_with(&["--dry-run"]).exits(0)), ["skipped"; 2]);
    let reverted = guest.revert().exits(0);
    assert_eq!(outcomes(&reverted), ["skipped"; 2]);
    assert_eq!(reverted.json()["changed"], false);
    guest.assert_host(&before, reverted);
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn a_device_that_is_renamed_while_it_is_read_is_read_again() {
    let guest = Guest::fresh();
    guest.sh(&format!("{READY_FOR_RXE}; rdma link add rxe0 type rxe netdev eth0"));
    let config = guest.config("devices: {all: {match: {name: 'rxe*'}, description: rail}}");
    // It stops just before it reads the description.
    let plan = guest.try_sh(&format!(
        "(until grep -qs node_desc /tmp/trace; do sleep 0.1; done; rdma dev set rxe0 name rxe1) &
         strace -o /tmp/trace -P /sys/class/infiniband/rxe0/node_desc -e inject=openat:delay_enter=3s:when=1 \\
             rdmactl plan -f {} --format json",
        config.display()
    ));
    assert_eq!(plan.exits(0).actions()[0]["resource"], "device/rxe1");
}

#[test]
fn recovery_leaves_what_someone_else_made_again() {
    let guest = Guest::fresh();
    guest.sh(&format!("{READY_FOR_RXE}; ip link add d0 type dummy"));
    faulty_apply(&guest, &format!("{D0}\n{RXE0}"), "kill:2", "").exits(137);
    guest.sh(&format!("{MAKE_D0_AGAIN}; {MAKE_RXE0_AGAIN}"));
    said(&guest.apply(MTUS).exits(0), "recovered");
    assert_eq!((guest.mtu("d0"), bound(&guest).as_str()), (2000, "rxe0:eth0"));
}

#[test]
fn revert_restores_a_renamed_interface_and_leaves_the_one_that_took_its_name() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 type dummy");
    let config = "interfaces:
        d0: {mtu: 2000, addresses: 192.0.2.1/24, sysctl: {ipv4: {arp_ignore: 2}}}";
    guest.apply(config).exits(0);
    guest.sh("ip link set d0 name moved; ip link add d0 mtu 2000 type dummy");
    assert_same_object(guest.revert());
    assert_eq!((guest.mtu("moved"), guest.mtu("d0")), (1500, 2000));
    assert_eq!(guest.addresses("moved"), [""; 0]);
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/moved/arp_ignore"), "0");
}

#[test]
fn revert_deletes_its_device_under_a_new_name() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    guest.sh("rdma dev set rxe0 name moved");
    assert_same_object(guest.revert());
    assert_eq!(bound(&guest), "");
}

#[test]
fn revert_undoes_the_rest_when_an_interface_has_vanished() {
    let guest = with_an_older_apply("ip link add d0 type dummy; ip link add d1 type dummy");
    guest.apply("interfaces: {d0: {mtu: 2000}, d1: {mtu: 2000}}").exits(0);
    guest.sh("ip link delete d0");
    let reverted = guest.sh("rdmactl revert 2>&1");
    for words in ["mtu 2000 → 1500 [skipped]", "1 action undone.", "[object-gone]: d0"] {
        assert!(reverted.contains(words), "{reverted}");
    }
    assert_eq!(guest.mtu("d1"), 1500);
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn revert_gets_past_an_apply_whose_namespace_has_vanished() {
    let guest = with_an_older_apply(&format!("{POD}; ip link add d0 mtu 2000 type dummy"));
    apply_in(&guest, "pod", D0, "").exits(0);
    guest.sh("ip netns delete pod");
    warned(&guest.revert().exits(0), "object-gone");
    assert_eq!(guest.mtu("d0"), 2000);
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn revert_does_not_take_a_new_namespace_with_the_same_inode_number_for_the_old_one() {
    let guest = with_an_older_apply(POD);
    apply_in(&guest, "pod", D0, "").exits(0);
    replace_pod(&guest);
    let reverted = in_namespace(&guest, "pod", "revert").exits(0);
    assert!(guest.sh("ip -n pod link show d0").contains("mtu 2000"), "{reverted}");
    warned(&reverted, "object-gone");
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn recovery_does_not_take_a_new_namespace_with_the_same_inode_number_for_the_old_one() {
    let guest = Guest::fresh();
    guest.sh(POD);
    let apply = format!("rdmactl apply -f {}", guest.config(D0).display());
    guest.try_sh(&format!("RDMACTL_FAULT=kill:1 exec ip netns exec pod {apply}")).exits(137);
    replace_pod(&guest);
    let recovered = apply_in(&guest, "pod", "owner: idle", "").exits(0);
    assert!(guest.sh("ip -n pod link show d0").contains("mtu 2000"), "{recovered}");
}

#[test]
fn after_a_reboot_revert_restores_files_and_leaves_the_interfaces() {
    let guest = Guest::fresh();
    let limits = std::path::Path::new("/etc/security/limits.d/90-rdmactl.conf");
    guest.apply("system: {memlock: unlimited}").exits(0);
    guest.apply(MTUS).exits(0);
    // All that rdmactl can see of a reboot after which something else set the same MTUs.
    guest.sh("rm -r /run/rdmactl; cat /proc/sys/kernel/random/uuid >/tmp/boot_id
              mount --bind /tmp/boot_id /proc/sys/kernel/random/boot_id");

    warned(&guest.revert().exits(0), "object-gone");
    assert!(mtus(&guest) == AFTER && limits.exists());
    guest.revert().exits(0);
    assert!(!limits.exists());
}

#[test]
fn a_device_that_an_undo_made_again_is_still_the_same() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    let delete = "devices: {rxe0: {state: absent}}";
    faulty_apply(&guest, delete, "fail:1", "").exits(1);
    guest.apply(delete).exits(0);
    guest.revert().exits(0);
    assert_eq!(bound(&guest), "rxe0:eth0");
    assert_same_object(guest.revert());
    assert_eq!(bound(&guest), "");
}

#[test]
fn an_interface_that_an_undo_brought_back_is_still_the_same() {
    let guest = with_an_older_apply("true");
    guest.apply_with("modules: {igb: {state: absent}}", &[ALLOW]).exits(0);
    guest.revert_with(&[ALLOW]).exits(0);
    assert_revert_reaches_the_older_apply(&guest);
}

#[test]
fn pruning_a_flow_in_one_namespace_leaves_that_of_another_with_its_owner() {
    let guest = Guest::fresh();
    guest.sh(&format!("{POD}; ip link add spare type dummy; ip link add d0 type dummy"));
    let flow = "flows: {guard: {interface: d0, matchers: {all: {priority: 1,
        rules: [{match: {ip-version: 4, protocol: udp}, action: drop}]}}}}";
    let has_rules = || {
        ["", "-n pod"]
            .map(|at| !guest.sh(&format!("tc {at} filter show dev d0 ingress")).is_empty())
    };
    guest.apply(flow).exits(0);
    apply_in(&guest, "pod", flow, "").exits(0);
    assert_eq!(has_rules(), [true, true]);

    apply_in(&guest, "pod", "owner: default", "--prune").exits(0);
    assert_eq!(has_rules(), [true, false]);
    assert!(said(&guest.plan("owner: default").exits(0), "undeclared").contains("guard"));
    guest.apply_with("owner: default", &["--prune"]).exits(0);
    assert_eq!(has_rules(), [false, false]);
}
