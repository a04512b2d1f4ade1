//! Changing an interface through route netlink.

use std::fmt::{self, Display};

use ipnet::IpNet;
use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::model::{self, DeviceName, Failure, InterfaceName, Verification};
use crate::sys::netlink::route::{self, Link};
use crate::sys::netlink::routes::{self, Route};
use crate::sys::{Host, users};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    SetLink {
        name: InterfaceName,
        mtu: Option<u32>,
        up: Option<bool>,
        /// The RDMA devices whose users this cuts off.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        under: Vec<DeviceName>,
    },
    AddAddress {
        name: InterfaceName,
        network: IpNet,
        flags: u32,
    },
    DeleteAddress {
        name: InterfaceName,
        network: IpNet,
    },
    AddRoutes {
        name: InterfaceName,
        routes: Vec<Route>,
    },
}

impl Operation {
    pub fn set_mtu(name: &InterfaceName, mtu: u32) -> Self {
        Self::SetLink { name: name.clone(), mtu: Some(mtu), up: None, under: Vec::new() }
    }

    pub fn set_up(name: &InterfaceName, up: bool) -> Self {
        Self::SetLink { name: name.clone(), mtu: None, up: Some(up), under: Vec::new() }
    }

    pub fn cutting_off(mut self, devices: Vec<DeviceName>) -> Self {
        if let Self::SetLink { under, .. } = &mut self {
            *under = devices;
        }
        self
    }

    fn link(&self, host: &Host) -> Result<Link, Failure> {
        let (Self::SetLink { name, .. }
        | Self::AddAddress { name, .. }
        | Self::DeleteAddress { name, .. }
        | Self::AddRoutes { name, .. }) = self;
        host.route(|socket| route::link(socket, name))?
            .ok_or_else(|| Failure::new(format!("{name} no longer exists")))
    }

    fn missing_routes<'a>(host: &Host, wanted: &'a [Route]) -> Result<Vec<&'a Route>, Failure> {
        let present = host.route(routes::configured)?;
        Ok(wanted
            .iter()
            .filter(|route| !present.iter().any(|(_, other)| other == *route))
            .collect())
    }
}

pub fn state_name(up: bool) -> &'static str {
    if up { "up" } else { "down" }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetLink { name, mtu: Some(mtu), up, .. } => {
                let state =
                    up.map(|up| format!(" and set it {}", state_name(up))).unwrap_or_default();
                write!(formatter, "set the MTU of {name} to {mtu}{state}")
            }
            Self::SetLink { name, up, .. } => {
                write!(formatter, "set {name} {}", state_name(*up == Some(true)))
            }
            Self::AddAddress { name, network, .. } => write!(formatter, "add {network} to {name}"),
            Self::DeleteAddress { name, network } => {
                write!(formatter, "remove {network} from {name}")
            }
            Self::AddRoutes { name, .. } => write!(formatter, "restore the routes through {name}"),
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let Link { index, interface, .. } = self.link(host)?;
        let has = |network: &IpNet| {
            let addresses = host.route(route::addresses)?;
            Ok::<_, Failure>(
                addresses
                    .iter()
                    .any(|(holder, address)| *holder == index && address.network == *network),
            )
        };
        Ok(match self {
            Self::SetLink { mtu, up, .. } => match (interface.mtu.ok(), interface.up.ok()) {
                (Some(found), _) if mtu.is_some_and(|mtu| mtu != found) => {
                    Verification::Differs(format!("its MTU is {found}"))
                }
                (_, Some(found)) if up.is_some_and(|up| up != found) => {
                    Verification::Differs(format!("it is {}", state_name(found)))
                }
                _ => Verification::Reached,
            },
            Self::AddAddress { network, .. } => {
                Verification::reached_if(has(network)?, || format!("it lacks {network}"))
            }
            Self::DeleteAddress { network, .. } => {
                Verification::reached_if(!has(network)?, || format!("it has {network}"))
            }
            Self::AddRoutes { routes, .. } => {
                let missing = Self::missing_routes(host, routes)?;
                Verification::reached_if(missing.is_empty(), || {
                    format!(
                        "it lacks the routes to {}",
                        model::text::list(missing.iter().map(|route| &route.description))
                    )
                })
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::SetLink { name, mtu, up, .. } => {
                host.route(|socket| route::set_link(socket, name, *mtu, *up))
            }
            Self::AddAddress { network, flags, .. } => {
                let index = self.link(host)?.index;
                match host.route(|socket| route::add_address(socket, index, *network, *flags)) {
                    // With keep_addr_on_down, an address that the plan gave up for lost is still there.
                    Err(failure) if failure.is(Errno::EEXIST) => Ok(()),
                    added => added,
                }
            }
            Self::DeleteAddress { network, .. } => {
                let index = self.link(host)?.index;
                host.route(|socket| route::delete_address(socket, index, *network))
            }
            Self::AddRoutes { routes, .. } => {
                let missing = Self::missing_routes(host, routes)?.into_iter();
                let results: Vec<_> =
                    missing.map(|route| host.route(|socket| routes::add(socket, route))).collect();
                results.into_iter().collect()
            }
        }
    }

    fn disruption(&self, host: &Host) -> Option<String> {
        let Self::SetLink { under, .. } = self else { return None };
        under.iter().find_map(|device| {
            Some(format!("{device} is in use by {}", users::describe(host, device)?))
        })
    }
}
