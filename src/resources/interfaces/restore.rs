//! Putting back what the kernel dropped with a link, an address or a driver. No plan asks for these.

use std::fmt::{self, Display};
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::link_local::LinkLocal;
use crate::model::{
    Effect, Failure, InterfaceName, IpoibMode, Item, Key, Kind, Lifetime, Moves, Neighbour,
    Operation, ResourceId, Role, Route, Verification, While, text,
};
use crate::sys::netlink::link::{self, Definition};
use crate::sys::netlink::{Socket, address, neighbour, route};
use crate::sys::{Host, bus};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restore {
    pub name: InterfaceName,
    pub what: Restored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Restored {
    /// Its driver brings it back, perhaps under another name.
    Hardware {
        pci: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        role: Option<Role>,
    },
    IpoibMode(IpoibMode),
    Stacked {
        parent: InterfaceName,
        definition: Definition,
    },
    HardwareAddress(Vec<u8>),
    Master(InterfaceName),
    /// An ipvlan's driver sets the flag by its mode whenever the link comes up.
    NoArp(bool),
    LinkLocal(LinkLocal),
    Routes(Vec<Route>),
    /// Someone deleted or replaced the kernel's route to a subnet, which returns with the link.
    NoPrefixRoute(IpNet),
    Neighbour(Neighbour),
}

impl Restore {
    /// Checking a route takes a list of all, so they are checked together.
    pub fn absorb(&mut self, next: &Self) -> bool {
        match (&mut self.what, &next.what) {
            (Restored::Routes(own), Restored::Routes(more)) if self.name == next.name => {
                own.extend_from_slice(more);
                true
            }
            _ => false,
        }
    }

    fn change(&self, host: &Host, socket: &mut Socket) -> Result<(), Failure> {
        let name = &self.name;
        let mut index_of = |name| link::require(socket, name).map(|link| link.index);
        match &self.what {
            Restored::Hardware { .. } => Ok(()),
            Restored::IpoibMode(mode) => {
                let index = index_of(name)?;
                link::set_ipoib_mode(socket, index, *mode)
            }
            Restored::Stacked { parent, definition } => {
                let parent = index_of(parent)?;
                link::add(socket, name, parent, definition)
            }
            Restored::HardwareAddress(address) => {
                let index = index_of(name)?;
                link::set_address(socket, index, address)
            }
            // A bond takes only a member that is down. Its state is restored afterwards.
            Restored::Master(master) => {
                let (index, master) = (index_of(name)?, index_of(master)?);
                link::set(socket, name, None, Some(false))?;
                link::set_master(socket, index, master)
            }
            Restored::NoArp(is_set) => link::set_noarp(socket, name, *is_set),
            Restored::LinkLocal(recorded) => recorded.restore(host, socket, name),
            Restored::Routes(routes) => {
                let missing = route::missing(socket, routes)?;
                let add = |own: &Route| {
                    route::add(socket, own).cannot(format_args!("add {}", own.description))
                };
                Vec::from_iter(missing.iter().map(add)).into_iter().collect()
            }
            Restored::NoPrefixRoute(subnet) => {
                let index = index_of(name)?;
                let routes = prefix_routes(socket, index, *subnet)?;
                routes.iter().try_for_each(|own| route::delete(socket, own))
            }
            Restored::Neighbour(neighbour) => {
                let index = index_of(name)?;
                neighbour::add(socket, index, neighbour)
            }
        }
    }

    fn compare(&self, socket: &mut Socket) -> Result<Verification, Failure> {
        let Some(link) = link::get(socket, &self.name)? else {
            return Ok(Verification::Differs("it does not exist".to_owned()));
        };
        let difference = match &self.what {
            Restored::LinkLocal(recorded) => return recorded.verify(socket, &link),
            Restored::NoArp(is_set) => {
                (link.is_noarp != *is_set).then(|| "the flag differs".to_owned())
            }
            Restored::Hardware { .. } | Restored::Stacked { .. } => None,
            Restored::IpoibMode(mode) => (link.interface.ipoib_mode != Some(*mode))
                .then(|| "it is in the other mode".to_owned()),
            Restored::HardwareAddress(address) => (link.chosen_address.as_ref() != Some(address))
                .then(|| "it has another address".to_owned()),
            Restored::Master(master) => (link.master != Some(link::require(socket, master)?.index))
                .then(|| "it is not a member".to_owned()),
            Restored::Routes(routes) => {
                let missing = route::missing(socket, routes)?;
                let names = text::list(missing.iter().map(|route| &route.description));
                (!missing.is_empty()).then(|| format!("it lacks the routes to {names}"))
            }
            Restored::NoPrefixRoute(subnet) => {
                let routes = prefix_routes(socket, link.index, *subnet)?;
                (!routes.is_empty()).then(|| "it has that route".to_owned())
            }
            Restored::Neighbour(neighbour) => {
                let present = neighbour::of_interface(socket, link.index)?;
                (!present.contains(neighbour)).then(|| "it lacks the entry".to_owned())
            }
        };
        Ok(difference.map_or(Verification::Reached, Verification::Differs))
    }
}

fn prefix_routes(socket: &mut Socket, index: u32, subnet: IpNet) -> Result<Vec<Route>, Failure> {
    let addresses = address::of_interface(socket, index)?;
    let routes = route::of_prefixes(socket, index, &addresses)?;
    Ok(routes.into_iter().filter(|own| own.destination() == Some(subnet)).collect())
}

impl Display for Restore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match &self.what {
            Restored::Hardware { .. } => write!(formatter, "bring {name} back"),
            Restored::Stacked { parent, .. } => write!(formatter, "add {name} to {parent}"),
            Restored::HardwareAddress(address) => {
                write!(
                    formatter,
                    "set the address of {name} to {}",
                    link::hardware_address(address)
                )
            }
            Restored::IpoibMode(mode) => write!(formatter, "put {name} in {mode} mode"),
            Restored::Master(master) => write!(formatter, "make {name} a member of {master}"),
            Restored::NoArp(_) => write!(formatter, "restore the NOARP flag of {name}"),
            Restored::LinkLocal(_) => {
                write!(formatter, "restore the link-local addresses of {name}")
            }
            Restored::Routes(_) => write!(formatter, "restore the routes through {name}"),
            Restored::NoPrefixRoute(subnet) => {
                write!(formatter, "remove the kernel's route to {subnet} from {name}")
            }
            Restored::Neighbour(own) => {
                write!(formatter, "add the neighbour {} to {name}", own.address)
            }
        }
    }
}

impl Operation<Host> for Restore {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        if let Restored::Hardware { pci: pci @ Some(_), .. } = &self.what {
            let is_back = bus::has_entry(host, pci, bus::NET, &self.name);
            return Ok(Verification::reached_if(is_back, || "it does not exist".to_owned()));
        }
        host.route(|socket| self.compare(socket))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let Restored::Hardware { pci, role } = &self.what else {
            return host.route(|socket| self.change(host, socket));
        };
        for names in bus::await_entry(host, (pci, role), bus::NET, &self.name) {
            let [from, to] = names.map(|own| own.parse().map_err(Failure::new));
            host.route(|socket| {
                let index = link::require(socket, &from?)?.index;
                link::rename(socket, index, &to?)
            })?;
        }
        Ok(())
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn settle_time(&self) -> Duration {
        if matches!(self.what, Restored::LinkLocal(_)) {
            Duration::ZERO
        } else {
            Duration::from_secs(1)
        }
    }

    fn effects(&self) -> Vec<Effect> {
        let Restored::LinkLocal(recorded) = &self.what else { return Vec::new() };
        vec![Effect::LinkLocal(self.name.clone(), recorded.networks())]
    }

    fn item(&self) -> Option<Item> {
        let name = self.name.clone();
        Some(match &self.what {
            Restored::Hardware { .. } | Restored::Stacked { .. } => Key::Link(name).into(),
            Restored::HardwareAddress(_) => Item::hardware_address(name),
            Restored::IpoibMode(_) => Item::new(Key::Link(name), "ipoib mode"),
            Restored::Master(_) => Item::new(Key::Link(name), "master"),
            Restored::NoArp(_) => Item::new(Key::State(name), "noarp"),
            Restored::LinkLocal(_) => Item::link_local(name),
            Restored::Routes(routes) => Item::new(Key::Routes(name), route::name(routes.first()?)),
            Restored::NoPrefixRoute(subnet) => {
                Item::new(Key::Routes(name), format_args!("no {subnet}"))
            }
            Restored::Neighbour(own) => {
                Item::new(Key::Neighbours(name), format_args!("{} {}", own.address, own.flags))
            }
        })
    }

    fn objects(&self) -> Vec<ResourceId> {
        let names = match &self.what {
            Restored::Hardware { .. } => vec![],
            Restored::Stacked { parent, .. } => vec![parent],
            Restored::Master(master) => vec![&self.name, master],
            _ => vec![&self.name],
        };
        names.into_iter().map(|name| Kind::Interface.id(name)).collect()
    }

    fn creates(&self) -> Option<ResourceId> {
        matches!(self.what, Restored::Hardware { .. } | Restored::Stacked { .. })
            .then(|| Kind::Interface.id(&self.name))
    }

    fn follow(&mut self, moves: &Moves) {
        moves.interface(&mut self.name);
        match &mut self.what {
            Restored::Stacked { parent: other, .. } | Restored::Master(other) => {
                moves.interface(other)
            }
            Restored::Routes(routes) => {
                routes.iter_mut().for_each(|own| route::follow(own, |index| moves.index(index)));
            }
            _ => {}
        }
    }
}
