//! From declared and observed flows to steps: one for each place where a flow's rules change.

mod difference;
mod direct;
mod roce;
mod tc;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::difference::Difference;
use super::observe::Observed;
use super::operation::{Effect, Operation, Recording};
use super::record::Record;
use super::spec::{self, Backend, Flow, Spec, State};
use crate::model::{
    Code, Context, Draft, Fact, Finding, Kind, Owned, ResourceId, Stage, Step, Verb, text,
};
use crate::sys::steering::Hook;

/// A change of a flow's rules in one place.
struct Move {
    /// Such as "eth0 rx".
    place: String,
    forward: Effect,
    back: Effect,
    difference: Difference,
    /// The flows that must be removed first.
    displaces: BTreeSet<String>,
    /// The flows that must be written first, as they decide whether this one may be in hardware.
    follows: Vec<String>,
    notes: Vec<String>,
    irreversible: Option<String>,
}

struct Planner<'a, Op> {
    observed: &'a Observed,
    /// The service that the plan starts, which then holds direct rules.
    new_holder: Option<ResourceId>,
    context: Context<'a>,
    draft: &'a mut Draft<Op>,
    /// The flows that this plan removes.
    leaving: BTreeSet<&'a str>,
    /// Which declared flow has each priority or table so far.
    claims: BTreeMap<Space, &'a str>,
    /// The declared flows, by their first priority.
    declared: &'a [(&'a str, &'a Flow)],
    /// The flows whose filters the plan changes so far.
    edited: BTreeMap<Hook, Vec<String>>,
}

/// What only one flow can have: a priority of table 0, or for tc a whole other table.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Space {
    place: String,
    backend: Backend,
    slot: (u32, u16),
}

pub fn plan<Op: From<Operation>>(
    spec: Option<&Spec>,
    observed: &Observed,
    new_holder: Option<ResourceId>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let state = |name: &str| spec.and_then(|spec| spec.0.get(name)).map(|flow| flow.state);
    let ours = context.ours(Kind::Flow).map(|owned| owned.resource.name.as_str());
    let undeclared: Vec<_> =
        ours.filter(|name| matches!(state(name), None | Some(State::Ignore))).collect();
    let names = spec.into_iter().flat_map(|spec| spec.0.keys()).map(String::as_str);
    let absent: Vec<_> = names.filter(|name| state(name) == Some(State::Absent)).collect();
    let pruned = if context.prune { undeclared.as_slice() } else { &[] };
    let leaving = absent.iter().chain(pruned).copied().collect();

    let mut declared: Vec<_> = spec.into_iter().flat_map(Spec::present).collect();
    declared.sort_by_cached_key(|(_, flow)| flow.span().map(|(first, _)| first));

    let (claims, edited) = Default::default();
    let declared = declared.as_slice();
    let mut planner =
        Planner { observed, new_holder, context, draft, leaving, claims, declared, edited };
    for &(name, flow) in declared {
        let outcome = planner.converge(name, flow);
        planner.report(name, outcome);
    }
    for name in absent {
        let outcome = planner.remove(name, true);
        planner.report(name, outcome);
    }
    for name in undeclared {
        if context.prune {
            let outcome = planner.remove(name, false);
            planner.report(name, outcome);
        } else {
            planner.warn_undeclared(name);
        }
    }
}

/// What keeps a flow from being planned.
type Obstacles = Vec<Finding>;

impl<'a, Op: From<Operation>> Planner<'a, Op> {
    fn report(&mut self, name: &str, outcome: Result<(), Obstacles>) {
        for mut finding in outcome.err().unwrap_or_default() {
            if finding.keys.is_empty() {
                finding = finding.at(spec::key(name));
            }
            self.draft.add_finding(finding.on(Kind::Flow.id(name)));
        }
    }

    fn converge(&mut self, name: &'a str, flow: &Flow) -> Result<(), Obstacles> {
        let mut record = Record::new(flow);
        let mut moves = match flow.backend {
            Backend::Tc => self.converge_filters(name, flow, &mut record)?,
            Backend::Mlx5Dr => self.converge_direct(name, flow, &record)?,
        };
        moves.extend(self.withdraw(name, Some(&record))?);
        let old = self.observed.records.get(name);
        if moves.is_empty() && old.is_some_and(|old| old.describes_same(&record)) {
            return Ok(());
        }
        self.add_steps(name, moves, Some(&record), true)
    }

    fn remove(&mut self, name: &str, declared: bool) -> Result<(), Obstacles> {
        if !self.observed.records.contains_key(name) {
            return Ok(());
        }
        let moves = self.withdraw(name, None)?;
        self.add_steps(name, moves, None, declared)
    }

    fn warn_undeclared(&mut self, name: &str) {
        let moves = self.withdraw(name, None).unwrap_or_default();
        if moves.iter().any(|change| !change.difference.is_empty()) {
            let message = format!("flow {name} is no longer declared, and its rules are in force");
            let finding = Finding::warning(Code::Undeclared, message).on(Kind::Flow.id(name));
            self.draft.add_finding(finding.hint("remove them with `rdmactl apply --prune`"));
        }
    }

    /// Takes the flow from the recorded places that `new` does not have.
    fn withdraw(&self, name: &str, new: Option<&Record>) -> Result<Vec<Move>, Obstacles> {
        let Some(old) = self.observed.records.get(name) else { return Ok(Vec::new()) };
        let mut moves = Vec::new();
        for &hook in old.hooks.iter().filter(|hook| new.is_none_or(|new| !new.hooks.contains(hook)))
        {
            moves.extend(self.withdraw_filters(name, hook, old)?);
        }
        if old.backend == Backend::Mlx5Dr && new.is_none_or(|new| new.backend != old.backend) {
            moves.extend(self.withdraw_direct(name, old)?);
        }
        Ok(moves)
    }

    /// The last step changes the record, so that it names the old places until they are cleared.
    fn add_steps(
        &mut self,
        name: &str,
        mut moves: Vec<Move>,
        record: Option<&Record>,
        declared: bool,
    ) -> Result<(), Obstacles> {
        let resource = Kind::Flow.id(name);
        let owned = self.context.owned.iter().find(|owned| owned.resource == resource);
        if let Some(Owned { owner, .. }) = owned.filter(|owned| owned.owner != *self.context.owner)
        {
            let finding =
                Finding::blocker(Code::FlowOwned, format!("flow {name} belongs to {owner}"));
            return Err(vec![
                finding.hint("give this flow another name, or change that owner's config"),
            ]);
        }
        if moves.is_empty() {
            moves.push(Move::new(
                String::new(),
                Effect::Nothing,
                Effect::Nothing,
                Difference::default(),
            ));
        }
        let last = moves.len() - 1;
        for (index, change) in moves.into_iter().enumerate() {
            let operation = |effect, owned: Option<Owned>| {
                let recording = match owned {
                    _ if index < last => Recording::Keep,
                    Some(owned) => Recording::Take(owned),
                    None => Recording::Release,
                };
                Operation { flow: name.to_owned(), effect, recording }
            };
            let new_owned = record.map(|record| record.owned(self.context.owner, name));
            let verb = change.difference.verb().unwrap_or(match (owned, record) {
                (_, None) => Verb::Delete,
                (None, _) => Verb::Create,
                _ => Verb::Update,
            });
            let step = Step::new(verb, resource.clone(), operation(change.forward, new_owned))
                .undo(operation(change.back, owned.cloned()));
            let mut step = change.difference.describe(&change.place, step);
            step.notes.extend(change.notes);
            step.irreversible.extend(change.irreversible);
            step.entry = declared.then(|| spec::key(name));
            for other in change.displaces {
                step.needs.push(Fact::Finished(Kind::Flow.id(&other), Stage::Removal));
                self.draft.relies(resource.clone(), Kind::Flow.id(other));
            }
            for other in change.follows {
                step.needs.push(Fact::Finished(Kind::Flow.id(other), Stage::Writing));
            }
            let stage = if record.is_some() { Stage::Writing } else { Stage::Removal };
            step.provides.push(Fact::Finished(resource.clone(), stage));
            self.draft.step(step);
        }
        Ok(())
    }

    /// Takes a priority or table for a declared flow, or says which other one has it.
    fn claim(&mut self, name: &'a str, space: Space) -> Option<Finding> {
        let other = *self.claims.entry(space.clone()).or_insert(name);
        (other != name).then(|| {
            space.collision(&format!("flow {other}")).at(spec::key(name)).at(spec::key(other))
        })
    }

    /// For an interface or a device that the host lacks, or that the plan takes away.
    fn absent(&self, kind: Kind, wanted: &str, existing: Vec<&str>) -> Finding {
        let planned = &self.draft.planned;
        match planned.remover(kind, wanted) {
            _ if !planned.bringers(kind, Some(wanted)).is_empty() => deferred(wanted),
            Some(cause) => cause.conflict(wanted),
            None if kind == Kind::Device => self.missing("RDMA device", wanted, existing),
            None => self.missing("interface", wanted, existing),
        }
    }

    fn missing(&self, noun: &str, wanted: &str, existing: Vec<&str>) -> Finding {
        let nearest = text::nearest(wanted, existing.iter().copied());
        let guess = nearest.map(|name| format!("did you mean {name}? ")).unwrap_or_default();
        Finding::blocker(
            Code::FlowTargetMissing,
            format!("there is no {noun} {}", text::shorten(wanted)),
        )
        .hint(format!("{guess}there are: {}", text::list(existing)))
    }
}

fn deferred(awaited: &str) -> Finding {
    Finding::deferred(
        Code::FlowDeferred,
        format!("the flow waits for {awaited}, which may yet appear"),
    )
}

impl Move {
    fn new(place: String, forward: Effect, back: Effect, difference: Difference) -> Self {
        let (displaces, follows, notes) = Default::default();
        Self { place, forward, back, difference, displaces, follows, notes, irreversible: None }
    }
}

impl Space {
    fn collision(&self, taker: &str) -> Finding {
        let (what, hint) = match self.slot {
            (0, priority) => {
                (format!("priority {priority}"), "give the matcher another `priority`")
            }
            (table, _) => (format!("table {table}"), "give its matchers another `table`"),
        };
        let message = format!("{what} on {} is taken by {taker}", self.place);
        Finding::blocker(Code::FlowCollision, message).hint(hint)
    }
}
