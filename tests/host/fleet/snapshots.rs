//! Taking a snapshot and reading it back.

use super::*;

const SAMPLE: &str = "testdata/formats/snapshot-1.json";

#[test]
fn a_snapshot_gives_the_answers_of_its_host() {
    let config = "modules: [rdma_ucm, tls, no_such_module]
interfaces: {all: {match: {kind: physical}, mtu: 4096}}
devices:
  rxe9: {type: rxe, netdev: lo}
  all: {match: {name: '*'}, expect: {state: active, gid: roce-v2-ipv4, rate: 100}}
system: {memlock: unlimited, sysctl: {kernel.hostname: other}}";
    let scratch = Scratch::empty();
    let config = scratch.write("host.yaml", config);
    for name in ["bare", "soft-roce", "gpu-node", "roce-storage"] {
        let root = tree(name);
        let taken = rdmactl(&["snapshot", "-f", &config, "--root", &root]).exits(0);
        let file = scratch.write("host.json", taken.stdout);
        let commands: [&[&str]; 6] = [
            &["plan", "-f", &config],
            &["check", "-f", &config, "--format", "json"],
            &["status"],
            &["status", "--libraries", "--format", "json"],
            &["doctor"],
            &["export"],
        ];
        for command in commands {
            let [live, offline] = [["--root", &root], ["--from", &file]]
                .map(|target| transcript(&rdmactl(&[command, &target].concat())));
            assert_eq!(live, offline, "{command:?} on {name}");
        }
    }
}

#[test]
fn what_only_a_config_names_is_unknown_without_it() {
    let taken = snapshot(&tree("gpu-node")).to_string();
    let scratch = Scratch::empty();
    for config in ["modules: [tls]", "system: {sysctl: {kernel.hostname: gpu-node}}"] {
        let config = scratch.write("host.yaml", config);
        let arguments = ["check", "-f", &config, "--format", "json", "--from", "-"];
        let run = rdmactl_with_input(&arguments, taken.as_str()).exits(1);
        assert_eq!(run.json()["status"], "unknown");
    }
}

#[test]
fn refuses_what_is_not_a_snapshot_of_a_known_format() {
    let scratch = Scratch::empty();
    let whole = snapshot(&tree("bare")).to_string();
    let result = check(&tree("bare"), "version: 1").stdout;
    for (content, words) in [
        ("", "it is empty"),
        (&whole[..whole.len() / 2], "EOF"),
        (&result, "not a snapshot"),
        ("{\"format\": 2, \"topology\": 7}", "it has format 2"),
        (
            &format!("{{\"format\": 1, \"identity\": {{}}, \"topology\": {}", "[".repeat(99999)),
            "host.json",
        ),
    ] {
        let file = scratch.write("host.json", content);
        assert_mentions(&rdmactl(&["status", "--from", &file]).exits(1).stderr, words);
    }
    assert_mentions(&rdmactl(&["status", "--from", "/dev/zero"]).exits(1).stderr, "128 MiB");
    assert_mentions(&rdmactl(&["status", "--from", &tree("bare")]).exits(1).stderr, "--root");
    let file = scratch.write("host.json", format!("\u{feff}{whole}"));
    rdmactl(&["status", "--from", &file]).exits(0);
    rdmactl(&["status", "--from", &file, "--root", &tree("bare")]).exits(64);
}

/// Never make the sample again: it stands for the files that users have kept.
#[test]
fn the_first_format_opens_whole() {
    fn assert_kept(stored: &Value, read: &Value, path: &str) {
        match stored {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                let kept = read.get(key).unwrap_or_else(|| panic!("{path}/{key} is lost"));
                assert_kept(value, kept, &format!("{path}/{key}"));
            }),
            Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| {
                assert_kept(item, &read[index], &format!("{path}/{index}"));
            }),
            _ if ["/rdmactl", "/format"].contains(&path) => {}
            _ => assert_eq!(stored, read, "{path}"),
        }
    }
    let stored = std::fs::read_to_string(repository().join(SAMPLE)).unwrap();
    let read = rdmactl(&["snapshot", "--from", SAMPLE]).exits(0).json();
    assert_kept(&serde_json::from_str(&stored).unwrap(), &read, "");

    let status = rdmactl(&["status", "--libraries", "--format", "json", "--from", SAMPLE]).json();
    assert_eq!(status["devices"][0]["ports"][0]["usable_gid"]["address"], "192.0.2.1");
    assert_eq!(status["flows"][0]["name"], "guard");
    assert_eq!(status["libraries"]["libfabric"]["problem"], Value::Null);
    let removal = "{owner: lab, devices: {rxe0: {state: absent}}}";
    let run = rdmactl_with_input(&["plan", "-f", "-", "--from", SAMPLE], removal).exits(0);
    assert_mentions(&run.stdout, "(rping)");
}
