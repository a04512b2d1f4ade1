//! Ordered actions with the findings that go with them, and what they add up to.

use std::collections::BTreeSet;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::graph;
use crate::model::{
    Code, Draft, Fact, Finding, KeyPath, Kind, ResourceId, Severity, Shared, Step, text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Planned,
    Done,
    Failed,
    Undone,
    Skipped,
}

#[derive(Clone, Debug)]
pub struct Action<Op> {
    /// From 1, rising in the order of running.
    pub id: usize,
    pub step: Step<Op>,
    pub depends_on: Vec<usize>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub struct Plan<Op> {
    pub actions: Vec<Action<Op>>,
    pub findings: Vec<Finding>,
}

/// `KIND[/NAME]`, as `--only` and `--exclude` take it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selection {
    pub kind: Kind,
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InSync,
    Drifted,
    Unknown,
    Failed,
}

/// What `plan`, `check` or `apply` has to say about one host.
#[derive(Clone, Debug)]
pub struct Verdict<Op> {
    /// None for findings across hosts, and where the name is not known.
    pub host: Option<String>,
    pub status: Status,
    /// The host differs from when the command began.
    pub changed: bool,
    /// The command failed, and the configuration is not as it was.
    pub left_changes: bool,
    pub plan: Plan<Op>,
}

impl<Op> Plan<Op> {
    /// Orders the steps of a draft. With `only`, keeps those and what they depend on.
    pub fn new(
        steps: Vec<Step<Op>>,
        draft: Draft<Op>,
        [only, exclude]: [&[Selection]; 2],
        holds: impl Fn(&Fact) -> bool,
    ) -> Self {
        let Draft { findings, mut reliances, members, shared, .. } = draft;
        let mut findings = findings.into_vec();
        let actions = graph::order(steps, holds, &mut findings);
        let mut plan = Self { actions, findings };
        if !only.is_empty() {
            let chosen =
                members.into_iter().filter(|(label, _)| only.iter().any(|own| own.covers(label)));
            plan.narrow(only, chosen.map(|(_, object)| object).collect(), &mut reliances);
        }
        if !exclude.is_empty() {
            plan.exclude(exclude, &reliances, &shared);
        }
        plan.findings.sort_by_key(|finding| finding.severity);
        plan
    }

    pub fn of_findings(findings: Vec<Finding>) -> Self {
        Self { actions: Vec::new(), findings }
    }

    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(|finding| finding.stops_apply())
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.findings.iter().any(|finding| finding.severity == severity)
    }

    /// Whether the host is as declared, going by this plan.
    pub fn status(&self) -> Status {
        match () {
            () if self.has(Severity::Error) => Status::Failed,
            () if !self.actions.is_empty() => Status::Drifted,
            () if self.findings.iter().any(|finding| finding.severity.is_drift()) => {
                Status::Drifted
            }
            () if self.has(Severity::Unknown) => Status::Unknown,
            () => Status::InSync,
        }
    }

    /// Drops the actions that `unwanted` picks, and all that depend on them.
    pub fn drop_actions(&mut self, mut unwanted: impl FnMut(&Step<Op>) -> bool) -> Vec<Action<Op>> {
        let mut dropped = BTreeSet::new();
        let goes = |action: &mut Action<Op>| {
            (unwanted(&action.step) || action.depends_on.iter().any(|id| dropped.contains(id)))
                && dropped.insert(action.id)
        };
        self.actions.extract_if(.., goes).collect()
    }

    fn narrow(
        &mut self,
        only: &[Selection],
        mut resources: BTreeSet<ResourceId>,
        reliances: &mut Vec<(ResourceId, ResourceId)>,
    ) {
        let chosen =
            |resource: &ResourceId| only.iter().any(|selection| selection.covers(resource));
        loop {
            let follows = |(from, on): &&(ResourceId, ResourceId)| {
                (chosen(from) || resources.contains(from)) && !resources.contains(on)
            };
            let more: Vec<_> = reliances.iter().filter(follows).map(|(_, on)| on.clone()).collect();
            if more.is_empty() {
                break;
            }
            resources.extend(more);
        }
        let mut kept = BTreeSet::new();
        let mut needed = Vec::new();
        for action in self.actions.iter().rev() {
            let resource = &action.step.resource;
            if chosen(resource) || resources.contains(resource) || kept.contains(&action.id) {
                kept.insert(action.id);
                kept.extend(&action.depends_on);
                needed.push(resource.clone());
            }
        }
        resources.extend(needed);
        self.actions.retain(|action| kept.contains(&action.id));
        let stays = |own: &ResourceId| chosen(own) || resources.contains(own);
        self.findings.retain(|finding| finding.resource.as_ref().is_none_or(stays));
        reliances.retain(|(from, _)| stays(from));
    }

    /// The blocker for a shared field that is not as declared, when one of its objects is excluded.
    fn split(&self, Shared { own, theirs, field }: &Shared) -> Option<Finding> {
        let is_theirs = |resource: &ResourceId| [own, theirs].contains(&resource);
        let steps = self.actions.iter().map(|own| &own.step).filter(|own| is_theirs(&own.resource));
        let steps = steps.filter(|own| own.changes.iter().any(|own| own.field.starts_with(field)));
        let findings = self.findings.iter().filter(|own| {
            own.severity != Severity::Warning && own.resource.as_ref().is_some_and(is_theirs)
        });
        let keys =
            findings.flat_map(|own| &own.keys).filter(|key| key.keys().any(|own| own == *field));
        let key = steps.filter_map(|own| own.entry.as_ref()).chain(keys).next()?;
        let message = format!("{own} shares `{field}` with {theirs}, which --exclude leaves out");
        let finding =
            Finding::blocker(Code::ExcludedNeeded, message).on(own.clone()).at(key.clone());
        Some(finding.hint(format!("add `--exclude {own}`, or exclude less")))
    }

    /// An action that needs an excluded one cannot run, and must not pass for done.
    fn exclude(
        &mut self,
        exclude: &[Selection],
        reliances: &[(ResourceId, ResourceId)],
        shared: &[Shared],
    ) {
        let is_named = |resource: &ResourceId| exclude.iter().any(|own| own.covers(resource));
        let is_label = |on: &ResourceId| self.actions.iter().all(|own| own.step.resource != *on);
        let of_labels = reliances
            .iter()
            .filter(|(from, on)| from.kind == on.kind && is_named(on) && is_label(on));
        let mut labelled: BTreeSet<_> = of_labels.map(|(from, _)| from).collect();
        // An interface takes along the sysctls that its own entry asks for.
        let is_of_an_interface = |on: &ResourceId| {
            let mut steps =
                self.actions.iter().map(|own| &own.step).filter(|own| own.resource == *on);
            on.kind == Kind::System
                && steps
                    .any(|own| own.entry.iter().any(|key| key.keys().next() == Some("interfaces")))
        };
        let of_excluded =
            reliances.iter().filter(|(from, _)| is_named(from) || labelled.contains(from));
        labelled.extend(Vec::from_iter(
            of_excluded.map(|(_, on)| on).filter(|on| is_of_an_interface(on)),
        ));
        let is_excluded = |resource: &ResourceId| is_named(resource) || labelled.contains(resource);
        let is_left_out = |own: &mut Finding| own.resource.as_ref().is_some_and(is_excluded);
        let is_split = |own: &&Shared| !is_excluded(&own.own) && is_excluded(&own.theirs);
        let mut split =
            Vec::from_iter(shared.iter().filter(is_split).filter_map(|own| self.split(own)));
        split.dedup();
        let left_out = Vec::from_iter(self.findings.extract_if(.., is_left_out));
        self.findings.extend(split);
        // What refers to an entry that stands for nothing certain leaves it to that one to say so.
        let open = [Code::IndexUnknown, Code::NoMatch, Code::DeviceMissing];
        for finding in left_out.iter().filter(|own| open.contains(&own.code)) {
            let relying = reliances
                .iter()
                .filter(|(from, on)| finding.resource.as_ref() == Some(on) && !is_excluded(from));
            for (from, on) in BTreeSet::from_iter(relying) {
                let message =
                    format!("{from} needs {on}, which --exclude leaves out: {}", finding.message);
                let blocker = Finding::blocker(Code::ExcludedNeeded, message)
                    .hint(format!("add `--exclude {from}`, or exclude less"));
                self.findings
                    .push(Finding { keys: finding.keys.clone(), ..blocker }.on(from.clone()));
            }
        }
        let dropped = self.drop_actions(|step| is_excluded(&step.resource));
        for action in dropped.iter().filter(|own| !is_excluded(&own.step.resource)) {
            let needed = dropped.iter().filter(|own| {
                action.depends_on.contains(&own.id) && own.step.resource != action.step.resource
            });
            if needed.clone().next().is_none() {
                continue;
            }
            let needed = text::list(BTreeSet::from_iter(needed.map(|own| &own.step.resource)));
            let resource = &action.step.resource;
            let message =
                format!("{resource} needs a change to {needed}, which --exclude leaves out");
            let finding = Finding::blocker(Code::ExcludedNeeded, message);
            let hint = format!("add `--exclude {resource}`, or exclude less");
            self.findings.push(action.step.blame(finding).hint(hint));
        }
    }

    /// The config entries that have a finding which `picks` picks.
    pub fn entries_with(&self, picks: impl Fn(Severity) -> bool) -> BTreeSet<KeyPath> {
        let findings = self.findings.iter().filter(|finding| picks(finding.severity));
        findings.flat_map(|finding| &finding.keys).map(KeyPath::entry).collect()
    }
}

impl<Op> Verdict<Op> {
    /// For a command that only looks.
    pub fn observed(hostname: &str, plan: Plan<Op>) -> Self {
        let host = (!hostname.is_empty()).then(|| hostname.to_owned());
        Self { host, status: plan.status(), changed: false, left_changes: false, plan }
    }

    /// For a command that stopped before it changed anything.
    pub fn refused(hostname: &str, plan: Plan<Op>) -> Self {
        Self { status: Status::Failed, ..Self::observed(hostname, plan) }
    }
}

impl Selection {
    pub fn covers(&self, resource: &ResourceId) -> bool {
        self.kind == resource.kind && self.name.as_ref().is_none_or(|name| *name == resource.name)
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) =
            text.split_once('/').map_or((text, None), |(kind, name)| (kind, Some(name)));
        let kind = kind.parse()?;
        let name = name.map(|name| match kind {
            Kind::Module => name.replace('-', "_"),
            Kind::File => format!("/{}", name.trim_start_matches('/')),
            _ => name.to_owned(),
        });
        Ok(Self { kind, name })
    }
}

impl TryFrom<String> for Selection {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Selection> for String {
    fn from(Selection { kind, name }: Selection) -> Self {
        name.map_or_else(|| kind.name().to_owned(), |name| kind.id(name).to_string())
    }
}
