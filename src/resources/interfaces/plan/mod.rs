//! Planning interfaces. One change reaches others, so each step is planned against the host as
//! the steps before it leave it.

mod address_list;
mod addresses;
mod creation;
mod mode;
mod mtu;
mod precedence;
mod routes;
mod rules;
mod state;

use std::collections::BTreeMap;

use self::address_list::AddressList;
use super::links::{self, Changes};
use super::ownership::Records;
use super::{Operation, OtherAddresses, RoutingChange};
use crate::model::{
    self, Context, Declared, Draft, Finding, InterfaceName, IpoibMode, KeyPath, Kind, PlainRoute,
    Step, Verb,
};
use crate::sys::Host;

pub type Wanted = BTreeMap<InterfaceName, WantedInterface>;

#[derive(Clone, Debug, Default)]
pub struct WantedInterface {
    /// The key of its first entry. None if only a device needs it.
    pub entry: Option<KeyPath>,
    pub up: Option<Declared<bool>>,
    pub mtu: Option<Declared<u32>>,
    /// What an RDMA device needs. An MTU that is not declared is raised to it, and never lowered.
    pub least_mtu: Option<Declared<u32>>,
    pub ipoib_mode: Option<Declared<IpoibMode>>,
    pub addresses: AddressList,
    pub other_addresses: Option<Declared<OtherAddresses>>,
    pub routes: Vec<Declared<PlainRoute>>,
    pub source_routing: Option<Declared<SourceTable>>,
    /// Some of its addresses or routes are not known yet, so nothing is removed or routed.
    pub is_incomplete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceTable {
    pub table: u32,
    pub priority: Option<u32>,
}

impl SourceTable {
    pub const DEFAULT_PRIORITY: u32 = 1000;
}

impl std::fmt::Display for SourceTable {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "table {}", self.table)?;
        self.priority.map_or(Ok(()), |priority| write!(formatter, " at priority {priority}"))
    }
}

/// The operations that interfaces are changed with.
pub trait Operations: From<Operation> + From<links::Operation> + From<RoutingChange> {}

impl<Op: From<Operation> + From<links::Operation> + From<RoutingChange>> Operations for Op {}

/// Modes, MTUs, new links and states.
pub fn plan_links<Op: Operations>(
    wanted: &Wanted,
    changes: &Changes,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let mut planner = Planner::new(wanted, context, draft);
    planner.plan_early_downs();
    planner.plan_modes();
    planner.plan_mtus();
    for (name, link) in &changes.creations {
        planner.create(name, link);
    }
    planner.plan_states(wanted.keys());
    for name in wanted.keys() {
        // A bridge has its own MTU once that is declared, whatever its ports have.
        let mut sources = draft.planned.sources(name);
        sources.retain(|source| !draft.planned.members(name).contains(source));
        for source in Vec::from_iter(sources.into_iter().map(|own| Kind::Interface.id(own))) {
            draft.relies(Kind::Interface.id(name), source);
        }
    }
}

/// Addresses, routes and rules. Links and sysctls come first, as both can cost an interface its
/// addresses. `has_ipv6` tells whether the sysctls leave IPv6 on.
pub fn plan_addresses<Op: Operations>(
    wanted: &Wanted,
    has_ipv6: impl Fn(&InterfaceName, &Draft<Op>) -> bool,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let mut planner = Planner::new(wanted, context, draft);
    wanted.iter().for_each(|(name, own)| planner.remove_given_up_addresses(name, own));
    for (name, own) in wanted.iter().filter(|(_, own)| !own.addresses.is_empty()) {
        let has_ipv6 = has_ipv6(name, planner.draft);
        planner.add_addresses(name, own, has_ipv6);
    }
    // A route must go while its gateway can be reached, or no undo could add it again.
    let (routes, rules) = (planner.wanted_routes(), planner.wanted_rules());
    planner.remove_rules(&rules);
    planner.remove_routes(&routes);
    for (name, own) in wanted.iter().filter(|(_, own)| own.entry.is_some()) {
        planner.remove_other_addresses(name, own);
    }
    for own in routes.all.chunk_by(|one, next| one.0 == next.0) {
        let Some((name, _)) = own.first() else { continue };
        let has_ipv6 = has_ipv6(name, planner.draft);
        planner.add_routes(name, own, &routes, has_ipv6);
    }
    planner.check_tables(&routes);
    for (name, rule) in &rules {
        planner.add_rule(name, rule);
    }
    planner.check_precedence(&routes, &rules);
}

struct Planner<'a, Op> {
    wanted: &'a Wanted,
    context: Context<'a>,
    records: Records<'a>,
    draft: &'a mut Draft<Op>,
}

impl<'a, Op: Operations> Planner<'a, Op> {
    fn new(wanted: &'a Wanted, context: Context<'a>, draft: &'a mut Draft<Op>) -> Self {
        Self { wanted, context, records: Records::new(context.ours(Kind::Interface)), draft }
    }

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

    /// Whether the plan is to make it.
    fn is_new(&self, name: &str) -> bool {
        self.context.new_links.contains(name)
    }

    fn update<T>(
        name: &InterfaceName,
        operation: impl Into<Op> + model::Operation<Host>,
        cause: &Declared<T>,
    ) -> Step<Op> {
        Step::new(Verb::Update, Kind::Interface.id(name), operation)
            .entry(&cause.key)
            .reason(cause.reason.clone())
    }
}
