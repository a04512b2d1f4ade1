//! Running steps under the journal: recording what is there, changing it, and reading it back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::fault::{self, Point};
use super::journal::Journal;
use super::ownership::Ownership;
use super::plan::{Action, Outcome};
use super::record::{Ending, Header, Line, Record};
use super::store::Store;
use super::stored::Undoable;
use crate::model::{
    Code, Failure, Finding, Key, Lifetime, Object, Owner, ResourceId, Step, Verification, While,
};

pub enum Event<'a, Op> {
    /// This many more steps are about to run.
    Planned(usize),
    Running(&'a Step<Op>),
    Undoing(&'a Step<Op>),
}

/// The recorded values of the objects that a step does not remove.
struct Staying {
    /// The keys that have any.
    keys: Vec<Key>,
    /// They come before the others.
    count: usize,
}

/// The caller holds the lock for as long as one lives.
pub struct Transaction<'a, Op, Host> {
    pub(super) host: &'a Host,
    pub(super) store: &'a Store,
    pub(super) journal: Journal,
    pub(super) record: Record<Op>,
    pub(super) ownership: Ownership,
    /// The least lifetime of a change that is still in force.
    pub(super) lasting: Lifetime,
    host_has_moved: bool,
}

impl<'a, Op: Undoable<Host>, Host> Transaction<'a, Op, Host> {
    pub fn begin(
        host: &'a Host,
        store: &'a Store,
        owner: &Owner,
        config_files: Vec<String>,
        repair: bool,
    ) -> Result<Self, Failure> {
        store.prepare()?;
        let header = Header {
            id: store.next_id()?,
            started: std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()),
            owner: owner.clone(),
            host: store.identity().clone(),
            config_files,
            repair,
        };
        let ownership = store.ownership()?;
        let journal = Journal::create(&store.journal_path(), &header)?;
        let (record, lasting) = (Record::new(header), Lifetime::Namespace);
        Ok(Self { host, store, journal, record, ownership, lasting, host_has_moved: false })
    }

    /// Takes up an earlier apply, unfinished or ended. Damaged ownership records do not stop that,
    /// and are left as they are.
    pub fn resume(
        host: &'a Host,
        store: &'a Store,
        lasting: Lifetime,
        path: &Path,
        record: Record<Op>,
    ) -> Result<Self, Failure> {
        store.prepare()?;
        let mut ownership = store.ownership().unwrap_or_default();
        if lasting == Lifetime::Namespace {
            record.made.iter().cloned().for_each(|object| ownership.note_made_again(object));
        }
        let journal = Journal::reopen(path, &record)?;
        let mut transaction =
            Self { host, store, journal, record, ownership, lasting, host_has_moved: false };
        transaction.update_ownership();
        Ok(transaction)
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
        let check_signals = || match interrupted() {
            Some(signal) => {
                Err(Finding::blocker(Code::Signalled, format!("{signal} stopped the apply")))
            }
            None => Ok(()),
        };
        actions.iter_mut().for_each(|action| action.outcome = Outcome::Skipped);
        self.update_ownership();
        let first = self.record.steps.len();
        let steps = actions.iter().map(|action| action.step.clone()).collect();
        self.write(Line::Steps(steps), false).map_err(unwritable)?;
        tell(Event::Planned(actions.len()));

        for (Action { step, outcome, .. }, index) in actions.iter_mut().zip(first..) {
            check_signals()?;
            tell(Event::Running(step));
            *outcome = Outcome::Failed;
            self.run_step(index, step)?;
            *outcome = Outcome::Done;
        }
        self.ownership.save().map_err(unwritable)?;
        check_signals()
    }

    /// Whether the last step failed because someone renamed, removed or made one of its objects.
    pub fn host_has_moved(&self) -> bool {
        self.host_has_moved
    }

    /// Leaves the apply in force, to be undone unless confirmed by this time of the boot.
    pub fn await_confirmation(&mut self, deadline: Duration) -> Result<(), Failure> {
        self.write(Line::ConfirmBy(deadline.as_millis().try_into().unwrap_or(u64::MAX)), false)?;
        self.journal.move_to(&self.store.unconfirmed_path()).cannot("record the deadline")
    }

    /// Moves the journal into the history.
    pub fn end(&mut self, ending: Ending) -> Result<(), Failure> {
        let saved = self.ownership.save();
        self.write(Line::Ended(ending), self.record.header.repair)?;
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

    /// The record in memory takes the line even if the disk does not, as an undo goes on regardless.
    pub(super) fn write(&mut self, line: Line<Op>, flush: bool) -> Result<(), Failure> {
        let written = self.journal.write(&line, flush);
        if written.is_ok() || !matches!(line, Line::Started(_)) {
            self.record.take(line);
        }
        written
    }

    pub(super) fn read(&self, keys: &[Key]) -> Result<Vec<Op>, Failure> {
        Ok(each_item_once(Op::record(self.host, keys)?.into_iter().flatten()))
    }

    /// Runs an operation, and reads the host until the effect shows.
    pub(super) fn reach(&mut self, operation: &Op) -> Result<(), Failure> {
        log::debug!("change: {operation}");
        operation.run(self.host)?;
        let began = Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            match operation.verify(self.host) {
                Ok(Verification::Reached) => break,
                _ if began.elapsed() < operation.settle_time() => std::thread::sleep(pause),
                Ok(Verification::Differs(found) | Verification::Limited(found)) => {
                    return Err(Failure::new(format!("no error was reported, but {found}")));
                }
                Err(failure) => return Err(failure).cannot("read the effect back"),
            }
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        self.claim(operation);
        Ok(())
    }

    pub(super) fn claim(&mut self, operation: &Op) {
        if let Some(claim) = operation.claim(self.host) {
            self.ownership.record(claim);
        }
    }

    /// Stale records do no harm, so a failure to list the objects stops nothing.
    fn update_ownership(&mut self) {
        if self.ownership.names_objects()
            && let Ok(present) = Op::all_objects(self.host, &[])
        {
            self.ownership.keep_up_with(&present);
        }
    }

    fn run_step(&mut self, index: usize, step: &Step<Op>) -> Result<(), Finding> {
        let failed = |failure| {
            step.blame(Finding::failed(Code::ActionFailed, failure_to(&step.operation, failure)))
        };
        let mut objects = self.check_objects(step, step.operation.creates()).map_err(failed)?;
        let (values, staying) =
            self.record_prior(step).cannot("record what is there").map_err(failed)?;
        let named =
            values.iter().flat_map(Op::objects).chain(values.iter().filter_map(Op::creates));
        let named = named.chain(step.reach.keys.iter().filter_map(Key::resource));
        let known = step.operation.objects();
        objects.extend(self.identify(named.filter(|own| !known.contains(own))).map_err(failed)?);
        if !objects.is_empty() || !values.is_empty() {
            self.write(Line::Prior { step: index, objects, values }, false).map_err(unwritable)?;
        }
        let mut kept =
            self.read(&step.reach.kept).cannot("record what is there").map_err(failed)?;
        kept.retain(|value| value.item().is_none_or(|own| !step.reach.given_up.contains(&own)));
        self.write(Line::Started(index), is_permanent(step)).map_err(unwritable)?;
        fault::reach(Point::BeforeRun, index).map_err(failed)?;
        if let Err(failure) = self.reach(&step.operation) {
            let _ = self.check_objects(step, None);
            return Err(failed(failure));
        }
        self.put_back(index, kept).map_err(failed)?;
        let finished = self.compare(index, step, staying).map_err(failed)?;
        self.write(finished, false).map_err(unwritable)?;
        fault::reach(Point::AfterRun, index).map_err(failed)
    }

    /// A step must meet the objects that it was planned for, and find a new one's name free. Gives
    /// those objects.
    fn check_objects(
        &mut self,
        step: &Step<Op>,
        new: Option<ResourceId>,
    ) -> Result<Vec<Object>, Failure> {
        let (mut objects, mut changes) = (Vec::new(), Vec::new());
        for resource in step.operation.objects() {
            let found = Op::identify(self.host, &resource)?;
            let planned = step.reach.objects.iter().find(|planned| planned.resource == resource);
            if found.is_none() || planned.is_some_and(|planned| found.as_ref() != Some(planned)) {
                changes.push(format!("{} no longer exists, or was renamed", resource.name));
            }
            objects.extend(found.filter(|own| !objects.contains(own)));
        }
        let taken = self.identify(new.into_iter())?.into_iter();
        changes
            .extend(taken.map(|own| format!("something else has the name {}", own.resource.name)));
        let Some(change) = changes.pop() else { return Ok(objects) };
        self.host_has_moved = true;
        Err(Failure::new(change).hint("plan again to see what changed"))
    }

    fn identify(&self, named: impl Iterator<Item = ResourceId>) -> Result<Vec<Object>, Failure> {
        let named = BTreeSet::from_iter(named);
        named.iter().filter_map(|own| Op::identify(self.host, own).transpose()).collect()
    }

    fn record_prior(&self, step: &Step<Op>) -> Result<(Vec<Op>, Staying), Failure> {
        let by_key = Op::record(self.host, &step.reach.keys)?;
        let filled = step.reach.keys.iter().zip(&by_key).filter(|(_, own)| !own.is_empty());
        let keys = filled.map(|(key, _)| key.clone()).collect();
        let mut values = each_item_once(by_key.into_iter().flatten());
        let staying = Staying { keys, count: values.len() };
        values.extend(self.read(&step.reach.removed)?);
        Ok((values, staying))
    }

    /// Reads again, so that an undo leaves alone what the step did not change.
    fn compare(
        &self,
        index: usize,
        step: &Step<Op>,
        staying: Staying,
    ) -> Result<Line<Op>, Failure> {
        let prior = self.record.recorded.get(&index).map_or(&[][..], |own| &own.prior);
        let now = self.read(&staying.keys)?;
        let now: BTreeMap<_, _> = now.iter().map(|value| (value.item(), value)).collect();
        let holds = |(_, value): &(usize, &Op)| now.get(&value.item()) == Some(value);
        let unchanged = prior.iter().enumerate().take(staying.count).filter(holds);
        let known = step.operation.objects();
        let named = step.undo.iter().flat_map(Op::objects).filter(|own| !known.contains(own));
        Ok(Line::Finished {
            step: index,
            objects: self.identify(named)?,
            unchanged: unchanged.map(|(index, _)| index).collect(),
        })
    }
}

pub(super) fn each_item_once<Op: Undoable<Host>, Host>(
    values: impl Iterator<Item = Op>,
) -> Vec<Op> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(value.item())).collect()
}

pub(super) fn failure_to(operation: &impl std::fmt::Display, failure: Failure) -> Failure {
    let attempt = format!("cannot {operation}: ");
    let cause = failure.message.strip_prefix(&attempt).unwrap_or(&failure.message);
    Failure { message: attempt + cause, ..failure }
}

fn unwritable(failure: Failure) -> Finding {
    Finding::failed(Code::JournalUnwritable, failure).hint("free some space on that disk")
}

pub(super) fn is_permanent<Op: Undoable<Host>, Host>(step: &Step<Op>) -> bool {
    let mut operations = step.undo.iter().chain([&step.operation]);
    operations.any(|operation| operation.lifetime() == Lifetime::Permanent)
}
