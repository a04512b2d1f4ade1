//! Plans and checks against captured trees.

use std::fs;

use crate::support::*;

const EXAMPLE: &str = "examples/configs/soft-roce.yaml";
const RXE0: &str = "devices: {rxe0: {type: rxe, netdev: eth0, mtu: 4096}}";

fn shown(root: &str, yaml: &str) -> String {
    transcript(&run_on("plan", root, yaml, &["--format", "text"]))
}

#[test]
fn plans_a_bare_host_in_every_format() {
    for format in ["text", "json", "dot"] {
        let run =
            rdmactl(&["plan", "-f", EXAMPLE, "--root", "testdata/sysfs/bare", "--format", format])
                .exits(0);
        let text = if format == "json" { format!("{:#}", run.json()) } else { run.stdout };
        insta::assert_snapshot!(format!("bare_host_as_{format}"), text);
    }
}

#[test]
fn shows_what_the_kernel_changes_besides() {
    insta::assert_snapshot!(shown(
        &tree("soft-roce"),
        "interfaces: {eth0: {mtu: 1500}, bond0: {mtu: 9000}}\ndevices: {rxe0: {}}"
    ));
}

#[test]
fn plans_the_replacement_of_a_device_whose_name_is_taken() {
    insta::assert_snapshot!(shown(
        &tree("soft-roce"),
        "devices: {rxe0: {type: rxe, netdev: eth2}}"
    ));
    let hardware =
        plan(&tree("roce-storage"), "devices: {mlx5_0: {type: rxe, netdev: ens1f1np1}}").exits(1);
    assert!(hardware.findings("name-taken")[0]["message"].as_str().unwrap().contains("ens1f0np0"));
}

#[test]
fn explains_each_blocker() {
    insta::assert_snapshot!(shown(
        &tree("soft-roce"),
        "interfaces:
  eth0.100: {mtu: 9000}
  eht1: {state: up}
devices:
  rxe1: {type: rxe, netdev: eth0.100}
  rxe2: {type: rxe, netdev: eth0}
  many: {type: rxe, netdev: 'eth[12]'}
"
    ));
}

#[test]
fn a_cloud_kernel_without_rxe_names_its_package_and_interfaces() {
    let host = Scratch::copy_of("gpu-node");
    let release = fs::read_to_string(host.path("proc/sys/kernel/osrelease")).unwrap();
    host.write(
        &format!("lib/modules/{}/modules.dep", release.trim()),
        "kernel/drivers/infiniband/core/ib_core.ko.zst:\n",
    );
    insta::assert_snapshot!(shown(
        host.root(),
        "devices:\n  rxe0: {type: rxe, netdev: ens5}\n  rxe1: {type: rxe, netdev: eth0}"
    ));
}

#[test]
fn notices_a_vendors_stack() {
    let by_module = Scratch::copy_of("bare");
    by_module.write("sys/module/mlx_compat/initstate", "live\n");
    let by_path = Scratch::copy_of("bare");
    let index = fs::read_dir(by_path.path("lib/modules"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("modules.dep");
    fs::write(
        &index,
        fs::read_to_string(&index)
            .unwrap()
            .replace("kernel/drivers/infiniband/core/", "updates/dkms/"),
    )
    .unwrap();
    for (host, sign) in [(by_module, "mlx_compat"), (by_path, "updates/dkms/ib_core")] {
        let finding = &plan(host.root(), RXE0).exits(1).findings("vendor-stack")[0];
        assert!(
            finding["resource"] == "module/rdma_rxe"
                && finding["message"].as_str().unwrap().contains(sign),
            "{finding}"
        );
    }
}

#[test]
fn one_unreadable_attribute_is_unknown_and_hides_nothing_else() {
    let host = Scratch::copy_of("soft-roce");
    fs::remove_file(host.path("sys/class/net/eth2/mtu")).unwrap();
    fs::create_dir(host.path("sys/class/net/eth2/mtu")).unwrap();
    let status = rdmactl(&["status", "--root", host.root(), "--format", "json"]).exits(0).json();
    let eth2 = status["interfaces"]
        .as_array()
        .unwrap()
        .iter()
        .find(|interface| interface["name"] == "eth2")
        .unwrap();
    assert!(eth2["mtu"].is_null() && eth2["state"] == "down" && eth2["driver"] == "igb", "{eth2}");

    check(host.root(), "interfaces: {eth2: {state: down}}").exits(0);
    assert_eq!(
        check(host.root(), "interfaces: {eth2: {mtu: 1500}}").exits(1).json()["status"],
        "unknown"
    );
    plan(host.root(), "interfaces: {eth2: {mtu: 1500}}").exits(1);
    assert_eq!(
        check(host.root(), "interfaces: {eth2: {mtu: 1500, state: up}}").exits(2).actions().len(),
        1
    );
}

#[test]
fn exit_codes_follow_the_design() {
    let (bare, ready) = (tree("bare"), tree("soft-roce"));
    let missing = "interfaces: {none: {mtu: 1500}}";
    let addresses = "interfaces: {eth0: {addresses: 192.0.2.1/24}}";
    for (root, yaml, expected) in [
        (&ready, RXE0, [0, 0, 0]),
        (&bare, RXE0, [0, 2, 2]),
        (&bare, missing, [1, 2, 2]),
        (&ready, addresses, [1, 1, 1]),
        (&bare, "x: 1", [65; 3]),
    ] {
        let runs = [
            plan(root, yaml),
            run_on("plan", root, yaml, &["--detailed-exitcode"]),
            check(root, yaml),
        ];
        assert_eq!(runs.clone().map(|run| run.code), expected, "{yaml}");
        assert!(runs.iter().all(|run| run.json()["format"] == 1 && run.json()["changed"] == false));
    }
    assert_eq!(plan("/no/such/root", RXE0).exits(1).json()["status"], "failed");
    for wrong in [
        &["frobnicate"][..],
        &[],
        &["plan", "--format", "xml"],
        &["plan", "--only", "gadget"],
        &["check", "--wait", "soon"],
    ] {
        rdmactl(wrong).exits(64);
    }
}

#[test]
fn a_mistyped_selection_does_not_pass_for_in_sync() {
    run_on("check", &tree("soft-roce"), RXE0, &["--only", "device/rxe0"]).exits(0);
    run_on("check", &tree("soft-roce"), RXE0, &["--only", "device/rex0"]).exits(1);
}

#[test]
fn a_label_selects_all_that_its_entry_stands_for() {
    let config = "interfaces: {all: {match: {driver: virtio_net}, mtu: 3000}}
devices: {soft: {type: rxe, netdev: eth2, name: 'rxe_{netdev}'}}";
    for (label, last) in [("interface/all", "interface/eth1"), ("device/soft", "device/rxe_eth2")] {
        let actions = run_on("check", &tree("bare"), config, &["--only", label]).exits(2).actions();
        assert_eq!(actions.last().unwrap()["resource"], last);
    }
}

#[test]
fn omitted_fields_never_appear_in_a_plan() {
    check(
        &tree("soft-roce"),
        "interfaces: {eth0: {}, eth2: {}}\ndevices: {rxe0: {type: rxe, netdev: eth0}}",
    )
    .exits(0);
    let actions = plan(&tree("soft-roce"), "interfaces: {eth2: {state: up}}").exits(0).actions();
    assert_eq!(
        actions[0]["changes"],
        serde_json::json!([{"field": "state", "before": "down", "after": "up"}])
    );
}

#[test]
fn the_config_overrides_what_a_device_implies() {
    let yaml = format!(
        "{RXE0}\nmodules: {{rdma_ucm: {{state: absent}}}}\ninterfaces: {{eth0: {{state: down, mtu: 9000}}}}"
    );
    let actions = plan(&tree("bare"), &yaml).exits(0).actions();
    let resources: Vec<_> =
        actions.iter().map(|action| action["resource"].as_str().unwrap()).collect();
    assert_eq!(resources, ["module/ib_uverbs", "module/rdma_rxe", "interface/eth0", "device/rxe0"]);
    assert_eq!(
        actions[2]["changes"],
        serde_json::json!([{"field": "mtu", "before": 1500, "after": 9000}])
    );
}
