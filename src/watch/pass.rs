//! One look at the host for each config, and the repairs that it calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Notice;
use super::backoff::Backoff;
use super::configs::Configs;
use super::manual_changes::{History, ManualChanges};
use super::subject::Subject;
use crate::catalog::Operation;
use crate::engine::{self, Status, Store};
use crate::model::{Code, Fact, Finding, Kind, NamespaceName, Pending, Severity, Step, text};
use crate::resources::persist;
use crate::sys::{Host, namespaces};
use crate::workflow::{self, ApplyOptions, Assessment, Event, Operator, Plan, Verdict};

const LOCK_RETRY: Duration = Duration::from_millis(500);

pub struct Outcome {
    /// For people.
    pub state: String,
    /// Something that a config names is not there yet.
    pub lags: bool,
    pub retry_at: Option<Instant>,
    /// The named network namespaces that there were, if one is awaited. No event tells of a new one.
    pub namespaces: Option<Vec<NamespaceName>>,
}

pub struct Repairer<'a> {
    store: &'a Store,
    history: History,
    pending: Option<Pending>,
    manual_changes: ManualChanges,
    backoff: Backoff,
    /// What this pass has left out, and why.
    left_out: BTreeMap<Subject, Finding>,
    /// The findings of the last pass.
    told: BTreeSet<(Code, String)>,
}

impl<'a> Repairer<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self {
            store,
            history: History::read(store),
            pending: None,
            manual_changes: ManualChanges::default(),
            backoff: Backoff::default(),
            left_out: BTreeMap::new(),
            told: BTreeSet::new(),
        }
    }

    /// A reload means "enforce this config", whatever was held back before.
    pub fn start_afresh(&mut self) {
        *self = Self::new(self.store);
    }

    /// Whether another rdmactl has begun, ended or died since the last pass.
    pub fn missed_a_command(&self) -> bool {
        self.store.pending() != self.pending || History::read(self.store) != self.history
    }

    pub fn pass(&mut self, configs: &mut Configs, tell: &mut dyn FnMut(Notice<'_>)) -> Outcome {
        let (began, namespaces) = (Instant::now(), namespaces::named(&Host::live()));
        self.pending = self.store.pending();
        let history = History::read(self.store);
        if history != self.history {
            self.manual_changes.learn(self.store, &self.history, &history);
            self.history = history;
            configs.follow_applies(tell);
        }
        self.backoff.forget_settled(began);
        self.left_out.clear();

        let options = ApplyOptions { best_effort: true, ..ApplyOptions::default() };
        let (mut findings, mut again) = (Vec::new(), false);
        for config in configs.iter() {
            let verdict = workflow::apply(config, &options, self);
            if let Some(pause) = pause(&verdict) {
                let news =
                    verdict.plan.findings.into_iter().filter(|found| found.code == Code::Recovered);
                tell(Notice::Found(&news.collect::<Vec<_>>()));
                return pause;
            }
            if verdict.plan.actions.iter().any(|action| action.outcome != engine::Outcome::Skipped)
            {
                tell(Notice::Repaired(&verdict.plan.actions));
            }
            again |= self.keep_score(&verdict, tell);
            findings.extend(verdict.plan.findings);
        }
        self.manual_changes.forget_uncontested();
        findings.extend(self.left_out.values().cloned());

        let problems = findings.iter().filter(|finding| finding.severity != Severity::Warning);
        let state = match (configs.iter().count(), problems.count() + configs.invalid) {
            (0, 0) => "no config is persisted".to_owned(),
            (count, 0) => format!("watching {}: in sync", text::count(count, "config")),
            (count, problems) => {
                format!(
                    "watching {}: {}",
                    text::count(count, "config"),
                    text::count(problems, "problem")
                )
            }
        };
        let holds_up_boot =
            |own: &Finding| Assessment::is_absent_hardware(own) || own.severity == Severity::Unmet;
        let lags = again || findings.iter().any(holds_up_boot);
        let namespaces =
            findings.iter().any(|own| own.code == Code::NamespaceMissing).then_some(namespaces);
        self.tell_news(findings, tell);
        Outcome {
            namespaces,
            state,
            lags,
            retry_at: if again { Some(began) } else { self.backoff.next_retry(began) },
        }
    }

    /// Says whether a repair failed. It is then paused, and the others can be made without it.
    fn keep_score(&mut self, verdict: &Verdict, tell: &mut dyn FnMut(Notice<'_>)) -> bool {
        let (now, plan) = (Instant::now(), &verdict.plan);
        let is_culprit = |step: &Step<Operation>| {
            plan.findings.iter().any(|finding| {
                [Code::ActionFailed, Code::NotConverged].contains(&finding.code)
                    && finding.resource.as_ref() == Some(&step.resource)
            })
        };
        let ran = plan.actions.iter().filter(|action| action.outcome != engine::Outcome::Skipped);
        let mut steps: BTreeMap<_, _> =
            ran.map(|action| (Subject::of(&action.step), &action.step)).collect();
        if verdict.status == Status::Failed {
            // With nobody to blame, the rollback's own events would still start it all again.
            if steps.values().any(|step| is_culprit(step)) {
                steps.retain(|_, step| is_culprit(step));
            }
            for (subject, step) in &steps {
                self.backoff.failed(subject.clone(), interface_beneath(step), now);
            }
            return !steps.is_empty();
        }
        for (subject, step) in steps {
            if let Some(pause) =
                self.backoff.repaired(subject.clone(), interface_beneath(step), now)
            {
                let pause = humantime::format_duration(pause);
                let message = format!("{subject} keeps being changed; no repair for {pause}");
                let finding = Finding::warning(Code::Contested, message).on(subject.resource);
                let hint = "a link may be flapping; or another manager declares it too, and the two must agree";
                tell(Notice::Found(&[finding.hint(hint)]));
            }
        }
        false
    }

    fn tell_news(&mut self, mut findings: Vec<Finding>, tell: &mut dyn FnMut(Notice<'_>)) {
        let name = |finding: &Finding| (finding.code, finding.message.clone());
        let mut told = std::mem::replace(&mut self.told, findings.iter().map(name).collect());
        findings.retain(|finding| told.insert(name(finding)));
        tell(Notice::Found(&findings));
    }
}

impl Operator for Repairer<'_> {
    /// Asked under the lock. An apply that ended just before may have changed the configs.
    fn approves(&mut self, _plan: &Plan) -> Option<bool> {
        (History::read(self.store) != self.history).then_some(false)
    }

    fn tell(&mut self, _event: Event<'_>) {}

    fn leaves_out(&mut self, step: &Step<Operation>) -> bool {
        // An operator who disables the service, or deletes a copy, means it.
        if persist::plans(step) {
            return true;
        }
        let subject = Subject::of(step);
        let finding = if step.operation.writes_firmware() {
            Finding::pending(
                Code::FirmwareDrift,
                format!("{subject} is not as declared, and `watch` never writes firmware"),
            )
            .hint("run `rdmactl apply`")
        } else if let Some(made_by) = self.manual_changes.yields_to(&subject, &Host::live()) {
            Finding::pending(Code::Overruled, format!("{subject} stays as {made_by} left it"))
                .hint("apply the watched config, or send SIGHUP (`systemctl reload rdmactl`)")
        } else if self.backoff.is_paused(&subject, || interface_beneath(step), Instant::now()) {
            Finding::pending(Code::BackingOff, format!("{subject} is not repaired for now"))
                .hint("it is tried again later, and at once on SIGHUP (`systemctl reload rdmactl`)")
        } else {
            return false;
        };
        self.left_out.insert(subject, finding.on(step.resource.clone()));
        true
    }
}

/// While another command has the host, there is nothing to do but wait.
fn pause(verdict: &Verdict) -> Option<Outcome> {
    let refusals = verdict.plan.findings.iter().filter(|found| found.severity == Severity::Blocker);
    refusals.into_iter().find_map(|refusal| {
        let (state, retry) = match refusal.code {
            Code::Unconfirmed => ("paused: an apply awaits confirmation", None),
            Code::LockHeld => ("paused: another rdmactl is changing the host", Some(LOCK_RETRY)),
            Code::Declined => {
                ("paused: another rdmactl is changing the host", Some(Duration::ZERO))
            }
            _ => return None,
        };
        // The apply that holds the lock may be the one that is waiting for this service to start.
        let lags = refusal.code == Code::Declined;
        Some(Outcome {
            state: state.to_owned(),
            namespaces: None,
            lags,
            retry_at: retry.map(|retry| Instant::now() + retry),
        })
    })
}

/// The index of the interface that a step changes or builds on.
fn interface_beneath(step: &Step<Operation>) -> Option<String> {
    let own = (step.resource.kind == Kind::Interface).then_some(step.resource.name.as_str());
    let netdev = step.changes.iter().find(|change| change.field == "netdev");
    let needed = || {
        step.needs.iter().find_map(|fact| match fact {
            Fact::Exists(resource) if resource.kind == Kind::Interface => {
                Some(resource.name.as_str())
            }
            _ => None,
        })
    };
    let name = own.or_else(|| netdev?.after.as_str()).or_else(needed)?;
    Host::live().attribute(format!("/sys/class/net/{name}/ifindex")).ok()
}
