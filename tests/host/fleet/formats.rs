//! `check --format junit|github|prometheus`.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::json;

use super::*;

const CONFIG: &str = "modules: [rdma_ucm]
interfaces:
  ens5:
    state: up
    mtu: 9000
devices:
  mlx5_0: {expect: {mtu: 4096}}
  mlx5_1: {expect: {rate: '<400'}}
  mlx5_2: {state: ignore}
";
const HOSTILE: &str = "a\"b\\c<d>&e]]>%0A\n::error::f\r\u{1b}[31m\u{ffff}";

/// The config's name holds what ends a GitHub property.
fn run(config: &str, format: &str, target: &[&str]) -> Run {
    let scratch = Scratch::empty();
    let file = scratch.write("a,b:c.yaml", config);
    let mut run = rdmactl(&[&["check", "-f", &file, "--format", format], target].concat());
    run.stdout = run.stdout.replace(&format!("{}/", scratch.root()), "");
    run
}

/// Two hosts of one hostile name, one of them with other firmware, and a broken file.
fn hostile_fleet() -> Scratch {
    let (folder, mut host) = (Scratch::empty(), snapshot(&tree("gpu-node")));
    host["identity"]["hostname"] = json!(HOSTILE);
    folder.write("a.json", host.to_string());
    host["topology"]["devices"]["mlx5_0"]["firmware"] = json!({"is": format!("28.{HOSTILE}")});
    folder.write("b.json", host.to_string());
    folder.write("c.json", "{");
    folder
}

/// What an XML parser reads: the totals, then `suite | case | elements` for each case.
fn read_junit(xml: &str) -> Vec<String> {
    let script = "import sys, xml.etree.ElementTree as tree
root = tree.parse(sys.stdin.buffer).getroot()
print(*(root.get(key) for key in ('tests', 'failures', 'errors')))
for suite in root:
    for case in suite:
        print(suite.get('name'), case.get('name'), *(child.tag for child in case), sep=' | ')";
    let mut python = assert_cmd::Command::new("python3");
    let output = python.args(["-c", script]).write_stdin(xml).assert().success();
    String::from_utf8_lossy(&output.get_output().stdout).lines().map(str::to_owned).collect()
}

#[test]
fn junit_has_a_case_for_each_entry_that_was_checked() {
    let root = tree("gpu-node");
    assert_eq!(
        read_junit(&run(CONFIG, "junit", &["--root", &root]).exits(2).stdout),
        [
            "4 2 1",
            "gpu-node | devices.mlx5_0 | error",
            "gpu-node | devices.mlx5_1 | failure",
            "gpu-node | interfaces.ens5 | failure",
            "gpu-node | modules.rdma_ucm",
        ]
    );
    let narrowed = run(CONFIG, "junit", &["--root", &root, "--only", "module"]).exits(0);
    assert_eq!(read_junit(&narrowed.stdout), ["1 0 0", "gpu-node | config"]);
}

#[test]
fn github_points_at_the_line_of_each_value() {
    let run = run(CONFIG, "github", &["--root", &tree("gpu-node")]).exits(2);
    let heads: Vec<_> = run.stdout.lines().map(|line| line.split("%0A").next().unwrap()).collect();
    assert_eq!(
        heads[..2],
        [
            "::error file=a%2Cb%3Ac.yaml,line=5,col=10,title=drift interface/ens5::gpu-node: update interface/ens5: mtu 1500 → 9000",
            "::error file=a%2Cb%3Ac.yaml,line=8,col=28,title=rate-unmet device/mlx5_1::gpu-node: mlx5_1 port 1 runs at 400 Gb/s; wanted <400",
        ]
    );
}

#[test]
fn prometheus_tells_sync_from_drift() {
    let target = ["--root", &tree("gpu-node")];
    let drifted = run(CONFIG, "prometheus", &target).exits(2).stdout;
    for sample in [
        "rdmactl_in_sync{host=\"gpu-node\"} 0\n",
        "rdmactl_status{host=\"gpu-node\",status=\"drifted\"} 1\n",
        "rdmactl_resource_actions{host=\"gpu-node\",resource=\"interface/ens5\"} 1\n",
        "severity=\"unmet\",code=\"rate-unmet\",resource=\"device/mlx5_1\"} 1\n",
    ] {
        assert_mentions(&drifted, sample);
    }
    let in_sync = run("modules: [rdma_ucm]", "prometheus", &target).exits(0).stdout;
    assert_mentions(&in_sync, "rdmactl_in_sync{host=\"gpu-node\"} 1\n");
}

#[test]
fn a_check_that_cannot_be_made_keeps_its_format() {
    let root = tree("gpu-node");
    for (config, root, code) in [("devises: {}", root.as_str(), 65), (CONFIG, "/nonexistent", 1)] {
        let [junit, github, prometheus] = ["junit", "github", "prometheus"]
            .map(|format| run(config, format, &["--root", root]).exits(code));
        assert_eq!(read_junit(&junit.stdout)[0], "1 0 1");
        assert!(github.stdout.starts_with("::error "), "{github}");
        assert_mentions(&prometheus.stdout, "status=\"failed\"} 1\n");
        assert_mentions(&prometheus.stderr, "error[");
    }
}

#[test]
fn text_from_a_host_cannot_break_out_of_any_format() {
    let folder = hostile_fleet();
    let [text, junit, github, prometheus] = ["text", "junit", "github", "prometheus"]
        .map(|format| run(CONFIG, format, &["--from", folder.root()]).exits(2).stdout);
    for output in [&text, &junit, &github, &prometheus] {
        assert!(!output.contains(['\r', '\u{1b}']) && !output.contains("\n::error::f"), "{output}");
    }

    let cases = read_junit(&junit);
    assert_eq!(cases[0], "10 4 3");
    assert!(cases[1].starts_with("a\"b\\c<d>&e]]>%0A\\n::error::f"), "{cases:?}");
    assert_eq!(cases[10], "across hosts | fleet-firmware-outlier | system-out");

    let lines: Vec<_> = github.lines().collect();
    let (totals, commands) = lines.split_last().unwrap();
    assert_eq!((*totals, commands.len()), ("3 hosts: 2 drifted, 1 not checked.", 5));
    assert!(commands.iter().all(|line| line.starts_with("::")));
    assert_mentions(commands[0], "]]>%250A%0A::error::f%0D");

    let sample = Regex::new(r#"^(\w+)\{(\w+="([^"\\]|\\["\\n])*",?)+\} \d+$"#).unwrap();
    let (mut series, mut family) = (BTreeSet::new(), "");
    for line in prometheus.lines().filter(|line| !line.starts_with("# HELP")) {
        match line.strip_prefix("# TYPE ") {
            Some(declared) => family = declared.strip_suffix(" gauge").unwrap(),
            None => assert_eq!(&sample.captures(line).expect(line)[1], family),
        }
        assert!(series.insert(line.rsplit_once(' ').unwrap().0), "{line} repeats");
    }
    assert_eq!(prometheus.matches("\nrdmactl_in_sync{").count(), 3);
    assert_mentions(&prometheus, "rdmactl_fleet_findings{code=\"fleet-firmware-outlier\"} 1");
}
