//! Adding routes, and removing the owner's that are no longer declared. Others' are never changed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::{Operations, Planner};
use crate::model::{
    Address, Code, Declared, Effect, Finding, InterfaceName, IpVersion, Key, KeyPath, Kind,
    OWN_PROTOCOL, PlainRoute, RT_TABLE_MAIN, RoutePlace, Routing, Rule, Step, TableEntry, Verb,
    text,
};
use crate::resources::interfaces::ownership::Records;
use crate::resources::interfaces::routing::{RouteOrRule, RoutingChange};

pub(super) type WantedRoute = (InterfaceName, Declared<PlainRoute>);

pub(super) struct Routes {
    /// An interface's routes without a gateway come first, as the others may need them.
    pub all: Vec<WantedRoute>,
    /// The table and the destination of each, and its place in `all`.
    places: BTreeSet<(u32, IpNet, usize)>,
}

impl Routes {
    fn new(all: Vec<WantedRoute>) -> Self {
        let places = all.iter().enumerate();
        let places =
            places.map(|(place, (_, own))| (own.value.table, own.value.to, place)).collect();
        Self { all, places }
    }

    /// Those with this one's table and destination.
    pub fn like(
        &self,
        &PlainRoute { table, to, .. }: &PlainRoute,
    ) -> impl Iterator<Item = &WantedRoute> {
        let places = self.places.range((table, to, 0)..=(table, to, usize::MAX));
        places.filter_map(|&(.., place)| self.all.get(place))
    }
}

/// What decides whether an interface can have a route.
struct Link {
    has_ipv6: bool,
    addresses: BTreeSet<IpAddr>,
    broadcasts: BTreeSet<IpAddr>,
}

impl<Op: Operations> Planner<'_, Op> {
    /// The declared ones, and the subnets of `source-routing`.
    pub(super) fn wanted_routes(&mut self) -> Routes {
        let mut routes = Vec::new();
        for (name, own) in self.wanted.iter().filter(|(_, own)| !own.is_incomplete) {
            let first = own.routes.first().map(|own| &own.key);
            let Some(key) = first.or(own.source_routing.as_ref().map(|own| &own.key)) else {
                continue;
            };
            if self.draft.planned.routing().is_none() {
                let reason = "a captured tree or an older snapshot holds none";
                self.add_finding(
                    name,
                    key,
                    Finding::unobserved(format!("the list of routes of {name}"), reason),
                );
                continue;
            }
            let mut all = own.routes.clone();
            if let Some(source) = &own.source_routing {
                if let Some(obstacle) = self.obstacle_to_source_routing(name) {
                    self.add_finding(name, &source.key, obstacle);
                }
                let subnets = self
                    .final_addresses(name)
                    .filter(|own| own.subnet() != own.network.addr().into());
                let table = source.value.table;
                let mut known =
                    BTreeSet::from_iter(all.iter().map(|own| (own.value.to, own.value.table)));
                for to in subnets.map(Address::subnet) {
                    if known.insert((to, table)) {
                        all.push(Declared::new(PlainRoute::direct(to, table), source.key.clone()));
                    }
                }
            }
            all.sort_by_key(|own| own.value.via.is_some());
            routes.extend(all.into_iter().map(|route| (name.clone(), route)));
        }
        Routes::new(routes)
    }

    pub(super) fn remove_routes(&mut self, wanted: &Routes) {
        let present = self.draft.planned.routing().into_iter().flat_map(|own| own.routes.iter());
        let mut ours: Vec<_> = present.filter(|own| self.records.has_route(own)).cloned().collect();
        ours.sort_by_key(|own| own.route.via.is_none());
        for entry in ours {
            let (Some(name), route) = (&entry.interface, entry.route) else { continue };
            if self.is_incomplete(name)
                || wanted.like(&route).any(|(name, own)| entry.serves_as(name, &own.value))
            {
                continue;
            }
            // Left in place, it would decide where the declared traffic goes.
            let successor = wanted.like(&route).find(|(other, own)| {
                own.value.metric == route.metric
                    || (other == name && !self.has_route(other, &own.value))
            });
            let taker =
                self.wanted.iter().filter(|(other, _)| *other != name).find_map(|(_, own)| {
                    own.source_routing.as_ref().filter(|own| own.value.table == route.table)
                });
            let cause = successor.map(|(_, own)| &own.key).or(taker.map(|own| &own.key));
            self.remove(name, RouteOrRule::Route(route), cause);
        }
    }

    /// `own` are the routes of one interface.
    pub(super) fn add_routes(
        &mut self,
        name: &InterfaceName,
        own: &[WantedRoute],
        all: &Routes,
        has_ipv6: bool,
    ) {
        let networks = || self.final_addresses(name).map(|own| own.network);
        let has_broadcast = |own: &IpNet| own.addr().is_ipv4() && own.prefix_len() < 31;
        let link = Link {
            has_ipv6,
            addresses: networks().map(|own| own.addr()).collect(),
            broadcasts: networks().filter(has_broadcast).map(|own| own.broadcast()).collect(),
        };
        own.iter().for_each(|(_, route)| self.add_route(name, route, all, &link));
    }

    fn add_route(
        &mut self,
        name: &InterfaceName,
        wanted: &Declared<PlainRoute>,
        all: &Routes,
        link: &Link,
    ) {
        let (route, Some(routing)) = (wanted.value, self.draft.planned.routing()) else { return };
        // Of the routes with one key, the first takes the traffic.
        let existing = routing.routes.with_key_of(&route).next();
        if existing.is_some_and(|own| own.serves_as(name, &route)) {
            return;
        }
        let obstacle = existing.map(|existing| collision(name, &route, existing, all));
        match obstacle.or_else(|| self.obstacle_to_route(name, &route, routing, link)) {
            Some(obstacle) => self.add_finding(name, &wanted.key, obstacle),
            None => self.add(name, RouteOrRule::Route(route), wanted),
        }
    }

    /// A table for one interface must hold no route through another.
    pub(super) fn check_tables(&mut self, wanted: &Routes) {
        let complete = self.wanted.iter().filter(|(_, own)| !own.is_incomplete);
        let mut holders = BTreeMap::from_iter(complete.filter_map(|(name, own)| {
            own.source_routing.as_ref().map(|source| (source.value.table, (name, &source.key)))
        }));
        let is_declared = |entry: &TableEntry, other: &InterfaceName| match self.wanted.get(other) {
            Some(own) if own.is_incomplete => own.routes.iter().any(|own| own.value == entry.route),
            _ => wanted
                .like(&entry.route)
                .any(|(name, own)| name == other && own.value == entry.route),
        };
        let mut findings = Vec::new();
        for entry in self.draft.planned.routing().into_iter().flat_map(|own| own.routes.iter()) {
            let table = entry.route.table;
            if let (Some(&(name, key)), Some(other)) = (holders.get(&table), &entry.interface)
                && other != name
                && !is_declared(entry, other)
            {
                let message =
                    format!("table {table} cannot be that of {name}, as it has the route {entry}");
                let finding = Finding::blocker(Code::RouteCollision, message).hint(format!(
                    "choose another table; `ip route show table {table}` lists this one"
                ));
                findings.push((name, key, finding));
                holders.remove(&table);
            }
        }
        findings.into_iter().for_each(|(name, key, finding)| self.add_finding(name, key, finding));
    }

    pub(super) fn has_route(&self, name: &str, route: &PlainRoute) -> bool {
        self.draft.planned.routing().is_some_and(|all| all.routes.has(name, route))
    }

    pub(super) fn is_incomplete(&self, name: &str) -> bool {
        self.wanted.get(name).is_some_and(|own| own.is_incomplete)
    }

    pub(super) fn add<T>(&mut self, name: &InterfaceName, what: RouteOrRule, cause: &Declared<T>) {
        let mut step = self.change(name, what, true).entry(&cause.key);
        step.after.extend([Key::Mtu, Key::State, Key::Addresses].map(|key| key(name.clone())));
        step.after.push(what.place());
        self.draft.step(step);
    }

    /// Without a declaration that takes its place, it goes only when pruning.
    pub(super) fn remove(
        &mut self,
        name: &InterfaceName,
        what: RouteOrRule,
        successor: Option<&KeyPath>,
    ) {
        let mut step = self.change(name, what, false);
        step.effects.push(Effect::Write(what.place()));
        match successor {
            Some(key) => {
                self.draft.step(step.entry(key).reason("a declared one replaces it".to_owned()))
            }
            None if !self.context.is_settled => {}
            None if self.context.prune => {
                self.draft.step(step.reason("it is no longer declared".to_owned()))
            }
            None => {
                let finding = Finding::undeclared(Kind::Interface.id(name), self.context.owner);
                let message = format!("the {what} of {}", finding.message);
                self.draft.add_finding(Finding { message, ..finding });
            }
        }
    }

    /// Such a route draws no traffic until the rule is back.
    fn has_new_route_in(&self, rule: &Rule) -> bool {
        let of_all_owners = Records::new(self.context.owned.iter());
        self.draft.planned.routing().into_iter().flat_map(|own| own.routes.iter()).any(|own| {
            (own.route.table, own.route.version()) == (rule.table, rule.version())
                && own.protocol == OWN_PROTOCOL
                && !of_all_owners.had_route(&own.route)
        })
    }

    fn change(&self, name: &InterfaceName, what: RouteOrRule, present: bool) -> Step<Op> {
        let is_repair = match &what {
            RouteOrRule::Route(route) => self.records.had_route(route),
            RouteOrRule::Rule(rule) => {
                self.records.interface_of(rule).is_some() && !self.has_new_route_in(rule)
            }
        };
        let place = match (&what, self.draft.planned.routing()) {
            (RouteOrRule::Route(route), Some(all)) if !present => all.place_of(name, route),
            _ => RoutePlace::Alone,
        };
        let operation = RoutingChange {
            name: name.clone(),
            what,
            owner: self.context.owner.clone(),
            present,
            is_repair,
            place,
        };
        let (field, value) = match what {
            RouteOrRule::Route(route) => ("routes", route.to_string()),
            RouteOrRule::Rule(rule) => ("source-routing", rule.to_string()),
        };
        let inverse = operation.inverse();
        let step = Step::new(Verb::Update, Kind::Interface.id(name), operation).undo(inverse);
        match present {
            true => step.change(field, (), value).summary(format!("add {what}")),
            false => step.change(field, value, ()).summary(format!("remove {what}")),
        }
    }

    /// An ipvlan keeps its IPv6 addresses as it follows its parent below 1280, and they would need routes.
    fn obstacle_to_source_routing(&self, name: &InterfaceName) -> Option<Finding> {
        self.draft.planned.interface(name).filter(|own| own.has_stale_ipv6)?;
        let observed =
            self.context.topology.interfaces.get(name).filter(|own| !own.has_stale_ipv6)?;
        let wanted = self.wanted.get(name)?;
        let kept = observed.known_addresses().iter().find(|own| {
            own.version() == IpVersion::V6 && own.is_routable() && !wanted.removes(own)
        })?;
        let message = format!(
            "{name} cannot have source routing for {}, as its MTU becomes too small for IPv6",
            kept.network
        );
        let hint = "keep the MTU of its parent at 1280 or more, or remove the address";
        Some(Finding::blocker(Code::Ipv6Disabled, message).hint(hint))
    }

    fn obstacle_to_route(
        &self,
        name: &InterfaceName,
        route: &PlainRoute,
        routing: &Routing,
        link: &Link,
    ) -> Option<Finding> {
        let (planned, version) = (&self.draft.planned, route.version());
        if planned.is_up(name) == Some(false) {
            let message = format!("{name} cannot have the route {route}, as it is down");
            return Some(
                Finding::blocker(Code::InterfaceDown, message).hint("declare `state: up` for it"),
            );
        }
        let is_too_small = planned.mtu(name).is_some_and(|mtu| *mtu.start() < version.least_mtu());
        if version == IpVersion::V6 && (!link.has_ipv6 || is_too_small || planned.awaits_ipv6(name))
        {
            let message = format!("{name} cannot have the route {route}, as IPv6 is off there");
            let hint = "IPv6 needs `disable_ipv6: 0`, and an MTU of at least 1280";
            return Some(Finding::blocker(Code::Ipv6Disabled, message).hint(hint));
        }
        let via = route.via?;
        let addresses = || self.final_addresses(name).filter(|own| own.version() == version);
        let unreachable = |why: &str, hint: String| {
            Some(
                Finding::blocker(
                    Code::GatewayUnreachable,
                    format!("the gateway {via} {why} {name}"),
                )
                .hint(hint),
            )
        };
        let mut reaching = [route.table, RT_TABLE_MAIN]
            .into_iter()
            .flat_map(|table| routing.routes.covering(table, via.into()));
        let is_direct = reaching.any(|own| own.is_on(name) && own.route.via.is_none());
        let is_link_local = matches!(via, IpAddr::V6(via) if via.is_unicast_link_local());
        match () {
            () if link.addresses.contains(&via) => unreachable(
                "is an address of",
                "set `via` to the router's address, or leave it out".to_owned(),
            ),
            () if link.broadcasts.contains(&via) => unreachable(
                "is a broadcast address of",
                "set `via` to the router's address".to_owned(),
            ),
            () if is_link_local || is_direct => None,
            () if addresses().next().is_none() => {
                let message = format!(
                    "{name} has no {version} address from which to reach the gateway {via}"
                );
                Some(
                    Finding::blocker(Code::AddressMissing, message)
                        .hint("declare one, or wait for it with --wait"),
                )
            }
            () if addresses().any(|own| own.subnet().contains(&via)) => unreachable(
                "has no route in this table by",
                "give the `table` that holds the route to its subnet, such as that of a VRF"
                    .to_owned(),
            ),
            () => {
                let subnets = text::list(addresses().map(|own| own.subnet()));
                unreachable(
                    "is not on the link of",
                    format!("choose one in {subnets}, or correct the address"),
                )
            }
        }
    }
}

fn collision(
    name: &InterfaceName,
    route: &PlainRoute,
    existing: &TableEntry,
    all: &Routes,
) -> Finding {
    let message = format!("the route {route} on {name} collides with {existing}");
    match all.like(route).find(|(other, own)| existing.serves_as(other, &own.value)) {
        Some((_, other)) => Finding::blocker(Code::Conflict, message)
            .at(other.key.clone())
            .hint("give each a `metric` of its own, or a table of its own with `source-routing`"),
        None => Finding::blocker(
            Code::RouteCollision,
            format!("{message}, which this config's owner did not add"),
        )
        .hint("give it another `metric` or `table`, or remove the other route"),
    }
}
