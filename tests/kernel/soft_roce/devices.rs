use super::{RXE0, bound, outline, said};
use crate::guest::Guest;

#[test]
fn brings_a_bare_host_to_working_rdma_without_ip_or_rdma() {
    let guest = Guest::fresh();
    guest.sh("ip link add va type veth peer name vb
              sysctl -qw net.ipv4.conf.va.accept_local=1 net.ipv4.conf.vb.accept_local=1");
    let config = guest.config(
        "interfaces: {va: {addresses: 192.0.2.1/24}, vb: {addresses: [192.0.2.2/24, '2001:db8::2/64']}}
devices: {pair: {type: rxe, netdev: 'v?', name: 'rxe_{netdev}', mtu: 4096}}",
    );
    let apply = format!("rdmactl apply -f {} --format json", config.display());
    let hide_tools =
        "for tool in ip rdma; do mount --bind /bin/false $(realpath $(which $tool)); done";
    let first = guest.try_sh(&format!("unshare -m bash -ec '{hide_tools}; {apply}'")).exits(0);
    assert_eq!(first.json()["changed"], true);

    assert_eq!(bound(&guest), "rxe_va:va rxe_vb:vb");
    assert_eq!((guest.mtu("va"), guest.active_mtu("rxe_va")), (4176, 4096));
    assert_eq!(guest.addresses("vb"), ["192.0.2.2/24", "2001:db8::2/64"]);
    guest.rping_across();

    let state = "find /var/lib/rdmactl /etc -newer /tmp/mark";
    let second = guest.try_sh(&format!("touch /tmp/mark; {apply}")).exits(0);
    assert_eq!((second.json()["changed"].as_bool(), second.actions().len()), (Some(false), 0));
    assert_eq!(guest.sh(state), "");
}

#[test]
fn check_notices_drift_and_apply_repairs_it() {
    let guest = Guest::fresh();
    guest.apply(RXE0).exits(0);
    assert_eq!(guest.check(RXE0).exits(0).json()["status"], "in_sync");

    guest.sh("ip link set eth0 mtu 1500");
    let drift = guest.check(RXE0).exits(2);
    assert_eq!(
        drift.actions()[0]["changes"],
        serde_json::json!([{"field": "mtu", "before": 1500, "after": 4176}])
    );
    guest.apply(RXE0).exits(0);
    assert_eq!(guest.active_mtu("rxe0"), 4096);

    // An MTU that is not declared is never lowered.
    guest.sh("ip link set eth0 mtu 9000");
    guest.check(RXE0).exits(0);
}

#[test]
fn rebinds_swaps_and_deletes() {
    let guest = Guest::fresh();
    let on = |a: &str, b: &str| {
        format!("devices: {{a: {{type: rxe, netdev: {a}}}, b: {{type: rxe, netdev: {b}}}}}")
    };
    guest.apply(&on("eth0", "eth1")).exits(0);

    let swap = guest.apply(&on("eth1", "eth0")).exits(0);
    assert_eq!(
        outline(&swap),
        ["delete device/a", "delete device/b", "create device/a", "create device/b"]
    );
    assert_eq!(bound(&guest), "a:eth1 b:eth0");

    guest.apply("devices: {a: {state: absent}, c: {type: rxe, netdev: eth1}}").exits(0);
    assert_eq!(bound(&guest), "b:eth0 c:eth1");
}

#[test]
fn refuses_what_the_kernel_would_and_changes_nothing() {
    let guest = Guest::fresh();
    guest.sh("ip link add link eth0 name eth0.100 type vlan id 100; rdma link add other type rxe netdev eth1");
    let refused = guest
        .apply(
            "interfaces: {eth2: {mtu: 2000}}
devices:
  vlan: {type: rxe, netdev: eth0.100}
  typo: {type: rxe, netdev: eht0}
  second: {type: rxe, netdev: eth1}
  spare: {type: rxe, netdev: ib0, optional: true}",
        )
        .exits(1);
    assert!(said(&refused, "rxe-on-vlan").contains("the parent, eth0;"));
    assert!(said(&refused, "interface-missing").contains("did you mean eth0?"));
    assert!(said(&refused, "interface-taken").contains("carries other"));
    assert_eq!((bound(&guest).as_str(), guest.mtu("eth2")), ("other:eth1", 1500));
}

#[test]
fn finds_an_interface_by_its_alternative_name() {
    let guest = Guest::fresh();
    guest.sh("ip link property add dev eth1 altname a-long-alternative-name");
    let config = "interfaces: {a-long-alternative-name: {mtu: 2200}}
devices: {rxe0: {type: rxe, netdev: a-long-alternative-name}}";
    guest.apply(config).exits(0);
    assert_eq!((bound(&guest).as_str(), guest.mtu("eth1")), ("rxe0:eth1", 2200));
    guest.check(config).exits(0);
    guest.sh("ip link property del dev eth1 altname a-long-alternative-name");
}

#[test]
fn leaves_alone_a_device_of_another_namespace() {
    let guest = Guest::fresh();
    guest.sh("modprobe rdma_rxe; ip netns add other; ip -n other link add eth0 type dummy
              ip netns exec other rdma link add rxe0 type rxe netdev eth0");
    assert!(said(&guest.apply(RXE0).exits(1), "name-taken").contains("another network namespace"));
    guest.apply("devices: {rxe0: {state: absent}}").exits(1);
    assert!(guest.devices().contains_key("rxe0"));
}

#[test]
fn a_name_taken_in_mid_apply_is_explained() {
    let guest = Guest::fresh();
    guest.sh("modprobe -a rdma_rxe rdma_ucm");
    let apply = crate::safety::paused_apply(&guest, RXE0, 2, "");
    guest.sh("rdma link add rxe0 type rxe netdev eth1");
    let failed = crate::safety::resume(apply).exits(1);
    assert!(
        said(&failed, "action-failed").contains("the device on eth1 has that name"),
        "{failed}"
    );
    assert_eq!((bound(&guest).as_str(), guest.mtu("eth0")), ("rxe0:eth1", 1500));
}

#[test]
fn the_examples_apply() {
    let stacked = "ip link add link eth0 name eth0.100 type vlan id 100; ip link add veth0 type veth peer name veth1";
    for (example, devices) in [
        ("soft-roce", "rxe0:eth0"),
        ("vlan", "rxe0:eth0"),
        ("veth-lab", "rxe_veth0:veth0 rxe_veth1:veth1"),
    ] {
        let guest = Guest::fresh();
        guest.sh(stacked);
        let path = format!("{}/examples/configs/{example}.yaml", env!("CARGO_MANIFEST_DIR"));
        guest.rdmactl(&["apply", "-f", &path]).exits(0);
        assert_eq!(bound(&guest), devices);
        guest.rdmactl(&["check", "-f", &path]).exits(0);
    }
}

#[test]
fn a_device_on_an_ipvlan_is_not_taken_to_follow_the_mtu_of_the_parent() {
    let guest = Guest::fresh();
    guest.sh("ip link add d0 up type dummy; ip link add link d0 name iv up type ipvlan");
    let config = "devices: {rxe0: {type: rxe, netdev: iv, mtu: 4096}}";
    guest.apply(&config.replace("4096", "1024")).exits(0);
    assert!(
        said(&guest.plan(config).exits(1), "mtu-unmet").contains("would keep its RDMA MTU of 1024")
    );

    guest.sh("ip link set d0 mtu 4200");
    assert_eq!((guest.mtu("iv"), guest.active_mtu("rxe0")), (4200, 1024));
    assert!(said(&guest.check(config).exits(2), "mtu-unmet").contains("has an RDMA MTU of 1024"));

    guest.sh("rdma link delete rxe0; ip link set d0 mtu 1500");
    guest.apply(config).exits(0);
    assert_eq!(guest.active_mtu("rxe0"), 4096);
}
