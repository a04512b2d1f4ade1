//! Health on a real kernel: counters through its management datagrams, its log, and firmware that hangs.

use super::{FIRST_PORT, INFINIBAND, assert_mentions, bond, findings, status_of, with_adapters};
use crate::guest::{Guest, Run};
use crate::soft_roce::said;

const READING: &str = "/tmp/reading.json";

fn inject(guest: &Guest, function: &str, fault: &str, value: u32) {
    guest.write(format!("{function}/simulation/{fault}"), &value.to_string());
}

fn doctor(guest: &Guest, flags: &str) -> Run {
    guest.try_sh(&format!("ulimit -l unlimited; rdmactl doctor --format json {flags}"))
}

fn save(guest: &Guest) -> String {
    guest.rdmactl(&["counters", "--save", READING]).exits(0);
    format!("--since {READING}")
}

#[test]
fn faults_after_a_reading_are_found_and_those_before_it_are_not() {
    let guest = with_adapters();
    guest.sh("ip link set eth3 up; ip address add 192.0.2.1/24 dev eth3");
    guest.wait_for_gid("", "192.0.2.1");
    inject(&guest, INFINIBAND, "symbol_error", 7);
    inject(&guest, INFINIBAND, "miss_heartbeat", 1);
    assert_eq!(findings(&doctor(&guest, "").exits(2)), ["adapter-alarm device/mlx5_2"]);
    let since = save(&guest);
    guest.sh("rdma dev set mlx5_2 name rail2");
    doctor(&guest, &since).exits(0);

    inject(&guest, INFINIBAND, "symbol_error", 70_000);
    inject(&guest, INFINIBAND, "width", 1);
    inject(&guest, FIRST_PORT, "miss_heartbeat", 1);
    inject(&guest, FIRST_PORT, "state", 1);
    inject(&guest, FIRST_PORT, "state", 4);
    assert_eq!(guest.sh("cat /sys/class/infiniband/rail2/ports/1/counters/symbol_error"), "65535");
    let sick = doctor(&guest, &since).exits(2);
    assert_eq!(
        findings(&sick),
        [
            "adapter-alarm device/mlx5_0",
            "rail-degraded device/rail2",
            "link-flapped device/mlx5_0",
            "link-errors device/rail2",
        ]
    );
    assert_mentions(said(&sick, "link-errors"), "symbol_error 65528 or more");
}

#[test]
fn expectations_read_the_real_bus_and_one_that_is_unknown_stops_no_apply() {
    let guest = with_adapters();
    let [speed, width] =
        ["speed", "width"].map(|part| guest.read(format!("{INFINIBAND}/current_link_{part}")));
    let speed = speed.split(' ').next().unwrap();
    let fields =
        format!("pcie: {{speed: {speed}, width: {width}}}, pkeys: 0x8001, width: 4, errors: none");
    let config = |more: &str| {
        format!(
            "{{devices: {{ib: {{match: {{board: 'MT_*', link-layer: infiniband}}, expect: {{{fields}, {more}}}}}}},
              interfaces: {{eth3: {{mtu: 4200}}}}, system: {{expect: {{iommu: off, cmdline: net.ifnames=0}}}}}}"
        )
    };
    // The guest's firmware names no NUMA node.
    assert_eq!(guest.read(format!("{INFINIBAND}/numa_node")).trim(), "-1");
    let applied = guest.apply(&config("numa: 0")).exits(0);
    assert_eq!(
        (findings(&applied), guest.mtu("eth3")),
        (vec!["health-unknown device/mlx5_2".to_owned()], 4200)
    );
    guest.check(&config("numa: 0")).exits(1);
    guest
        .check(&config("driver-version: '6.12', pcie: full").replace(&fields, "width: 4"))
        .exits(0);
    assert_mentions(
        said(&guest.check(&config("gpudirect: true")).exits(2), "gpudirect-unmet"),
        "no GPU",
    );

    let tree = guest.sh("rdmactl topology");
    assert_mentions(&tree, "mlx5_2 0000:03:00.0 400 Gb/s");
    assert_mentions(&tree, "virtual machine");
}

#[test]
fn a_reloaded_driver_leaves_the_reading_in_doubt_and_an_unbound_adapter_is_named() {
    let guest = with_adapters();
    let since = save(&guest);
    guest.write("/sys/bus/pci/drivers/mlx5_core/unbind", "0000:02:00.1");
    assert_eq!(findings(&doctor(&guest, "").exits(2)), ["no-rdma-device adapter/0000:02:00.1"]);
    guest.sh("cd /sys/bus/pci/drivers/mlx5_core; echo 0000:02:00.1 >bind; for file in unbind bind; do echo 0000:03:00.0 >$file; done");
    assert_mentions(
        said(&doctor(&guest, &since).exits(1), "health-unknown"),
        "re-created the device",
    );
}

#[test]
fn a_bond_that_has_lost_a_member_is_found() {
    let guest = with_adapters();
    bond(&guest);
    doctor(&guest, "").exits(0);
    inject(&guest, "/sys/class/net/eth4/device", "state", 1);
    assert_eq!(guest.interface("bond0")["operstate"], "UP");
    assert_eq!(findings(&doctor(&guest, "").exits(2)), ["bond-degraded interface/bond0"]);
}

/// Frees the adapter even if the test fails, as nothing could unload its driver otherwise.
struct Hanging<'a>(&'a Guest);

impl Drop for Hanging<'_> {
    fn drop(&mut self) {
        inject(self.0, FIRST_PORT, "hang", 0);
    }
}

#[test]
fn an_adapter_that_hangs_is_named_and_each_command_ends_and_closes_its_output() {
    let guest = with_adapters();
    guest.sh("ip netns add pod; ip -n pod link add d0 up type dummy; ip link set eth3 up");
    let config =
        guest.config("devices: {all: {match: {board: 'MT_*'}, expect: {count: 3, errors: none}}}");
    let _hanging = Hanging(&guest);
    inject(&guest, FIRST_PORT, "hang", 1);
    guest.sh("cat /sys/class/infiniband/mlx5_0/ports/1/state >/dev/null 2>&1 & sleep 0.5; kill -9 $!; sleep 0.2; kill -0 $!");

    // `cat` ends only once nobody has the pipe open, also as a further descriptor.
    let piped = |command: &str| {
        guest.try_sh(&format!("set -o pipefail; rdmactl {command} --timeout 3s 2>&1 7>&1 | cat"))
    };
    let line = "adapter-timeout: mlx5_0 at 0000:02:00.0 did not answer within 3s";
    for command in
        [&format!("check -f {} --format brief", config.display()), "doctor --format brief"]
    {
        let run = piped(command);
        assert!(run.code != 0 && run.stdout.starts_with(line), "{run}");
    }
    let counters = piped("counters --all").exits(1).stdout;
    assert!(counters.contains("mlx5_2") && counters.contains("adapter-timeout"), "{counters}");
    assert_mentions(piped("status").exits(1).stdout, "adapter-timeout");

    let refused = guest.apply("interfaces: {eth3: {state: down}}").exits(1);
    assert_mentions(said(&refused, "adapter-timeout"), "within 10s");
    assert!(guest.is_up("eth3"));
}

#[test]
fn status_shows_the_tos_and_the_users() {
    let guest = with_adapters();
    guest.apply("devices: {mlx5_0: {roce: {tos: 106}}}").exits(0);
    let holder = guest.hold("mlx5_0");
    let status = status_of(&guest, "", "mlx5_0");
    assert_eq!([&status["ports"][0]["tos"], &status["users"][0]["pid"]], [106, holder.pid()]);
    let other = status_of(&guest, "", "mlx5_2");
    assert_eq!(
        (other["users"].as_array().unwrap().len(), &other["ports"][0]["lid"]),
        (0, &16.into())
    );
}

#[test]
fn live_rates_follow_real_traffic_and_end_with_their_reader() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.sh("modprobe rdma_ucm; rdma link add rxe0 type rxe netdev va; rdma link add rxe1 type rxe netdev vb");
    let since = save(&guest);
    let sent = || {
        guest
            .read("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let rates = guest.spawn("exec rdmactl counters rxe0 --interval 500ms --format json");
    guest.wait_until("it has printed", || !rates.stdout().is_empty());
    guest.rping_across();
    let is_busy = |line: &str| {
        let line: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        line["ports"][0]["per_second"]["tx_packets"].as_f64() > Some(0.0)
    };
    guest.wait_until("it shows packets", || rates.stdout().lines().any(is_busy));

    let total = guest.try_sh(&format!("rdmactl counters va {since} --format json")).exits(0).json();
    assert_eq!(total["ports"][0]["counters"]["sent_pkts"]["rise"], sent());
    assert_mentions(guest.sh("rdmactl counters --interval 100ms | head -1"), "RX GBIT/S");
}
