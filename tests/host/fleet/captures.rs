//! The sysfs trees of real hosts, from the folder that `RDMACTL_CAPTURES` names.

use std::path::Path;

use serde_json::json;

use super::*;

/// Gives the tree's status, having proved that its export round-trips and that it is healthy.
fn examine(name: &str) -> Option<Value> {
    let Some(folder) = std::env::var_os("RDMACTL_CAPTURES") else {
        // The test harness does not capture what is written this way.
        let note = format!("SKIPPED: the sysfs tree {name}, which needs RDMACTL_CAPTURES\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        return None;
    };
    let host = Scratch::empty();
    let mut tar = assert_cmd::Command::new("tar");
    let archive = Path::new(&folder).join(format!("{name}.tar.gz"));
    tar.args(["-C", host.root(), "-xzf"]).arg(archive).assert().success();

    let mut status =
        rdmactl(&["status", "--format", "json", "--root", host.root()]).exits(0).json();
    let yaml = round_trip(host.root());
    assert_eq!(yaml.matches("firmware:").count(), status["devices"].as_array().unwrap().len());
    let mut left_out = yaml.lines().filter(|line| line.contains("Left out"));
    assert!(
        left_out.all(|line| line.contains(".expect.rate") || line.contains(".ipoib-mode")),
        "{yaml}"
    );
    rdmactl(&["doctor", "--root", host.root()]).exits(0);
    rdmactl(&["topology", "--root", host.root()]).exits(0);
    let reading = host.path("reading.json").to_str().unwrap().to_owned();
    rdmactl(&["counters", "--root", host.root(), "--save", &reading]).exits(0);
    let since = ["doctor", "--root", host.root(), "--since", &reading, "--format", "json"];
    // Old errors are no problem, though a full counter cannot vouch for the time since.
    let doubts = findings(&rdmactl(&since).json());
    assert!(doubts.iter().all(|own| own.ends_with("stuck at its maximum")), "{doubts:#?}");

    let fields = "errors: none, pcie: full, pkeys: 0xffff, numa: '>=0', gpudirect: true";
    let config =
        format!("devices: {{all: {{match: {{function: physical}}, expect: {{{fields}}}}}}}");
    status["health"] = json!(findings(&check(host.root(), &config).json()));
    Some(status)
}

fn health<'a>(status: &'a Value, device: &str) -> Vec<&'a str> {
    let all = status["health"].as_array().unwrap().iter().map(|own| own.as_str().unwrap());
    all.filter(|line| line.contains(device)).collect()
}

/// Each port as `device port state rate firmware`.
fn ports(status: &Value) -> Vec<String> {
    let devices = status["devices"].as_array().unwrap().iter();
    let ports = devices.flat_map(|device| {
        device["ports"].as_array().unwrap().iter().map(move |port| {
            let fields = [
                &device["name"],
                &port["port"],
                &port["state"],
                &port["rate"],
                &device["firmware"],
            ];
            fields.map(|field| field.to_string().replace('"', "")).join(" ")
        })
    });
    ports.collect()
}

#[test]
fn reads_a_gpu_node_without_newlines_guids_gids_or_interfaces() {
    let Some(status) = examine("gpud-h100") else { return };
    let rails =
        [0, 1, 4, 5, 6, 7, 8, 9].map(|rail| format!("mlx5_{rail} 1 active 400.0 28.41.1000"));
    assert_eq!(ports(&status)[..8], rails);
    assert_eq!(ports(&status)[8..], ["mlx5_bond_0 1 active 200.0 32.38.3056"]);
    let layers = [0, 8].map(|index| &status["devices"][index]["ports"][0]["link_layer"]);
    assert_eq!(layers, ["infiniband", "ethernet"]);
    let found = health(&status, "mlx5_1 ");
    assert_mentions(found[0], "excessive_buffer_overrun_errors 15 or more, port_rcv_errors 14");
    assert!(
        found.len() == 5 && found[1..].iter().all(|own| own.starts_with("unknown")),
        "{found:#?}"
    );
}

#[test]
fn passes_over_dangling_links_and_unused_gids() {
    let Some(status) = examine("hwloc-mlx4-scif") else { return };
    assert_eq!(ports(&status), ["mlx4_0 1 active 56.0 2.11.500"]);
    let found = health(&status, "mlx4_0");
    assert!(found.len() == 2 && found.iter().all(|own| own.starts_with("unknown")), "{found:#?}");
    let device = &status["devices"][0];
    assert_eq!([&device["pci"], &device["driver"]], ["0000:82:00.0", "mlx4_core"]);
    assert_eq!(device["ports"][0]["gids"].as_array().unwrap().len(), 1);
    let mut interfaces = status["interfaces"].as_array().unwrap().iter();
    assert_eq!(
        interfaces.find(|interface| interface["name"] == "ib0").unwrap()["mtu"],
        json!(2044)
    );
}

#[test]
fn reads_two_ports_and_takes_no_file_for_an_interface() {
    let Some(status) = examine("node-exporter") else { return };
    assert_eq!(
        ports(&status),
        [
            "i40iw0 1 active 10.0 0.2",
            "mlx4_0 1 active 40.0 2.31.5050",
            "mlx4_0 2 active 40.0 2.31.5050",
        ]
    );
    assert!(!status["interfaces"].to_string().contains("bonding_masters"));
    assert_mentions(
        &health(&status, "i40iw0").join("\n"),
        "keeps no counter that is known to mean a fault",
    );
    assert_mentions(health(&status, "mlx4_0 port 1")[0], "port_xmit_discards 5");
}
