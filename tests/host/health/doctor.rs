//! What `doctor` finds with no config, and what it must pass over.

use super::*;

#[test]
fn a_rail_that_never_had_a_link_is_down_and_a_spare_port_is_not() {
    let node = healthy();
    for number in 0..4 {
        let second = rail(number).adapter.replace("4:00.0", "4:00.1");
        function(&node, &second, Some("mlx5_core"), &[]);
        infiniband(&node, &second, &format!("spare{number}"));
        node.put(&port(&format!("spare{number}")), &[POLLING, NEVER_LINKED].concat());
    }
    assert_healthy(&node, &[]);

    node.put(&port("mlx5_2"), &[POLLING, NEVER_LINKED].concat());
    assert_problems(&node, &[], &["port-down device/mlx5_2: mlx5_2 port 1 is down"]);
}

#[test]
fn a_rail_is_compared_with_its_like_and_not_with_storage_ports() {
    let node = healthy();
    let storage = "sys/devices/pci0000:00/0000:00:07.0/0000:09:00.0";
    function(&node, storage, Some("mlx5_core"), &[]);
    infiniband(&node, storage, "storage0");
    node.put(&port("storage0"), &["rate=200 Gb/sec (2X NDR)"]);
    assert_healthy(&node, &[]);

    for (rate, runs) in [
        ("200 Gb/sec (4X HDR)", "200 Gb/s on 4 lanes"),
        ("100 Gb/sec (1X NDR)", "100 Gb/s on 1 lane"),
    ] {
        node.put(&port("mlx5_1"), &[&format!("rate={rate}")]);
        let line = format!(
            "rail-degraded device/mlx5_1: mlx5_1 port 1 runs at {runs}, and 3 similar ports at 400"
        );
        assert_problems(&node, &[], &[&line]);
    }
    node.put(&port("mlx5_1"), &["rate=400 Gb/sec (4X NDR)"]);
    node.put(&port("storage0"), &["rate=100 Gb/sec (1X NDR)"]);
    assert_problems(&node, &[], &["rail-degraded device/storage0"]);
}

#[test]
fn a_cards_management_port_may_be_slower_than_its_other() {
    let node = Tree::of("roce-storage");
    node.put(&port("mlx5_0"), &["rate=200 Gb/sec (4X HDR)"]);
    node.put(&port("mlx5_1"), &["rate=25 Gb/sec (1X EDR)"]);
    assert_healthy(&node, &[]);
    node.put(&port("mlx5_1"), &["rate=100 Gb/sec (2X HDR)"]);
    assert_problems(&node, &[], &["rail-degraded device/mlx5_1"]);
}

#[test]
fn each_pcie_link_up_to_the_root_must_have_what_both_ends_support() {
    let node = healthy();
    // An idle GPU, and a root port with more lanes than its switch.
    node.put(&rail(0).gpu, &["current_link_speed=2.5 GT/s PCIe"]);
    node.put(&rail(0).root_port, &["max_link_width=32"]);
    assert_healthy(&node, &[]);

    node.put(&rail(1).adapter, &["current_link_width=8"]);
    node.put(&rail(2).switch, &[&format!("current_{GEN3}")]);
    assert_problems(
        &node,
        &[],
        &[
            "pcie-degraded device/mlx5_1: mlx5_1: its PCIe link runs at 32 GT/s x8, and both ends support 32 GT/s x16",
            "pcie-degraded device/mlx5_2: mlx5_2: the PCIe link of the switch 0000:61:00.0 above it runs at 8 GT/s x16",
        ],
    );
    node.put("proc", IN_A_VM);
    assert_healthy(&node, &[]);
}

#[test]
fn a_slot_is_too_slow_only_where_the_card_could_do_better_and_has_no_second_slot() {
    let (node, Rail { slot, adapter, .. }) = (healthy(), rail(1));
    node.put(&adapter, &[&format!("current_{GEN3}"), &format!("max_{GEN3}")]);
    assert_healthy(&node, &[]);

    node.put(&adapter, &["max_link_speed=32.0 GT/s PCIe"]);
    node.put(&slot, &[&format!("max_{GEN3}")]);
    let line =
        "pcie-too-slow device/mlx5_1: mlx5_1 has a port of 400 Gb/s, and its PCIe path carries 126";
    assert_problems(&node, &[], &[line]);

    for name in ["mlx5_0", "mlx5_1"] {
        node.put(&format!("sys/class/infiniband/{name}"), &["sys_image_guid=0c42:a103:0000:0001"]);
    }
    assert_healthy(&node, &[]);
}

#[test]
fn aer_errors_count_from_the_boot_or_from_the_reading() {
    let node = healthy();
    aer(&node, &rail(0).adapter, [3, 0, 0]);
    assert_healthy(&node, &[]);

    aer(&node, &rail(0).adapter, [3, 1, 0]);
    aer(&node, &rail(1).root_port, [500, 0, 0]);
    assert_problems(
        &node,
        &[],
        &[
            "pcie-errors device/mlx5_0: mlx5_0 has PCIe errors since the boot: 1 nonfatal, 3 correctable",
            "pcie-errors device/mlx5_1: the bridge 0000:50:01.0 above mlx5_1 has PCIe errors",
        ],
    );
    let since = ["--since", &save(&node)];
    assert_healthy(&node, &since);
    aer(&node, &rail(0).adapter, [3, 1, 2]);
    assert_problems(
        &node,
        &since,
        &["pcie-errors device/mlx5_0: mlx5_0 has PCIe errors since the saved reading: 2 fatal"],
    );
}

#[test]
fn an_adapter_must_have_a_device_unless_a_vm_or_a_container_has_it() {
    let node = healthy();
    let folder = |slot: u8| format!("sys/devices/pci0000:00/0000:00:0{slot}.0");
    function(&node, &folder(5), Some("vfio-pci"), &[]);
    function(&node, &folder(6), Some("mlx5_core"), &["infiniband/.hidden="]);
    function(&node, &folder(4), None, &["class=0x020000", "device=0x1015"]);
    function(&node, &folder(7), Some("igb"), &["class=0x020000", "vendor=0x8086"]);
    assert_healthy(&node, &[]);

    function(&node, &folder(8), None, &[]);
    function(&node, &folder(9), Some("mlx5_core"), &["class=0x020000"]);
    assert_problems(
        &node,
        &[],
        &[
            "no-rdma-device adapter/0000:00:08.0: the adapter at 0000:00:08.0 has no RDMA device: no driver",
            "no-rdma-device adapter/0000:00:09.0",
        ],
    );
    assert_healthy(&node, &["--exclude", "adapter"]);
}

#[test]
fn an_adapter_that_has_fallen_off_the_bus_reads_as_ones_or_is_missing_since_the_reading() {
    let node = healthy();
    let since = ["--since", &save(&node)];
    config(&node, &rail(0).adapter, &[0xff; 64]);
    node.put(&rail(0).adapter, &["current_link_speed=Unknown", "current_link_width=63"]);
    assert_problems(
        &node,
        &[],
        &["adapter-gone device/mlx5_0: mlx5_0 has fallen off the PCIe bus"],
    );

    node.remove_device("mlx5_3");
    node.remove("sys/bus/pci/devices/0000:74:00.0");
    node.remove(&rail(3).adapter);
    assert_problems(
        &node,
        &since,
        &["adapter-gone device/mlx5_0", "adapter-gone device/mlx5_3: mlx5_3 has left"],
    );
}

#[test]
fn a_bond_must_have_all_its_members() {
    let node = Tree::of("roce-storage");
    node.remove_device("mlx5_1");
    node.rename_device("mlx5_0", "mlx5_bond_0");
    node.stack("bond", "bond0", &["ens1f0np0", "ens1f1np1"], 9000);
    node.gids("mlx5_bond_0", "bond0", &[("bond0", "192.0.2.1")]);
    node.put(&net("ens1f1np1"), &["carrier_down_count=1"]);
    node.put(&net("ens1f0np0"), &["carrier_down_count=1"]);
    let since = ["--since", &save(&node)];
    assert_healthy(&node, &since);

    node.put(&net("ens1f1np1"), &[NO_CARRIER, &["carrier_down_count=2"]].concat());
    assert_problems(
        &node,
        &since,
        &[
            "bond-degraded interface/bond0: bond0 has lost a member: ens1f1np1 has no link",
            "link-flapped device/mlx5_bond_0",
        ],
    );
}

#[test]
fn only_faults_since_the_reading_count_and_without_one_only_a_full_counter() {
    let node = healthy();
    count(&node, "mlx5_0", &["symbol_error=900", "link_downed=12"]);
    assert_healthy(&node, &[]);
    let since = ["--since", &save(&node)];
    let hardware = format!("{}/hw_counters", port("mlx5_0"));
    node.put(&hardware, &["np_cnp_sent=9000", "out_of_buffer=5"]);
    count(&node, "mlx5_0", &["port_rcv_data=5000"]);
    assert_healthy(&node, &since);

    count(&node, "mlx5_0", &["symbol_error=901", "link_downed=14"]);
    node.put(&hardware, &["out_of_sequence=3"]);
    assert_problems(
        &node,
        &since,
        &[
            "link-errors device/mlx5_0: mlx5_0 port 1 has errors since the saved reading: symbol_error 1",
            "packet-loss device/mlx5_0: mlx5_0 port 1 has lost packets since the saved reading: out_of_sequence 3",
            "link-flapped device/mlx5_0: mlx5_0 port 1 has lost its link since the saved reading: link_downed 2",
        ],
    );
    count(&node, "mlx5_0", &["symbol_error=65535"]);
    assert_problems(
        &node,
        &[],
        &["link-errors device/mlx5_0: mlx5_0 port 1 has more errors than it can count"],
    );
}

#[test]
fn a_counter_that_is_stuck_or_was_reset_is_neither_healthy_nor_a_problem() {
    let node = healthy();
    count(&node, "mlx5_0", &["symbol_error=65535"]);
    let since = ["--since", &save(&node)];
    for (value, why) in [(65535, "stuck at its maximum"), (0, "was reset")] {
        count(&node, "mlx5_0", &[&format!("symbol_error={value}")]);
        let run = doctor(&node, &since).exits(1);
        assert_eq!(run.json()["status"], "unknown");
        assert_mentions(&lines(&run)[0], why);
    }
    count(&node, "mlx5_0", &["symbol_error=4"]);
    assert_mentions(&lines(&doctor(&node, &since).exits(2))[0], "symbol_error 4 or more");
}

#[test]
fn a_virtual_function_needs_a_guid_on_infiniband_or_once_it_has_an_address() {
    let node = healthy();
    let virtual_function = |number: u8| {
        let folder = rail(0).adapter.replace("4:00.0", &format!("4:00.{number}"));
        function(
            &node,
            &folder,
            Some("mlx5_core"),
            &["current_link_speed=Unknown", "current_link_width=0"],
        );
        node.link(&folder, "physfn", &rail(0).adapter);
        folder
    };
    let zero = ["node_guid=0000:0000:0000:0000"];
    infiniband(&node, &virtual_function(1), "vf1");
    node.roce(&virtual_function(2), "vf2", "eth7", None);
    node.put("sys/class/infiniband/vf2", &zero);
    assert_healthy(&node, &[]);

    node.put("sys/class/infiniband/vf1", &zero);
    node.gids("vf2", "eth7", &[("eth7", "192.0.2.7")]);
    assert_problems(&node, &[], &["zero-guid device/vf1", "zero-guid device/vf2"]);
}

#[test]
fn gpus_need_a_peer_memory_module_or_dma_buf() {
    let node = healthy();
    let lacking = ["no-gpudirect system/gpudirect: no adapter can reach the memory of 4 GPUs"];
    node.put("proc/sys/kernel", &["osrelease=5.10.0-30-amd64"]);
    assert_problems(&node, &[], &lacking);
    node.put("proc/sys/kernel", &["osrelease=5.12.0"]);
    assert_healthy(&node, &[]);
    node.put("proc/driver/nvidia", &["version=NVRM version: NVIDIA UNIX x86_64 Kernel Module"]);
    assert_problems(&node, &[], &lacking);
    assert_mentions(
        doctor(&node, &[]).json()["findings"][0]["config"].as_str().unwrap(),
        "nvidia_peermem",
    );

    (0..4).for_each(|number| node.put(&rail(number).gpu, &["class=0x030000"]));
    assert_healthy(&node, &[]);
    node.put(&rail(0).gpu, &["class=0x030200"]);
    node.load("nvidia_peermem", &[]);
    assert_healthy(&node, &[]);
}

#[test]
fn acs_must_not_redirect_between_an_adapter_and_its_gpu() {
    let node = healthy();
    // Above the switch; source validation alone; with direct translation; and unreadable without root.
    acs(&node, &rail(0).root_port, 0x1d);
    acs(&node, &rail(1).slot, 0x01);
    acs(&node, &rail(2).slot, 0x5d);
    config(&node, &rail(3).slot, &[0; 64]);
    assert_healthy(&node, &[]);

    acs(&node, &rail(0).gpu_port, 0x1d);
    acs(&node, &rail(0).slot, 0x1d);
    assert_problems(
        &node,
        &[],
        &["acs-redirect device/mlx5_0: ACS on 0000:42:00.0, 0000:42:01.0 sends"],
    );
    node.put("proc", IN_A_VM);
    assert_healthy(&node, &[]);
}

#[test]
fn nccl_and_ucx_must_name_devices_that_are_there_and_up() {
    let node = healthy();
    node.interface(VIRTUAL, "eth8", &[]);
    node.interface(VIRTUAL, "eth9", NO_CARRIER);
    let write = |nccl: &str, ucx: &str| {
        node.put("etc", &[&format!("nccl.conf={nccl}"), &format!("ucx/ucx.conf={ucx}")])
    };
    for (nccl, ucx) in [
        ("NCCL_IB_HCA=mlx5\nNCCL_IB_HCA=lost\nNCCL_SOCKET_IFNAME=eth9,eth8", "UCX_NET_DEVICES=all"),
        ("NCCL_IB_HCA==mlx5_0:1,mlx5_3", "UCX_NET_DEVICES=lost\nUCX_NET_DEVICES=mlx5_0:1,eth8"),
        ("#NCCL_IB_HCA=lost\nNCCL_IB_HCA=^=mlx5_9", "[Other]\nCPU model=x\nUCX_NET_DEVICES=lost"),
    ] {
        write(nccl, ucx);
        assert_healthy(&node, &[]);
    }
    write(
        "NCCL_IB_HCA==mlx5,mlx5_0:2\nNCCL_SOCKET_IFNAME=eth9",
        "UCX_NET_DEVICES = mlx5_0:1,mlx5_7:1",
    );
    assert_problems(
        &node,
        &[],
        &[
            "named-device-unusable -: NCCL_IB_HCA in /etc/nccl.conf:1 names \"mlx5\", which is missing, \"mlx5_0:2\"",
            "named-device-unusable -: NCCL_SOCKET_IFNAME in /etc/nccl.conf:2 names \"eth9\", which is down",
            "named-device-unusable -: UCX_NET_DEVICES in /etc/ucx/ucx.conf:1 names \"mlx5_7:1\", which is missing",
        ],
    );
}

#[test]
fn a_drivers_alarm_holds_until_it_ends_and_after_a_reading_counts_even_so() {
    for (alarm, what, ending) in [
        (
            "wait_func:1008:(pid 73): 2RST_QP(0x50a) timeout. Will cause a leak of a command resource",
            "a firmware command",
            "firmware version: 28.41.1000",
        ),
        (
            "poll_health:717:(pid 0): device's health compromised - reached miss count",
            "its firmware",
            "mlx5_health_try_recover:361:(pid 9): health recovery succeeded",
        ),
        (
            "mlx5_pcie_event:299:(pid 9): Detected insufficient power on the PCIe slot (27W).",
            "its slot",
            "mlx5_pcie_event:304:(pid 9): PCIe slot advertised sufficient power (75W).",
        ),
        (
            "port_module:250:(pid 0): Port module event[error]: module 0, Cable error, High Temperature",
            "it or its module",
            "Port module event: module 0, Cable plugged",
        ),
    ] {
        let node = healthy();
        log(&node, "Port module event: module 0, Cable unplugged");
        let before = ["--since", &save(&node)];
        assert_healthy(&node, &before);
        let code = if what == "its slot" { "slot-power" } else { "adapter-alarm" };
        let line = format!("{code} device/mlx5_1: mlx5_1: {what}");
        log(&node, alarm);
        assert_problems(&node, &[], &[&line]);
        log(&node, ending);
        assert_healthy(&node, &[]);
        assert_problems(&node, &before, &[&line]);
        log(&node, alarm);
        assert_healthy(&node, &["--since", &save(&node)]);
    }
}

#[test]
fn the_brief_verdict_is_one_short_line_with_the_worst_first() {
    let node = healthy();
    let brief = |flags: &[&str]| on(&node, "doctor", &[&["--format", "brief"], flags].concat());
    assert_eq!(brief(&[]).exits(0).stdout, "healthy\n");

    node.put("etc", &[&format!("nccl.conf=NCCL_IB_HCA={}", "é\x1b,".repeat(99))]);
    node.put(&port("mlx5_2"), POLLING);
    let line = "port-down: mlx5_2 port 1 is down: it has no link (Polling) (+1 more)\n";
    assert_eq!(brief(&[]).exits(2).stdout, line);
    let long = brief(&["--exclude", "device/mlx5_2"]).exits(2).stdout;
    assert!(
        (198..=201).contains(&long.len()) && long.ends_with("...\n") && !long.contains('\x1b'),
        "{long}"
    );
    brief(&["--exclude", "port-down", "--exclude", "named_device_unusable"]).exits(0);
    assert_mentions(&brief(&["--exclude", "prot-down"]).exits(64).stderr, "not a finding code");
}

#[test]
fn most_rails_down_or_slow_is_a_fault_but_half_of_them_cabled_is_none() {
    let node = healthy();
    let unplug = |name: &str| node.put(&port(name), &[POLLING, NEVER_LINKED].concat());
    unplug("mlx5_1");
    unplug("mlx5_3");
    assert_healthy(&node, &[]);
    unplug("mlx5_2");
    assert_problems(
        &node,
        &[],
        &["port-down device/mlx5_1", "port-down device/mlx5_2", "port-down device/mlx5_3"],
    );

    let node = healthy();
    (1..4).for_each(|number| {
        node.put(&port(&format!("mlx5_{number}")), &["rate=200 Gb/sec (2X NDR)"])
    });
    assert_problems(&node, &[], &["rail-degraded"; 3]);
}

#[test]
fn a_switchs_uplink_may_be_slower_than_the_rail_of_its_gpu() {
    let (node, Rail { root_port, switch, gpu, .. }) = (healthy(), rail(1));
    node.put(&root_port, &[&format!("max_{GEN3}")]);
    node.put(&switch, &[&format!("current_{GEN3}")]);
    assert_healthy(&node, &[]);
    node.put(&gpu, &["vendor=0x8086"]);
    assert_problems(&node, &[], &["pcie-too-slow device/mlx5_1"]);
}

#[test]
fn a_slow_broadcom_rail_is_not_taken_for_an_onboard_device_whose_alarms_are_passed_over() {
    let node = Tree::without_adapters();
    let add = |slot: u8, driver: &str, id: &str, rate: &str| {
        let name = format!("nic{slot}");
        let function = node.function(&format!("0000:5{slot}:00.0"), driver);
        node.roce(&function, &name, &format!("eth{slot}"), Some(&format!("10.{slot}.0.1")));
        node.put(&function, &[&format!("device={id}")]);
        node.put(
            &format!("sys/class/infiniband/{name}"),
            &["hca_type=Broadcom NetXtreme-C/E RoCE Driver HCA"],
        );
        node.put(&port(&name), &[&format!("rate={rate}")]);
    };
    (0..4).for_each(|slot| add(slot, "bnxt_en", "0x1760", "400 Gb/sec (4X NDR)"));
    add(4, "bnxt_en", "0x16d7", "25 Gb/sec (1X EDR)");
    node.put("dev", &["kmsg="]);
    log(&node, "poll_health:717:(pid 0): device's health compromised - reached miss count");
    assert_healthy(&node, &[]);
    node.put(&port("nic2"), &["rate=50 Gb/sec (1X HDR)"]);
    assert_problems(&node, &[], &["rail-degraded device/nic2"]);
}

#[test]
fn counters_that_can_no_longer_be_read_are_not_healthy() {
    let node = healthy();
    let since = ["--since", &save(&node)];
    count(&node, "mlx5_1", &["symbol_error=N/A (no PMA)", "port_rcv_errors=N/A (no PMA)"]);
    assert_mentions(&lines(&doctor(&node, &since).exits(1))[0], "no longer reports it");
    check(node.root(), "devices: {mlx5_1: {expect: {errors: none}}}").exits(1);
}

#[test]
fn a_port_that_had_a_link_in_the_reading_is_no_spare() {
    let node = healthy();
    let since = ["--since", &save(&node)];
    for name in ["mlx5_1", "mlx5_3"] {
        node.put(&port(name), &[POLLING, NEVER_LINKED].concat());
    }
    assert_problems(&node, &since, &["port-down device/mlx5_1", "port-down device/mlx5_3"]);
    assert_healthy(&node, &["--since", &save(&node)]);
}
