//! Probes that pass, with the kernel's counters as the witness.

use serde_json::json;

use super::{AS_TESTER, assert_mentions, counter, linked_devices, make_counters_current};
use super::{probe, probe_under, stopped};
use crate::guest::Guest;

/// Every byte compared by RC send and RC write, at an MTU of 1024.
const COMPARED: u64 = 2 * (1 + 64 + 512 + 1024 + 1025 + 65536);

fn bytes_out(guest: &Guest, interface: &str) -> u64 {
    guest.read(format!("/sys/class/net/{interface}/statistics/tx_bytes")).parse().unwrap()
}

#[test]
fn probes_each_active_port_without_touching_the_link_or_leaving_anything() {
    let guest = linked_devices();
    guest.sh("rdma link add idle type rxe netdev eth0");
    make_counters_current(&guest);
    let resources = guest.sh("rdma resource show");

    let result = probe(&guest, "").exits(0).json();

    let probes = result["probes"].as_array().unwrap();
    let summary: Vec<_> =
        probes.iter().map(|probe| json!([probe["sender"]["device"], probe["status"]])).collect();
    assert_eq!(json!(summary), json!([["idle", "skipped"], ["ra", "passed"], ["rb", "passed"]]));
    assert_eq!(probes[1]["kind"], "loopback");
    assert_eq!(probes[1]["sender"]["gid"]["address"], "192.0.2.1");
    for device in ["ra", "rb"] {
        assert!(counter(&guest, device, "rcvd_pkts") > COMPARED / 1024);
    }
    assert_eq!(counter(&guest, "idle", "sent_pkts"), 0);
    assert!(bytes_out(&guest, "va") < COMPARED / 10);
    assert_eq!(guest.sh("rdma resource show"), resources);
}

#[test]
fn a_peer_probe_moves_every_size_across_the_link() {
    let guest = linked_devices();
    make_counters_current(&guest);

    let result = probe(&guest, "ra --peer rb").exits(0).json();

    let probe = &result["probes"][0];
    assert_eq!((&probe["kind"], &probe["mtu"]), (&json!("peer"), &json!(guest.active_mtu("ra"))));
    assert_eq!(probe["receiver"]["gid"]["address"], "192.0.2.2");
    let mut done = Vec::new();
    for transfer in probe["transfers"].as_array().unwrap() {
        assert!(transfer["latency_microseconds"].as_f64().unwrap() > 0.0);
        assert!(transfer["gigabits_per_second"].as_f64().unwrap() > 0.0);
        done.push(json!([transfer["transport"], transfer["operation"], transfer["sizes"]]));
    }
    let sizes = [1, 64, 512, 1024, 1025, 65536];
    let wanted = json!([
        ["RC", "send", sizes],
        ["RC", "write", sizes],
        ["RC", "read", sizes],
        ["UD", "send", sizes[..4]]
    ]);
    assert_eq!(json!(done), wanted);
    assert!(counter(&guest, "rb", "rdma_recvs") >= 10);
    assert!(bytes_out(&guest, "va") > COMPARED);
    assert!(bytes_out(&guest, "vb") > COMPARED / 2, "what is read comes back over the link");
}

#[test]
fn peers_that_cannot_exchange_ipv4_cross_by_ipv6_and_say_so() {
    let guest = linked_devices();
    guest.sh("sysctl -q net.ipv4.conf.vb.accept_local=0; ip link set va mtu 9000; ip link set vb mtu 9000");
    guest.wait_until("the link-local addresses are settled", || {
        guest.sh("ip -6 -oneline address show scope link -tentative").lines().count() == 2
    });

    let run = guest.rdmactl(&["probe", "ra", "--peer", "rb"]).exits(0);

    assert_mentions(&run.stdout, "ra:1 to rb:1: passed (peer to peer, across the link)");
    assert_mentions(&run.stdout, "MTU 4096");
    assert_mentions(&run.stderr, "accept_local: 1}}`; declare it for vb");
    assert!(bytes_out(&guest, "va") > COMPARED);
}

#[test]
fn needs_no_root_but_access_to_the_device() {
    let guest = linked_devices();
    guest.sh("chmod 600 /dev/infiniband/uverbs*");
    stopped(probe_under(&guest, AS_TESTER, "ra"), "open", "probe-no-access");

    guest.sh("chmod 666 /dev/infiniband/uverbs*");
    probe_under(&guest, AS_TESTER, "ra --peer rb").exits(0);
    assert!(bytes_out(&guest, "va") > COMPARED);
}

#[test]
fn loads_no_module() {
    let guest = Guest::fresh();

    assert_eq!(probe(&guest, "").exits(2).findings("probe-no-device").len(), 1);

    assert!(!guest.module_loaded("ib_core"));
}

#[test]
fn opens_only_the_devices_that_it_is_asked_about() {
    let guest = linked_devices();
    probe_under(&guest, "strace -f -o /tmp/calls -e trace=openat", "ra").exits(0);
    let calls = guest.read("/tmp/calls");
    assert_mentions(&calls, "/dev/infiniband/uverbs0");
    assert!(!calls.contains("/dev/infiniband/uverbs1"), "{calls}");
}

#[test]
fn results_fit_the_schema() {
    let guest = linked_devices();
    guest.sh("rdma link add idle type rxe netdev eth0; rdmactl schema probe >/tmp/schema.json");
    let mut results = ["", "ra --peer rb --cq-period 1ms --window 10ms", "idle", "nothing"]
        .map(|arguments| probe(&guest, arguments).json())
        .to_vec();
    results.push(json!({"format": 1, "host": "", "status": "fine", "probes": [], "findings": []}));
    guest.write("/tmp/results.json", &json!(results).to_string());
    let verdicts = guest.sh("python3 -c \"import json, jsonschema
validator = jsonschema.Draft7Validator(json.load(open('/tmp/schema.json')))
print(*map(validator.is_valid, json.load(open('/tmp/results.json'))))\"");
    assert_eq!(verdicts, "True True True True False");
}
