//! The simulated adapters of `tests/fixtures/adapter/`, which only the trixie guest has.

mod bonds;
mod containers;
mod dcb;
mod devlink;
mod export;
mod firmware;
mod health;
mod ipoib;
mod lossless;
mod lossless_reports;
mod modules;
mod namespaces;
mod offload;
mod pcie;
mod ports;
mod rails;
mod switchdev;
mod switchdev_undo;
mod tuning;
mod vfs;

use serde_json::Value;

use crate::guest::{Guest, Run, assert_mentions};

/// `mlx5_0` on eth3 and `mlx5_1` on eth4 are the two ports of a RoCE card. `mlx5_2` is InfiniBand.
fn with_adapters() -> Guest {
    let guest = Guest::fresh();
    guest.sh("load-adapter; modprobe rdma_ucm; ulimit -l unlimited");
    guest
}

/// The RoCE card under one of the drivers, with its links up, and with debugfs.
fn with_driver(driver: &str) -> Guest {
    let guest = Guest::fresh();
    guest.sh(&format!(
        "load-adapter driver={driver}; modprobe rdma_ucm; mount -t debugfs none /sys/kernel/debug
         ip link set eth3 up; ip link set eth4 up"
    ));
    guest
}

fn on_eth3(fields: &str) -> String {
    format!("interfaces: {{eth3: {{{fields}}}}}")
}

fn of_first_port(fields: &str) -> String {
    format!("adapters: {{'0000:02:00.0': {{{fields}}}}}")
}

/// For `export` and `snapshot`. UCX may hang on a device whose queues it cannot map, as are the simulated ones.
fn observed(guest: &Guest, script: &str) -> String {
    guest.sh(&format!("unshare -m sh -ec 'mount -t tmpfs none /dev/infiniband; {script}'"))
}

/// Runs a command on a config as a user without root.
fn as_tester(guest: &Guest, command: &str, config: &str) -> Run {
    let file = guest.config(config);
    guest.try_sh(&format!(
        "runuser -u tester -- rdmactl {command} --format json -f {}",
        file.display()
    ))
}

/// What a command prints, on one line.
fn shown(guest: &Guest, command: &str) -> String {
    Vec::from_iter(guest.sh(command).split_whitespace()).join(" ")
}

fn link_drops(guest: &Guest) -> String {
    guest.read("/sys/class/net/eth3/carrier_down_count")
}

const FIRST_PORT: &str = "/sys/bus/pci/devices/0000:02:00.0";
const FIRST_VF: &str = "/sys/bus/pci/devices/0000:02:10.0";
const ALLOW: &[&str] = &["--allow-disruption"];
const INFINIBAND: &str = "/sys/bus/pci/devices/0000:03:00.0";

/// Bonds the RoCE card's ports, and waits for the one device that the driver makes of them.
fn bond(guest: &Guest) {
    guest.sh("ip -batch - <<<'link add bond0 type bond mode active-backup miimon 100
              link set eth3 master bond0
              link set eth4 master bond0
              link set bond0 up
              address add 192.0.2.1/24 dev bond0'");
    guest.wait_until("the bonded device is there", || guest.devices().contains_key("mlx5_bond_0"));
    guest.wait_for_gid("", "192.0.2.1");
}

/// Brings ib0 up, and waits until it has joined its broadcast group.
fn start_ipoib(guest: &Guest) {
    guest.sh("modprobe ib_ipoib; ip link set ib0 up");
    guest.wait_until("ib0 has a link", || guest.interface("ib0")["operstate"] == "UP");
}

fn doctor(guest: &Guest, prefix: &str) -> Run {
    guest.try_sh(&format!("ulimit -l unlimited; {prefix} rdmactl doctor --format json"))
}

/// Each finding as `code resource`.
fn findings(run: &Run) -> Vec<String> {
    let word = |finding: &Value, key: &str| finding[key].as_str().unwrap_or_default().to_owned();
    let all = run.json()["findings"].take();
    all.as_array()
        .unwrap()
        .iter()
        .map(|own| word(own, "code") + " " + &word(own, "resource"))
        .collect()
}

fn status_of(guest: &Guest, prefix: &str, device: &str) -> Value {
    let status = guest.try_sh(&format!("{prefix} rdmactl status --format json")).exits(0).json();
    let mut devices = status["devices"].as_array().unwrap().iter();
    devices
        .find(|own| own["name"] == device)
        .unwrap_or_else(|| panic!("no {device} in {status}"))
        .clone()
}
