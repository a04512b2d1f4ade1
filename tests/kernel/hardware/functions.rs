//! Virtual functions, and the entries that wait for them.

use super::assert_settled;
use crate::guest::Guest;
use crate::soft_roce::{bound, said};

const COUNT: &str = "/sys/class/net/eth2/device/sriov_numvfs";

fn config(count: u32) -> String {
    format!(
        "
        interfaces:
          eth2: {{state: up, mtu: 9000, sriov: {{vfs: {count}}}}}
          vfs: {{match: {{driver: igbvf}}, mtu: 4200, sysctl: {{ipv4: {{arp_ignore: 2}}}}}}
        devices:
          each: {{type: rxe, netdev: {{ref: vfs}}, name: 'rxe_{{netdev}}'}}"
    )
}

#[test]
fn one_apply_enables_functions_then_sets_their_mtus_and_creates_rxe_on_them() {
    let guest = Guest::fresh();
    assert!(said(&guest.plan(&config(8)).exits(1), "too-many-vfs").contains("7"));
    let lacking = guest.plan("interfaces: {eth0: {sriov: {vfs: 1}}}").exits(1);
    assert!(said(&lacking, "sriov-unsupported").contains("eth0"));
    assert_eq!(guest.plan(&config(1)).exits(0).findings("deferred").len(), 2);

    guest.apply(&config(1)).exits(0);
    assert_eq!(bound(&guest), "rxe_eth3:eth3");
    assert_eq!((guest.mtu("eth3"), guest.active_mtu("rxe_eth3")), (4200, 4096));
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/eth3/arp_ignore"), "2");
    assert_settled(&guest, &config(1));

    // Another number destroys the functions that there are.
    guest.sh("ip address add 192.0.2.7/24 dev eth3");
    assert!(said(&guest.apply(&config(2)).exits(1), "disruptive").contains("eth3"));
    let file = guest.config(&config(2));
    let apply = format!("rdmactl apply --allow-disruption -f {}", file.display());
    // The third step is the first of the second round.
    guest.try_sh(&format!("RDMACTL_FAULT=kill:3 {apply}")).exits(137);
    assert_eq!(guest.read(COUNT), "2");
    guest.rdmactl(&["revert", "--allow-disruption"]).exits(0);
    assert_eq!((guest.read(COUNT), bound(&guest)), ("1".into(), "rxe_eth3:eth3".into()));
    assert_eq!((guest.mtu("eth3"), guest.addresses("eth3")), (4200, vec!["192.0.2.7/24".into()]));
    assert_eq!(guest.read("/proc/sys/net/ipv4/conf/eth3/arp_ignore"), "2");

    guest.sh(&apply);
    assert_eq!(bound(&guest), "rxe_eth3:eth3 rxe_eth4:eth4");
    assert_eq!([guest.mtu("eth3"), guest.mtu("eth4")], [4200, 4200]);
}

#[test]
fn enabling_functions_survives_every_fault() {
    let config = "interfaces: {eth2: {sriov: {vfs: 1}}}";
    // Recovery destroys the function, which is disruptive.
    let flags = ["--allow-disruption"];
    crate::faults::survives_every_fault(&Guest::fresh(), "modprobe igbvf", config, &flags);
}
