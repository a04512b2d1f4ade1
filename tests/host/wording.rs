//! What a newcomer types, and what they are told.

use crate::support::*;

#[test]
fn a_line_in_another_tools_style_gets_the_line_to_type() {
    for (typed, meant) in [
        ("plan host.yaml", "plan -f host.yaml"),
        ("plan a.yaml b.yaml --yes --json", "plan -f a.yaml -f b.yaml --format json"),
        ("check -f host.yaml --dry-run", "check -f host.yaml"),
        ("host.yaml", "plan -f host.yaml"),
        ("status --json", "status --format json"),
        ("--json status", "status --format json"),
        ("snapshot --json", "snapshot"),
        ("undo --json", "revert --format json"),
        ("diff -f host.yaml", "plan -f host.yaml"),
    ] {
        let run = rdmactl(&Vec::from_iter(typed.split(' '))).exits(64);
        assert!(run.stderr.ends_with(&format!("type this instead: rdmactl {meant}\n")), "{run}");
    }
    for command in ["export", "validate"] {
        let run = rdmactl(&[command, "--json"]).exits(64);
        assert!(run.stderr.ends_with(&format!("help: `{command}` has no JSON output\n")), "{run}");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_told_its_own_and_only_near_misses_are_suggested() {
    for (config, hint) in [
        ("devices: {a: {tos: 106}}", "`tos` goes under `roce`"),
        ("interfaces: {a: {pfc: [3]}}", "`pfc` goes under `dcb`"),
        ("interfaces: {a: {lossless: true}}", "`lossless` goes under `devices.NAME`"),
        (
            "interfaces: {a: {match: {name: a, mtu: 9000}}}",
            "`mtu` goes beside `match`, not under it",
        ),
        ("system: {persist: true}", "`persist` goes at the top"),
        ("interface: {a: {}}", "did you mean `interfaces`?"),
        ("devices: {a: {interface: eth0}}", "netdev"),
        ("interfaces: {a: {adresses: []}}", "did you mean `addresses`?"),
        ("interfaces: {a: {duplex: full}}", "help: valid here: match,"),
    ] {
        assert_mentions(&validate(config).exits(65).stderr, hint);
    }
}

#[test]
fn explain_takes_a_code_as_a_finding_shows_it() {
    let explained = rdmactl(&["explain", "error[config-too-large]:"]).exits(0).stdout;
    assert_eq!(
        explained,
        "config-too-large (error)\n\nThe config is past one of its limits (see config.md in the manual).\n"
    );
    let unknown = rdmactl(&["explain", "mtu-to-small"]).exits(64).stderr;
    assert_eq!(
        unknown,
        "error[usage]: there is no finding code mtu-to-small\nhelp: did you mean mtu-too-small?\n\n"
    );
}

#[test]
fn a_summary_counts_only_what_there_is() {
    let config = "devices: {mlx5_0: {expect: {rate: 800}}}";
    let run = run_on("check", &tree("roce-storage"), config, &["--format", "text"]).exits(2);
    assert!(
        run.stdout.ends_with("roce-storage: 1 check failed; `apply` cannot fix that.\n"),
        "{run}"
    );
}

#[test]
fn an_infiniband_gid_is_not_called_roce() {
    let status = rdmactl(&["status", "mlx5_0", "--root", &tree("gpu-node")]).exits(0).stdout;
    assert!(status.contains(" IB ") && !status.contains("RoCE"), "{status}");
}

#[test]
fn verbose_logs_each_read_and_leaves_stdout_alone() {
    let status = |flags: &[&str]| {
        rdmactl(&[&["status", "--root", &tree("soft-roce")], flags].concat()).exits(0)
    };
    let (quiet, verbose) = (status(&[]), status(&["-v"]));
    assert_eq!((&quiet.stdout, &quiet.stderr[..]), (&verbose.stdout, ""));
    assert_mentions(&verbose.stderr, "rdmactl: debug: read /sys/class/net/eth0/mtu\n");
}
