//! Running steps under the journal, verifying each, and undoing them.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fault::{self, Point};
use super::journal::{Ending, Header, Journal, Line, Record};
use super::ownership::Ownership;
use super::plan::{Action, Outcome};
use super::store::Store;
use crate::model::{
    Code, Failure, Finding, HostIdentity, Operation, Owner, Step, Verification, While,
};

/// An operation that the journal can keep.
pub trait Stored<Host>: Operation<Host> + Clone + Serialize + DeserializeOwned {}

impl<Host, Op: Operation<Host> + Clone + Serialize + DeserializeOwned> Stored<Host> for Op {}

pub enum Event<'a, Op> {
    /// This many more steps are about to run.
    Planned(usize),
    Running(&'a Step<Op>),
    Undoing(&'a Step<Op>),
}

/// The caller holds the lock for as long as one lives.
pub struct Transaction<'a, Op, Host> {
    host: &'a Host,
    store: &'a Store,
    journal: Journal,
    record: Record<Op>,
    ownership: Ownership,
    /// Whether the kernel state that the steps changed still exists.
    same_kernel: bool,
}

impl<'a, Op: Stored<Host>, Host> Transaction<'a, Op, Host> {
    pub fn begin(
        host: &'a Host,
        store: &'a Store,
        identity: &HostIdentity,
        owner: &Owner,
        config_files: Vec<String>,
        repair: bool,
    ) -> Result<Self, Failure> {
        store.prepare()?;
        let header = Header {
            format: super::journal::FORMAT,
            id: store.next_id()?,
            started: std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()),
            owner: owner.clone(),
            host: identity.clone(),
            config_files,
            repair,
        };
        let ownership = store.ownership(&identity.boot_id)?;
        let journal = Journal::create(&store.journal_path(), &header)?;
        Ok(Self { host, store, journal, record: Record::new(header), ownership, same_kernel: true })
    }

    /// Takes up an earlier apply, unfinished or ended.
    pub fn resume(
        host: &'a Host,
        store: &'a Store,
        same_kernel: bool,
        boot_id: &str,
        path: &Path,
        record: Record<Op>,
    ) -> Result<Self, Failure> {
        store.prepare()?;
        let (ownership, journal) = (store.ownership(boot_id)?, Journal::reopen(path, &record)?);
        Ok(Self { host, store, journal, same_kernel, record, ownership })
    }

    pub fn record(&self) -> &Record<Op> {
        &self.record
    }

    /// Runs the actions in order, and stops at the first that fails or when `interrupted` says so.
    pub fn run(
        &mut self,
        actions: &mut [Action<Op>],
        interrupted: impl Fn() -> Option<&'static str>,
        tell: &mut dyn FnMut(Event<'_, Op>),
    ) -> Result<(), Finding> {
        let unwritable = |failure: Failure| {
            Finding::failed(Code::JournalUnwritable, failure).hint("free some room on that disk")
        };
        let check_signals = || match interrupted() {
            Some(signal) => {
                Err(Finding::blocker(Code::Signalled, format!("{signal} stopped the apply")))
            }
            None => Ok(()),
        };
        actions.iter_mut().for_each(|action| action.outcome = Outcome::Skipped);
        let steps: Vec<_> = actions.iter().map(|action| &action.step).collect();
        self.journal.add_steps(&steps).map_err(unwritable)?;
        self.record.steps.extend(steps.into_iter().cloned());
        tell(Event::Planned(actions.len()));

        for Action { step, outcome, .. } in actions {
            check_signals()?;
            let index = self.record.started;
            self.journal.note(&Line::Started(index), outlives_boot(step)).map_err(unwritable)?;
            self.record.started += 1;
            tell(Event::Running(step));
            *outcome = Outcome::Failed;
            fault::reach(Point::BeforeRun, index)
                .and_then(|()| reach(&step.operation, self.host, &mut self.ownership))
                .and_then(|()| fault::reach(Point::AfterRun, index))
                .cannot(&step.operation)
                .map_err(|failure| step.blame(Finding::failed(Code::ActionFailed, failure)))?;
            *outcome = Outcome::Done;
        }
        self.ownership.save().map_err(unwritable)?;
        check_signals()
    }

    /// Undoes every step that began, last first, and carries on past errors. Gives what is left.
    pub fn undo(&mut self, tell: &mut dyn FnMut(Event<'_, Op>)) -> Vec<Finding> {
        let mut left = Vec::new();
        // Under this name, a crash from here on is recovered by finishing the undo.
        let _ = self.journal.note(&Line::Undoing, true);
        if self.journal.path != self.store.journal_path() {
            let _ = self.journal.move_to(&self.store.journal_path());
        }
        for (index, step) in self.record.steps.iter().enumerate().take(self.record.started).rev() {
            if self.record.undone.contains(&index) || step.undo.is_empty() {
                continue;
            }
            tell(Event::Undoing(step));
            let known = left.len();
            for operation in
                step.undo.iter().filter(|operation| self.same_kernel || operation.outlives_boot())
            {
                let undone = fault::reach(Point::BeforeUndo, index).and_then(|()| match operation
                    .verify(self.host)
                {
                    Ok(Verification::Reached) => {
                        claim(operation, self.host, &mut self.ownership);
                        Ok(())
                    }
                    _ => reach(operation, self.host, &mut self.ownership),
                });
                if let Err(failure) = undone.cannot(operation) {
                    left.push(step.blame(Finding::failed(Code::UndoFailed, failure)));
                }
            }
            if left.len() == known {
                self.record.undone.insert(index);
                let _ = self.journal.note(&Line::Undone(index), outlives_boot(step));
            }
        }
        left
    }

    /// Leaves the apply in force, to be undone unless confirmed by this time of the boot.
    pub fn await_confirmation(&mut self, deadline: Duration) -> Result<(), Failure> {
        self.journal
            .note(&Line::ConfirmBy(deadline.as_millis().try_into().unwrap_or(u64::MAX)), false)?;
        self.journal.move_to(&self.store.unconfirmed_path()).cannot("record the deadline")
    }

    /// Moves the journal into the history.
    pub fn end(&mut self, ending: Ending) -> Result<(), Failure> {
        let saved = self.ownership.save();
        self.journal.note(&Line::Ended(ending), self.record.header.repair)?;
        if self.record.header.repair {
            return std::fs::remove_file(&self.journal.path)
                .cannot("remove the journal")
                .and(saved);
        }
        self.journal
            .move_to(&self.store.history_path(self.record.header.id))
            .cannot("move the journal into the history")?;
        self.store.trim_history();
        saved
    }
}

fn outlives_boot<Op: Operation<Host>, Host>(step: &Step<Op>) -> bool {
    step.undo.iter().any(Op::outlives_boot)
}

fn claim<Host>(operation: &impl Operation<Host>, host: &Host, ownership: &mut Ownership) {
    if let Some(claim) = operation.claim(host) {
        ownership.record(claim);
    }
}

/// Runs an operation, and reads the host until the effect shows.
fn reach<Host>(
    operation: &impl Operation<Host>,
    host: &Host,
    ownership: &mut Ownership,
) -> Result<(), Failure> {
    operation.run(host)?;
    let began = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        match operation.verify(host) {
            Ok(Verification::Reached) => break,
            _ if began.elapsed() < operation.settle_time() => std::thread::sleep(pause),
            Ok(Verification::Differs(found)) => {
                return Err(Failure::new(format!("no error was reported, but {found}")));
            }
            Err(failure) => return Err(failure).cannot("read the effect back"),
        }
        pause = (pause * 2).min(Duration::from_millis(100));
    }
    claim(operation, host, ownership);
    Ok(())
}
