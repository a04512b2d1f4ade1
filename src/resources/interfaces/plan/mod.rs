//! Planning interfaces. One change reaches others, so each step is planned against the host as
//! the steps before it leave it.

mod addresses;
mod mtu;
mod state;

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::Operation;
use crate::model::{Declared, Draft, Finding, InterfaceName, KeyPath, Kind, Step, Verb};

pub type Wanted = BTreeMap<InterfaceName, WantedInterface>;

#[derive(Clone, Debug, Default)]
pub struct WantedInterface {
    pub up: Option<Declared<bool>>,
    pub mtu: Option<Declared<u32>>,
    /// What an RDMA device needs. An MTU that is not declared is raised to it, and never lowered.
    pub least_mtu: Option<Declared<u32>>,
    pub addresses: Vec<Declared<IpNet>>,
}

/// MTUs and states.
pub fn plan_links<Op: From<Operation>>(wanted: &Wanted, draft: &mut Draft<Op>) {
    let mut planner = Planner { wanted, draft };
    planner.plan_mtus();
    planner.plan_states();
    for name in wanted.keys() {
        // A bridge has its own MTU once that is declared, whatever its ports have.
        let mut sources = draft.planned.sources(name);
        sources.retain(|source| !draft.planned.members(name).contains(source));
        for source in Vec::from_iter(sources.into_iter().map(|own| Kind::Interface.id(own))) {
            draft.relies(Kind::Interface.id(name), source);
        }
    }
}

/// Links and sysctls come first, as both can cost an interface its addresses. `has_ipv6` tells
/// whether the sysctls leave IPv6 on.
pub fn plan_addresses<Op: From<Operation>>(
    wanted: &Wanted,
    has_ipv6: impl Fn(&InterfaceName, &Draft<Op>) -> bool,
    draft: &mut Draft<Op>,
) {
    let mut planner = Planner { wanted, draft };
    for (name, own) in wanted.iter().filter(|(_, own)| !own.addresses.is_empty()) {
        let has_ipv6 = has_ipv6(name, planner.draft);
        planner.plan_addresses(name, &own.addresses, has_ipv6);
    }
}

struct Planner<'a, Op> {
    wanted: &'a Wanted,
    draft: &'a mut Draft<Op>,
}

impl<Op: From<Operation>> Planner<'_, Op> {
    fn add_finding(&mut self, name: &InterfaceName, key: &KeyPath, mut finding: Finding) {
        finding.keys.insert(0, key.clone());
        self.draft.add_finding(finding.on(Kind::Interface.id(name)));
    }

    fn parent(&self, name: &str) -> Option<&InterfaceName> {
        self.draft.planned.interface(name)?.parent.as_ref()
    }

    fn is(&self, name: &str, kind: &str) -> bool {
        self.draft.planned.interface(name).is_some_and(|own| own.is(kind))
    }

    fn update<T>(name: &InterfaceName, operation: Operation, cause: &Declared<T>) -> Step<Op> {
        Step::new(Verb::Update, Kind::Interface.id(name), operation)
            .entry(&cause.key)
            .reason(cause.reason.clone())
    }
}
