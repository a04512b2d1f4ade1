//! What a release stored opens whole: each sample of `testdata/formats/` is read, and all of it is
//! still there when it is written again.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::catalog::Operation;
use crate::engine::{Ending, Record, Store};
use crate::model::HostIdentity;
use crate::workflow::SavedPlan;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/formats").join(name)
}

fn stored(name: &str) -> Vec<Value> {
    let bytes = std::fs::read(sample(name)).unwrap();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

/// Later releases may add fields.
fn assert_kept(old: &Value, new: &Value) {
    match (old, new) {
        (Value::Object(old), _) => old.iter().for_each(|(key, old)| assert_kept(old, &new[key])),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new))
        }
        _ => assert_eq!(old, new),
    }
}

fn store(state: &Path, boot_id: &str) -> Store {
    Store::at(state, state, HostIdentity { boot_id: boot_id.to_owned(), ..HostIdentity::default() })
}

fn read(name: &str) -> Record<Operation> {
    store(Path::new("/nowhere"), "another boot").read(&sample(name)).unwrap()
}

#[test]
fn journals_keep_their_header_steps_and_events() {
    let reverted = Some(Ending::Reverted);
    for (name, ending) in [
        ("journal-1.jsonl", None),
        ("history-1.jsonl", reverted),
        ("journal-2.jsonl", None),
        ("history-2.jsonl", reverted),
    ] {
        let (mut lines, record) = (stored(name), read(name));
        let is_format_1 = lines[0]["format"] == 1;
        lines[0]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["format", "lines", "flushed"].contains(&key.as_str()));
        assert_kept(&lines[0], &json!(record.header));
        let steps = lines.iter().filter_map(|line| line["steps"].as_array()).flatten();
        assert_eq!(steps.clone().count(), record.steps.len());
        for (old, new) in steps.zip(&record.steps) {
            let mut old = old.clone();
            // Their operations are upgraded, which the next test looks at.
            old.as_object_mut()
                .unwrap()
                .retain(|key, _| !is_format_1 || !["operation", "undo"].contains(&key.as_str()));
            assert_kept(&old, &json!(new));
        }
        for prior in lines.iter().filter_map(|line| line.get("prior")) {
            let step = prior["step"].as_u64().unwrap() as usize;
            assert_kept(&prior["values"], &json!(record.recorded[&step].prior));
        }
        let count =
            |event: &str| lines[1..].iter().filter(|line| line.get(event).is_some()).count();
        assert!(record.started > 0);
        assert_eq!(
            (record.started, record.undone.len(), record.ending),
            (count("started"), count("undone"), ending)
        );
    }
}

#[test]
fn the_undo_of_format_1_keeps_its_meaning() {
    let record = read("journal-1.jsonl");
    let undo = (0..record.steps.len()).rev().flat_map(|index| record.undo_of(index));
    insta::assert_snapshot!(Vec::from_iter(undo.map(Operation::to_string)).join("\n"));
}

#[test]
fn a_journal_that_is_cut_during_its_boot_is_damaged() {
    for name in ["journal-1.jsonl", "journal-2.jsonl"] {
        let (bytes, boot_id) =
            (std::fs::read(sample(name)).unwrap(), read(name).header.host.boot_id);
        assert!(Record::<Operation>::parse(&bytes, &boot_id).is_ok());
        let ends = (0..bytes.len() - 1).filter(|&at| bytes[at] == b'\n');
        for end in ends {
            let mut with_nul = bytes.clone();
            with_nul[end + 3] = 0;
            // Only format 2 counts its lines.
            let at_a_line_end = name.contains('2').then_some(&bytes[..=end]);
            for damaged in [&bytes[..end + 3], &with_nul].into_iter().chain(at_a_line_end) {
                assert!(Record::<Operation>::parse(damaged, &boot_id).is_err(), "{name} at {end}");
            }
        }
    }
}

#[test]
fn ownership_records_stay_until_their_boot_ends() {
    for name in ["ownership-1.json", "ownership-2.json"] {
        let (state, old) = (tempfile::tempdir().unwrap(), &stored(name)[0]);
        std::fs::copy(sample(name), state.path().join("ownership.json")).unwrap();
        let host = read(&name.replace("ownership", "journal").replace("json", "jsonl")).header.host;
        let host = HostIdentity { boot_id: old["boot_id"].as_str().unwrap().to_owned(), ..host };
        let mut records = old["records"].clone();
        records
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|own| _ = own.as_object_mut().unwrap().remove("namespace"));
        assert_kept(&records, &json!(Store::at(state.path(), state.path(), host).owned().unwrap()));

        let after_a_reboot = store(state.path(), "another boot").owned().unwrap();
        assert!(
            !after_a_reboot.is_empty() && after_a_reboot.iter().all(|record| record.outlives_boot)
        );
    }
}

#[test]
fn a_saved_plan_of_format_1() {
    let plan = SavedPlan::read(&sample("plan-1.json")).unwrap();
    assert_kept(&stored("plan-1.json")[0], &json!(plan));
    assert!(plan.config().is_ok());
}
