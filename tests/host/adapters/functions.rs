//! The `adapters` section and the settings of virtual functions, as far as a tree tells.

use super::*;
use crate::health::node;

#[test]
fn mistakes_that_hold_on_any_host_are_refused() {
    let adapter = |fields: &str| format!("adapters:\n  '3b:00.0': {{{fields}}}");
    let sriov = |fields: &str| format!("interfaces:\n  eth0: {{sriov: {{{fields}}}}}");
    for (config, words) in [
        ("adapters: {nics: {eswitch: legacy}}".to_owned(), "is not a PCI address"),
        (adapter("match: {}"), "has no condition"),
        (adapter("match: {vendor: mellanox}"), "like 0x15b3"),
        (adapter("match: {vf: 0}, eswitch: legacy"), "no `eswitch` of its own"),
        (adapter("match: {parent: {ref: none}}"), "there is no entry none"),
        (adapter("max-read-request: 3000"), "2048 or 4096"),
        (adapter("firmware: {'-y': 1}"), "is not a firmware setting"),
        (adapter("firmware: {NUM_OF_VFS: '8 SRIOV_EN=0'}"), "is not a firmware value"),
        (sriov("each: {mac: '02:00:00:00:00:01'}"), "only one virtual function"),
        (sriov("vfs: 2, functions: {2: {trust: true}}"), "numbered from 0"),
        (sriov("functions: {0: {mac: '01:00:5e:00:00:01'}}"), "multicast"),
        (sriov("functions: {0: {guid: '02:00:00:00:00:01'}}"), "is not a GUID"),
        (sriov("each: {vlan-id: 4095}"), "or 0 for none"),
        (sriov("each: {vlan-id: '{index+100}'}"), "`expect.count`"),
        (
            "devices: {a: {namespace: job}}\nnccl: {devices: {ref: a}}".to_owned(),
            "does not reach into the namespace job",
        ),
        ("devices: {a: {namespace: ../1}}".to_owned(), "network namespace"),
        ("devices: {a: {type: rxe, netdev: eth0, namespace: job}}".to_owned(), "ip netns exec"),
        (
            "devices: {a: {match: {parent: {ref: b}}}, b: {match: {parent: {ref: a}}}}".to_owned(),
            "loop",
        ),
    ] {
        assert_mentions(&validate(config).exits(65).stderr, words);
    }
}

#[test]
fn acs_is_cleared_on_each_bridge_once_and_never_above_vfio() {
    let (host, rail) = (node::healthy(), node::rail(0));
    let config = |vendor: &str| {
        format!(
            "adapters: {{nics: {{match: {{vendor: {vendor}}}, acs-redirect: false}}, '0000:43:00.0': {{acs-redirect: false}}}}"
        )
    };
    assert_eq!(changes(&host, &config("0x15b3")), NONE);
    for bridge in [&rail.root_port, &rail.gpu_port, &rail.slot] {
        node::acs(&host, bridge, 0x1d);
    }
    for vendor in ["0x15b3", "15B3", "5555"] {
        let expected =
            [43, 43, 44].map(|bus| format!("adapter/0000:{bus}:00.0 acs-redirect false"));
        assert_eq!(changes(&host, &config(vendor)), expected);
    }
    // The root port is planned for the GPU, and serves the adapter too.
    let chosen = run_on("plan", host.root(), &config("0x15b3"), &["--only", "adapter/nics"]);
    assert_eq!(chosen.exits(0).actions().len(), 3);
    host.remove(&format!("{}/driver", rail.gpu));
    host.link(&rail.gpu, "driver", "sys/bus/pci/drivers/vfio-pci");
    let refused = plan(host.root(), "adapters: {'44:00.0': {acs-redirect: false}}").exits(1);
    assert_mentions(
        &said(&refused, "isolation-needed"),
        "0000:40:01.0 isolates what is bound to vfio: 0000:43:00.0",
    );
}

#[test]
fn what_a_tree_cannot_tell_is_unknown() {
    let host = node::healthy();
    for config in [
        "adapters: {'44:00.0': {eswitch: legacy}}",
        "adapters: {'44:00.0': {devlink: {enable_roce: true}}}",
        "adapters: {'44:00.0': {firmware: {NUM_OF_VFS: 8}}}",
    ] {
        assert_eq!(check(host.root(), config).exits(1).json()["status"], "unknown", "{config}");
    }
}
