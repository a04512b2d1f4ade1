//! An editor that has the schema agrees with `validate`.

use std::fs;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::manual::{files, pages};
use crate::support::*;

/// What Debian's jsonschema finds wrong with each config, read as YAML 1.2 as editors do.
fn complaints(configs: &[impl AsRef<str>]) -> Vec<String> {
    let documents = |config: &str| {
        Vec::from_iter(serde_yaml::Deserializer::from_str(config).map(|document| {
            let mut value = serde_yaml::Value::deserialize(document).unwrap();
            value.apply_merge().unwrap();
            serde_json::to_value(value).unwrap()
        }))
    };
    let configs: Vec<Vec<Value>> = configs.iter().map(|own| documents(own.as_ref())).collect();
    let script = "import json, jsonschema, sys
schema, configs = json.load(sys.stdin)
jsonschema.Draft7Validator.check_schema(schema)
errors = jsonschema.Draft7Validator(schema).iter_errors
json.dump([' '.join(error.message for own in config for error in errors(own)) for config in configs], sys.stdout)";
    let mut python = assert_cmd::Command::new("/usr/bin/python3");
    let input = json!([rdmactl(&["schema"]).json(), configs]).to_string();
    let output = python.args(["-c", script]).write_stdin(input).assert().success();
    serde_json::from_slice(&output.get_output().stdout).unwrap()
}

#[test]
fn takes_each_form_that_validate_takes() {
    let configs = [
        "persist: yes",
        "persist: Off",
        "persist: 1",
        "version: '1'",
        "owner: 2024",
        "Owner: lab\nX_anchors: [1]",
        "interfaces: {eth0: {mtu: '9000'}, eth1: {mtu: 9_000}, eth2: {mtu: '0x2328'}}",
        "interfaces: {eth0: {MTU: 9000, state: UP, Other_Addresses: Keep}}",
        "interfaces: {eth0: {addresses: 192.0.2.1/24, routes: {To: default, Via: 192.0.2.9}}}",
        "interfaces: {eth0: {rings: {rx: MAX, tx: '512'}, features: {gro: on, lro: null}}}",
        "interfaces: {eth0: {dcb: {pfc: '3', dscp: {26: '3', 24: None, 0: null}}}, eth1: null}",
        "interfaces: {a: {match: {mac: 52:54:00:12:34:56}, sysctl: {ipv4: {rp_filter: null}}}}",
        "devices: {a: {match: {link_layer: InfiniBand}, mtu: '4096'}, b: {mtu: 4_096}}",
        "devices: {a: {Match: {Link-Layer: ETHERNET}, lossless: yes, description: true}}",
        "devices: {rxe0: {type: RXE, netdev: {Ref: a}}}\ninterfaces: {a: {match: {name: eth0}}}",
        "modules: {ib_core: {parameters: {force_mr: null}}, ib_umad: null, siw: {State: Absent}}",
        "modules: ib_umad",
        "modules: [ib_umad, null]\ninterfaces: {eth0: {dcb: {pfc: [3, null]}}}",
        "version: '1.0'\ndevices: {a: {mtu: '4096.0'}, b: {mtu: '+4096'}}",
        "system: {sysctl: {net.core.rmem_max: null}, netns_mode: Exclusive, expect: {iommu: Off}}",
        "libfabric: {version: 1.20, settings: {FI_PROVIDER: null}}\nucx: {settings: {UCX_TLS: null}}",
        "x-base: &base {mtu: 9000}\ninterfaces: {eth0: {<<: *base}}\n---\n{\"persist\": false}",
    ];
    for (config, complaint) in configs.iter().zip(complaints(&configs)) {
        validate(*config).exits(0);
        assert_eq!(complaint, "", "{config}");
    }
}

#[test]
fn refuses_the_slips_that_validate_refuses() {
    let configs = [
        "persist: maybe",
        "persist: 2",
        "version: '2'",
        "interfaces: {eth0: {mut: 9000}}",
        "interfaces: {eth0: {MTU: big}}",
        "interfaces: {eth0: {mtu: 9k}}",
        "interfaces: {eth0: {State: upp}}",
        "interfaces: {eth0: {routes: [{via: 192.0.2.9}]}}",
        "devices: {a: {mtu: '4000'}}",
    ];
    for (config, complaint) in configs.iter().zip(complaints(&configs)) {
        validate(*config).exits(65);
        assert_ne!(complaint, "", "{config}");
    }
}

#[test]
fn takes_the_examples_and_the_configs_in_the_docs() {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let mut configs = Vec::from_iter(
        files("examples/configs").iter().map(|own| fs::read_to_string(own).unwrap()),
    );
    for (_, text) in pages() {
        configs.extend(block.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    for (config, complaint) in configs.iter().zip(complaints(&configs)) {
        assert_eq!(complaint, "", "{config}");
    }
}
