//! Giving a flow exactly certain rules in one place. An operation states all of them, and finds
//! out when it runs what must change, so it also finishes or undoes one that was interrupted.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::offload::{self, Automatic};
use super::record::Record;
use super::sequence;
use super::spec::Backend;
use crate::model::{
    self, Claim, Failure, InterfaceName, Kind, Lifetime, Moves, Owned, ResourceId, Verification,
    text,
};
use crate::sys::Host;
use crate::sys::mlx5::{Program, client};
use crate::sys::netlink::Socket;
use crate::sys::steering::{Direction, Filter, Hook, Installed, Listing, Mark, Qdisc, control};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub(super) flow: String,
    pub(super) effect: Effect,
    pub(super) recording: Recording,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Filters(Filters),
    /// Without a program, the holder has no such flow.
    Direct(Option<Program>),
    /// Only the record changes.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recording {
    Keep,
    Take(Owned),
    Release,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    pub hook: Hook,
    pub interface: InterfaceName,
    pub filters: Arc<[Filter]>,
    pub qdisc: QdiscWish,
    /// Without it, each filter gets exactly its own `offload`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub automatic: Option<Automatic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QdiscWish {
    Present,
    AsItIs,
    /// Gone, unless any filter is left on it.
    Tidied,
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flow = &self.flow;
        match &self.effect {
            Effect::Filters(Filters { hook, interface, filters, .. }) => {
                let rules = text::count(filters.len(), "rule");
                write!(formatter, "give flow {flow} {rules} on {interface} {}", hook.direction)
            }
            Effect::Direct(Some(Program { target, rules, .. })) => {
                let rules = text::count(rules.len(), "rule");
                write!(
                    formatter,
                    "give flow {flow} {rules} on {} {}",
                    target.device, target.direction
                )
            }
            Effect::Direct(None) => write!(formatter, "remove the direct rules of flow {flow}"),
            Effect::Nothing => write!(formatter, "update the record of flow {flow}"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        match &self.effect {
            Effect::Filters(filters) => {
                host.route(|socket| filters.verify(socket, Mark::of(&self.flow)))
            }
            Effect::Direct(program) => {
                let held = client::list(host, false)?.and_then(|mut held| held.remove(&self.flow));
                let reached = match (&held, program) {
                    (Some(held), Some(program)) => held.runs(program),
                    (held, program) => held.is_none() && program.is_none(),
                };
                Ok(Verification::reached_if(reached, || match held {
                    Some(_) => "`rdmactl watch` holds other rules".to_owned(),
                    None => "its rules are not held".to_owned(),
                }))
            }
            Effect::Nothing => Ok(Verification::Reached),
        }
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match &self.effect {
            Effect::Filters(filters) => {
                host.route(|socket| filters.run(socket, Mark::of(&self.flow)))
            }
            Effect::Direct(program) => client::set(host, &self.flow, program.as_ref()),
            Effect::Nothing => Ok(()),
        }
    }

    fn lifetime(&self) -> Lifetime {
        if matches!(self.effect, Effect::Direct(_)) { Lifetime::Boot } else { Lifetime::Namespace }
    }

    fn objects(&self) -> Vec<ResourceId> {
        let Effect::Filters(filters) = &self.effect else { return Vec::new() };
        vec![Kind::Interface.id(&filters.interface)]
    }

    fn follow(&mut self, moves: &Moves) {
        if let Effect::Filters(filters) = &mut self.effect {
            moves.interface(&mut filters.interface);
            moves.index(&mut filters.hook.index);
        }
    }

    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn claim(&self, _host: &Host) -> Option<Claim> {
        match &self.recording {
            Recording::Keep => None,
            // Each network namespace has its own filters, and all share the holder of direct rules.
            Recording::Take(owned) if Record::of(owned).backend == Backend::Tc => {
                Some(Claim::TakeInNamespace(owned.clone()))
            }
            Recording::Take(owned) => Some(Claim::Take(owned.clone())),
            Recording::Release => Some(Claim::Release(Kind::Flow.id(&self.flow))),
        }
    }
}

impl Filters {
    fn verify(&self, socket: &mut Socket, mark: Mark) -> Result<Verification, Failure> {
        let (qdisc, listing) = self.read(socket)?;
        let pairing = sequence::pair(listing.of(mark), &self.filters);
        let serves = if self.automatic.is_some() { offload::serves } else { Installed::serves_as };
        let lacking = pairing
            .wanted
            .iter()
            .find(|(present, wanted)| !present.is_some_and(|present| serves(present, wanted)));
        let difference = match (lacking, pairing.surplus.first(), self.qdisc) {
            (Some((_, wanted)), ..) => format!("{} is missing or differs", wanted.rule.matching),
            (_, Some(surplus), _) => format!("{} is there too", surplus.filter.rule.matching),
            _ if self.automatic.is_some_and(|own| !own.allows(&listing, mark)) => {
                "hardware holds some of it".to_owned()
            }
            (.., QdiscWish::Present) if qdisc.is_none() => "it has no qdisc".to_owned(),
            (.., QdiscWish::Tidied) if self.is_idle(socket, qdisc.as_ref())? => {
                "its clsact qdisc is left".to_owned()
            }
            _ => return Ok(Verification::Reached),
        };
        Ok(Verification::Differs(difference))
    }

    fn run(&self, socket: &mut Socket, mark: Mark) -> Result<(), Failure> {
        let (qdisc, mut listing) = self.read(socket)?;
        if self.automatic.is_some() && offload::withdraw(socket, self.hook, mark, &listing)? {
            listing = control::filters(socket, self.hook)?;
        }
        match &qdisc {
            _ if self.qdisc != QdiscWish::Present => {}
            None => control::add_clsact(socket, self.hook.index)?,
            Some(qdisc) if qdisc.has(self.hook.direction) => {}
            Some(qdisc) => {
                let direction = self.hook.direction;
                return Err(Failure::new(format!("its {} qdisc has no {direction}", qdisc.kind)));
            }
        }
        let foreign = listing.foreign.iter().map(|occupant| occupant.chain);
        let in_use: BTreeSet<u32> =
            listing.installed.iter().map(|other| other.filter.rule.table).chain(foreign).collect();
        let present: Vec<_> =
            listing.installed.into_iter().filter(|each| mark.owns(each)).collect();
        let in_kernel = self.automatic.map(|_| offload::in_kernel(&present, &self.filters));
        let phases = sequence::phases(
            mark,
            &present,
            in_kernel.as_deref().unwrap_or(&self.filters),
            &in_use,
        );
        control::edit(socket, self.hook, mark, &phases)?;
        if self.automatic == Some(Automatic::WhereAllFits) {
            offload::attempt(socket, self.hook, mark)?;
        }
        if self.qdisc == QdiscWish::Tidied && self.is_idle(socket, qdisc.as_ref())? {
            control::delete_clsact(socket, self.hook.index)?;
        }
        Ok(())
    }

    /// An interface that is gone has neither a qdisc nor filters.
    fn read(&self, socket: &mut Socket) -> Result<(Option<Qdisc>, Listing), Failure> {
        let qdisc = control::qdiscs(socket)?.remove(&self.hook.index);
        let hangs = qdisc.as_ref().is_some_and(|qdisc| qdisc.has(self.hook.direction));
        let listing = if hangs { control::filters(socket, self.hook)? } else { Listing::default() };
        Ok((qdisc, listing))
    }

    /// Whether it is a clsact qdisc that nobody uses.
    fn is_idle(&self, socket: &mut Socket, qdisc: Option<&Qdisc>) -> Result<bool, Failure> {
        let mut idle = qdisc.is_some_and(|qdisc| qdisc.kind == "clsact" && qdisc.shared.is_empty());
        for direction in [Direction::Rx, Direction::Tx] {
            idle = idle && control::filters(socket, Hook { direction, ..self.hook })?.is_empty();
        }
        Ok(idle)
    }
}
