//! Trees whose attributes are missing, empty, unreadable or oddly spelled.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const ROUNDS: u8 = 8;
const ODD_TEXTS: [&[u8]; 12] = [
    b"",
    b"\n",
    b"N/A (no PMA)\n",
    b"-1\n",
    b"0",
    b"4294967295\n",
    b"99999999999999999999999999999999999999.5 Gb/sec\n",
    b"0: NOP\n",
    b"\xff\xfe\0\n",
    b"a\nb: [c\x1b[31m\n",
    b"../../x\n",
    b"  4: active\r\n",
];
const CONFIG: &str = "devices:
  all:
    match: {name: '*'}
    mtu: 1024
    expect: {active-ports: '>0', state: active, rate: '>1', firmware: '>1', link-layer: ethernet, gid: roce-v2}";

fn attributes(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => attributes(&entry.path(), found),
            kind if kind.is_file() => found.push(entry.path()),
            _ => {}
        }
    }
}

/// Root can read any file, so a folder or a ring of links stands for one that cannot be read.
fn damage(root: &Path, seed: u8) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut files = Vec::new();
    attributes(root, &mut files);
    files.sort();
    let one_in = [1, 2, 4, 10][usize::from(seed % 4)];
    for file in files {
        let [chance, kind] = [random.next_u32(), random.next_u32()].map(|number| number as usize);
        if chance % one_in != 0 {
            continue;
        }
        let own = fs::read(&file).unwrap();
        fs::remove_file(&file).unwrap();
        match kind % (ODD_TEXTS.len() + 4) {
            0 => {}
            1 => fs::create_dir(&file).unwrap(),
            2 => std::os::unix::fs::symlink(file.file_name().unwrap(), &file).unwrap(),
            3 => fs::write(&file, own.trim_ascii().to_ascii_uppercase()).unwrap(),
            odd => fs::write(&file, ODD_TEXTS[odd - 4]).unwrap(),
        }
    }
}

fn survives(name: &str, devices: usize) {
    for seed in 0..ROUNDS {
        println!("seed {seed}");
        let host = Scratch::copy_of(name);
        damage(&host.path(""), seed);
        let taken = snapshot(host.root());
        assert_eq!(taken["topology"]["devices"].as_object().unwrap().len(), devices);
        let file = host.write("host.json", taken.to_string());

        let offline =
            rdmactl_with_input(&["check", "-f", "-", "--format", "json", "--from", &file], CONFIG);
        assert_eq!(check(host.root(), CONFIG).json(), offline.json());
        let status = rdmactl(&["status", "--from", &file]).exits(0);
        let doctor = rdmactl(&["doctor", "--from", &file]);
        assert!([0, 2].contains(&doctor.code), "{doctor}");
        for text in [status.stdout, doctor.stdout, round_trip(host.root())] {
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        }
    }
}

#[test]
fn survives_any_attribute_of_an_infiniband_host() {
    survives("gpu-node", 9);
}

#[test]
fn survives_any_attribute_of_a_roce_host() {
    survives("roce-storage", 2);
}

#[test]
fn survives_any_attribute_of_a_soft_roce_host() {
    survives("soft-roce", 1);
}
