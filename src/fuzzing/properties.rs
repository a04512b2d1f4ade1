//! The fuzz targets on `fuzz/seeds/`, which includes what fuzzing has found, and on damaged copies.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Where, how many bytes to remove, and what to insert.
type Edit = (prop::sample::Index, usize, Vec<u8>);

fn survives_damage(folders: &[&str], cases: u32, target: fn(&[u8])) {
    let entries = folders.iter().flat_map(|folder| {
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap()
    });
    let mut seeds: Vec<_> = entries.map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds.iter().for_each(|seed| target(seed));

    let byte =
        prop_oneof![any::<u8>(), prop::sample::select(b"\0\xff\n 019:./-,[]{}\"*&".as_slice())];
    let edits = prop::collection::vec(
        (any::<prop::sample::Index>(), 0..3_usize, prop::collection::vec(byte, 0..3)),
        1..4,
    );
    let settings = Config {
        cases,
        rng_seed: RngSeed::Fixed(4791),
        failure_persistence: None,
        ..Config::default()
    };
    let damage = |(mut bytes, edits): (Vec<u8>, Vec<Edit>)| {
        for (at, removed, inserted) in edits {
            let start = at.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        target(&bytes);
        Ok(())
    };
    TestRunner::new(settings).run(&(prop::sample::select(seeds), edits), damage).unwrap();
}

#[test]
fn netlink_replies() {
    survives_damage(&["fuzz/seeds/netlink_replies"], 2000, super::netlink_replies);
}

#[test]
fn sysfs_values() {
    survives_damage(&["fuzz/seeds/sysfs_values"], 200, super::sysfs_values);
}

#[test]
fn match_values() {
    survives_damage(&["fuzz/seeds/match_values"], 2000, super::match_values);
}

#[test]
fn versions() {
    survives_damage(&["fuzz/seeds/versions"], 2000, super::versions);
}

#[test]
fn loader_cache() {
    survives_damage(&["fuzz/seeds/loader_cache"], 2000, super::loader_cache);
}

#[test]
fn probe_lines() {
    survives_damage(&["fuzz/seeds/probe_lines"], 2000, super::probe_lines);
}

#[test]
fn journal() {
    survives_damage(&["fuzz/seeds/journal"], 500, super::journal);
}

#[test]
fn configs() {
    survives_damage(&["fuzz/seeds/configs", "examples/configs"], 1500, super::configs);
}

#[test]
fn firmware_tables() {
    survives_damage(&["fuzz/seeds/firmware_tables"], 2000, super::firmware_tables);
}

#[test]
fn host_files() {
    survives_damage(&["fuzz/seeds/host_files"], 200, super::host_files);
}

#[test]
fn snapshots() {
    survives_damage(&["fuzz/seeds/snapshots"], 100, super::snapshots);
}

#[test]
fn ssh_connection() {
    survives_damage(&["fuzz/seeds/ssh_connection"], 2000, super::ssh_connection);
}

#[test]
fn pci_functions() {
    survives_damage(&["fuzz/seeds/pci_functions"], 50, super::pci_functions);
}

#[test]
fn pci_config() {
    survives_damage(&["fuzz/seeds/pci_config"], 200, super::pci_config);
}
