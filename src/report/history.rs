//! Past applies.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::catalog::Operation;
use crate::engine::{Action, Ending, Outcome, Record};
use crate::model::{Step, text};

pub fn text(records: &[Record<Operation>]) -> String {
    if records.is_empty() {
        return "No apply has changed this host.\n".to_owned();
    }
    let heading =
        ["ID", "STARTED", "OWNER", "OUTCOME", "ACTIONS", "CONFIG"].map(str::to_owned).to_vec();
    let row = |record: &Record<Operation>| {
        let header = &record.header;
        let (id, actions) = (header.id.to_string(), record.started.to_string());
        vec![
            id,
            started(record),
            header.owner.to_string(),
            outcome_in_words(record).to_owned(),
            actions,
            text::list(&header.config_files),
        ]
    };
    super::table::render(
        &std::iter::once(heading).chain(records.iter().map(row)).collect::<Vec<_>>(),
    )
}

/// Its row of the list, and then its actions as they were planned.
pub fn in_full(record: &Record<Operation>) -> String {
    let action = |(index, step): (usize, &Step<Operation>)| {
        let has_finished = record.recorded.get(&index).is_none_or(|own| own.unchanged.is_some());
        let outcome = match index + 1 {
            number if number > record.started => Outcome::Skipped,
            number if number == record.started && !has_finished => Outcome::Failed,
            _ => Outcome::Done,
        };
        Action { id: index + 1, step: step.clone(), depends_on: Vec::new(), outcome }
    };
    let actions = Vec::from_iter(record.steps.iter().enumerate().map(action));
    format!("{}\n{}", text(std::slice::from_ref(record)), super::plan::list(&actions))
}

pub fn json(records: &[Record<Operation>]) -> Value {
    let apply = |record: &Record<Operation>| {
        let steps = record.steps.iter().take(record.started);
        let actions: Vec<_> = steps.map(|step| json!({"resource": step.resource, "operation": step.verb, "changes": step.changes})).collect();
        let header = &record.header;
        json!({"id": header.id, "started": started(record), "owner": header.owner, "outcome": outcome(record), "config": header.config_files, "actions": actions})
    };
    json!({"format": super::json::FORMAT, "applies": records.iter().map(apply).collect::<Vec<_>>()})
}

fn started(record: &Record<Operation>) -> String {
    const END_OF_9999: u64 = 253_402_300_799;
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs(record.header.started.min(END_OF_9999)),
    )
    .to_string()
}

fn outcome_in_words(record: &Record<Operation>) -> &'static str {
    match outcome(record) {
        "awaiting_confirmation" => "awaiting confirmation",
        "rolled_back" => "undone (it failed)",
        "recovered" => "undone (it was interrupted)",
        "unconfirmed" => "undone (not confirmed)",
        "incomplete" => "failed, with changes left",
        plain => plain,
    }
}

fn outcome(record: &Record<Operation>) -> &'static str {
    match record.ending {
        None if record.confirm_by.is_some() => "awaiting_confirmation",
        None => "unfinished",
        Some(Ending::Applied) => "applied",
        Some(Ending::RolledBack) => "rolled_back",
        Some(Ending::Recovered) => "recovered",
        Some(Ending::Unconfirmed) => "unconfirmed",
        Some(Ending::Reverted) => "reverted",
        Some(Ending::Incomplete) => "incomplete",
    }
}
