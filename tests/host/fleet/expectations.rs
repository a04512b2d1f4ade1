//! `expect`, and the examples that rest on it.

use std::fs;

use super::*;

fn compute(expect: &str) -> String {
    format!("devices: {{compute: {{match: {{link-layer: infiniband}}, expect: {{{expect}}}}}}}")
}

/// roce-storage, with a second port on mlx5_0 that has no cable.
fn with_idle_port() -> Scratch {
    let files = [("state", "1: DOWN"), ("rate", "40 Gb/sec (4X QDR)"), ("link_layer", "Ethernet")];
    let scratch = Scratch::copy_of("roce-storage");
    for (file, text) in files {
        scratch.write(&format!("sys/class/infiniband/mlx5_0/ports/2/{file}"), text);
    }
    scratch
}

#[test]
fn a_failure_names_the_device_the_port_and_both_values() {
    let config = compute(
        "count: 8, active-ports: 8, state: active, rate: '>=400', firmware: '>=28.39', link-layer: infiniband, gid: infiniband",
    );
    check(&tree("gpu-node"), &config).exits(0);

    let host = edited(
        "gpu-node",
        &[
            (&format!("{}/state", port("mlx5_1")), "1: DOWN"),
            (&format!("{}/phys_state", port("mlx5_1")), "2: Polling"),
            (&format!("{}/rate", port("mlx5_2")), "200 Gb/sec (2X NDR)"),
            ("sys/class/infiniband/mlx5_3/fw_ver", "28.4.1000"),
        ],
    );
    fs::remove_file(host.path("sys/class/infiniband/mlx5_7")).unwrap();
    let run = check(host.root(), &config).exits(2);
    assert_eq!(
        findings(&run.json()),
        [
            "unmet count-unmet: compute matches 7 devices (mlx5_0, mlx5_1, mlx5_2, mlx5_3, mlx5_4, mlx5_5, mlx5_6); wanted 8",
            "unmet active-ports-unmet: compute has 6 active ports (mlx5_1 port 1 is down); wanted 8",
            "unmet state-unmet: mlx5_1 port 1 is down (Polling); wanted active",
            "unmet rate-unmet: mlx5_2 port 1 runs at 200 Gb/s; wanted >=400",
            "unmet firmware-unmet: mlx5_3 has firmware 28.4.1000; wanted >=28.39",
        ]
    );
    assert_eq!(run.findings("rate-unmet")[0]["resource"], "device/mlx5_2");
    plan(host.root(), &config).exits(0);
}

#[test]
fn the_rate_that_a_dead_port_reports_does_not_count() {
    let host = edited("gpu-node", &[(&format!("{}/state", port("mlx5_1")), "1: DOWN")]);
    assert_eq!(
        findings(&check(host.root(), &compute("rate: 400")).exits(2).json()),
        ["unmet rate-unmet: mlx5_1 port 1 is down, and so has no rate; wanted 400"]
    );
}

#[test]
fn a_port_overrides_its_device_and_a_spare_one_needs_no_link() {
    let host = with_idle_port();
    let verdict = |entry: &str| {
        findings(&check(host.root(), &format!("devices: {{mlx5_0: {{{entry}}}}}")).json())
    };
    assert_eq!(
        verdict("expect: {state: active}"),
        ["unmet state-unmet: mlx5_0 port 2 is down; wanted active"]
    );
    let linked = "rate: 100, mtu: 4096, gid: roce-v2-ipv4";
    let spare =
        format!("expect: {{state: active, {linked}}}, ports: {{2: {{expect: {{state: down}}}}}}");
    assert_eq!(verdict(&spare), [""; 0]);
    assert_eq!(verdict(&format!("expect: {{active-ports: 1, {linked}}}")), [""; 0]);
    assert_eq!(
        verdict("ports: {3: {expect: {state: down}}}"),
        ["unmet port-missing: mlx5_0 has no port 3"]
    );
    assert_eq!(
        verdict("ports: {1: {expect: {link-layer: infiniband, mtu: 1024}}}"),
        [
            "unmet link-layer-unmet: mlx5_0 port 1 runs ethernet; wanted infiniband",
            "unmet mtu-unmet: mlx5_0 port 1 has an RDMA MTU of 4096; wanted 1024",
        ]
    );
}

#[test]
fn finds_a_gid_by_its_kind_wherever_it_has_moved() {
    let host = Scratch::copy_of("roce-storage");
    let expects = |kind: &str| {
        check(host.root(), &format!("devices: {{mlx5_0: {{expect: {{gid: {kind}}}}}}}")).code
    };
    let slot =
        |folder: &str, index: u32| host.path(&format!("{}/{folder}/{index}", port("mlx5_0")));
    for folder in ["gids", "gid_attrs/types", "gid_attrs/ndevs"] {
        fs::rename(slot(folder, 3), slot(folder, 9)).unwrap();
    }
    assert_eq!(expects("[roce-v2-ipv4, roce-v1-ipv4, roce-v2, roce-v1, roce-v2-link-local]"), 0);
    assert_eq!(["roce-v2-ipv6", "roce-v1-ipv6", "infiniband"].map(expects), [2; 3]);
    let status = rdmactl(&["status", "--format", "json", "--root", host.root()]).json();
    assert_eq!(
        status["devices"][0]["ports"][0]["usable_gid"],
        serde_json::json!({"index": 9, "type": "RoCE v2", "address": "192.0.2.20", "netdev": "ens1f0np0"})
    );

    fs::remove_file(slot("gid_attrs/types", 9)).unwrap();
    assert_eq!(expects("roce-v2-ipv4"), 1);
    fs::remove_file(slot("gids", 9)).unwrap();
    assert_eq!(["roce-v2-ipv4", "roce-v2"].map(expects), [2; 2]);
}

#[test]
fn what_cannot_be_read_is_unknown_unless_the_answer_is_sure() {
    let host = edited(
        "gpu-node",
        &[
            (&format!("{}/state", port("mlx5_1")), "N/A"),
            ("sys/class/infiniband/mlx5_3/fw_ver", ""),
        ],
    );
    let code = |expect| check(host.root(), &compute(expect)).code;
    let unknown = [
        "state: active",
        "firmware: 28",
        "active-ports: 8",
        "mtu: 4096",
        "cq-moderation: {count: 1}",
    ];
    assert_eq!(unknown.map(code), [1; 5]);
    assert_eq!(["active-ports: '>=7'", "active-ports: 9"].map(code), [0, 2]);
}

#[test]
fn only_what_an_action_may_change_is_deferred() {
    let severities = |name: &str, config: &str| -> Vec<String> {
        let all = findings(&plan(&tree(name), config).exits(0).json());
        all.iter().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    };
    let raised = "devices: {mlx5_8: {mtu: 4096, expect: {mtu: 4096, rate: 400}}}";
    assert_eq!(severities("gpu-node", raised), ["unmet", "deferred"]);
    let elsewhere = "{interfaces: {ib0: {mtu: 2044}}, devices: {mlx5_8: {expect: {mtu: 4096}}}}";
    assert_eq!(severities("gpu-node", elsewhere), ["unmet"]);
    let created = "devices: {rxe0: {type: rxe, netdev: eth0, expect: {count: 2, state: active}}}";
    assert_eq!(severities("bare", created), ["unmet", "deferred"]);
}

#[test]
fn matching_nothing_is_a_blocker_whatever_the_count() {
    let run = plan(&tree("bare"), &compute("count: 8")).exits(1);
    assert_eq!(run.findings("no-match").len(), 1);
    let none = "devices: {old: {match: {driver: 'mlx*'}, optional: true, expect: {count: 0}}}";
    assert_eq!(["bare", "gpu-node"].map(|name| check(&tree(name), none).code), [0, 2]);
}

#[test]
fn compares_the_moderation_limits_that_a_snapshot_holds() {
    let mut host = snapshot(&tree("roce-storage"));
    host["topology"]["devices"]["mlx5_0"]["cq_moderation"] =
        serde_json::json!({"is": {"count": 64, "period_microseconds": 4095}});
    let scratch = Scratch::empty();
    let file = scratch.write("host.json", host.to_string());
    let code = |wanted: &str| {
        let config = format!("devices: {{mlx5_0: {{expect: {{cq-moderation: {{{wanted}}}}}}}}}");
        rdmactl_with_input(&["check", "-f", "-", "--from", &file], config).code
    };
    assert_eq!(["period: 4095us, count: 64", "period: 5ms", "count: 65"].map(code), [0, 2, 2]);
    assert_mentions(&rdmactl(&["status", "--from", &file]).stdout, "up to 4095us, count 64");
}

#[test]
fn refuses_what_no_host_could_meet() {
    for (entry, words) in [
        ("expect: {count: 0}", "optional: true"),
        ("expect: {rate: fast}", "Gb/s"),
        ("expect: {firmware: latest}", "firmware version"),
        ("expect: {gid: 3}", "roce-v2-ipv4"),
        ("expect: {cq-moderation: {period: 1s}}", "65535us"),
        ("mtu: 4096, expect: {mtu: 1024}", "both 1024 and at least 4096"),
        ("ports: {1: {expect: {count: 1}}}", "count"),
    ] {
        assert_mentions(&validate(format!("devices: {{a: {{{entry}}}}}")).exits(65).stderr, words);
    }
}

#[test]
fn each_hardware_example_suits_its_own_host_and_no_other() {
    for (name, other) in [("gpu-node", "roce-storage"), ("roce-storage", "gpu-node")] {
        let config = fs::read_to_string(repository().join(format!("examples/configs/{name}.yaml")));
        let config = config.unwrap();
        let mut own = findings(&plan(&tree(name), &config).exits(0).json());
        own.retain(|line| !line.starts_with("deferred") && !line.starts_with("pending"));
        assert_eq!(own, [""; 0], "{name}");
        let foreign = plan(&tree(other), &config);
        // A module that is yet to be loaded may bring the missing devices.
        assert!(["no-match", "deferred"].iter().any(|code| !foreign.findings(code).is_empty()));
    }
}

#[test]
fn the_storage_example_tunes_only_the_hosts_that_it_names() {
    let host = edited("roce-storage", &[("proc/sys/kernel/hostname", "lossless-1")]);
    for (device, netdev) in [("mlx5_0", "ens1f0np0"), ("mlx5_1", "ens1f1np1")] {
        let folder = format!("sys/kernel/config/rdma_cm/{device}/ports/1");
        host.write(&format!("{folder}/default_roce_mode"), "RoCE v2\n");
        host.write(&format!("{folder}/default_roce_tos"), "0\n");
        for leaf in ["arp_ignore", "arp_announce", "rp_filter"] {
            host.write(&format!("proc/sys/net/ipv4/conf/{netdev}/{leaf}"), "0\n");
        }
    }
    let [plain, tuned] = [&tree("roce-storage"), host.root()].map(|root| {
        let config = "examples/configs/roce-storage.yaml";
        rdmactl(&["plan", "-f", config, "--root", root, "--format", "json"])
            .exits(0)
            .actions()
            .len()
    });
    assert_eq!(tuned - plain, 2 * (3 + 1));
}
