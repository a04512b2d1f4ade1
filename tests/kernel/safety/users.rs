use super::*;
use crate::soft_roce::{AS_TESTER, RXE0, bound, said};

const DELETE: &str = "devices: {rxe0: {state: absent}}";

#[test]
fn refuses_at_once_to_cut_off_a_holder_and_names_it() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    let holder = guest.hold_device();
    for config in [
        DELETE,
        "devices: {rxe0: {type: rxe, netdev: eth1}}",
        "modules: {rdma_rxe: {state: absent}}",
        "interfaces: {eth0: {state: down}}",
        "interfaces: {eth0: {mtu: 1500}}",
    ] {
        let refusal = said(&guest.apply(config).exits(1), "disruptive");
        assert!(refusal.contains(&format!("pid {} (sleep)", holder.pid())), "{refusal}");
    }
    let revert = guest.rdmactl(&["revert", "--format", "json"]).exits(1);
    assert!(!revert.findings("disruptive").is_empty());
    assert_eq!(
        (bound(&guest).as_str(), guest.mtu("eth0"), guest.is_up("eth0")),
        ("rxe0:eth0", 4176, true)
    );

    // What does not lower the RDMA MTU, or touches another device, harms nobody.
    guest
        .apply("interfaces: {eth0: {mtu: 9000}}\ndevices: {idle: {type: rxe, netdev: eth1}}")
        .exits(0);
    guest.apply("interfaces: {eth0: {mtu: 4200}}\ndevices: {idle: {state: absent}}").exits(0);

    // Without root, the holder is not seen and cannot be ruled out.
    let plan =
        format!("{AS_TESTER} rdmactl plan --format json -f {}", guest.config(DELETE).display());
    assert_eq!(guest.try_sh(&plan).exits(0).actions()[0]["disruptive"], true);
    drop(holder);
    // The count of ib_uverbs then shows that nobody has a device open.
    assert_eq!(guest.try_sh(&plan).exits(0).actions()[0]["disruptive"], false);
}

#[test]
fn names_a_program_with_live_resources_and_a_kernel_consumer() {
    let guest = Guest::fresh();
    guest.apply(&format!("{RXE0}\ninterfaces: {{eth0: {{addresses: 192.0.2.1/24}}}}")).exits(0);
    let server = guest.spawn("exec rping -s -a 192.0.2.1");
    guest.wait_until("rping listens", || guest.sh("rdma resource show cm_id").contains("LISTEN"));
    assert!(
        said(&guest.apply(DELETE).exits(1), "disruptive")
            .contains(&format!("pid {} (rping)", server.pid()))
    );
    drop(server);

    // An NVMe over Fabrics target with no subsystem: a kernel listener that no process holds.
    guest.sh("modprobe -a configfs nvmet-rdma; mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
        cd /sys/kernel/config/nvmet; mkdir subsystems/disk ports/1; cd ports/1
        echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo 192.0.2.1 >addr_traddr; echo 4420 >addr_trsvcid
        ln -s ../../subsystems/disk subsystems/disk");
    let refused = guest.apply(DELETE);
    guest.sh("cd /sys/kernel/config/nvmet; rm ports/1/subsystems/disk; rmdir ports/1 subsystems/disk; modprobe -r nvmet-rdma");
    assert!(said(&refused.exits(1), "disruptive").contains("the kernel's nvmet_rdma"));
}

#[test]
fn a_holder_that_comes_after_the_plan_is_not_cut_off() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    let apply = paused_apply(&guest, DELETE, 1, "");
    let _holder = guest.hold_device();
    assert!(said(&resume(apply).exits(1), "action-failed").contains("(sleep)"));
    assert_eq!(bound(&guest), "rxe0:eth0");
}

#[test]
fn with_leave_to_disrupt_it_still_returns_and_says_who_blocks_it() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    let holder = guest.hold_device();
    // Through a pipe, which the blocked child must not keep open.
    let apply = format!("({}) | cat", apply_command(&guest, DELETE, "", "--allow-disruption"));
    // Its rxe takes the device from under the holder.
    if guest.kernel() >= (7, 0) {
        guest.sh(&apply);
        return assert_eq!(guest.sh("ls /sys/class/infiniband"), "");
    }
    let blocked = guest.try_sh(&apply).exits(3);
    assert!(
        said(&blocked, "action-failed")
            .contains(&format!("blocked by pid {} (sleep)", holder.pid()))
    );
    assert!(said(&guest.apply(RXE0).exits(1), "unobservable").contains("the kernel is deleting"));

    drop(holder);
    guest.wait_until("the deletion ends", || guest.sh("ls /sys/class/infiniband").is_empty());
    guest.apply(RXE0).exits(0);
    assert_eq!(bound(&guest), "rxe0:eth0");
}

#[test]
fn losing_ipv6_addresses_or_connections_is_disruptive() {
    let guest = Guest::fresh();
    guest.sh("ip link set eth0 up; ip address add 2001:db8::1/64 dev eth0; ip address add 192.0.2.1/24 dev eth1; ip link set eth1 up");
    for config in ["interfaces: {eth0: {mtu: 1279}}", "interfaces: {eth0: {state: down}}"] {
        assert!(said(&guest.apply(config).exits(1), "disruptive").contains("2001:db8::1/64"));
    }
    guest.apply("interfaces: {eth0: {mtu: 1280}}").exits(0);

    let _connection = guest.connect("192.0.2.1");
    assert!(
        said(&guest.apply("interfaces: {eth1: {state: down}}").exits(1), "disruptive")
            .contains("TCP connections")
    );
}
