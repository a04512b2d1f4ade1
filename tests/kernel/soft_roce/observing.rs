use super::RXE0;
use crate::guest::Guest;

pub const AS_TESTER: &str = "setpriv --reuid tester --regid tester --clear-groups";

#[test]
fn observing_loads_no_module_writes_no_file_and_needs_no_root() {
    let guest = Guest::fresh();
    let config = guest.config(RXE0);
    let config = config.display();
    let modules = guest.sh("cut -d' ' -f1 /proc/modules");
    for user in ["", AS_TESTER] {
        guest.sh(&format!("{user} rdmactl plan -f {config}; {user} rdmactl status"));
        guest.try_sh(&format!("{user} rdmactl check -f {config}")).exits(2);
    }
    assert_eq!(guest.sh("cut -d' ' -f1 /proc/modules"), modules);
    guest.sh("! test -e /var/lib/rdmactl && ! test -e /run/rdmactl");

    guest.sh(&format!(
        "umask 077; rdmactl apply -f {config}; {AS_TESTER} rdmactl check -f {config}"
    ));
}

#[test]
fn status_agrees_with_verbs_and_reads_few_gid_slots() {
    let guest = Guest::fresh();
    guest.apply("devices: {rxe0: {type: rxe, netdev: eth0, mtu: 2048}}").exits(0);
    // Leaves a hole of twenty slots before the last address.
    guest.sh("for n in {1..21}; do echo address add 192.0.2.$n/32 dev eth0; done | ip -batch -");
    guest.wait_until("the GIDs are there", || guest.sh("ibv_devinfo -v").contains("192.0.2.21"));
    guest.sh("for n in {1..20}; do echo address del 192.0.2.$n/32 dev eth0; done | ip -batch -");
    guest.wait_until("the GIDs are gone", || !guest.sh("ibv_devinfo -v").contains("192.0.2.20"));

    let status = guest
        .try_sh("strace -f -e trace=openat -o /tmp/opened rdmactl status --format json")
        .exits(0)
        .json();
    let port = &status["devices"][0]["ports"][0];
    assert_eq!(
        (port["mtu"].as_u64(), port["state"].as_str()),
        (Some(guest.active_mtu("rxe0")), Some("active"))
    );
    let last = port["gids"].as_array().unwrap().last().unwrap();
    assert_eq!((last["index"].as_u64(), last["address"].as_str()), (Some(21), Some("192.0.2.21")));
    let opened = guest.read("/tmp/opened");
    assert!(opened.contains("libibverbs") && opened.matches("/gids/").count() < 40);
}

#[test]
fn works_without_libibverbs() {
    let guest = Guest::fresh();
    guest.sh("mv /usr/lib/x86_64-linux-gnu/libibverbs.so.1* /tmp");
    guest.apply(RXE0).exits(0);
    guest.check(RXE0).exits(0);
    let status = guest.rdmactl(&["status", "--format", "json"]).exits(0).json();
    assert_eq!(status["devices"][0]["ports"][0]["mtu"], 4096);
}

#[test]
fn many_devices_fit_few_descriptors() {
    let guest = Guest::fresh();
    guest.sh("for n in {1..40}; do echo link add d$n type dummy; done | ip -batch -");
    let config = guest
        .config("devices: {all: {type: rxe, netdev: 'd[0-9]*', name: 'rxe_{netdev}', mtu: 4096}}");
    guest.sh(&format!(
        "ulimit -n 24; rdmactl apply -f {0}; rdmactl check -f {0}; rdmactl status",
        config.display()
    ));
    assert_eq!(guest.devices().len(), 40);
}

#[test]
fn a_check_asks_the_kernel_only_about_what_the_config_declares() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    let config = guest.config(RXE0);
    let calls = guest.sh(&format!(
        "strace -f -e sendto,openat,execve rdmactl check -f {} 2>&1",
        config.display()
    ));
    // One list of links, and one of RDMA devices: no routes, ethtool, DCB or devlink.
    assert_eq!(calls.matches("sendto(").count(), 2, "{calls}");
    assert_eq!(calls.matches("execve(").count(), 1, "{calls}");
    for unasked in ["counters", "/config\"", "/dev/kmsg", "libibverbs", "/run/netns"] {
        assert!(!calls.contains(unasked), "{unasked} in {calls}");
    }
}
