//! The providers of Debian's libfabric.

use super::*;

#[test]
fn one_apply_creates_the_device_and_proves_verbs() {
    let guest = Guest::fresh();
    let config = "
        interfaces: {eth0: {addresses: [192.0.2.1/24]}}
        devices: {rxe0: {type: rxe, netdev: eth0}}
        libfabric: {providers: [verbs]}";

    let planned = guest.plan(config).exits(0);
    planned.finds("deferred", "libfabric-provider-deferred", &["verbs"]);
    assert!(!guest.module_loaded("ib_core"), "listing providers loaded a module");

    guest.apply(config).exits(0);
    assert!(guest.sh("fi_info -p verbs").contains("domain: rxe0"));
}

#[test]
fn explains_verbs_without_an_address_and_a_misspelt_provider() {
    let guest = Guest::fresh();
    guest.sh("modprobe -a rdma_rxe rdma_ucm; echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
              ip link set eth0 up; rdma link add rxe0 type rxe netdev eth0");

    let checked = guest.check("libfabric: {providers: ['verbs;ofi_rxm', tpc, udp]}").exits(2);

    let code = "libfabric-provider-unusable";
    checked.finds("unmet", code, &["no address on eth0"]);
    checked.finds("unmet", code, &["did you mean tcp?"]);
    assert_eq!(checked.findings(code).len(), 2, "{checked}");
}
