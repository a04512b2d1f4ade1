//! The fields of `expect` that are about health.

use super::*;

const ALL: &str = "
devices:
  rails:
    match: {board: 'MT_*838', function: physical}
    expect: {count: 4, pcie: full, errors: none, counters: {link_downed: '<=2'}, pkeys: [0x8001, 2], width: 4x,
             numa: '<=1', board: 'MT_*', driver-version: '>=6.8', gpudirect: true, gpu-distance: switch}
system: {expect: {iommu: passthrough, cmdline: [pci=realloc, quiet]}}";

fn expect(node: &Tree, fields: &str, flags: &[&str]) -> Run {
    run_on("check", node.root(), &format!("devices: {{mlx5_1: {{expect: {{{fields}}}}}}}"), flags)
}

/// The exit code, and a part of the only finding.
#[track_caller]
fn assert_finds(run: Run, exit: i32, wanted: &str) {
    let found = lines(&run.exits(exit));
    assert!(found.len() == 1 && found[0].contains(wanted), "wanted {wanted:?}, found {found:#?}");
}

#[test]
fn each_field_holds_on_the_healthy_node_and_fails_on_its_own_fault() {
    let (adapter, port, counters) = (rail(1).adapter, port("mlx5_1"), port("mlx5_1") + "/counters");
    for (folder, file, wanted) in [
        (
            &*adapter,
            "current_link_width=8",
            "pcie-unmet device/mlx5_1: mlx5_1: its PCIe link runs at 32 GT/s x8",
        ),
        (
            &rail(1).switch,
            "current_link_speed=16 GT/s",
            "the switch 0000:51:00.0 above it runs at 16 GT/s x16",
        ),
        (
            &counters,
            "symbol_error=1",
            "errors-unmet device/mlx5_1: mlx5_1 port 1 has errors since its driver loaded: symbol_error 1",
        ),
        (&port, "hw_counters/out_of_sequence=9", "errors-unmet"),
        (
            &counters,
            "link_downed=3",
            "counter-unmet device/mlx5_1: mlx5_1 port 1 has link_downed 3",
        ),
        (&port, "pkeys/2=0x0001", "lacks the pkey 0x8001 (it is only a limited member)"),
        (&port, "pkeys/3=0x0000", "pkey-unmet device/mlx5_1: mlx5_1 port 1 lacks the pkey 0x0002"),
        (
            &port,
            "rate=200 Gb/sec (2X NDR)",
            "width-unmet device/mlx5_1: mlx5_1 port 1 runs on 2 lanes; wanted 4x",
        ),
        (&adapter, "numa_node=2", "numa-unmet"),
        (
            &rail(1).gpu,
            "vendor=0x8086",
            "gpu-distance-unmet device/mlx5_1: mlx5_1 shares only a NUMA node",
        ),
        ("sys/class/infiniband/mlx5_1", "board_id=MT_0000000970", "count-unmet"),
        (
            "sys/kernel/iommu_groups/7",
            "type=DMA-FQ",
            "iommu-unmet system/iommu: the IOMMU is on; wanted passthrough",
        ),
        (
            "proc",
            "cmdline=pci=noats quiet -- pci=realloc",
            "cmdline-unmet system/cmdline: the kernel's command line lacks pci=realloc",
        ),
    ] {
        let node = healthy();
        check(node.root(), ALL).exits(0);
        node.put(folder, &[file]);
        assert_finds(check(node.root(), ALL), 2, wanted);
    }
}

#[test]
fn a_snapshot_gives_the_same_answers() {
    let node = healthy();
    count(&node, "mlx5_1", &["symbol_error=65535"]);
    node.put(&rail(2).adapter, &["current_link_width=4"]);
    log(&node, "poll_health:717:(pid 0): device's health compromised - reached miss count");
    let scratch = Scratch::empty();
    let file = scratch.write("node.json", on(&node, "snapshot", &[]).exits(0).stdout);

    let offline =
        rdmactl_with_input(&["check", "-f", "-", "--format", "json", "--from", &file], ALL);
    assert_eq!(lines(&offline.exits(2)), lines(&check(node.root(), ALL)));
    for command in ["doctor", "topology", "counters"] {
        assert_eq!(rdmactl(&[command, "--from", &file]).stdout, on(&node, command, &[]).stdout);
    }
}

#[test]
fn what_cannot_be_read_is_unknown_and_blocks_no_plan() {
    let node = Tree::of("roce-storage");
    node.remove(&format!("{}/pkeys", port("mlx5_1")));
    for field in [
        "pcie: full",
        "pcie: {width: 16}",
        "errors: none",
        "counters: {symbol_error: 0}",
        "pkeys: 0xffff",
    ] {
        assert_finds(expect(&node, field, &[]), 1, "health-unknown device/mlx5_1");
    }
    let node = healthy();
    node.put(&rail(1).adapter, &["numa_node=-1"]);
    node.put(
        &port("mlx5_1"),
        &["rate=400 Gb/sec", "counters/symbol_error=", "counters/port_rcv_errors=x"],
    );
    node.remove("proc/driver");
    for field in ["numa: 0", "width: 4", "gpudirect: true", "errors: none"] {
        assert_finds(expect(&node, field, &[]), 1, "health-unknown device/mlx5_1");
    }
    let typo = expect(&node, "counters: {link_down: 0}", &[]).exits(1);
    assert_eq!(typo.json()["findings"][0]["hint"], "did you mean link_downed?");

    let config = "{interfaces: {eth8: {mtu: 1400}}, devices: {mlx5_1: {expect: {numa: 0}}}}";
    node.interface(VIRTUAL, "eth8", &[]);
    assert_eq!(plan(node.root(), config).exits(0).actions().len(), 1);
    plan(node.root(), "devices: {mlx5_1: {expect: {numa: 0}}}").exits(0);
}

#[test]
fn a_snapshot_of_the_first_release_knows_none_of_it() {
    let config = "{devices: {all: {match: {name: '*'}, expect: {pcie: full, errors: none}}}, system: {expect: {iommu: off}}}";
    let from =
        ["check", "-f", "-", "--format", "json", "--from", "testdata/formats/snapshot-1.json"];
    let found = lines(&rdmactl_with_input(&from, config).exits(1));
    assert!(
        found.len() > 2 && found.iter().all(|own| own.starts_with("health-unknown")),
        "{found:#?}"
    );
}

#[test]
fn a_vms_link_fails_only_numbers_that_the_config_states() {
    let node = healthy();
    node.put("proc", IN_A_VM);
    expect(&node, "pcie: full, gpu-distance: switch", &[]).exits(0);
    expect(&node, "pcie: {Speed: '>=gen4', width: x16}", &[]).exits(0);
    node.put(&rail(1).adapter, &["current_link_speed=2.5 GT/s PCIe"]);
    assert_finds(
        expect(&node, "pcie: full", &[]),
        1,
        "in a virtual machine, that may not be the real layout",
    );
    assert_finds(
        expect(&node, "pcie: {speed: '>=32', width: 16}", &[]),
        2,
        "2.5 GT/s x16; wanted a speed of >=32",
    );
}

#[test]
fn the_drivers_version_is_its_modules_or_the_kernels_and_compares_by_number() {
    let node = healthy();
    expect(&node, "driver-version: 6.8.0-45", &[]).exits(0);
    assert_finds(expect(&node, "driver-version: '>=6.12'", &[]), 2, "has version 6.8.0-45-generic");
    node.put("sys/module/mlx5_core", &["version=24.10-1.1.10"]);
    expect(&node, "driver-version: '>=24.10-1.1.4, <25'", &[]).exits(0);
    assert_finds(expect(&node, "driver-version: 24.1", &[]), 2, "driver-version-unmet");
    assert_finds(expect(&node, "board: 'MT_*970'", &[]), 2, "board-unmet");
    node.put("proc/sys/kernel", &["osrelease=5.4.0"]);
    assert_finds(expect(&node, "gpudirect: true", &[]), 2, "gpudirect-unmet");
}

#[test]
fn counters_count_from_the_reading_and_override_errors() {
    let node = healthy();
    count(&node, "mlx5_1", &["symbol_error=40", "port_rcv_errors=65535"]);
    let since = ["--since", &save(&node)];
    let tolerant = "errors: none, counters: {port_rcv_errors: '>=0', Symbol_Error: '<=5'}";
    expect(&node, tolerant, &since).exits(0);
    assert_finds(
        expect(&node, "errors: none", &since),
        1,
        "port_rcv_errors of mlx5_1 port 1 is unknown: it is stuck",
    );
    assert_finds(expect(&node, "counters: {port_rcv_errors: '<9'}", &since), 1, "stuck");

    count(&node, "mlx5_1", &["symbol_error=45"]);
    expect(&node, tolerant, &since).exits(0);
    count(&node, "mlx5_1", &["symbol_error=46"]);
    assert_finds(
        expect(&node, tolerant, &since),
        2,
        "symbol_error 6 since the saved reading; wanted <=5",
    );
    count(&node, "mlx5_1", &["symbol_error=0"]);
    assert_finds(expect(&node, tolerant, &since), 1, "was reset");
    count(&node, "mlx5_1", &["symbol_error=40", "link_downed=2"]);
    assert_finds(
        expect(&node, tolerant, &since),
        2,
        "errors since the saved reading: link_downed 1",
    );
}

#[test]
fn a_spare_port_inherits_none_and_a_ports_own_fields_win() {
    let node = healthy();
    count(&node, "mlx5_1", &["symbol_error=3"]);
    let with_port = |fields: &str| {
        let entry = format!(
            "{{expect: {{errors: none, width: 4, pkeys: 0x8001}}, ports: {{1: {{expect: {{{fields}}}}}}}}}"
        );
        check(node.root(), &format!("devices: {{mlx5_1: {entry}}}"))
    };
    with_port("errors: any").exits(0);
    assert_finds(with_port("errors: any, numa: 1"), 2, "numa-unmet");
    node.put(&port("mlx5_1"), &[POLLING, &["pkeys/2=0x0000"]].concat());
    with_port("state: down").exits(0);
}

#[test]
fn a_level_of_warning_leaves_the_exit_code_alone() {
    let node = healthy();
    let config = "
        devices: {mlx5_1: {expect: {level: warning, rate: 800, counters: {lost: 0}}}}
        system: {expect: {level: warning, iommu: off}}";
    let run = check(node.root(), config).exits(0);
    assert_eq!(findings(&run.json()).iter().filter(|own| own.starts_with("warning ")).count(), 3);
    let brief = run_on("check", node.root(), config, &["--format", "brief"]).exits(0).stdout;
    assert!(brief.starts_with("in sync; warning "), "{brief}");

    let of_port = "devices: {mlx5_1: {expect: {rate: 800}, ports: {1: {expect: {level: warning, width: 8}}}}}";
    let brief = run_on("check", node.root(), of_port, &["--format", "brief"]).exits(2).stdout;
    assert_eq!(brief, "rate-unmet: mlx5_1 port 1 runs at 400 Gb/s; wanted 800\n");
}

#[test]
fn the_iommu_is_off_without_a_group_and_the_last_value_of_a_parameter_counts() {
    let node = healthy();
    let system = |fields: &str| check(node.root(), &format!("system: {{expect: {{{fields}}}}}"));
    (0..4).for_each(|number| node.remove(&format!("{}/iommu_group", rail(number).adapter)));
    system("iommu: false").exits(0);
    assert_finds(system("iommu: on"), 2, "the IOMMU is off; wanted on");

    node.put("proc", &["cmdline=numa-balancing=disable mitigations=off pci=a pci=b,c mitigations=auto x=\"y z\""]);
    system("cmdline: [numa_balancing=disable, 'pci=c,a', 'x=\"y z\"']").exits(0);
    assert_finds(system("cmdline: [mitigations=off, pci]"), 2, "lacks mitigations=off, pci");
    node.put("proc", &["cmdline=iommu=pt iommu=nopt intel_iommu=on,sm_on intel_iommu=off"]);
    assert_finds(
        system("cmdline: [iommu=pt, intel_iommu=on, intel_iommu=sm_on]"),
        2,
        "lacks iommu=pt, intel_iommu=on",
    );
}

#[test]
fn a_value_that_could_never_be_meant_is_refused_with_its_line() {
    for (field, hint) in [
        ("pcie: fast", "write `full`"),
        ("pcie: {speed: 4}", "gen4"),
        ("pcie: {lanes: 16}", "speed, width"),
        ("pcie: {}", "no `speed` and no `width`"),
        ("width: 3", "4x"),
        ("pkeys: [0x8000]", "0x8001"),
        ("pkeys: [0x18001]", "0 to 65535"),
        ("errors: 0", "none"),
        ("counters: {symbol_error: few}", "comparison"),
        ("driver-version: latest", "24.10"),
        ("gpu-distance: near", "root-complex"),
        ("level: info", "warning"),
    ] {
        let refusal =
            validate(format!("devices:\n  mlx5_0:\n    expect: {{{field}}}")).exits(65).stderr;
        assert_mentions(&refusal, hint);
        assert_mentions(&refusal, ":3:");
    }
    assert_mentions(&validate("system: {expect: {iommu: strict}}").exits(65).stderr, "passthrough");
}
