//! Reading, merging and refusing configs.

use crate::support::*;

const CLEAN: &str = "persist: false
modules: {rdma_rxe: {state: present}}
interfaces: {eth0: {state: up, mtu: 4200, addresses: [192.0.2.1/24]}}
devices: {rxe0: {type: rxe, netdev: eth0, mtu: 4096, optional: true}}
";

fn printed(yaml: impl Into<Vec<u8>>) -> String {
    validate(yaml).exits(0).stdout
}

/// The findings' codes and lines.
fn errors(yaml: &str) -> Vec<(String, u64)> {
    let findings = plan(&tree("bare"), yaml).exits(65).json()["findings"].take();
    let summary = |finding: &serde_json::Value| {
        assert!(finding["hint"].is_string(), "{finding}");
        (
            finding["code"].as_str().unwrap().to_owned(),
            finding["source"]["line"].as_u64().unwrap_or(0),
        )
    };
    findings.as_array().unwrap().iter().map(summary).collect()
}

#[test]
fn reads_a_file_as_people_type_it() {
    let utf16 = |unit: fn(u16) -> [u8; 2], mark: &str| {
        format!("{mark}{CLEAN}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let variants: Vec<Vec<u8>> = vec![
        "Persist: no\nMODULES: rdma-rxe\nInterfaces: {eth0: {State: UP, MTU: '4200', Addresses: 192.0.2.1/24}}
Devices: {rxe0: {Type: RXE, NetDev: eth0, Mtu: \"4096\", Optional: on}}".into(),
        CLEAN.replace("{rdma_rxe: {state: present}}", "[rdma_rxe, rdma-rxe]").into(),
        CLEAN.replace("{state: present}", "").replace("4200", "4_200").replace("4096", "0x1000").into(),
        format!("x-up: &up {{state: up, MTU: 1}}\n{}", CLEAN.replace("state: up, mtu: 4200, addresses: [192.0.2.1/24]", "state: up, mtu: 4200, addresses: [192.0.2.1/24], <<: *up")).into(),
        format!("---\n# nothing\n---\n{}", CLEAN.replace('\n', "\n---\n")).into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        format!("```yaml\n{}```\n", CLEAN.replace(": ", ":\u{a0}")).into(),
        [b"# caf\xe9\n", CLEAN.as_bytes()].concat(),
        utf16(u16::to_le_bytes, "\u{feff}"),
        utf16(u16::to_be_bytes, "\u{feff}"),
        utf16(u16::to_le_bytes, ""),
        utf16(u16::to_be_bytes, ""),
        serde_json::to_string_pretty(&serde_yaml::from_str::<serde_json::Value>(CLEAN).unwrap()).unwrap().replace("  ", "\t").into(),
    ];
    let expected = printed(CLEAN);
    insta::assert_snapshot!(expected);
    for variant in variants {
        assert_eq!(printed(variant.clone()), expected, "{}", String::from_utf8_lossy(&variant));
    }
    assert_eq!(printed(expected.clone()), expected);
}

#[test]
fn refuses_bytes_that_are_not_text_except_in_comments() {
    for (bytes, code, place) in [
        (&b"# caf\xe9\nowner: caf\xe9"[..], "config-encoding", ":2:8"),
        (b"interfaces:\n  caf\xe9: {mtu: 1500}", "config-encoding", ":2:3"),
        (b"modules: [a, 'b # \xe9']", "config-encoding", ":1:15"),
        (b"\x1f\x8b\x08\0", "config-encoding", ":1:1"),
        (b"\xff\xfea\0:\0 \0b\0c", "config-encoding", ":1:4"),
        (b"owner: a: b # caf\xe9", "yaml-syntax", ":1:9"),
    ] {
        let stderr = validate(bytes).exits(65).stderr;
        assert!(stderr.contains(code) && stderr.contains(place), "{stderr}");
    }
    printed("x-note: \u{fffd}\nowner: a");
}

#[test]
fn text_that_looks_like_something_else_stays_text_in_and_out() {
    let yaml = printed(
        "owner: no\nlibfabric: {version: 1.20}\ninterfaces: {on: {match: {mac: 52:54:00:12:34:56}}}",
    );
    for text in
        ["owner: \"no\"", "version: \"1.20\"", "\"on\": {match: {mac: \"52:54:00:12:34:56\"}}"]
    {
        assert!(yaml.contains(text), "{yaml}");
    }
}

#[test]
fn later_files_merge_by_key_and_replace_the_rest() {
    let folder = Scratch::empty();
    folder.write("10-base.yaml", "modules: [rdma-ucm, ib_umad]
interfaces:
  a: {match: {driver: igb, name: 'eth*'}, MTU: 1500, state: up, addresses: [192.0.2.1/24, 192.0.2.2/24]}
devices: {gone: {type: rxe, netdev: eth1}}");
    folder.write(
        "9-later.yml",
        "modules: {rdma_ucm: {state: absent}}
interfaces: {a: {Match: {name: eth2}, mtu: 9000, state: null, addresses: 192.0.2.3/24}}
devices: {gone: null}",
    );
    folder.write("notes.txt", "not: read");
    folder.write(".#10-base.yaml", "not: read");
    let merged =
        rdmactl_with_input(&["validate", "--print", "-f", folder.root(), "-f", "-"], "owner: last")
            .exits(0);
    insta::assert_snapshot!(merged.stdout);
}

#[test]
fn null_unsets_an_inherited_module_and_otherwise_means_present() {
    let base = "modules: {ib-umad: {state: absent}, siw: }";
    for (later, same_as) in [
        (&["{ib_umad: null}"][..], "[siw]"),
        (&["{ib_umad: ~}", "{ib_umad: null}"], "[siw]"),
        (&["{ib_umad: null}", "{ib_umad: {}}"], "{ib_umad: {}, siw: }"),
        (&["{ib_umad: }"], "[ib_umad, siw]"),
        (&["[ib_umad]"], "[ib_umad, siw]"),
        (&["{rdma_ucm: null}"], "{ib_umad: {state: absent}, siw: , rdma_ucm: }"),
    ] {
        let yaml = [&[base], later].concat().join("\n---\nmodules: ");
        assert_eq!(printed(yaml.clone()), printed(format!("modules: {same_as}")), "{yaml}");
    }
    assert_eq!(printed(r#"{"modules": {"siw": null}}"#), printed("modules: [siw]"));
}

#[test]
fn shows_all_errors_together_each_with_its_place_and_cure() {
    insta::assert_snapshot!(transcript(&validate(
        "version: 2
interfaces:
  eth0: {mtu: 9k, adresses: [192.0.2.1/24]}
  eth1:
    state: upp
    addresses: [192.0.2.1]
  eth2: {mtu: 4096}
devices:
  rxe0: {type: rxe, netdev: eth0, mtu: 1500}
  a/b: {type: rxe, netdev: eth1}
  rxe2: {type: rxe}
  rxe3: {type: rxe, netdev: eth2, mtu: 4096}
  rxe2: {}
"
    )));
}

#[test]
fn refuses_names_before_they_reach_the_kernel() {
    for name in ["a/b", ".", "..", "rxe%d", "a b", "-x", "a\\nb", &"x".repeat(64)] {
        let by_key = format!("devices:\n  \"{name}\": {{type: rxe, netdev: eth0}}");
        let by_field = format!("devices:\n  label: {{type: rxe, netdev: eth0, name: \"{name}\"}}");
        for yaml in [by_key, by_field] {
            assert!(
                matches!(errors(&yaml).as_slice(), [(code, _)] if code == "invalid-name"),
                "{yaml}"
            );
        }
    }
    for yaml in [
        "modules: [-r]",
        "modules: ['a b']",
        "modules: [../x]",
        "owner: ../x",
        "interfaces: {a/b: {mtu: 1500}}",
    ] {
        assert_eq!(errors(yaml).len(), 1, "{yaml}");
    }
}

#[test]
fn refuses_what_is_ambiguous_or_empty() {
    for (yaml, code, line) in [
        ("", "empty-config", 0),
        ("# only a comment\n---\n{}", "empty-config", 0),
        ("devices:\n", "empty-config", 0),
        ("owner:\nmodules: a", "invalid-value", 1),
        ("owner: a\nowner: b", "duplicate-key", 2),
        ("interfaces:\n  eth0:\n    mtu: 1500\n    MTU: 9000", "duplicate-key", 4),
        ("modules:\n  rdma_rxe:\n  rdma-rxe: {state: absent}", "duplicate-key", 3),
        ("interfaces:\n  eth0: {mtu: 01500}", "invalid-value", 2),
        ("interfaces:\n  eth0: {mtu: 9.000}", "invalid-value", 2),
        ("interfaces:\n  eth0: {mtu:9000}", "unknown-key", 2),
        ("interfaces:\n  all:\n    match: {driver: igb, name: }", "invalid-value", 3),
        ("interfaces:\n\teth0: {}", "yaml-syntax", 2),
        ("devices:\n  a: {type: rxe, netdev: *}", "yaml-syntax", 2),
        ("devices:\n  a: {type: rxe, netdev: {ref: none}}", "unknown-reference", 2),
        ("devices:\n  a: {type: rxe, netdev: eth0}\n  b: {type: rxe, netdev: eth0}", "conflict", 3),
        (
            "modules: {rdma_rxe: {state: absent}}\ndevices:\n  a: {type: rxe, netdev: eth0}",
            "conflict",
            3,
        ),
        (
            "owner: a\n---\nwhen: {hostname: 'elsewhere-*'}\ndevices: {a: {type: rxe}}",
            "invalid-entry",
            4,
        ),
        ("- a list", "invalid-value", 1),
    ] {
        assert_eq!(errors(yaml), [(code.to_owned(), line)], "{yaml}");
    }
    rdmactl(&["validate", "-f", "no/such/file.yaml"]).exits(65);
    rdmactl(&["validate", "-f", Scratch::empty().root()]).exits(65);
}

#[test]
fn a_blank_value_is_pointed_out_and_null_is_not() {
    let warnings = |mtu| {
        plan(&tree("bare"), &format!("interfaces:\n  eth0:\n    mtu: {mtu}"))
            .exits(0)
            .findings("blank-value")
    };
    assert_eq!(warnings("")[0]["source"]["line"], 3);
    assert!(warnings("null").is_empty());
}

#[test]
fn refuses_input_past_its_limits() {
    let laughs: String = (1..10)
        .map(|level| format!("x-{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9)))
        .collect();
    for yaml in [
        "[".repeat(200_000),
        "- ".repeat(100) + "x",
        format!("x-0: &a0 lol\n{laughs}"),
        "a: &a [*a]".to_owned(),
        format!("x-note: the '90s\nb: {}", "[".repeat(200_000)),
        format!("x-a: {{{}}}", "a,".repeat(1_500_000)),
    ] {
        assert_eq!(errors(&yaml)[0].0, "config-too-large", "{:.40}", yaml);
    }
    assert!(rdmactl(&["validate", "-f", "/dev/zero"]).exits(65).stderr.contains("16 MiB"));
}

#[test]
fn text_from_a_config_or_a_host_cannot_steer_a_terminal() {
    let host = Scratch::copy_of("gpu-node");
    host.write("sys/class/infiniband/mlx5_0/fw_ver", "1\x1b[2J\u{9b}2J\nforged line");
    host.write("proc/sys/kernel/hostname", "node\x1b]0;title\x07");
    let config = host
        .write("host.yaml", "interfaces: {\"\\e[2J\\nforged line\": {match: {name: \"\\e[2J\"}}}");
    let broken = host.write("broken.yaml", "\"\\e[2J\\nforged line\": 1 # \x1b[2J");
    for arguments in [
        &["status"][..],
        &["status", "--format", "json"],
        &["check", "-f", &config],
        &["check", "-f", &broken],
    ] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rdmactl"));
        let output = command
            .args(arguments)
            .args(["--root", host.root()])
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            !shown.is_empty()
                && !["\x1b[2J", "\x1b]", "\u{9b}", "\nforged"]
                    .iter()
                    .any(|raw| shown.contains(raw)),
            "{shown:?}"
        );
    }
}
