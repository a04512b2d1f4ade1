//! An interface's routes and source routing.

use serde_json::{Value, json};

use super::{Fields, Snapshot, filled};
use crate::catalog::needs::FOR_SOURCE_ROUTING;
use crate::model::{
    Address, Interface, InterfaceName, OWN_PROTOCOL, PlainRoute, RT_TABLE_MAIN, RouteForm, Routing,
    Rule, text,
};
use crate::resources::interfaces::SourceTable;

/// `RTPROT_BOOT` and `RTPROT_STATIC`, and ours. The others are a daemon's or the kernel's.
const CHOSEN_PROTOCOLS: [u8; 3] = [3, 4, OWN_PROTOCOL];

/// Adds its fields to the entry, and says which routes they leave out.
pub fn export(
    snapshot: &Snapshot,
    name: &InterfaceName,
    interface: &Interface,
    entry: &mut Fields,
) -> Option<String> {
    let configured = snapshot.attachments.routes.get(name).map_or(&[][..], Vec::as_slice);
    let nothing = Routing::default();
    let routing = snapshot.attachments.routing.as_ref().unwrap_or(&nothing);
    let addresses: Vec<_> =
        interface.known_addresses().iter().filter(|own| own.is_routable()).collect();
    let rule = source_rule(routing, name, &addresses);
    let table = rule.map_or(RT_TABLE_MAIN, |own| own.table);

    let own = routing
        .routes
        .iter()
        .filter(|own| own.is_on(name) && CHOSEN_PROTOCOLS.contains(&own.protocol));
    let is_implied =
        |route: &PlainRoute| rule.is_some() && is_subnet_route(route, table, &addresses);
    let stated: Vec<_> = own
        .filter(|own| {
            own.form == RouteForm::Plain
                || (own.form == RouteForm::WithOptions && is_implied(&own.route))
        })
        .map(|own| own.route)
        .collect();
    let routes = stated.iter().filter(|own| !is_implied(own)).map(|own| route(own, table));
    let source_routing = rule.map(|own| {
        let priority = (own.priority != SourceTable::DEFAULT_PRIORITY).then(|| own.priority.into());
        filled([("table", Some(own.table.into())), ("priority", priority)]).into()
    });
    entry.extend(filled([("routes", Some(routes.collect())), ("source-routing", source_routing)]));

    // What `source-routing` implies must be stated where the host has something else.
    if rule.is_some() {
        for (leaf, implied) in FOR_SOURCE_ROUTING {
            if let Some(live) =
                snapshot.system.sysctls.ipv4(name, leaf).filter(|&live| live != implied)
            {
                entry.entry("sysctl").or_insert(json!({}))["ipv4"][leaf] = live.into();
            }
        }
    }

    let others =
        configured.iter().filter(|own| !own.hop_on(None).is_some_and(|own| stated.contains(&own)));
    let others: Vec<_> = others.map(|own| &own.description).collect();
    (!others.is_empty()).then(|| {
        format!(
            "these are a daemon's, or have options or hops that a config cannot state: {}",
            text::list(others)
        )
    })
}

/// The rule of its first address, if each address has one alike, and the table has their subnets.
fn source_rule<'a>(
    routing: &'a Routing,
    name: &InterfaceName,
    addresses: &[&Address],
) -> Option<&'a Rule> {
    let rule = |own: &Address| {
        let rules = routing.rules.for_source(own.version(), Some(own.network.addr()));
        rules.into_iter().find(|rule| rule.is_plain() && rule.from == own.network.addr().into())
    };
    let first = rule(addresses.first()?)?;
    let is_routed = |own: &&Address| {
        let mut routes =
            routing.routes.covering(first.table, own.subnet()).filter(|entry| entry.is_on(name));
        rule(own).is_some_and(|rule| (rule.table, rule.priority) == (first.table, first.priority))
            && (own.subnet() == own.network.addr().into()
                || routes.any(|entry| is_subnet_route(&entry.route, first.table, &[own])))
    };
    addresses.iter().all(is_routed).then_some(first)
}

fn is_subnet_route(route: &PlainRoute, table: u32, addresses: &[&Address]) -> bool {
    *route == PlainRoute::direct(route.to, table)
        && addresses.iter().any(|own| own.subnet() == route.to)
}

fn route(&PlainRoute { to, via, table, metric }: &PlainRoute, usual_table: u32) -> Value {
    let is_default = to.prefix_len() == 0 && (via.is_some() || to.addr().is_ipv4());
    let table = (table != usual_table)
        .then(|| if table == RT_TABLE_MAIN { json!("main") } else { json!(table) });
    filled([
        ("to", Some(if is_default { json!("default") } else { json!(to) })),
        ("via", via.map(|own| json!(own))),
        ("metric", (metric != PlainRoute::default_metric(to)).then(|| metric.into())),
        ("table", table),
    ])
    .into()
}
