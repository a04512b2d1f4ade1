//! Not undoing what an operator has just done with `apply` or `revert`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use super::subject::Subject;
use crate::catalog::Operation;
use crate::engine::{Ending, Store};
use crate::model::{Operation as _, Step, Verification};
use crate::sys::Host;

/// Enough of the history to tell what is new in it: a revert appends to its apply's record.
#[derive(Default, PartialEq)]
pub struct History(BTreeSet<(SystemTime, u64, PathBuf)>);

impl History {
    pub fn read(store: &Store) -> Self {
        let stamp = |(_, path): (u64, PathBuf)| {
            let metadata = Host::live().metadata(&path).ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        };
        Self(store.history().unwrap_or_default().into_iter().filter_map(stamp).collect())
    }
}

#[derive(Default)]
pub struct ManualChanges(BTreeMap<Subject, Decision>);

/// The state in which an operator left a subject.
struct Decision {
    /// Such as "apply 7".
    made_by: String,
    state: Vec<Operation>,
    /// A watched config has wanted otherwise since `forget_uncontested`.
    contested: bool,
}

impl ManualChanges {
    /// Takes in what operators did between two readings of the history.
    pub fn learn(&mut self, store: &Store, before: &History, now: &History) {
        let boot_id = &store.identity().boot_id;
        let records =
            now.0.difference(&before.0).filter_map(|(.., path)| store.read::<Operation>(path).ok());
        for record in records {
            let header = &record.header;
            let is_undone = match record.ending {
                _ if header.host.boot_id != *boot_id => continue,
                Some(Ending::Applied | Ending::Incomplete) => false,
                Some(Ending::Reverted | Ending::Unconfirmed) => true,
                _ => continue,
            };
            let made_by =
                format!("{}apply {}", if is_undone { "the undoing of " } else { "" }, header.id);
            let state = |index, step: &Step<Operation>| match is_undone {
                true => record.undo_of(index).into_iter().cloned().collect(),
                false => vec![step.operation.clone()],
            };
            let steps = record.steps.iter().enumerate();
            let decided = steps.map(|(index, step)| (Subject::of(step), state(index, step)));
            let mut decided: Vec<_> = decided.filter(|(_, state)| !state.is_empty()).collect();
            // What ran last counts.
            if is_undone {
                decided.reverse();
            }
            self.0.extend(decided.into_iter().map(|(subject, state)| {
                (subject, Decision { made_by: made_by.clone(), state, contested: false })
            }));
        }
    }

    /// Whose decision a repair would overrule. Once something else has changed the subject, nobody's.
    pub fn yields_to(&mut self, subject: &Subject, host: &Host) -> Option<&str> {
        let decision = self.0.get_mut(subject)?;
        let stands = |state: &Operation| state.verify(host) == Ok(Verification::Reached);
        decision.contested = decision.state.iter().all(stands);
        decision.contested.then_some(&decision.made_by)
    }

    /// A decision that the configs agree with must not keep a later loss from being repaired.
    pub fn forget_uncontested(&mut self) {
        self.0.retain(|_, decision| std::mem::take(&mut decision.contested));
    }
}
