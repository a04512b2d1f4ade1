//! Numbering, `when`, and NCCL's file, on written trees.

use crate::adapters::sysfs::Tree;
use crate::support::*;

/// The kernel found the adapters in another order than that of the bus.
fn node() -> Tree {
    let node = Tree::without_adapters();
    for (bus, number) in [("1a", 2), ("9c", 0), ("3b", 1)] {
        let function = node.function(&format!("0000:{bus}:00.0"), "mlx5_core");
        node.roce(&function, &format!("mlx5_{number}"), &format!("eth{}", number + 5), None);
    }
    node
}

fn rails(selector: &str) -> String {
    format!(
        r#"
devices:
  rails: {{{selector}, name: "rail{{index}}"}}
interfaces:
  rails: {{match: {{device: {{ref: rails}}}}, name: "rdma{{index+1}}"}}"#
    )
}

/// Each as `old new`.
fn renames(run: &Run) -> Vec<String> {
    let changes = run.actions().into_iter().map(|action| action["changes"][0].clone());
    let names = changes.filter(|own| own["field"] == "name");
    let mut all: Vec<_> =
        names.map(|own| format!("{} {}", own["before"], own["after"]).replace('"', "")).collect();
    all.sort();
    all
}

#[test]
fn an_index_is_the_place_on_the_bus_or_in_the_list() {
    let node = node();
    let counted =
        rails("match: {driver: [bnxt_en, mlx5_core], link-layer: [Ethernet]}, expect: {count: 3}");
    let all =
        ["eth5 rdma3", "eth6 rdma2", "eth7 rdma1", "mlx5_0 rail2", "mlx5_1 rail1", "mlx5_2 rail0"];
    assert_eq!(renames(&plan(node.root(), &counted).exits(0)), all);
    assert_eq!(
        renames(&run_on("plan", node.root(), &counted, &["--only", "interface/rdma3"])),
        ["eth5 rdma3"]
    );
    assert_eq!(
        renames(&run_on("plan", node.root(), &counted, &["--exclude", "device/rail0"])),
        all[..5]
    );

    let listed =
        plan(node.root(), &rails("match: {pci: ['9c:00.0', '55:00.0', '0000:1A:00.0']}")).exits(0);
    assert_eq!(renames(&listed), ["eth5 rdma1", "eth7 rdma3", "mlx5_0 rail0", "mlx5_2 rail2"]);
    assert_eq!(listed.findings("pci-address-missing").len(), 1);

    for count in [2, 4] {
        let other =
            plan(node.root(), &counted.replace("count: 3", &format!("count: {count}"))).exits(1);
        assert_eq!(
            (other.findings("index-unknown").len(), other.actions().len()),
            (1, 0),
            "{other}"
        );
        let config = counted.replace("count: 3", &format!("count: {count}"));
        let rest = run_on("check", node.root(), &config, &["--exclude", "device"]).exits(2);
        assert_mentions(
            &rest.findings("excluded-needed")[0].to_string(),
            "interface/rails needs device/rails",
        );
    }
    let long =
        plan(node.root(), &counted.replace("rdma{index+1}", "fourteen_bytes{index+8}")).exits(1);
    assert_mentions(
        &findings(&long.json())[0],
        "at index 2, \"fourteen_bytes10\" cannot be the name",
    );
}

#[test]
fn mistakes_that_hold_on_any_host_are_refused_with_their_line() {
    let counted = |fields: &str| {
        format!("interfaces:\n  r: {{match: {{kind: veth}}, expect: {{count: 2}}, {fields}}}")
    };
    let named = |fields: &str| format!("interfaces:\n  eth0: {{{fields}}}");
    for (config, words) in [
        (counted("name: rail{index}"), "in quotes"),
        (counted("addresses: [10.{index}.0.1/16]"), "in quotes"),
        (counted("source-routing: {table: {index+101}}"), "put it in quotes: \"{index+101}\""),
        (
            "interfaces:\n  r:\n    match: {kind: veth}\n    name: {index}".to_owned(),
            "put it in quotes",
        ),
        (counted("name: 'rail{index*2}'"), "write {index} or {index+N}"),
        (counted("name: 'a_name_too_long_{index}'"), "the limit is 15"),
        (
            counted("name: 'r{index}'").replace("count: 2", "count: '>=2'"),
            "an exact `expect.count`",
        ),
        (counted("name: 'r{index}'").replace("kind: veth", "name: 'v*'"), "so it must match on"),
        (counted("addresses: ['10.{index}.0.1/33']"), "its prefix length is wrong"),
        (named("match: {pci: ['18:00.0', '0000:18:00.0']}"), "lists 0000:18:00.0 twice"),
        (
            named("type: vlan, parent: a, vlan-id: 1, name: 'abcdefghijk{parent}.100'"),
            "even on a parent named x",
        ),
        (counted("mtu: 1").replace("kind: veth", "kind: []"), "the list is empty"),
        (
            named("addresses: [{network: 10.1.0.7/16, host-from: eth1}]"),
            "did you mean 10.1.0.0/16?",
        ),
        (named("addresses: [{network: 10.1.0.0/16, host-from: eth0}]"), "from itself"),
        (named("routes: [{to: 10.0.0.0/88}]"), "is not a network"),
        (named("routes: [{to: 10.0.0.0}]"), "is not a network"),
        (named("routes: [{to: 10.0.0.0/8, via: 'fd00::1'}]"), "both in IPv4"),
        (named("routes: [{to: default, gateway: 10.0.0.1}]"), "unknown key `gateway`"),
        (named("source-routing: {table: main}"), "for all traffic"),
        (named("source-routing: {table: 7}, state: down"), "can have no routes"),
        (named("type: vlan, parent: eth1, vlan-id: 4095"), "1 to 4094"),
        (named("type: vlan, vlan-id: 7"), "no `parent`"),
        (named("type: ipoib, parent: ib0, pkey: 8001"), "write 0x8001"),
        (
            named("match: {device: {ref: it}}") + "\ndevices: {it: {match: {netdev: {ref: eth0}}}}",
            "a loop",
        ),
        ("devices:\n  a: {description: '{host} x'}".to_owned(), "not a placeholder"),
        ("when:\n  {hostname: gpu[01-16]}".to_owned(), "a range in quotes"),
        ("nccl:\n  devices: {ref: rails}".to_owned(), "no entry rails under `devices`"),
        (
            "nccl:\n  {devices: [a], settings: {NCCL_IB_HCA: b}}".to_owned(),
            "`devices` gives it too",
        ),
    ] {
        let said = validate(config.as_str()).exits(65).stderr;
        assert_mentions(&said, words);
        assert!(said.contains(":2:") || said.contains(":4:"), "{said}");
    }
}

#[test]
fn a_value_keeps_its_form_so_that_a_persisted_config_stays_current() {
    let printed =
        validate("devices: {a: {match: {Driver: x, numa: ['0', 1], link_layer: InfiniBand}}}")
            .exits(0)
            .stdout;
    for line in ["driver: x", "numa: [0, 1]", "link-layer: infiniband"] {
        assert_mentions(&printed, line);
    }
}

#[test]
fn when_takes_ranges_and_products_and_warns_if_no_document_applies() {
    let config = "when: {hostname: 'gpu[01-16,20]', product: 'DGX*'}\nowner: dgx\n---\nwhen: {product: [R760, XE9680]}\nowner: dell";
    let on = |host, product| {
        rdmactl_with_input(
            &["validate", "--print", "-f", "-", "--hostname", host, "--product", product],
            config,
        )
        .exits(0)
    };
    assert_eq!(on("gpu09.example.org", "DGXH100").stdout, "owner: dgx\n");
    assert_eq!(on("gpu17", "XE9680").stdout, "owner: dell\n");
    assert_mentions(&on("gpu17", "DGXH100").stderr, "no-document-applies");

    let node = node();
    assert_mentions(&check(node.root(), config).exits(1).stdout, "the product name");
    node.put("sys/class/dmi/id", &["product_name=R760"]);
    assert!(findings(&check(node.root(), config).exits(0).json()).is_empty());
}

#[test]
fn what_beats_nccls_block_and_a_mistyped_name_are_warned_of() {
    let node = node();
    let block = "# BEGIN rdmactl default\nNCCL_IB_HCA==mlx5_1:1\nNCCL_IB_TC=0\nNCCL_IB_TIMOUT=22\nOFI_NCCL_X=1\n# END rdmactl default";
    let config =
        "nccl: {devices: mlx5_1, settings: {NCCL_IB_TC: 0, NCCL_IB_TIMOUT: 22, OFI_NCCL_X: 1}}";
    node.put(
        "etc",
        &[&format!("nccl.conf={block}\nNCCL_IB_HCA=later"), "environment=NCCL_IB_HCA==mlx5_1:1"],
    );
    let run = check(node.root(), config).exits(0);
    assert_eq!(findings(&run.json()).len(), 1, "{run}");
    assert_eq!(run.findings("nccl-unknown-setting")[0]["hint"], "did you mean NCCL_IB_TIMEOUT?");

    node.put(
        "etc",
        &[
            &format!("nccl.conf=NCCL_IB_HCA=mlx5\n{block}"),
            "profile.d/site.sh=[ -d /opt ] && declare -x NCCL_IB_TC=0;export OFI_NCCL_X='2' \\\nA=1 # NCCL_IB_TC=1",
        ],
    );
    let run = check(node.root(), config).exits(2);
    let beaten: Vec<_> =
        run.findings("setting-overridden").iter().map(|own| own["message"].to_string()).collect();
    assert_eq!(beaten.len(), 2, "{run}");
    assert_mentions(&beaten[0], "NCCL_IB_HCA=mlx5 in /etc/nccl.conf:1 comes before");
    assert_mentions(&beaten[1], "OFI_NCCL_X=2 in /etc/profile.d/site.sh:1 overrides");

    assert_eq!(
        plan(node.root(), "nccl: {devices: [mlx5_9]}").exits(1).findings("device-missing").len(),
        1
    );
    assert_eq!(
        plan(node.root(), "nccl: {devices: ['mlx5_0:2']}").exits(1).findings("port-missing").len(),
        1
    );
}

#[test]
fn a_tree_holds_no_routes_so_they_are_unknown() {
    let run = check(node().root(), "interfaces: {eth5: {routes: [{to: 10.0.0.0/8}]}}").exits(1);
    assert_mentions(&findings(&run.json())[0], "unknown unobservable: the list of routes of eth5");
}
