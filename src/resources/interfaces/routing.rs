//! Adding and deleting an owner's routes and rules.

use std::fmt::{self, Display};
use std::time::Duration;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::ownership::{self, ON};
use crate::model::{
    Claim, Effect, Failure, InterfaceName, Key, Kind, Lifetime, Moves, OWN_PROTOCOL, Operation,
    Owner, PlainRoute, ResourceId, RoutePlace, Rule, Verification,
};
use crate::sys::Host;
use crate::sys::netlink::route::plain;
use crate::sys::netlink::{Socket, link, rule};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutingChange {
    /// The interface of the route, or of the rule's address.
    pub name: InterfaceName,
    pub what: RouteOrRule,
    pub owner: Owner,
    pub present: bool,
    /// The owner has had it before.
    pub is_repair: bool,
    /// Where a route is to be, or was.
    #[serde(default)]
    pub place: RoutePlace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteOrRule {
    Route(PlainRoute),
    Rule(Rule),
}

impl RoutingChange {
    /// What was deleted is as new to the guard as it would be to an apply.
    pub fn inverse(&self) -> Self {
        Self { present: !self.present, is_repair: false, ..self.clone() }
    }

    /// Someone else's route serves as well as ours, and is not ours to delete.
    fn is_reached(&self, socket: &mut Socket) -> Result<bool, Failure> {
        Ok(match &self.what {
            RouteOrRule::Route(route) => {
                let index = link::require(socket, &self.name)?.index;
                let protocols = plain::protocols(socket, index, route)?;
                if self.present {
                    !protocols.is_empty()
                } else {
                    !protocols.contains(&OWN_PROTOCOL)
                }
            }
            RouteOrRule::Rule(own) => rule::list(socket)?.contains(own) == self.present,
        })
    }

    fn change(&self, socket: &mut Socket) -> Result<(), Failure> {
        let mut index = || link::require(socket, &self.name).map(|link| link.index);
        match (&self.what, self.present) {
            (RouteOrRule::Route(route), true) => {
                index().and_then(|own| plain::add(socket, own, route, self.place))
            }
            (RouteOrRule::Route(route), false) => {
                index().and_then(|own| plain::delete(socket, own, route))
            }
            (RouteOrRule::Rule(own), true) => rule::add(socket, own),
            (RouteOrRule::Rule(own), false) => rule::delete(socket, own),
        }
    }
}

impl RouteOrRule {
    /// What it shares with any that it can replace.
    pub fn place(&self) -> Key {
        match self {
            Self::Route(route) => Key::Table(route.table, route.to),
            Self::Rule(rule) => Key::Rules(rule.from),
        }
    }
}

impl Display for RouteOrRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(route) => write!(formatter, "route {route}"),
            Self::Rule(rule) => write!(formatter, "rule {rule}"),
        }
    }
}

impl Display for RoutingChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.present { "add" } else { "remove" };
        write!(formatter, "{verb} the {} of {}", self.what, self.name)
    }
}

impl Operation<Host> for RoutingChange {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let state = if self.present { "missing" } else { "there" };
        let is_reached = host.route(|socket| self.is_reached(socket))?;
        Ok(Verification::reached_if(is_reached, || format!("the {} is {state}", self.what)))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        host.route(|socket| match self.change(socket) {
            Err(_) if self.is_reached(socket)? => Ok(()),
            Err(failure) if failure.is(Errno::EEXIST) => {
                Err(Failure::new("another has taken its place")
                    .hint("plan again to see what changed"))
            }
            changed => changed,
        })
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn effects(&self) -> Vec<Effect> {
        let (name, is_repair) = (self.name.clone(), self.is_repair);
        vec![match (self.what, self.present) {
            (RouteOrRule::Route(route), true) => Effect::AddRoute { name, route, is_repair },
            (RouteOrRule::Route(route), false) => Effect::DeleteRoute(name, route),
            (RouteOrRule::Rule(rule), true) => Effect::AddRule { name, rule, is_repair },
            (RouteOrRule::Rule(rule), false) => Effect::DeleteRule(name, rule),
        }]
    }

    /// A rule outlives its interface.
    fn objects(&self) -> Vec<ResourceId> {
        Vec::from_iter(
            matches!(self.what, RouteOrRule::Route(_)).then(|| Kind::Interface.id(&self.name)),
        )
    }

    fn follow(&mut self, moves: &Moves) {
        moves.interface(&mut self.name);
    }

    fn claim(&self, _host: &Host) -> Option<Claim> {
        let (resource, identity) = match &self.what {
            RouteOrRule::Route(route) => (ownership::of_route(route), route.to_string()),
            RouteOrRule::Rule(rule) => (ownership::of_rule(rule), format!("{ON}{}", self.name)),
        };
        Some(match self.present {
            true => ownership::take(&self.owner, resource, identity),
            false => Claim::Release(resource),
        })
    }
}
