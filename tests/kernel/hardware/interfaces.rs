//! Coalescing, and the faults of every setting that needs no driver to restart.

use super::assert_settled;
use crate::faults::survives_every_fault;
use crate::guest::Guest;
use crate::soft_roce::said;

#[test]
fn sets_coalescing_and_refuses_what_the_driver_lacks() {
    let guest = Guest::fresh();
    let config = |fields: &str| {
        format!(
            "interfaces: {{nic: {{match: {{driver: igb}}, mtu: 2000, coalesce: {{{fields}}}}}}}"
        )
    };
    let lacking = guest.plan(&config("adaptive-rx: true")).exits(1);
    assert!(said(&lacking, "coalesce-unsupported").contains("rx-usecs"));

    guest.apply(&config("rx-usecs: 5")).exits(1);
    assert_eq!(guest.mtu("eth2"), 1500);

    let fine = config("rx-usecs: 50, adaptive-rx: false");
    guest.apply(&fine).exits(0);
    assert!(guest.sh("ethtool -c eth2").replace('\t', " ").contains("rx-usecs: 50\n"));
    assert_settled(&guest, &fine);
}

#[test]
fn settings_survive_every_fault() {
    let setup = "modprobe -a rdma_rxe rdma_cm ib_ipoib; rdma link add old type rxe netdev eth0";
    let config = "
        modules: {ib_ipoib: {parameters: {debug_level: 1}}}
        interfaces: {eth2: {coalesce: {rx-usecs: 20}}}
        devices: {it: {match: {netdev: eth0}, name: new, roce: {tos: 96}, adaptive-moderation: on}}
        system: {netns-mode: exclusive, sysctl: {net.ipv4.ip_forward: 1}}";
    let setup = format!("{setup}; echo 1 >/proc/sys/net/ipv4/conf/eth1/forwarding");
    survives_every_fault(&Guest::fresh(), &setup, config, &[]);
}
