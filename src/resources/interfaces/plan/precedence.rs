//! Whether traffic takes the declared routes, or someone else's rule or route comes first.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::routes::Routes;
use super::rules::{Rules, WantedRule};
use super::{Operations, Planner};
use crate::model::{
    Code, Decision, Finding, InterfaceName, IpVersion, PlainRoute, RT_TABLE_MAIN, Routing,
};

impl<Op: Operations> Planner<'_, Op> {
    pub(super) fn check_precedence(&mut self, routes: &Routes, rules: &Rules) {
        let Some(routing) = self.draft.planned.routing() else { return };
        // Why a route or a rule is missing has been told.
        let present = routes.all.iter().filter(|(name, own)| self.has_route(name, &own.value));
        let mut by_table = BTreeMap::<_, Vec<_>>::new();
        if !rules.is_empty() {
            for (name, route) in present.clone() {
                let route = &route.value;
                by_table.entry((name, route.table, route.version())).or_default().push(route);
            }
        }
        let mut findings = Vec::new();
        for (name, rule) in rules {
            let WantedRule(address, source) = rule.value;
            if rule.value.is_met(&routing.rules) {
                let of_table = by_table.get(&(name, source.table, IpVersion::of(address)));
                let found = of_table
                    .into_iter()
                    .flatten()
                    .find_map(|own| of_source(routing, name, address, own));
                findings.extend(found.map(|finding| (name, &rule.key, finding)));
            }
        }
        for (name, route) in present.filter(|(_, own)| own.value.table == RT_TABLE_MAIN) {
            let found = of_main(routing, &route.value, routes);
            findings.extend(found.map(|finding| (name, &route.key, finding)));
        }
        for (name, key, finding) in findings {
            self.add_finding(name, key, finding);
        }
    }
}

/// `source-routing` promises that the address's traffic leaves by its interface.
fn of_source(
    routing: &Routing,
    name: &InterfaceName,
    from: IpAddr,
    route: &PlainRoute,
) -> Option<Finding> {
    let traffic = format!("traffic from {from} for {}", route.to);
    let best = routing.covering(route.table, route.to)?;
    if !best.is_on(name) {
        // One through another interface has been told of.
        return best.interface.is_none().then(|| {
            Finding::blocker(
                Code::RouteCollision,
                format!("{traffic} takes {best}, which comes first"),
            )
            .hint(format!("remove that route; `ip route show table {}` lists it", route.table))
        });
    }
    let taken = routing.decision(Some(from), route.to);
    // So has a rule for just this address.
    let rule = taken.rule.filter(|own| !(own.is_plain() && own.from == from.into()))?;
    (!taken.route.is_some_and(|own| own.has_hop_of(best))).then(|| {
        Finding::blocker(Code::RouteCollision, diversion(&taken, &traffic)).hint(format!(
            "give `source-routing` a `priority` below {}, or remove that rule",
            rule.priority
        ))
    })
}

/// A route with a `metric` may be meant to stand behind another.
fn of_main(routing: &Routing, route: &PlainRoute, declared: &Routes) -> Option<Finding> {
    let (best, taken) =
        (routing.covering(route.table, route.to)?, routing.decision(None, route.to));
    let (message, hint) = if !taken.route.is_some_and(|own| own.has_hop_of(best)) {
        (
            diversion(&taken, &format!("traffic for {}", route.to)),
            "`ip rule` lists the rules; remove that one, or declare the route in its `table`",
        )
    } else if route.metric == PlainRoute::default_metric(route.to)
        && !declared
            .like(route)
            .any(|(name, own)| best.is_on(name) && best.route.via == own.value.via)
    {
        (
            format!("traffic for {} takes {best}, whose metric is lower", route.to),
            "declare a `metric`: a lower one to come first, or another to stand behind it",
        )
    } else {
        return None;
    };
    Some(Finding::warning(Code::RouteCollision, message).hint(hint))
}

fn diversion(taken: &Decision<'_>, traffic: &str) -> String {
    match (taken.rule, taken.route) {
        (Some(rule), Some(route)) => {
            format!("the rule {rule} comes first, and sends {traffic} by {route}")
        }
        (Some(rule), None) => {
            format!("the rule {rule} comes first, and leaves {traffic} with no route")
        }
        (None, _) => format!("no rule leads {traffic} to its table"),
    }
}
