//! RoCE defaults, adaptive moderation and renames.

use super::{ROCE, assert_settled, tos};
use crate::guest::Guest;
use crate::soft_roce::{AS_TESTER, bound, outline, said};

#[test]
fn sets_the_tos_again_when_a_device_is_made_anew_and_restores_it_on_rollback() {
    let guest = Guest::fresh();
    let on = |netdev: &str| {
        format!(
            "devices: {{rxe0: {{type: rxe, netdev: {netdev}, adaptive-moderation: true,
               roce: {{mode: v2, tos: 8}}, ports: {{1: {{roce: {{tos: 106}}}}}}}}}}"
        )
    };
    let applied = guest.apply(&on("eth0")).exits(0);
    assert!(said(&applied, "moderation-ignored").contains("rxe ignores it"));
    assert_eq!(tos(&guest, "rxe0"), "106");
    assert!(guest.sh("rdma -d dev show rxe0").contains("adaptive-moderation on"));
    assert_settled(&guest, &on("eth0"));
    assert!(!guest.read("/proc/mounts").contains("configfs"));
    assert_eq!(guest.read("/sys/module/rdma_cm/refcnt"), "1", "a configfs folder is left");

    let file = guest.config(&on("eth0"));
    let unprivileged = format!("{AS_TESTER} rdmactl check --format json -f {}", file.display());
    assert!(said(&guest.try_sh(&unprivileged).exits(1), "unobservable").contains("only root"));

    guest.apply(&on("eth1")).exits(0);
    assert_eq!((bound(&guest), tos(&guest, "rxe0")), ("rxe0:eth1".into(), "106".into()));

    let file = guest.config(
        "modules: {rdma_cm: {state: absent}, rdma_ucm: {state: absent}}
devices: {rxe0: {state: absent}}",
    );
    guest.try_sh(&format!("RDMACTL_FAULT=fail:3 rdmactl apply -f {}", file.display())).exits(1);
    assert_eq!(tos(&guest, "rxe0"), "106");
    assert!(guest.sh("rdma -d dev show rxe0").contains("adaptive-moderation on"));

    let v1 = guest.plan("devices: {rxe0: {roce: {mode: v1}}}").exits(1);
    assert!(said(&v1, "roce-unsupported").contains("only RoCE v2"));
}

#[test]
fn swaps_names_and_each_device_gets_the_settings_of_its_final_name() {
    let guest = Guest::fresh();
    guest.sh(&format!(
        "{ROCE} modprobe -a rdma_rxe rdma_cm
         rdma link add left type rxe netdev eth0
         rdma link add right type rxe netdev eth1
         roce left default_roce_tos 32"
    ));
    let config = "
        interfaces: {first: {match: {pci: '00:10.0'}}}
        devices:
          one: {match: {netdev: {ref: first}}, name: right}
          two: {match: {netdev: eth1}, name: left}
          left: {roce: {tos: 32}}";

    let applied = guest.apply(config).exits(0);

    assert_eq!(outline(&applied).len(), 4, "{applied}");
    assert_eq!(bound(&guest), "left:eth1 right:eth0");
    assert_eq!([tos(&guest, "left"), tos(&guest, "right")], ["32", "32"]);
    assert_settled(&guest, config);
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(bound(&guest), "left:eth0 right:eth1");
    assert_eq!([tos(&guest, "left"), tos(&guest, "right")], ["32", "0"]);
}
