//! Putting back what was recorded before each step, and reading it again.

use std::collections::{BTreeMap, BTreeSet};

use super::fault::{self, Point};
use super::follow::ObjectMap;
use super::record::{Line, Record};
use super::stored::Undoable;
use super::transaction::{each_item_once, failure_to, is_permanent};
use super::{Event, Transaction};
use crate::model::{
    Code, Failure, Finding, Item, Key, Lifetime, Object, ResourceId, Verification, text,
};

/// For each step, the keys that its undo may change besides.
pub type AtRisk = BTreeMap<usize, Vec<Key>>;

/// One operation of an undo.
#[derive(Clone)]
struct Task<Op> {
    step: usize,
    operation: Op,
    /// It keeps something that came after the apply, so its loss is no failure of the undo.
    is_optional: bool,
}

#[derive(Default)]
struct Progress {
    findings: Vec<Finding>,
    /// The steps that cannot count as undone.
    failed: BTreeSet<usize>,
}

impl<Op> Record<Op> {
    /// The inverse of what a step created or deleted, and then the values that it changed.
    pub fn undo_of<Host>(&self, index: usize) -> Vec<&Op>
    where
        Op: Undoable<Host>,
    {
        let changed = self.recorded.get(&index).into_iter().flat_map(|own| own.changed());
        let mut changed: Vec<_> = changed.collect();
        changed.sort_by_cached_key(|value| rank(*value));
        self.inverses(index).chain(changed).collect()
    }

    /// What was there already is not deleted.
    fn inverses<Host>(&self, index: usize) -> impl Iterator<Item = &Op>
    where
        Op: Undoable<Host>,
    {
        let prior = self.recorded.get(&index).into_iter().flat_map(|own| &own.prior);
        let recorded: BTreeSet<_> = prior.filter_map(Op::item).collect();
        let inverses = self.steps.get(index).into_iter().flat_map(|step| &step.undo);
        inverses.filter(move |own| own.item().is_none_or(|item| !recorded.contains(&item)))
    }
}

impl<Op: Undoable<Host>, Host> Transaction<'_, Op, Host> {
    /// Whether anything of a step has outlasted its namespace or its boot.
    pub fn is_in_force(&self, index: usize) -> bool {
        self.lasting == Lifetime::Namespace
            || self.record.undo_of(index).into_iter().any(|own| self.lasts(own))
    }

    /// What `undo` would do, in order, each operation with the index of its step.
    pub fn preview_undo(&self) -> Result<Vec<(usize, Op)>, Failure> {
        let mut operations = Vec::new();
        for index in self.record.standing() {
            let lasting = self.record.undo_of(index).into_iter().filter(|own| self.lasts(own));
            let (objects, creates) = (self.lasting_object_map(index)?, Op::creates);
            let replacements = self.replacements(index, &objects);
            // The undo of a later step may delete or rename what has the name now.
            let is_taken = |name: ResourceId| {
                replacements.iter().any(|own| own.resource == name)
                    && !operations.iter().any(|(_, own)| Op::objects(own).contains(&name))
            };
            let follow = |own: &Op| match objects.follow(own) {
                _ if own.creates().is_some_and(is_taken) => None,
                Ok(followed) => Some(followed),
                // The undo of a later step brings it back, as a new object with no users.
                Err(gone) => operations
                    .iter()
                    .any(|(_, earlier)| creates(earlier).as_ref() == Some(&gone))
                    .then(|| own.clone()),
            };
            let own: Vec<_> = lasting.filter_map(follow).map(|own| (index, own)).collect();
            operations.extend(own);
        }
        Ok(operations)
    }

    /// The steps whose result someone has changed since, each with what is there now.
    pub fn changed_since(&self) -> Result<Vec<(usize, String)>, Failure> {
        let (mut found, mut overwritten) = (Vec::new(), BTreeSet::new());
        for index in self.record.standing() {
            let Some(step) = self.record.steps.get(index) else { continue };
            let is_overwritten =
                step.operation.item().is_some_and(|own| overwritten.contains(&own));
            overwritten.extend(self.record.undo_of(index).into_iter().filter_map(Op::item));
            if step.transient || is_overwritten || !self.lasts(&step.operation) {
                continue;
            }
            let objects = self.lasting_object_map(index)?;
            let is_gone = step.operation.creates().is_some_and(|own| objects.is_gone(&own));
            match objects.follow(&step.operation).map(|own| own.verify(self.host)) {
                _ if is_gone => {}
                Ok(Ok(Verification::Differs(how) | Verification::Limited(how)))
                | Ok(Err(Failure { message: how, .. })) => found.push((index, how)),
                Ok(Ok(Verification::Reached)) | Err(_) => {}
            }
        }
        found.reverse();
        Ok(found)
    }

    /// Undoes every step that began, last first, and carries on past errors. A blocker among the
    /// findings means that a change is left. Without `at_risk`, it puts back all that was recorded.
    pub fn undo(
        &mut self,
        at_risk: Option<&AtRisk>,
        tell: &mut dyn FnMut(Event<'_, Op>),
    ) -> Vec<Finding> {
        // Under this name, a crash from here on is recovered by finishing the undo.
        let _ = self.write(Line::Undoing, true);
        if self.journal.path != self.store.journal_path() {
            let _ = self.journal.move_to(&self.store.journal_path());
        }
        let (mut progress, mut values) = (Progress::default(), Vec::new());
        let (standing, mut doubtful, mut owed) =
            (self.record.standing(), Vec::new(), BTreeSet::new());
        for &index in &standing {
            let Some(step) = self.record.steps.get(index) else { continue };
            tell(Event::Undoing(step));
            let flush = is_permanent(step);
            self.tell_of_irreversible(index, &mut progress);
            self.tell_what_may_differ(index, &mut progress);
            let replacements = self.begin_undo(index, at_risk);
            let mut tasks = self.tasks(index);
            // What a later step's undo has yet to put back is not to be kept as it is now.
            let changed: BTreeSet<_> =
                self.record.undo_of(index).into_iter().map(Op::item).collect();
            tasks.retain(|task| {
                !owed.contains(&task.operation.item()) || changed.contains(&task.operation.item())
            });
            let mut failures = self.attempt_all(&tasks, &replacements, &mut progress);
            // The objects that it has brought back must have outlasted the rest of it.
            let has_failed = |own: &Task<Op>| {
                failures.iter().any(|(task, _)| task.operation.item() == own.operation.item())
            };
            let is_back = |own: &&Task<Op>| {
                own.operation.item().is_some()
                    && own.operation.creates().is_some()
                    && !has_failed(own)
            };
            let objects = Vec::from_iter(tasks.iter().filter(is_back).cloned());
            failures.extend(self.attempt_all(&objects, &replacements, &mut progress));
            let mut is_whole = true;
            for (task, failure) in failures {
                is_whole &= task.is_optional;
                // Values get a second try below.
                if task.is_optional || task.operation.item().is_none() {
                    self.fail(&task, failure, &mut progress);
                } else {
                    owed.insert(task.operation.item());
                }
            }
            // An object that is back may leave again with an earlier step's undo, as a VF does.
            let needs_reading = |own: &Task<Op>| {
                let item = own.operation.item();
                item.is_some() && (own.operation.creates().is_none() || owed.contains(&item))
            };
            values.extend(tasks.into_iter().filter(|own| !own.is_optional && needs_reading(own)));
            match is_whole {
                true => _ = self.write(Line::Undone(index), flush),
                false => doubtful.push(index),
            }
        }

        // A value may need what an earlier step's undo brings back, such as a route's other hop.
        let mut seen = BTreeSet::new();
        let mut first_values: Vec<_> =
            values.into_iter().rev().filter(|own| seen.insert(own.operation.item())).collect();
        first_values.reverse();
        for tasks in first_values.chunk_by(|one, other| one.step == other.step) {
            for (task, failure) in self.attempt_all(tasks, &[], &mut Progress::default()) {
                self.fail(&task, failure, &mut progress);
            }
        }
        for index in doubtful.into_iter().filter(|index| !progress.failed.contains(index)) {
            let _ = self.write(Line::Undone(index), true);
        }
        for &index in &progress.failed {
            let _ = self.write(Line::NotUndone(index), true);
        }
        progress.findings
    }

    /// Gives the objects that a step has re-created the values that they had.
    pub(super) fn put_back(&mut self, step: usize, mut values: Vec<Op>) -> Result<(), Failure> {
        values.sort_by_cached_key(rank);
        let task = |operation| Task { step, operation, is_optional: false };
        let tasks = Vec::from_iter(values.into_iter().map(task));
        // A value may need a later one.
        if self.attempt_all(&tasks, &[], &mut Progress::default()).is_empty() {
            return Ok(());
        }
        let failures = self.attempt_all(&tasks, &[], &mut Progress::default());
        failures
            .into_iter()
            .next()
            .map_or(Ok(()), |(own, why)| Err(failure_to(&own.operation, why)))
    }

    /// Records what the undo of a step must not lose. Gives the objects that are someone else's.
    fn begin_undo(&mut self, index: usize, at_risk: Option<&AtRisk>) -> Vec<Object> {
        let objects = self.lasting_object_map(index).unwrap_or_default();
        let recorded = self.record.recorded.get(&index);
        // The guard cannot see the objects that a later step's undo has yet to bring back.
        let recreates = self.record.steps.get(index).is_some_and(|own| own.recreates);
        let prior = match recorded {
            Some(own) if recreates => own.prior.as_slice(),
            _ => &[],
        };
        let own_keys = BTreeSet::from_iter(prior.iter().filter_map(Op::item).map(|item| item.key));
        let keys = |all: &AtRisk| {
            Vec::from_iter(all.get(&index).into_iter().flatten().chain(&own_keys).cloned())
        };
        let now: Vec<_> = match at_risk.map(|all| self.read(&keys(all))) {
            Some(Ok(values)) => values.iter().map(|value| objects.as_recorded(value)).collect(),
            _ => recorded.map(|own| own.prior.clone()).unwrap_or_default(),
        };
        // An earlier attempt may have lost values.
        let earlier = recorded.and_then(|own| own.kept.clone());
        let replacements = self.replacements(index, &objects);
        let values = each_item_once(earlier.into_iter().flatten().chain(now));
        let _ = self.write(Line::Kept { step: index, values }, false);
        replacements
    }

    /// The objects that someone else has made in place of a step's. None can be told from those that
    /// the step itself, or an earlier attempt to undo it, has made again.
    fn replacements(&self, index: usize, objects: &ObjectMap) -> Vec<Object> {
        let was_attempted = self.record.recorded.get(&index).is_some_and(|own| own.kept.is_some());
        let recreates = self.record.steps.get(index).is_some_and(|own| own.recreates);
        if was_attempted || recreates { Vec::new() } else { objects.replacements.clone() }
    }

    /// The inverses, and then by rank the values that the step changed and those that must stay.
    fn tasks(&self, step: usize) -> Vec<Task<Op>> {
        let task =
            |operation: &Op, is_optional| Task { step, operation: operation.clone(), is_optional };
        let mut tasks: Vec<_> = self.record.inverses(step).map(|own| task(own, false)).collect();
        let mut values = Vec::new();
        if let Some(recorded) = self.record.recorded.get(&step) {
            let kept = || recorded.kept.iter().flatten();
            let mut unused: BTreeMap<_, _> = kept().map(|value| (value.item(), value)).collect();
            tasks.iter().for_each(|inverse| _ = unused.remove(&inverse.operation.item()));
            for (index, prior) in recorded.prior.iter().enumerate() {
                let kept = unused.remove(&prior.item());
                let value = if recorded.is_changed(index) { Some(prior) } else { kept };
                values.extend(value.map(|value| task(value, false)));
            }
            let later = kept().filter(|value| unused.contains_key(&value.item()));
            values.extend(later.map(|value| task(value, true)));
        }
        values.sort_by_cached_key(|task| rank(&task.operation));
        tasks.append(&mut values);

        // Where an earlier step is undone already, its values are the older ones.
        let earlier = self.record.undone.range(..step).flat_map(|&own| self.record.undo_of(own));
        let settled: BTreeSet<Item> = earlier.filter_map(Op::item).collect();
        tasks.retain(|Task { operation, .. }| {
            self.lasts(operation) && operation.item().is_none_or(|item| !settled.contains(&item))
        });
        tasks
    }

    /// Runs tasks of one step, and gives those that failed.
    fn attempt_all(
        &mut self,
        tasks: &[Task<Op>],
        replacements: &[Object],
        progress: &mut Progress,
    ) -> Vec<(Task<Op>, Failure)> {
        let mut joined = tasks.to_vec();
        joined.dedup_by(|next, task| {
            task.is_optional == next.is_optional && task.operation.absorb(&next.operation)
        });
        let (mut failures, mut objects) = (Vec::new(), None);
        for task in joined {
            let mut attempt = || {
                fault::reach(Point::BeforeUndo, task.step)?;
                let known = match &mut objects {
                    Some(known) => known,
                    None => objects.insert(self.lasting_object_map(task.step)?),
                };
                let followed = known.follow(&task.operation);
                // What creates or deletes may change which objects there are.
                if task.operation.item().is_none() || task.operation.creates().is_some() {
                    objects = None;
                }
                let gone = match followed {
                    Ok(operation) => self.attempt(&operation, replacements)?,
                    Err(gone) => {
                        if task.operation.creates().is_none() {
                            self.claim(&task.operation);
                        }
                        Some(gone)
                    }
                };
                // One that this undo failed to bring back is told of as that failure.
                let is_told = |gone: &ResourceId| {
                    failures.iter().any(|(task, _): &(Task<Op>, _)| {
                        task.operation.creates().as_ref() == Some(gone)
                    })
                };
                gone.into_iter().filter(|own| !is_told(own)).for_each(|own| progress.tell_of(own));
                Ok(())
            };
            if let Err(failure) = attempt() {
                failures.push((task, failure));
            }
        }
        failures
    }

    /// Gives the object that it left alone, as someone else has made it again.
    fn attempt(
        &mut self,
        operation: &Op,
        replacements: &[Object],
    ) -> Result<Option<ResourceId>, Failure> {
        let made = |host| operation.creates().map_or(Ok(None), |own| Op::identify(host, &own));
        if let Some(replacement) = made(self.host)?.filter(|own| replacements.contains(own)) {
            return Ok(Some(replacement.resource));
        }
        match operation.verify(self.host) {
            Ok(Verification::Reached) => self.claim(operation),
            _ => self.reach(operation)?,
        }
        if let Some(object) = made(self.host)?.filter(|own| !self.record.made.contains(own)) {
            self.ownership.note_made_again(object.clone());
            let _ = self.write(Line::Made(object), false);
        }
        Ok(None)
    }

    fn fail(&self, task: &Task<Op>, failure: Failure, progress: &mut Progress) {
        let Some(step) = self.record.steps.get(task.step) else { return };
        let failure = failure_to(&task.operation, failure);
        let followed =
            self.lasting_object_map(task.step).unwrap_or_default().follow(&task.operation);
        let is_limited =
            followed.is_ok_and(|own| matches!(own.verify(self.host), Ok(Verification::Limited(_))));
        progress.findings.push(step.blame(if is_limited {
            Finding::warning(Code::NotRestored, failure.to_string())
        } else if task.is_optional {
            let message = format!("something that came after the apply was lost: {failure}");
            Finding::warning(Code::NotRestored, message).hint("add it again if it is needed")
        } else {
            progress.failed.insert(task.step);
            Finding::failed(Code::UndoFailed, failure)
        }));
    }

    fn tell_of_irreversible(&self, index: usize, progress: &mut Progress) {
        let Some(step) = self.record.steps.get(index).filter(|own| !own.irreversible.is_empty())
        else {
            return;
        };
        let finished = self.record.recorded.get(&index).is_some_and(|own| own.unchanged.is_some());
        let never_ran =
            || step.operation.verify(self.host).is_ok_and(|own| own != Verification::Reached);
        if self.lasts(&step.operation) && (finished || !never_ran()) {
            let message =
                format!("as the plan said, no undo restores {}", text::list(&step.irreversible));
            let finding = Finding::warning(Code::NotRestored, message);
            progress.findings.push(step.blame(finding).hint("put it back by hand if it is needed"));
        }
    }

    fn tell_what_may_differ(&self, index: usize, progress: &mut Progress) {
        let Some(step) = self.record.steps.get(index).filter(|own| self.lasts(&own.operation))
        else {
            return;
        };
        progress.findings.extend(step.undo_may_miss.iter().map(|what| {
            step.blame(Finding::warning(Code::MaybeNotRestored, what))
                .hint("check this if your traffic depends on it")
        }));
    }

    fn lasts(&self, operation: &Op) -> bool {
        operation.lifetime() >= self.lasting
    }

    /// The identities of objects mean nothing in another namespace, or after a reboot.
    fn lasting_object_map(&self, step: usize) -> Result<ObjectMap, Failure> {
        match self.lasting {
            Lifetime::Namespace => self.object_map(step),
            _ => Ok(ObjectMap::default()),
        }
    }
}

impl Progress {
    fn tell_of(&mut self, gone: ResourceId) {
        let message = format!("{} is gone, or is no longer the one that was changed", gone.name);
        let finding =
            Finding::warning(Code::ObjectGone, message).on(gone).hint("it was left alone");
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

fn rank<Op: Undoable<Host>, Host>(value: &Op) -> Option<u8> {
    value.item().map(|item| item.key.rank())
}
