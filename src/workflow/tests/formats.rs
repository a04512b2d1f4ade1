//! What a release stored opens whole: each sample of `testdata/formats/` is read, and all of it is
//! still there when it is written again.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::catalog::Operation;
use crate::engine::{Ending, Record, Store};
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

#[test]
fn journals_of_format_1() {
    for (name, ending) in [("journal-1.jsonl", None), ("history-1.jsonl", Some(Ending::Reverted))] {
        let (lines, record): (_, Record<Operation>) =
            (stored(name), Store::read(&sample(name)).unwrap());
        assert_kept(&lines[0], &json!(record.header));
        let steps: Vec<_> =
            lines.iter().filter_map(|line| line["steps"].as_array()).flatten().collect();
        assert_kept(&json!(steps), &json!(record.steps));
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
fn ownership_of_format_1() {
    let state = tempfile::tempdir().unwrap();
    std::fs::copy(sample("ownership-1.json"), state.path().join("ownership.json")).unwrap();
    let (store, old) = (Store::at(state.path(), state.path()), &stored("ownership-1.json")[0]);
    assert_kept(&old["records"], &json!(store.owned(old["boot_id"].as_str().unwrap()).unwrap()));

    let after_a_reboot = store.owned("another boot").unwrap();
    assert!(!after_a_reboot.is_empty() && after_a_reboot.iter().all(|record| record.outlives_boot));
}

#[test]
fn a_saved_plan_of_format_1() {
    let plan = SavedPlan::read(&sample("plan-1.json")).unwrap();
    assert_kept(&stored("plan-1.json")[0], &json!(plan));
    assert!(plan.config().is_ok());
}
