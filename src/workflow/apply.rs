//! Converging a host: all or nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use super::assess::{Assessment, PlanOptions, assess};
use super::obstacles::{disruptions, leave_out_obstacles, objections};
use super::undo::Preview;
use super::{Event, Plan, SavedPlan, Transaction, Verdict, confirmation, undo};
use crate::catalog::{Operation, Scope};
use crate::config::{Config, Merged};
use crate::engine::{Ending, Outcome, Status, Store};
use crate::model::{Code, Finding, Kind, Severity, Step, text};
use crate::sys::{Host, identity, signals};

/// Objects that appear after an action can make others appear, but not for ever.
const ROUNDS: usize = 6;
/// How long a driver may take to show its interfaces and devices.
const APPEARANCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ApplyOptions<'a> {
    pub plan: PlanOptions,
    pub allow_disruption: bool,
    pub no_rollback: bool,
    pub lock_timeout: Duration,
    pub wait: Duration,
    pub confirm_within: Option<Duration>,
    /// The plan must come out as this one did.
    pub saved: Option<&'a SavedPlan>,
    /// Leave out what is blocked or disruptive, and do the rest: for a boot, and for `watch`.
    pub best_effort: bool,
}

/// Whoever runs the apply.
pub trait Operator {
    /// None when nobody is there to ask.
    fn approves(&mut self, plan: &Plan) -> Option<bool>;
    fn tell(&mut self, event: Event<'_>);

    /// Under `best_effort`, whether to do without this step and those that depend on it.
    fn leaves_out(&mut self, _step: &Step<Operation>) -> bool {
        false
    }
}

pub fn apply(config: &Config, options: &ApplyOptions<'_>, operator: &mut dyn Operator) -> Verdict {
    signals::outlive_terminal();
    let mut host = Host::live();
    host.allow_disruption = options.allow_disruption;
    host.spares_firmware = options.best_effort;
    let identity = identity::observe(&host);
    let merged = match config.for_host(&identity) {
        Ok(merged) => merged,
        Err(errors) => return Verdict::refused(&identity.hostname, Plan::of_findings(errors)),
    };
    let verdict = Verdict::refused(&identity.hostname, Plan::of_findings(Vec::new()));
    let mut run = Run {
        host: &host,
        store: &Store::system(identity.clone()),
        config: &merged,
        options,
        operator,
        verdict,
    };
    let files = config.files().iter().map(|file| file.name.clone()).collect();
    if let Err(Stopped(findings)) = run.converge(files) {
        run.verdict.status = Status::Failed;
        run.verdict.plan.findings.extend(findings);
    }
    let mut verdict = run.verdict;
    verdict.plan.findings.sort_by_key(|finding| finding.severity);
    merged.locate(&mut verdict.plan.findings);
    verdict
}

#[derive(PartialEq)]
enum Attempt {
    Finished,
    /// Someone, such as udev, renamed or removed an object after it was planned for.
    Overtaken,
}

struct Stopped(Vec<Finding>);

impl From<Finding> for Stopped {
    fn from(finding: Finding) -> Self {
        Self(vec![finding])
    }
}

struct Run<'a> {
    host: &'a Host,
    store: &'a Store,
    config: &'a Merged<'a>,
    options: &'a ApplyOptions<'a>,
    operator: &'a mut dyn Operator,
    verdict: Verdict,
}

impl Run<'_> {
    fn converge(&mut self, config_files: Vec<String>) -> Result<(), Stopped> {
        let _lock = super::lock(self.store, self.options.lock_timeout)?;
        if let Some(saved) = self.options.saved {
            saved.check_host(self.store.identity())?;
        }
        if let Some(recovery) =
            undo::recover(self.host, self.store, &mut |event| self.operator.tell(event))
                .map_err(Stopped)?
        {
            (self.verdict.changed, self.verdict.left_changes) =
                (recovery.changed, recovery.left_changes);
            if recovery.left_changes {
                return Err(Stopped(recovery.plan.findings));
            }
            self.verdict.plan.findings = recovery.plan.findings;
        }
        let mut attempts = 1..ROUNDS;
        while self.attempt(&config_files, attempts.next().is_some())? == Attempt::Overtaken {}
        Ok(())
    }

    /// With `may_retry`, a repair that meets another host than it planned for keeps what it has done.
    fn attempt(&mut self, config_files: &[String], may_retry: bool) -> Result<Attempt, Stopped> {
        let mut assessment =
            self.assess(Scope::Declared, self.options.wait, Assessment::is_absence)?;
        self.admit(&assessment.plan)?;
        if assessment.plan.actions.is_empty() {
            if assessment.plan.has(Severity::Unmet) && !self.options.wait.is_zero() {
                assessment = self.assess(Scope::Declared, self.options.wait, Assessment::is_lag)?;
            }
            return self.finish(assessment).map(|()| Attempt::Finished);
        }

        // From here on a signal waits for the step to end.
        signals::defer();
        let owner = self.config.spec().owner();
        let mut transaction = Transaction::begin(
            self.host,
            self.store,
            &owner,
            config_files.to_vec(),
            self.options.best_effort,
        )
        .map_err(super::unwritable)?;
        let earlier = self.verdict.plan.actions.len();
        match self.transact(&mut transaction, assessment.plan) {
            Ok(()) => Ok(Attempt::Finished),
            Err(_) if self.options.best_effort && may_retry && transaction.host_has_moved() => {
                self.verdict.plan.actions.retain(|action| action.outcome == Outcome::Done);
                transaction.end(Ending::Applied).map_err(super::unwritable)?;
                Ok(Attempt::Overtaken)
            }
            Err(Stopped(mut findings)) => {
                findings.extend(self.roll_back(&mut transaction, earlier));
                Err(Stopped(findings))
            }
        }
    }

    fn assess(
        &mut self,
        scope: Scope,
        wait: Duration,
        lags: fn(&Finding) -> bool,
    ) -> Result<Assessment, Finding> {
        let assessment = assess(self.host, self.config, &self.options.plan, scope, wait, lags);
        let mut assessment = assessment
            .map_err(|failure| Finding::unobserved("the host's state", &failure.message))?;
        // The only apply that can be running is this one.
        assessment
            .plan
            .findings
            .retain(|finding| ![Code::ApplyRunning, Code::Interrupted].contains(&finding.code));
        if self.options.best_effort {
            leave_out_obstacles(&mut assessment.plan);
            assessment.plan.drop_actions(|step| self.operator.leaves_out(step));
        }
        Ok(assessment)
    }

    /// Refuses a plan that must not run.
    fn admit(&mut self, plan: &Plan) -> Result<(), Stopped> {
        let mut refusals: Vec<_> =
            self.options.saved.and_then(|saved| saved.difference(plan)).into_iter().collect();
        if !self.options.allow_disruption {
            refusals.extend(disruptions(plan));
        }
        let is_blocked = plan.is_blocked() && !self.options.best_effort;
        if refusals.is_empty() && !is_blocked && !plan.actions.is_empty() {
            match self.operator.approves(plan) {
                None => {}
                Some(false) => refusals.push(
                    Finding::blocker(Code::Declined, "the plan was not approved")
                        .hint("answer `yes`, or pass --yes"),
                ),
                // The answer may have been long in coming.
                Some(true) => refusals.extend(super::saved_plan::difference(
                    plan,
                    &self.assess(Scope::Declared, Duration::ZERO, |_| false)?.plan,
                )),
            }
        }
        if refusals.is_empty() && !is_blocked {
            return Ok(());
        }
        self.verdict.plan.actions = plan.actions.clone();
        self.verdict.plan.actions.iter_mut().for_each(|action| action.outcome = Outcome::Skipped);
        Err(Stopped([plan.findings.clone(), refusals].concat()))
    }

    fn transact(
        &mut self,
        transaction: &mut Transaction<'_>,
        mut plan: Plan,
    ) -> Result<(), Stopped> {
        if self.options.confirm_within.is_some() {
            confirmation::arm(self.host, transaction.record().header.id)?;
        }
        let mut deferred = BTreeSet::new();
        for round in 1.. {
            let is_deferring = plan.has(Severity::Deferred);
            let awaits_objects = plan.findings.iter().any(|finding| finding.code == Code::Deferred);
            deferred.extend(plan.entries_with(|severity| severity == Severity::Deferred));
            let result = transaction
                .run(&mut plan.actions, signals::received, &mut |event| self.operator.tell(event));
            self.adopt(plan);
            result?;

            if awaits_objects {
                self.assess(
                    Scope::Declared,
                    self.options.wait.max(APPEARANCE),
                    Assessment::is_absent_hardware,
                )?;
            }
            let mut assessment = self.assess(Scope::Verifying, Duration::ZERO, |_| false)?;
            if assessment.plan.actions.is_empty()
                && assessment.plan.has(Severity::Unmet)
                && !self.options.wait.is_zero()
            {
                assessment =
                    self.assess(Scope::Verifying, self.options.wait, Assessment::is_lag)?;
            }
            if assessment.plan.is_blocked() && !self.options.best_effort {
                return Err(Stopped(assessment.plan.findings));
            }
            if assessment.plan.actions.is_empty() {
                self.finish(assessment)?;
                break;
            }
            plan = assessment.plan;
            let is_expected = |step: &Step<Operation>| {
                let was_deferred = is_deferring
                    && step.entry.as_ref().is_none_or(|entry| deferred.contains(entry));
                // A repair also takes on what has come up meanwhile, but does not repeat itself.
                let is_new = || {
                    transaction.record().steps.iter().all(|done| done.operation != step.operation)
                };
                round < ROUNDS && (was_deferred || (self.options.best_effort && is_new()))
            };
            let objections = objections(self.host, &plan, is_expected);
            if !objections.is_empty() {
                return Err(Stopped(objections));
            }
        }

        // Stopping `watch` must not undo a repair that is complete.
        if !self.options.best_effort
            && let Some(signal) = signals::received()
        {
            return Err(
                Finding::blocker(Code::Signalled, format!("{signal} stopped the apply")).into()
            );
        }
        match self.options.confirm_within {
            Some(limit) => {
                self.verdict.plan.findings.push(confirmation::start_countdown(transaction, limit)?)
            }
            None => transaction.end(Ending::Applied).map_err(super::unwritable)?,
        }
        Ok(())
    }

    /// Adds a round's actions to the result, numbered after those before.
    fn adopt(&mut self, plan: Plan) {
        let offset = self.verdict.plan.actions.last().map_or(0, |action| action.id);
        self.verdict.plan.actions.extend(plan.actions.into_iter().map(|mut action| {
            action.id += offset;
            action.depends_on.iter_mut().for_each(|id| *id += offset);
            action
        }));
    }

    fn finish(&mut self, mut assessment: Assessment) -> Result<(), Stopped> {
        if !self.options.best_effort {
            let probed = assessment.probe_traffic(self.host, self.config, &self.options.plan);
            probed.map_err(|failure| Finding::unobserved("the host's state", &failure.message))?;
        }
        self.verdict.status = assessment.plan.status();
        self.verdict.changed |= !self.verdict.plan.actions.is_empty();
        self.verdict.plan.findings.extend(assessment.plan.findings);
        Ok(())
    }

    /// `earlier` counts the actions of the result that are not this transaction's.
    fn roll_back(&mut self, transaction: &mut Transaction<'_>, earlier: usize) -> Vec<Finding> {
        let mut findings = Vec::new();
        if !self.options.no_rollback {
            let at_risk = Preview::of(self.host, transaction).map(Preview::at_risk);
            findings =
                transaction.undo(at_risk.ok().as_ref(), &mut |event| self.operator.tell(event));
        }
        let (record, mut loaded, mut left) = (transaction.record(), Vec::new(), Vec::new());
        let actions = self.verdict.plan.actions.iter_mut().skip(earlier);
        for (index, action) in actions.enumerate().take(record.started) {
            let is_undone = record.undone.contains(&index);
            match (record.has_undo(index), action.outcome) {
                (false, Outcome::Done) if action.step.resource.kind == Kind::Module => {
                    loaded.push(&action.step.resource.name)
                }
                (true, Outcome::Done) if is_undone => action.outcome = Outcome::Undone,
                (true, _) if !is_undone => left.push(action.step.resource.to_string()),
                _ => {}
            }
        }
        left.dedup();
        self.verdict.left_changes = !left.is_empty() || undo::has_losses(&findings);
        self.verdict.changed |= !loaded.is_empty() || self.verdict.left_changes;
        if !loaded.is_empty() {
            findings.push(Finding::warning(
                Code::ModulesLeftLoaded,
                format!("these modules stay loaded: {}", text::list(loaded)),
            ));
        }
        if !left.is_empty() {
            let finding = Finding::blocker(
                Code::ChangesLeft,
                format!("these are not as they were: {}", text::list(&left)),
            );
            findings.push(finding.hint(
                "remove the cause, then apply again, or undo the rest with `rdmactl revert`",
            ));
        }
        let ending = if left.is_empty() { Ending::RolledBack } else { Ending::Incomplete };
        findings.extend(transaction.end(ending).err().map(super::unwritable));
        findings
    }
}
