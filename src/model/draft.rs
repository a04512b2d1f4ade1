//! A plan in the making.

use std::path::PathBuf;

use super::findings::PLAN_LIMIT;
use super::{Code, Fact, Finding, Findings, Planned, ResourceId, Step};

/// Steps and findings as the planners add them, and the host as those steps leave it.
#[derive(Debug)]
pub struct Draft<Op> {
    steps: Vec<Step<Op>>,
    pub planned: Planned,
    pub findings: Findings,
    /// Whether `--only` or `--exclude` is given. Nothing else needs `reliances` and `members`.
    pub is_selective: bool,
    /// Pairs of a resource and one that it depends on, so that `--only` selects both.
    pub reliances: Vec<(ResourceId, ResourceId)>,
    /// Pairs of a name for `--only`, such as an entry's label, and an object that it also selects.
    pub members: Vec<(ResourceId, ResourceId)>,
    pub shared: Vec<Shared>,
    /// The drop-ins that some kind has dealt with. The owner's others are left over.
    pub declared_files: Vec<PathBuf>,
}

/// A field that has one value for two objects, so that `--exclude` cannot leave out just one.
#[derive(Debug)]
pub struct Shared {
    pub own: ResourceId,
    pub theirs: ResourceId,
    pub field: &'static str,
}

impl<Op> Default for Draft<Op> {
    fn default() -> Self {
        Self::new(Planned::default())
    }
}

impl<Op> Draft<Op> {
    pub fn new(planned: Planned) -> Self {
        Self {
            steps: Vec::new(),
            planned,
            findings: Findings::default(),
            is_selective: false,
            reliances: Vec::new(),
            members: Vec::new(),
            shared: Vec::new(),
            declared_files: Vec::new(),
        }
    }

    /// Plays the step on the planned host. It then waits for the last step that bore on any key
    /// that it bears on, so steps that meet run in the order in which they were added.
    pub fn step(&mut self, mut step: Step<Op>) {
        let changes = self.planned.play(&step.effects).changes;
        for key in changes.iter().chain(&step.after) {
            let last = self.planned.last_change(key);
            step.needs.extend(last.map(|(number, _)| Fact::Settled(key.clone(), number)));
        }
        let number = self.planned.note_change(&step.resource, &changes);
        step.provides.extend(changes.into_iter().map(|key| Fact::Settled(key, number)));
        if number < PLAN_LIMIT {
            step.shrink_to_fit();
            self.steps.push(step);
        }
    }

    pub fn add_steps(&mut self, steps: impl IntoIterator<Item = Step<Op>>) {
        steps.into_iter().for_each(|step| self.step(step));
    }

    /// Runs two planners in turn. Where nothing else orders their steps, the second's come first.
    pub fn plan_and_prepend(
        &mut self,
        first: impl FnOnce(&mut Self),
        second: impl FnOnce(&mut Self),
    ) {
        let start = self.steps.len();
        first(self);
        let middle = self.steps.len();
        second(self);
        self.steps[start..].rotate_left(middle - start);
    }

    /// Gives none, and adds a blocker, where steps or problems were left out.
    pub fn take_steps(&mut self) -> Vec<Step<Op>> {
        let (steps, count) = (std::mem::take(&mut self.steps), self.planned.changed().count());
        if count > PLAN_LIMIT {
            let message =
                format!("the plan has {count} actions, and one apply takes at most {PLAN_LIMIT}");
            let finding = Finding::blocker(Code::PlanTooLarge, message);
            self.add_finding(finding.hint("apply a part of the config first, and then all of it"));
        }
        if count > PLAN_LIMIT || self.findings.hides_a_problem() { Vec::new() } else { steps }
    }

    pub fn add_finding(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    /// `--only` with the label selects the object, and with the object the label's findings.
    pub fn stands_for(&mut self, label: ResourceId, object: ResourceId) {
        if self.is_selective && label != object {
            self.relies(object.clone(), label.clone());
            self.members.push((label, object));
        }
    }

    pub fn relies(&mut self, resource: ResourceId, on: ResourceId) {
        if self.is_selective {
            self.reliances.push((resource, on));
        }
    }
}
