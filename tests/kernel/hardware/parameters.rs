//! Module parameters: at load, through sysfs, by a reload, or not yet.

use super::{ROCE, assert_settled, tos};
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::{bound, said};

fn parameter(guest: &Guest, module: &str, name: &str) -> String {
    guest.read(format!("/sys/module/{module}/parameters/{name}"))
}

fn queue(size: u32) -> String {
    format!("modules: {{ib_core: {{parameters: {{send_queue_size: {size}}}}}}}\n")
}

#[test]
fn refuses_unknown_and_adjusted_values_and_gives_ib_core_its_own_before_anything_loads_it() {
    let guest = Guest::fresh();
    let unknown = guest.apply("modules: {ib_core: {parameters: {send_queue_sise: 1}}}").exits(1);
    assert!(said(&unknown, "unknown-parameter").contains("did you mean send_queue_size?"));
    assert!(!guest.module_loaded("ib_core"));

    let adjusted = guest.apply(&queue(7)).exits(1);
    assert!(said(&adjusted, "action-failed").contains("send_queue_size=64"));
    assert!(!guest.module_loaded("ib_core"));

    // Sysfs does not show force_mr.
    let config = "
        modules:
          ib_cm:
          ib_core: {parameters: {recv-queue-size: 0x400, netns_mode: no, force_mr: true}}
        devices: {rxe0: {type: rxe, netdev: eth0}}";
    guest.apply(config).exits(0);
    assert_eq!(parameter(&guest, "ib_core", "recv_queue_size"), "1024");
    assert!(guest.sh("rdma system").contains("netns exclusive"));
    assert_settled(&guest, config);
}

#[test]
fn a_reload_keeps_devices_and_other_parameters_and_heeds_users() {
    let guest = Guest::fresh();
    guest.sh(&format!(
        "{ROCE} modprobe ib_core recv_queue_size=1024; modprobe -a rdma_rxe rdma_ucm
         rdma link add theirs type rxe netdev eth1; roce theirs default_roce_tos 32"
    ));
    let is_as_before = |size: &str| {
        assert_eq!(parameter(&guest, "ib_core", "send_queue_size"), size);
        assert_eq!(parameter(&guest, "ib_core", "recv_queue_size"), "1024");
        assert_eq!((bound(&guest), tos(&guest, "theirs")), ("theirs:eth1".into(), "32".into()));
        assert!(guest.module_loaded("rdma_ucm"));
    };
    let holder = guest.spawn("exec sleep 100 </dev/infiniband/uverbs0");
    guest.wait_until("it holds the device", || guest.read("/sys/module/rdma_rxe/refcnt") == "1");
    let refused = guest.apply(&queue(256)).exits(1);
    assert!(refused.stdout.contains(&format!("pid {}", holder.pid())), "{refused}");
    holder.signal(nix::sys::signal::Signal::SIGKILL);
    holder.wait();

    let applied = guest.apply(&queue(256)).exits(0);
    assert_eq!(applied.findings("unmanaged").len(), 1, "it must not become ours: {applied}");
    is_as_before("256");
    assert!(said(&guest.apply(&queue(7)).exits(1), "action-failed").contains("=64"));
    is_as_before("256");
    guest.rdmactl(&["revert"]).exits(0);
    is_as_before("128");

    // A folder in configfs holds rdma_cm, and so ib_core.
    guest.sh("mount -t configfs configfs /sys/kernel/config
              mkdir /sys/kernel/config/rdma_cm/theirs");
    let pending = guest.apply(&queue(256)).exits(0);
    assert!(said(&pending, "parameter-pending").contains("hold rdma_cm"));
    assert_eq!(pending.json()["reboot_required"], true);
    guest.check(&queue(256)).exits(2);
}

#[test]
fn reloading_a_driver_sets_its_interface_up_again() {
    let guest = Guest::fresh();
    let config = |weight: u32| {
        format!(
            "
            modules: {{virtio_net: {{parameters: {{napi_weight: {weight}}}}}}}
            devices: {{rxe0: {{type: rxe, netdev: eth1, mtu: 2048}}}}"
        )
    };
    guest.apply(&config(64)).exits(0);
    assert!(said(&guest.apply(&config(32)).exits(1), "disruptive").contains("eth0, eth1"));

    guest.apply_with(&config(32), &["--allow-disruption"]).exits(0);
    assert_eq!(parameter(&guest, "virtio_net", "napi_weight"), "32");
    assert_eq!((bound(&guest), guest.active_mtu("rxe0")), ("rxe0:eth1".into(), 2048));

    guest.rdmactl(&["revert", "--allow-disruption"]).exits(0);
    assert_eq!(parameter(&guest, "virtio_net", "napi_weight"), "64");
    assert_eq!((bound(&guest), guest.active_mtu("rxe0")), ("rxe0:eth1".into(), 2048));
}

#[test]
fn reloads_and_unloads_survive_every_fault() {
    let setup = "modprobe ib_core recv_queue_size=1024; modprobe ib_cm";
    let config = "modules:
        ib_core: {parameters: {send_queue_size: 256}}
        ib_cm: {state: absent}";
    survives_every_fault(&Guest::fresh(), setup, config, &[]);
}

#[test]
fn reloading_a_driver_under_a_vlan_with_addresses_routes_and_sysctls_survives_every_fault() {
    let setup = "ip -batch - <<<'link set eth2 mtu 4200 up
        link add eth2.7 link eth2 up type vlan id 7
        address add 192.0.2.1/24 dev eth2 broadcast + label eth2:a
        address add 198.51.100.1/24 dev eth2.7
        address add 2001:db8::1/64 dev eth2.7 nodad
        route add 203.0.113.0/24 via 192.0.2.254
        route add 172.16.0.0/16 via 198.51.100.254 table 100
        route add 2001:db8:3::/64 via 2001:db8::2'
        sysctl -qw net/ipv4/conf/{eth2,eth2.7}/arp_ignore=2 net/ipv6/conf/{eth2,eth2.7}/hop_limit=32
        ethtool -C eth2 rx-usecs 20; ethtool -G eth2 rx 512";
    // Its other parameter, max_vfs, would outlast the reset if the test failed.
    let config = "modules: {igb: {parameters: {debug: 1}}}\ninterfaces: {eth2: {mtu: 9000}}";
    survives_every_fault(&Guest::fresh(), setup, config, &["--allow-disruption"]);
}

#[test]
fn a_hidden_parameter_holds_if_modprobe_had_it_when_the_module_loaded() {
    let guest = Guest::fresh();
    let config = "modules: {ib_core: {parameters: {force_mr: true}}}";
    let write = |value: &str| {
        guest.write("/etc/modprobe.d/site.conf", &format!("options ib_core force_mr={value}\n"))
    };
    // Only the clock sets the time of an inode.
    let predate =
        || guest.sh("date -s '-1 day'; touch /etc/modprobe.d/site.conf; date -s '+1 day'");
    let reloads = || !guest.plan(config).exits(0).actions().is_empty();

    write("1");
    guest.sh("modprobe ib_core");
    assert!(said(&guest.check(config).exits(0), "parameter-unverifiable").contains("force_mr"));
    guest.sh("touch --date yesterday /etc/modprobe.d/site.conf");
    assert!(said(&guest.check(config).exits(0), "parameter-unverifiable").contains("force_mr"));
    predate();
    assert_eq!(guest.check(config).exits(0).json()["findings"], serde_json::json!([]));
    assert!(guest.sh("rdmactl export").contains("force_mr: 1"));

    write("0");
    predate();
    assert!(reloads(), "the site gave another value");
    write("1");
    assert!(reloads(), "the file is newer than the load");
}
