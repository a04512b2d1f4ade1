//! Deriving the order of steps from the facts that they need, provide and remove.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::plan::{Action, Outcome};
use crate::model::{Code, Fact, Finding, Step, text};

/// Providers precede consumers, and consumers precede removers. Ties keep the order given.
pub fn order<Op>(
    steps: Vec<Step<Op>>,
    holds: impl Fn(&Fact) -> bool,
    findings: &mut Vec<Finding>,
) -> Vec<Action<Op>> {
    let (edges, unmet) = edges(&steps, holds);
    // A need that goes unmet is the echo of a blocker, if there is one, and says nothing new.
    if !findings.iter().any(|finding| finding.stops_apply()) {
        findings.extend(unmet.into_iter().map(|(index, fact)| {
            let step = &steps[index];
            let finding = Finding::blocker(
                Code::UnmetNeed,
                format!(
                    "{} needs {fact}, and neither the host nor the config provides that",
                    step.resource
                ),
            );
            step.blame(finding).hint("declare it in the config")
        }));
    }
    let mut graph = DiGraph::<(), ()>::with_capacity(steps.len(), edges.len());
    (0..steps.len()).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(
        edges.iter().map(|&(from, to)| (NodeIndex::new(from), NodeIndex::new(to))),
    );

    let mut sequence = sort(&graph);
    if sequence.len() < steps.len() {
        for cycle in kosaraju_scc(&graph).into_iter().filter(|component| component.len() > 1) {
            let members = || cycle.iter().map(|node| &steps[node.index()]);
            let message = format!(
                "these actions wait for each other: {}",
                text::list(members().map(|step| &step.resource))
            );
            let finding =
                Finding::blocker(Code::Cycle, message).hint("make the change in two applies");
            findings.push(Finding {
                keys: members().filter_map(|step| step.entry.clone()).collect(),
                ..finding
            });
        }
        let sorted: BTreeSet<_> = sequence.iter().copied().collect();
        sequence.extend(graph.node_indices().filter(|node| !sorted.contains(node)));
    }

    let mut ids = vec![0; steps.len()];
    sequence.iter().zip(1..).for_each(|(node, id)| ids[node.index()] = id);
    let mut actions: Vec<_> = graph
        .node_indices()
        .zip(steps)
        .map(|(node, step)| {
            let mut depends_on: Vec<_> =
                graph.neighbors_directed(node, Incoming).map(|other| ids[other.index()]).collect();
            depends_on.sort_unstable();
            Action { id: ids[node.index()], step, depends_on, outcome: Outcome::Planned }
        })
        .collect();
    actions.sort_by_cached_key(|action| action.id);
    actions
}

type Edges = BTreeSet<(usize, usize)>;

fn edges<Op>(steps: &[Step<Op>], holds: impl Fn(&Fact) -> bool) -> (Edges, Vec<(usize, &Fact)>) {
    let index = |facts: fn(&Step<Op>) -> &Vec<Fact>| {
        let mut by_fact: BTreeMap<&Fact, Vec<usize>> = BTreeMap::new();
        for (number, step) in steps.iter().enumerate() {
            facts(step).iter().for_each(|fact| by_fact.entry(fact).or_default().push(number));
        }
        by_fact
    };
    let (providers, removers) = (index(|step| &step.provides), index(|step| &step.removes));
    let (mut edges, mut unmet) = (Edges::new(), Vec::new());

    // Taking a fact away and bringing it back is a replacement; the other way round, a loan.
    for (&fact, removing) in &removers {
        for (&provider, &remover) in providers
            .get(fact)
            .into_iter()
            .flatten()
            .flat_map(|p| removing.iter().map(move |r| (p, r)))
        {
            edges.insert(if holds(fact) { (remover, provider) } else { (provider, remover) });
        }
    }
    for (consumer, step) in steps.iter().enumerate() {
        for fact in &step.needs {
            let providing = providers.get(fact).map_or(&[][..], Vec::as_slice);
            let holds_now = matches!(fact, Fact::Finished(..)) || holds(fact);
            // A step that uses up a present fact does not wait for it to come back.
            let uses_present = holds_now && (providing.is_empty() || step.removes.contains(fact));
            if !uses_present {
                edges.extend(providing.iter().map(|&provider| (provider, consumer)));
            }
            if uses_present || !holds_now {
                edges.extend(
                    removers.get(fact).into_iter().flatten().map(|&remover| (consumer, remover)),
                );
            }
            if !holds_now && providing.is_empty() {
                unmet.push((consumer, fact));
            }
        }
    }
    edges.retain(|(from, to)| from != to);
    (edges, unmet)
}

/// Kahn's algorithm, always taking the earliest step that is ready. Stops short at a cycle.
fn sort(graph: &DiGraph<(), ()>) -> Vec<NodeIndex> {
    let mut waiting: Vec<_> =
        graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
    let mut ready: BinaryHeap<_> = graph.externals(Incoming).map(Reverse).collect();
    let mut sequence = Vec::with_capacity(waiting.len());
    while let Some(Reverse(node)) = ready.pop() {
        sequence.push(node);
        for next in graph.neighbors_directed(node, Outgoing) {
            waiting[next.index()] -= 1;
            if waiting[next.index()] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
    sequence
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Failure, Kind, Lifetime, Operation, Verb, Verification};

    impl Operation<()> for &str {
        fn verify(&self, _: &()) -> Result<Verification, Failure> {
            Ok(Verification::Reached)
        }

        fn run(&self, _: &()) -> Result<(), Failure> {
            Ok(())
        }

        fn lifetime(&self) -> Lifetime {
            Lifetime::Boot
        }
    }

    fn step(name: &'static str) -> Step<&'static str> {
        Step::new(Verb::Update, Kind::System.id(name), name)
    }

    fn exists(name: &str) -> Fact {
        Fact::Exists(Kind::Device.id(name))
    }

    fn ordered(
        steps: Vec<Step<&'static str>>,
        holds: bool,
    ) -> (Vec<&'static str>, Vec<&'static str>) {
        let mut findings = Vec::new();
        let actions = order(steps, |_| holds, &mut findings);
        (
            actions.iter().map(|action| action.step.operation).collect(),
            findings.iter().map(|found| found.code.as_str()).collect(),
        )
    }

    #[test]
    fn a_consumer_follows_a_replacement_and_precedes_a_removal() {
        let steps = || {
            vec![
                step("use").needs(exists("a")),
                step("make").provides(exists("a")),
                step("drop").removes(exists("a")),
            ]
        };
        assert_eq!(ordered(steps(), true).0, ["drop", "make", "use"]);
        assert_eq!(ordered(steps(), false).0, ["make", "use", "drop"]);
    }

    #[test]
    fn a_need_that_nothing_meets_is_a_blocker() {
        assert_eq!(ordered(vec![step("use").needs(exists("a"))], false).1, ["unmet-need"]);
    }

    #[test]
    fn a_cycle_is_a_blocker() {
        let one = step("one").needs(exists("a")).provides(exists("b"));
        let two = step("two").needs(exists("b")).provides(exists("a"));
        assert_eq!(ordered(vec![one, two], false).1, ["cycle"]);
    }
}
