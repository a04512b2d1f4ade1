//! Configs that are wrong on any host, and captured trees, from which nothing may be loaded.

use super::*;

fn tree(files: &[(&str, &str)]) -> Scratch {
    let root = Scratch::empty();
    for (name, text) in files {
        root.write(name, format!("{text}\n"));
    }
    root
}

#[test]
fn checks_urma_devices_of_both_sysfs_layouts() {
    let root = tree(&[
        ("sys/class/ubcore/ubcore/dev", "240:0"),
        ("sys/class/ubcore/udma2/driver_name", "udma"),
        ("sys/class/ubcore/udma2/port0/state", "4"),
        ("sys/class/ubcore/udma2/port1/state", "1"),
        ("sys/class/ubcore/udma2/eids/eid0", "0000:0000:0000:0000:0000:ffff:c000:0201"),
        ("sys/class/ubcore/udma2/eids/eid1", "0000:0000:0000:0000:0000:0000:0000:0000"),
        ("sys/class/uburma/udma0/driver_name", "udma"),
        ("sys/class/uburma/udma0/port0/state", "nonsense"),
        ("sys/class/uburma/udma0/eid0/eid", "fe80:0000:0000:0000:0000:0000:0000:0001"),
    ]);
    let config = "urma:
        devices:
          udma2: {expect: {state: active, active-ports: 1, eids: '>=2'}}
          udma0: {expect: {state: active, eids: 1}}
          udma22: {}";

    (support::check(root.root(), config).exits(2).has_findings(5))
        .finds("unmet", "urma-expectation", &["port 1 of udma2 is down"])
        .finds("unmet", "urma-expectation", &["udma2 has 1 EID,"])
        .finds("unknown", "unobservable", &["port 0 of udma0", "nonsense"])
        .finds("unmet", "urma-device-missing", &["has udma0, udma2\"", "did you mean udma2?"])
        .finds("unknown", "unobservable", &["liburma"]);
}

#[test]
fn a_captured_tree_loads_nothing() {
    let crash = StandIns::new();
    let library = crash.path("crash/libfabric.so.1");
    let config = format!(
        "libfabric: {{version: 1.9, select: true, also: [{{path: {}}}]}}
ucx: {{settings: {{UCX_TLS: rc}}}}",
        library.display()
    );

    let outcome = support::check(tree(&[("sys/empty", "")]).root(), &config);

    assert_eq!(outcome.exits(1).has_findings(3).findings("unobservable").len(), 3);
}

#[test]
fn refuses_text_that_would_not_stay_what_it_is() {
    let long = format!("ucx: {{settings: {{UCX_TLS: {}}}}}", "x".repeat(191));
    for (config, text) in [
        ("libfabric: {version: latest}", "not a version"),
        ("libfabric: {search: lib}", "from /"),
        ("libfabric: {search: '/opt/[a'}", "not a glob"),
        ("libfabric: {also: [{path: '/opt/$LIB/libfabric.so.1'}]}", "no variable"),
        ("libfabric: {providers: ['verbs, tcp']}", "one name for each item"),
        ("libfabric: {settings: {provider: tcp}}", "FI_PROVIDER"),
        ("libfabric: {settings: {FI_PROVIDER: \"tcp\\nFI_HOOK=perf\"}}", "one line"),
        ("ucx: {settings: {\"UCX_A=1\\nUCX_B\": 2}}", "cannot be the name"),
        ("ucx: {settings: {UCX_TLS: 'rc ;tcp'}}", "comment"),
        ("ucx: {settings: {UCX_IB_TX_EVENT_MOD_PERIOD: 1000}}", "1000us"),
        (&long, "cut short"),
        ("urma: {providers: [../evil]}", "cannot be the name"),
        ("urma: {devices: {udma2: {expect: {eids: some}}}}", "some"),
    ] {
        let refused = support::validate(config).exits(65);
        assert!(support::transcript(&refused).contains(text), "{config}: {refused}");
    }
}

#[test]
fn a_snapshot_answers_only_what_it_looked_at() {
    let stand_ins = StandIns::new();
    let seen = "libfabric: {also: [{path: '@/1.9/libfabric.so.1', version: 1.9}]}
urma: {library: '@/urma/liburma.so.0'}";
    let file = stand_ins.0.write("seen.yaml", seen.replace('@', stand_ins.0.root()));
    let snapshot = support::rdmactl(&["snapshot", "-f", &file]).exits(0);
    let snapshot = stand_ins.0.write("snapshot.json", snapshot.stdout);
    let check = |config: &str| {
        let arguments = ["check", "-f", "-", "--from", &snapshot, "--format", "json"];
        support::rdmactl_with_input(&arguments, config.replace('@', stand_ins.0.root()))
    };

    check(seen).exits(0);
    check(&seen.replace("1.9}", "1.8}")).exits(2).finds("unmet", "libfabric-version", &["1.9.1"]);
    for unseen in [
        "libfabric: {also: [{path: '@/amazon/libfabric.so.1'}]}",
        "libfabric: {select: true, search: '@/amazon'}",
        "ucx: {library: '@/ucx/libucp.so.0'}",
        "urma: {}",
    ] {
        check(unseen).exits(1).finds("unknown", "unobservable", &[]);
    }
}
