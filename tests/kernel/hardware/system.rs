//! Sysctls, locked memory and the namespace mode.

use super::assert_settled;
use crate::guest::Guest;
use crate::soft_roce::{outline, said};

#[test]
fn sets_sysctls_in_both_forms_and_refuses_those_that_cannot_be_set() {
    let guest = Guest::fresh();
    guest.sh("ip link add link eth0 name eth0.100 type vlan id 100");
    let sysctl = |path: &str| guest.read(format!("/proc/sys/net/ipv4/{path}"));
    let config = "
        interfaces:
          vlans: {match: {kind: vlan}, sysctl: {ipv4: {rp_filter: 2, forwarding: no}}}
        system:
          sysctl:
            net.ipv4.conf.eth0.100.arp_ignore: 2
            net/ipv4/conf/eth0.100/arp_announce: 0x2
            net.ipv4.tcp_rmem: 4096 131072  8388608
            net.ipv4.ip_forward: true";
    guest.apply(config).exits(0);
    let leaves = ["rp_filter", "arp_ignore", "arp_announce", "forwarding"];
    assert_eq!(leaves.map(|leaf| sysctl(&format!("conf/eth0.100/{leaf}"))), ["2", "2", "2", "0"]);
    assert_eq!(
        [sysctl("tcp_rmem"), sysctl("conf/eth0/forwarding")],
        ["4096\t131072\t8388608", "1"]
    );
    assert_settled(&guest, config);
    assert!(!guest.module_loaded("ib_core"));

    let refused = guest.apply(
        "system: {sysctl: {net.core.rmem_maks: 1, vm.drop_caches: 1, kernel.ostype: x, net.core: 1,
           kernel.kexec_load_disabled: 1}}",
    );
    assert!(said(&refused, "sysctl-missing").contains("did you mean rmem_max?"));
    assert!(said(&refused, "disruptive").contains("only a reboot"));
    assert_eq!(refused.exits(1).findings("sysctl-unsettable").len(), 3);

    // The kernel takes only the first number.
    let adjusted = guest.apply("system: {sysctl: {net.ipv4.tcp_rmem: 8192}}").exits(1);
    assert!(said(&adjusted, "action-failed").contains("8192 131072 8388608"));
    assert_eq!(sysctl("tcp_rmem"), "4096\t131072\t8388608");

    guest.apply("modules: [rdma_ucm]\nsystem: {sysctl: {net.rdma_ucm.max_backlog: 2048}}").exits(0);
    assert_eq!(guest.read("/proc/sys/net/rdma_ucm/max_backlog"), "2048");
}

#[test]
fn the_netns_mode_waits_for_other_namespaces_unless_ib_core_is_yet_to_load() {
    let guest = Guest::fresh();
    let mode = |mode: &str| format!("system: {{netns-mode: {mode}}}\n");
    guest.sh("ip netns add blue");
    guest.apply(&mode("exclusive")).exits(0);
    assert!(guest.sh("rdma system").contains("netns exclusive"));

    assert!(said(&guest.apply(&mode("shared")).exits(1), "netns-busy").contains("/netns/blue"));
    let persistent = guest.plan(&(mode("shared") + "persist: true"));
    assert_eq!(persistent.findings("netns-busy")[0]["severity"], "pending");
    assert_eq!(persistent.json()["reboot_required"], true);
    assert!(
        outline(&persistent).contains(&"create file//etc/modprobe.d/rdmactl-default.conf".into())
    );

    guest.sh("ip netns delete blue");
    guest.apply(&mode("shared")).exits(0);
    assert!(guest.sh("rdma system").contains("netns shared"));
}
