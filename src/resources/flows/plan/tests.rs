use super::*;
use crate::model::{
    Cause, Device, HostIdentity, Interface, KeyPath, Owner, Planned, Seen, Topology, Usage,
};
use crate::resources::flows::observe::Attachment;
use crate::resources::flows::operation::Filters;
use crate::resources::flows::spec::example;
use crate::resources::flows::{export, validate};
use crate::sys::mlx5::Held;
use crate::sys::steering::{Direction, Installed, Listing, Mark, Qdisc, Representable};

/// A host with `eth0`, `eth1` and `mlx5_0`, on which plans take effect at once.
struct Bench {
    observed: Observed,
    owned: Vec<Owned>,
    topology: Topology,
    owner: Owner,
    prune: bool,
    awaited: Vec<Kind>,
}

impl Bench {
    fn new() -> Self {
        let interface = |index| Interface { index: Some(index), ..Interface::default() };
        let parent = Seen::Is("eth1".parse().unwrap());
        let device = Device { software: Seen::Absent, parent, ..Device::default() };
        let topology = Topology {
            adapters: Default::default(),
            interfaces: [("eth0", 2), ("eth1", 3)]
                .map(|(name, index)| (name.parse().unwrap(), interface(index)))
                .into(),
            devices: [("mlx5_0".parse().unwrap(), device)].into(),
        };
        let (attachments, held) = (Seen::Is(BTreeMap::new()), Seen::Is(BTreeMap::new()));
        let observed = Observed { attachments, held, ..Observed::default() };
        let (owned, awaited) = (Vec::new(), Vec::new());
        Self { observed, owned, topology, owner: Owner::default(), prune: false, awaited }
    }

    fn plan(&self, yaml: &str) -> Draft<Operation> {
        let spec = example(yaml);
        assert_eq!(validate(&spec), []);
        let context = Context {
            new_links: &Default::default(),
            is_settled: true,
            platform: &Default::default(),
            since: None,
            owner: &self.owner,
            owned: &self.owned,
            prune: self.prune,
            persist: false,
            identity: &HostIdentity::default(),
            topology: &self.topology,
            labels: &[("all".to_owned(), self.topology.interfaces.keys().cloned().collect())]
                .into(),
            final_devices: &self.topology.devices.keys().cloned().collect(),
        };
        let mut draft = Draft::new(Planned::new(self.topology.clone().into(), Usage::default()));
        let (resource, key) = (Kind::Module.id("driver"), KeyPath::new("modules"));
        let cause = Cause { action: "loading driver".to_owned(), resource, key };
        self.awaited.iter().for_each(|&kind| draft.planned.expect_arrivals(kind, &cause));
        plan(Some(&spec), &self.observed, None, context, &mut draft);
        draft
    }

    fn codes(&self, yaml: &str) -> Vec<&'static str> {
        self.plan(yaml).findings.iter().map(|finding| finding.code.as_str()).collect()
    }

    fn apply(&mut self, yaml: &str) {
        for Step { resource, operation, .. } in self.plan(yaml).take_steps() {
            match (operation.effect, &mut self.observed.held) {
                (Effect::Filters(filters), _) => self.install(Mark::of(&resource.name), &filters),
                (Effect::Direct(Some(program)), Seen::Is(held)) => {
                    let rules = program.rules.iter().map(|rule| (rule.clone(), None)).collect();
                    held.insert(resource.name.clone(), Held { target: program.target, rules });
                }
                (Effect::Direct(None), Seen::Is(held)) => drop(held.remove(&resource.name)),
                _ => {}
            }
            if operation.recording != Recording::Keep {
                self.owned.retain(|owned| owned.resource != resource);
            }
            if let Recording::Take(owned) = operation.recording {
                self.owned.push(owned);
            }
        }
        self.observed.records = Record::all(&self.owned);
        assert_eq!(self.plan(yaml).take_steps(), []);
    }

    fn install(&mut self, mark: Mark, Filters { hook, interface, filters, .. }: &Filters) {
        let Seen::Is(attachments) = &mut self.observed.attachments else { panic!() };
        let attachment = attachments.entry(hook.index).or_insert_with(|| Attachment {
            interface: interface.clone(),
            qdisc: Qdisc { kind: "clsact".into(), shared: Vec::new() },
            listings: [Direction::Rx, Direction::Tx]
                .map(|way| (way, Seen::Is(Listing::default())))
                .into(),
        });
        let Some(Seen::Is(listing)) = attachment.listings.get_mut(&hook.direction) else {
            panic!()
        };
        listing.installed.retain(|installed| !mark.owns(installed));
        listing.installed.extend(filters.iter().map(|filter| Installed {
            filter: filter.clone(),
            mark: Some(mark),
            legibility: Representable::Whole,
            in_hardware: false,
            traffic: Default::default(),
        }));
    }
}

const ETH0: &str = "interface: [eth0]";
const MLX5: &str = "backend: mlx5-dr, device: mlx5_0";

fn blocking(name: &str, target: &str, ports: impl IntoIterator<Item = u16>) -> String {
    let rule = |port| {
        format!("{{match: {{ip-version: 4, protocol: udp, dst-port: {port}}}, action: drop}},")
    };
    let rules: String = ports.into_iter().map(rule).collect();
    format!("{name}: {{{target}, matchers: {{ports: {{priority: 1, rules: [{rules}]}}}}}}\n")
}

#[test]
fn shows_a_few_rules_in_the_configs_words_and_counts_the_rest() {
    let mut bench = Bench::new();
    let [step] = &bench.plan(&blocking("f", ETH0, 1..=1000)).take_steps()[..] else { panic!() };
    assert_eq!(step.summary.as_deref(), Some("1000 rules on eth0 rx"));
    assert_eq!(step.notes[12..], ["… and 988 more", "adds a clsact qdisc"]);

    bench.apply(&blocking("f", ETH0, 1..=1000));
    let [step] = &bench.plan(&blocking("f", ETH0, 2..=1001)).take_steps()[..] else { panic!() };
    assert_eq!(
        step.summary.as_deref(),
        Some("rules on eth0 rx: 1 added, 1 removed, 999 untouched")
    );
    assert_eq!(
        step.notes,
        [
            "+ ports {ip-version: 4, protocol: udp, dst-port: 1001}: drop",
            "- ports {ip-version: 4, protocol: udp, dst-port: 1}: drop"
        ]
    );
}

#[test]
fn a_flow_that_moves_arrives_before_it_leaves() {
    for (from, to) in [(ETH0, "interface: [eth1]"), (ETH0, MLX5), (MLX5, ETH0)] {
        let mut bench = Bench::new();
        bench.apply(&blocking("f", from, [1]));
        let steps = bench.plan(&blocking("f", to, [1])).take_steps();
        assert_eq!(
            Vec::from_iter(steps.iter().map(|step| step.verb)),
            [Verb::Create, Verb::Delete]
        );
        bench.apply(&blocking("f", to, [1]));
        assert_eq!(bench.observed.deployments().len(), 1);
    }
}

#[test]
fn two_flows_cannot_share_a_priority_unless_one_is_pruned() {
    for target in [ETH0, MLX5] {
        let mut bench = Bench::new();
        let (old, new) = (blocking("old", target, [1]), blocking("new", target, [2]));
        assert_eq!(bench.codes(&format!("{old}{new}")), ["flow-collision"]);
        bench.apply(&old);
        assert_eq!(bench.codes(&new), ["flow-collision", "undeclared"]);

        bench.prune = true;
        let [create, delete] = &bench.plan(&new).take_steps()[..] else { panic!() };
        assert_eq!((create.needs.len(), &create.needs), (1, &delete.provides));
    }
}

#[test]
fn leaves_the_flows_of_other_owners_alone() {
    let mut bench = Bench::new();
    bench.apply(&blocking("f", ETH0, [1]));
    (bench.owner, bench.prune) = ("other".parse().unwrap(), true);
    assert_eq!(bench.plan("{}").take_steps(), []);
    assert!(bench.codes(&blocking("f", ETH0, [1])).is_empty());
    assert_eq!(bench.codes(&blocking("f", ETH0, [2])), ["flow-owned"]);
    assert_eq!(bench.codes("f: {state: absent}"), ["flow-owned"]);
}

#[test]
fn a_missing_interface_blocks_unless_others_are_yet_to_appear() {
    let mut bench = Bench::new();
    let config = blocking("f", "interface: [eht0]", [1]);
    assert_eq!(
        bench.plan(&config).findings[0].hint.as_deref(),
        Some("did you mean eth0? there are: eth0, eth1")
    );
    let later = blocking("f", "interface: [eth2]", [1]);
    bench.awaited.push(Kind::Device);
    assert_eq!(bench.codes(&later), ["flow-target-missing"]);
    bench.awaited.push(Kind::Interface);
    assert_eq!(bench.codes(&later), ["flow-deferred"]);
    assert_eq!(bench.codes(&config), ["flow-target-missing"]);
}

#[test]
fn what_cannot_be_observed_is_not_planned() {
    let mut bench = Bench::new();
    bench.observed = Observed::default();
    for target in [ETH0, MLX5] {
        assert_eq!(bench.codes(&blocking("f", target, [1])), ["unobservable"]);
    }
}

#[test]
fn refuses_early_what_the_host_cannot_run() {
    let mut bench = Bench::new();
    bench.observed.held = Seen::Absent;
    bench.observed.missing_modules = vec!["cls_flower".into()];
    assert_eq!(bench.codes(&blocking("f", MLX5, [1])), ["flow-no-holder"]);
    assert_eq!(bench.codes(&blocking("f", ETH0, [1])), ["flow-module-missing"]);
}

#[test]
fn warns_that_hardware_roce_may_bypass_a_rule() {
    let bench = Bench::new();
    assert_eq!(bench.codes(&blocking("f", "interface: [eth1]", [4791])), ["flow-roce-bypass"]);
    assert_eq!(bench.codes(&blocking("f", MLX5, [4791])), ["flow-roce-bypass"]);
    assert!(bench.codes(&blocking("f", ETH0, [4791])).is_empty());
    assert!(bench.codes(&blocking("f", MLX5, [53])).is_empty());
}

#[test]
fn an_export_plans_nothing_also_from_a_snapshot() {
    let mut bench = Bench::new();
    bench.apply(&format!(
        "{}direct: {{{MLX5}, matchers: {{
            entry: {{priority: 1, rules: [{{match: {{vlan-id: 7}}, tag: 5, goto: 3}}]}},
            spare: {{priority: 2}},
            deep: {{table: 3, priority: 9, size-hint: 64, rules: [{{action: drop, match: {{
                inner: {{src-ip: '2001:db8::/32'}}, raw: {{criteria: misc3, mask: 00ff, value: '0001'}}}}}}]}}}}}}",
        blocking("both", "interface: [{ref: all}], direction: tx, offload: never", [1, 2])
    ));
    bench.observed =
        serde_json::from_str(&serde_json::to_string(&bench.observed).unwrap()).unwrap();
    let exported = export(&bench.observed).unwrap();
    assert_eq!(exported["both"]["interface"], serde_json::json!(["eth0", "eth1"]));
    let mut draft = bench.plan(&exported.to_string());
    assert_eq!((draft.take_steps(), draft.findings.into_vec()), (vec![], vec![]));
}
