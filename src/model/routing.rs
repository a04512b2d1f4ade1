//! Routing tables and rules, in enough detail to tell where a packet goes. Snapshots and journals
//! store these, so fields may only be added.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Address, InterfaceName, IpVersion, RouteList, Rule, RuleAction, RuleList};

pub const RT_TABLE_MAIN: u32 = 254;
pub const RTPROT_KERNEL: u8 = 2;
/// Marks the routes and rules that rdmactl adds. No registered protocol has this number.
pub const OWN_PROTOCOL: u8 = 82;

pub const IP6_RT_PRIO_ADDRCONF: u32 = 256;
const IP6_RT_PRIO_USER: u32 = 1024;

/// All routes but the local ones, and all rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Routing {
    pub routes: RouteList,
    pub rules: RuleList,
    /// The names that rules give for `iif` or `oif`. They do not follow a rename.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub named_in_rules: BTreeSet<InterfaceName>,
}

/// What a config can say of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PlainRoute {
    pub to: IpNet,
    pub via: Option<IpAddr>,
    pub table: u32,
    pub metric: u32,
}

/// One hop of a route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableEntry {
    pub route: PlainRoute,
    /// None for a blackhole or the like.
    pub interface: Option<InterfaceName>,
    /// `RTPROT_*`.
    pub protocol: u8,
    pub form: RouteForm,
    /// Its `src`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteForm {
    Plain,
    /// It has a source address, an MTU, a lifetime or the like.
    WithOptions,
    /// It sends the lookup on to the next rule.
    Throw,
    /// It has several hops, or none.
    Other,
}

/// A route's place among those with its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutePlace {
    #[default]
    Alone,
    First,
    Later,
}

/// Where traffic goes, and the rule that sends it there.
pub struct Decision<'a> {
    pub rule: Option<&'a Rule>,
    pub route: Option<&'a TableEntry>,
}

impl PlainRoute {
    /// What the kernel gives a route that is added with none, or with 0.
    pub fn default_metric(to: IpNet) -> u32 {
        if to.addr().is_ipv6() { IP6_RT_PRIO_USER } else { 0 }
    }

    /// With no gateway.
    pub fn direct(to: IpNet, table: u32) -> Self {
        Self { to, via: None, table, metric: Self::default_metric(to) }
    }

    /// The route that the kernel adds with an address.
    pub fn of_address(address: &Address) -> Self {
        let usual = if address.version() == IpVersion::V6 { IP6_RT_PRIO_ADDRCONF } else { 0 };
        let metric = address.metric.unwrap_or(usual);
        Self { to: address.subnet(), via: None, table: RT_TABLE_MAIN, metric }
    }

    pub fn version(&self) -> IpVersion {
        IpVersion::of(self.to.addr())
    }

    /// Two routes with one key compete, and only their order decides.
    pub fn key(&self) -> (IpNet, u32, u32) {
        (self.to, self.table, self.metric)
    }
}

impl TableEntry {
    pub fn is_on(&self, interface: &str) -> bool {
        self.interface.as_deref() == Some(interface)
    }

    pub fn has_hop_of(&self, other: &Self) -> bool {
        (&self.interface, self.route.via) == (&other.interface, other.route.via)
    }

    /// Whether it is this route, whoever added it.
    pub fn serves_as(&self, interface: &str, route: &PlainRoute) -> bool {
        self.route == *route && self.is_on(interface) && self.form != RouteForm::Other
    }
}

impl Routing {
    /// The route that an ordinary packet of this host takes.
    pub fn lookup(&self, from: Option<IpAddr>, to: IpAddr) -> Option<&TableEntry> {
        self.decision(from, to.into()).route
    }

    /// For a network, rules and routes that take only a part of it are ignored.
    pub fn decision(&self, from: Option<IpAddr>, to: IpNet) -> Decision<'_> {
        self.decision_among(from, to, |_| true)
    }

    /// As if the tables held only the routes that `counts` picks.
    pub fn decision_among(
        &self,
        from: Option<IpAddr>,
        to: IpNet,
        counts: impl Fn(&TableEntry) -> bool,
    ) -> Decision<'_> {
        let version = IpVersion::of(to.addr());
        let best = |table| self.routes.covering(table, to).find(|own| counts(own));
        let mut jump: Option<(&Rule, u32)> = None;
        for rule in
            self.rules.for_source(version, from).into_iter().filter(|own| own.selects(from, to))
        {
            let found = |least| {
                let route = best(rule.table).filter(|own| own.form != RouteForm::Throw);
                route.filter(|own| {
                    own.interface.is_none() || u32::from(own.route.to.prefix_len()) >= least
                })
            };
            let route = match rule.action {
                _ if jump.is_some_and(|(_, target)| rule.priority < target) => None,
                RuleAction::Lookup => found(0),
                RuleAction::LookupLongerThan(length) => found(length.saturating_add(1)),
                RuleAction::Goto(target) => {
                    jump = Some((rule, target));
                    None
                }
                RuleAction::Reject => return Decision { rule: Some(rule), route: None },
                RuleAction::Nop => None,
            };
            if route.is_some() {
                return Decision { rule: Some(jump.map_or(rule, |(own, _)| own)), route };
            }
        }
        // A kernel without rules has only the main table.
        let route = best(RT_TABLE_MAIN).filter(|_| !self.rules.has_any(version));
        Decision { rule: jump.map(|(own, _)| own), route }
    }

    /// The entry, and the other hops of its route.
    pub fn hops_of<'a>(&'a self, entry: &'a TableEntry) -> impl Iterator<Item = &'a TableEntry> {
        let is_multipath = |own: &TableEntry| own.form == RouteForm::Other;
        let alike = self.routes.with_key_of(&entry.route);
        alike.filter(move |&own| own == entry || (is_multipath(own) && is_multipath(entry)))
    }

    pub fn place_of(&self, interface: &str, route: &PlainRoute) -> RoutePlace {
        let mut alike = self.routes.with_key_of(route);
        match (alike.next(), alike.next()) {
            (Some(first), Some(_)) if first.serves_as(interface, route) => RoutePlace::First,
            (_, Some(_)) => RoutePlace::Later,
            _ => RoutePlace::Alone,
        }
    }

    /// The best route of a table that holds all of this network.
    pub fn covering(&self, table: u32, network: IpNet) -> Option<&TableEntry> {
        self.routes.covering(table, network).next()
    }
}

/// As `ip route` shows it.
impl Display for PlainRoute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.to.prefix_len(), self.via, self.version()) {
            (0, Some(_), _) | (0, None, IpVersion::V4) => formatter.write_str("default")?,
            _ => self.to.fmt(formatter)?,
        }
        if let Some(via) = self.via {
            write!(formatter, " via {via}")?;
        }
        if self.table != RT_TABLE_MAIN {
            write!(formatter, " table {}", self.table)?;
        }
        if self.metric != Self::default_metric(self.to) {
            write!(formatter, " metric {}", self.metric)?;
        }
        Ok(())
    }
}

impl Display for TableEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.interface {
            Some(_) if self.form == RouteForm::Other => {
                write!(formatter, "a route to {} with several hops", self.route.to)
            }
            Some(interface) => write!(formatter, "{} on {interface}", self.route),
            None => write!(formatter, "{} with no interface", self.route),
        }
    }
}
