//! What `persist: true` plans, against captured trees.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{Scratch, plan, repository, tree, validate};

const UNIT: &str = "etc/systemd/system/rdmactl.service";
const PACKAGED_UNIT: &str = "usr/lib/systemd/system/rdmactl.service";
const LINK: &str = "etc/systemd/system/multi-user.target.wants/rdmactl.service";

/// As `create PATH`.
fn persistence(root: &str, yaml: &str) -> Vec<String> {
    let actions = plan(root, yaml).exits(0).actions();
    let text = |value: &Value| value.as_str().unwrap().replace("file//", "");
    let own = actions.iter().filter(|action| action["entry"] == "persist");
    own.map(|action| format!("{} {}", text(&action["operation"]), text(&action["resource"])))
        .collect()
}

/// The text of the copy that an apply would write.
fn copy(yaml: &str) -> String {
    let actions = plan(&tree("bare"), yaml).actions();
    let is_copy = |action: &&Value| action["resource"].as_str().unwrap().contains("/persisted/");
    let diff = actions.iter().find(is_copy).unwrap()["diff"].as_str().unwrap();
    diff.split_inclusive('\n').skip(3).map(|line| &line[1..]).collect()
}

fn enable(host: &Scratch, target: &str) {
    fs::create_dir_all(host.path(LINK).parent().unwrap()).unwrap();
    symlink(target, host.path(LINK)).unwrap();
}

#[test]
fn a_lone_binary_brings_its_own_unit() {
    assert_eq!(
        persistence(&tree("bare"), "persist: true\nowner: storage"),
        ["etc/rdmactl/persisted/storage.yaml", UNIT, LINK].map(|path| format!("create {path}"))
    );
    assert!(persistence(&tree("bare"), "persist: false").is_empty());
}

#[test]
fn the_packaged_unit_replaces_one_that_rdmactl_wrote() {
    let host = Scratch::copy_of("bare");
    host.write("etc/rdmactl/persisted/default.yaml", copy("persist: true"));
    host.write(PACKAGED_UNIT, "[Unit]\n");
    host.write(UNIT, "# Written by rdmactl\n");
    enable(&host, &format!("/{UNIT}"));
    assert_eq!(
        persistence(host.root(), "persist: true"),
        [format!("delete {UNIT}"), format!("update {LINK}")]
    );

    host.write(UNIT, "# The administrator's own.\n");
    assert!(persistence(host.root(), "persist: true").is_empty());
}

#[test]
fn a_link_made_by_systemctl_is_no_drift() {
    let host = Scratch::copy_of("bare");
    host.write("etc/rdmactl/persisted/default.yaml", copy("persist: true"));
    host.write(PACKAGED_UNIT, "[Unit]\n");
    enable(&host, "/lib/systemd/system/rdmactl.service");
    assert!(persistence(host.root(), "persist: true").is_empty());
}

#[test]
fn a_masked_service_is_a_blocker() {
    let host = Scratch::copy_of("bare");
    fs::create_dir_all(host.path("etc/systemd/system")).unwrap();
    symlink("/dev/null", host.path(UNIT)).unwrap();
    assert_eq!(plan(host.root(), "persist: true").exits(1).findings("service-masked").len(), 1);
}

#[test]
fn the_copy_is_the_merged_config_of_this_host() {
    let yaml = "x-mtu: &mtu 4200\nPersist: yes\nversion: 1\ninterfaces: {eth0: {MTU: *mtu}}\n---\n\
                when: {hostname: other}\ninterfaces: {eth1: {mtu: 9000}}\n---\ninterfaces: {eth0: {state: UP}}";
    let text = copy(yaml);
    let body: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(
        body,
        ["version: 1", "persist: true", "interfaces:", "  eth0: {mtu: 4200, state: up}"]
    );
}

#[test]
fn persisting_a_copy_again_changes_nothing() {
    for example in fs::read_dir(repository().join("examples/configs")).unwrap() {
        let example = fs::read_to_string(example.unwrap().path()).unwrap();
        let first = copy(&format!("{example}\n---\npersist: true\n"));
        assert_eq!(copy(&first), first);
    }
}

#[test]
fn a_copy_of_format_1_is_still_read_and_a_later_format_is_refused() {
    let sample =
        fs::read_to_string(repository().join("testdata/formats/persisted-config-1.yaml")).unwrap();
    assert_eq!(copy(&sample), sample);
    assert!(
        validate(sample.replace("version: 1", "version: 2")).exits(65).stderr.contains("upgrade")
    );
}
