//! A stored record that has lost a part is never taken for a whole one.

use std::fs;

use super::*;
use crate::soft_roce::said;

/// Copies of a file of JSON lines, each with one fault past its header, and a name for that fault.
fn damaged_copies(whole: &[u8]) -> Vec<(String, Vec<u8>)> {
    let line_ends = whole.iter().enumerate().filter(|(_, byte)| **byte == b'\n');
    let ends: Vec<usize> = line_ends.map(|(offset, _)| offset + 1).collect();
    let last = ends.len() - 1;
    assert!(last >= 3, "too few lines in {}", String::from_utf8_lossy(whole));
    let mut copies = Vec::new();
    for line in [1, 2, last] {
        let (start, middle) = (ends[line - 1], ends[line - 1].midpoint(ends[line]));
        for (place, offset) in [("in the middle", middle), ("at the start", start)] {
            let place = format!("{place} of line {}", line + 1);
            copies.push((format!("cut {place}"), whole[..offset].to_vec()));
            let mut with_nul = whole.to_vec();
            with_nul[offset] = 0;
            copies.push((format!("a NUL {place}"), with_nul));
        }
    }
    copies
}

/// Each damage to the file must stop each command, which leaves the MTUs as the apply set them.
fn assert_damage_stops(guest: &Guest, path: &str, commands: &[&dyn Fn() -> Run]) {
    let whole = fs::read(path).unwrap();
    for (fault, bytes) in damaged_copies(&whole) {
        fs::write(path, bytes).unwrap();
        for command in commands {
            let run = command();
            assert!(run.code == 1 && !run.findings("state-damaged").is_empty(), "{fault}: {run}");
            assert!(run.findings("recovered").is_empty(), "{fault}: {run}");
            assert!(!run.stdout.contains("has been undone"), "{fault}: {run}");
        }
        assert_eq!(mtus(guest), AFTER, "{fault}");
    }
    fs::write(path, whole).unwrap();
}

#[test]
fn a_journal_that_is_cut_or_holds_a_nul_is_damaged() {
    let guest = Guest::fresh();
    faulty_apply(&guest, MTUS, "kill:3", "").exits(137);
    let (apply, revert) = (|| guest.apply("owner: idle"), || guest.revert());
    assert_damage_stops(&guest, "/var/lib/rdmactl/journal.jsonl", &[&apply, &revert]);
    said(&apply().exits(0), "recovered");
    assert_eq!(mtus(&guest), BEFORE);
}

#[test]
fn a_history_file_that_is_cut_or_holds_a_nul_is_damaged() {
    let guest = Guest::fresh();
    guest.apply(MTUS).exits(0);
    assert_damage_stops(&guest, "/var/lib/rdmactl/history/000001.jsonl", &[&|| guest.revert()]);
    guest.revert().exits(0);
    assert_eq!(mtus(&guest), BEFORE);
}

#[test]
fn on_a_full_disk_revert_undoes_the_apply_and_says_so() {
    let guest = Guest::fresh();
    guest.sh("mkdir /var/lib/rdmactl; mount -t tmpfs -o size=1m small /var/lib/rdmactl");
    guest.apply(&format!("{MTUS}\ndevices: {{rxe0: {{type: rxe, netdev: eth0}}}}")).exits(0);
    guest.try_sh("cat /dev/zero >/var/lib/rdmactl/filler").exits(1);

    let reverted = guest.revert();

    assert!(mtus(&guest) == BEFORE && guest.devices().is_empty(), "{reverted}");
    let result = reverted.exits(0).json();
    assert!(result["changed"] == true && result["status"] != "failed", "{result}");
}
