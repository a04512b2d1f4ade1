//! The one JSON shape of `plan`, `check`, `apply` and `revert`.

use schemars::JsonSchema;
use serde::Serialize;

use super::Verdict;
use crate::engine::{Outcome, Status};
use crate::model::{Change, Finding, KeyPath, ResourceId, Verb};

pub const FORMAT: u32 = 1;

/// Fields and codes are stable, and readers must allow new ones. Wording and ids are not stable.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "rdmactl result")]
pub struct Document<'a> {
    format: u32,
    /// Null for findings across hosts, and for a captured tree that holds no name.
    host: Option<&'a str>,
    status: Status,
    /// Whether the host differs from when the command began.
    changed: bool,
    reboot_required: bool,
    actions: Vec<Action<'a>>,
    findings: &'a [Finding],
}

#[derive(Serialize, JsonSchema)]
struct Action<'a> {
    id: usize,
    resource: &'a ResourceId,
    /// The config key that caused the action; null when pruning.
    entry: Option<String>,
    operation: Verb,
    changes: &'a [Change],
    /// Why, where the config does not say so outright.
    reason: Option<&'a str>,
    depends_on: &'a [usize],
    disruptive: bool,
    outcome: Outcome,
    /// Why it is disruptive.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    disruptions: &'a [String],
    /// What no undo brings back. It makes the action disruptive.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    irreversible: &'a [String],
    /// Details, such as what the kernel changes besides.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    /// A unified diff of a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a str>,
}

pub fn document(verdict: &Verdict) -> Document<'_> {
    let actions = verdict.plan.actions.iter().map(|action| Action {
        id: action.id,
        resource: &action.step.resource,
        entry: action.step.entry.as_ref().map(KeyPath::to_string),
        operation: action.step.verb,
        changes: &action.step.changes,
        reason: action.step.reason.as_deref(),
        depends_on: &action.depends_on,
        disruptive: action.step.is_disruptive(),
        outcome: action.outcome,
        disruptions: &action.step.disruptions,
        irreversible: &action.step.irreversible,
        notes: &action.step.notes,
        diff: action.step.diff.as_deref(),
    });
    Document {
        format: FORMAT,
        host: verdict.host.as_deref(),
        status: verdict.status,
        changed: verdict.changed,
        reboot_required: verdict.plan.findings.iter().any(|finding| finding.needs_reboot),
        actions: actions.collect(),
        findings: &verdict.plan.findings,
    }
}
