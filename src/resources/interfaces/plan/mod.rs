//! Planning interfaces, with all that the kernel changes besides.
//!
//! One change reaches other interfaces: a VLAN follows its parent down, and a bond pushes its MTU
//! to its members. So the planner plays its steps on a model of the links. That tells it which
//! further steps are needed, what each one costs, and what its undo must put back.

mod addresses;
mod losses;
mod mtu;
mod stack;
mod state;

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

pub use self::mtu::IPV6_MINIMUM;
use self::stack::Stack;
use super::{Observed, Operation};
use crate::model::{Context, DeviceName, Draft, Finding, InterfaceName, KeyPath, Kind, Step, Verb};
use crate::resources::common::declared::Declared;

pub type Wanted = BTreeMap<InterfaceName, WantedInterface>;

#[derive(Clone, Debug, Default)]
pub struct WantedInterface {
    pub up: Option<Declared<bool>>,
    pub mtu: Option<Declared<u32>>,
    /// What an RDMA device needs. An MTU that is not declared is raised to it, and never lowered.
    pub least_mtu: Option<Declared<u32>>,
    pub addresses: Vec<Declared<IpNet>>,
}

pub fn plan<Op: From<Operation>>(
    wanted: &Wanted,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    if wanted.is_empty() {
        return;
    }
    let mut planner = Planner {
        wanted,
        observed,
        stack: Stack::new(context.topology),
        steps: Vec::new(),
        findings: Vec::new(),
        lost: BTreeSet::new(),
        lost_routes: BTreeSet::new(),
    };
    let mut mtus = planner.plan_mtus();
    planner.plan_states(&mut mtus);
    planner.plan_addresses(&mtus);
    draft.findings.append(&mut planner.findings);
    draft.steps.extend(planner.steps.into_iter().map(Step::widen));
    for name in wanted.keys() {
        let lower = planner.stack.parent(name).into_iter().chain(planner.stack.bond(name));
        lower.for_each(|lower| draft.relies(Kind::Interface.id(name), Kind::Interface.id(lower)));
    }
}

struct Planner<'a> {
    wanted: &'a Wanted,
    observed: &'a Observed,
    stack: Stack<'a>,
    steps: Vec<Step<Operation>>,
    findings: Vec<Finding>,
    /// The addresses that the steps so far cost.
    lost: BTreeSet<(&'a InterfaceName, IpNet)>,
    lost_routes: BTreeSet<(&'a InterfaceName, crate::sys::netlink::routes::Route)>,
}

impl Planner<'_> {
    fn find(&mut self, name: &InterfaceName, key: &KeyPath, mut finding: Finding) {
        finding.keys.insert(0, key.clone());
        self.findings.push(finding.on(Kind::Interface.id(name)));
    }

    fn devices_on(&self, names: &[&InterfaceName]) -> Vec<DeviceName> {
        names
            .iter()
            .flat_map(|name| self.stack.devices_on(name))
            .map(|(device, _)| (*device).clone())
            .collect()
    }
}

fn update<T>(name: &InterfaceName, operation: Operation, cause: &Declared<T>) -> Step<Operation> {
    Step::new(Verb::Update, Kind::Interface.id(name), operation)
        .entry(&cause.key)
        .reason(cause.reason.clone())
}
