//! Changing an interface's MTU, state and addresses through route netlink.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::ownership::{self, ON};
use crate::model::{
    self, Address, Claim, Effect, Failure, InterfaceName, IpoibMode, Item, Key, Kind, Lifetime,
    Moves, Owner, ResourceId, Verification,
};
use crate::sys::netlink::{Socket, address, link};
use crate::sys::{Host, clock};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    SetLink {
        name: InterfaceName,
        mtu: Option<u32>,
        up: Option<bool>,
    },
    AddAddress {
        name: InterfaceName,
        address: Address,
        /// None where it is only put back, or was there as a lease.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        owner: Option<Owner>,
    },
    DeleteAddress {
        name: InterfaceName,
        network: IpNet,
        /// See `Address::ipv4_peer`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        peer: Option<IpAddr>,
        /// Otherwise its record stays, as an undo may put it back.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_undo: bool,
    },
}

impl Operation {
    pub fn set_mtu(name: &InterfaceName, mtu: u32) -> Self {
        Self::SetLink { name: name.clone(), mtu: Some(mtu), up: None }
    }

    pub fn set_up(name: &InterfaceName, up: bool) -> Self {
        Self::SetLink { name: name.clone(), mtu: None, up: Some(up) }
    }

    pub fn delete_address(name: &InterfaceName, address: &Address, is_undo: bool) -> Self {
        let (network, peer) = (address.network, address.ipv4_peer());
        Self::DeleteAddress { name: name.clone(), network, peer, is_undo }
    }

    fn name(&self) -> &InterfaceName {
        let (Self::SetLink { name, .. }
        | Self::AddAddress { name, .. }
        | Self::DeleteAddress { name, .. }) = self;
        name
    }

    /// The interface's index and addresses.
    fn addresses(&self, host: &Host) -> Result<(u32, Vec<Address>), Failure> {
        host.route(|socket| {
            let index = link::require(socket, self.name())?.index;
            Ok((index, address::of_interface(socket, index)?))
        })
    }

    fn mtu(&self, host: &Host) -> Result<u32, Failure> {
        let link = host.route(|socket| link::require(socket, self.name()))?;
        Ok(link.interface.mtu.ok().unwrap_or(u32::MAX))
    }

    fn delete(&self, host: &Host, network: IpNet, peer: Option<IpAddr>) -> Result<(), Failure> {
        let (index, present) = self.addresses(host)?;
        let Some(own) = present.iter().find(|own| own.is(network, peer)) else { return Ok(()) };
        let delete = || host.route(|socket| address::delete(socket, index, own));
        // The kernel would delete the later addresses of the subnet too, and their GIDs with them.
        let has_secondaries = network.addr().is_ipv4()
            && present.iter().any(|other| other != own && other.subnet() == own.subnet());
        let promotion = format!("/proc/sys/net/ipv4/conf/{}/promote_secondaries", self.name());
        if !has_secondaries || host.attribute(&promotion).get().is_none_or(|on| on != "0") {
            return delete();
        }
        let promoted = host.set_attribute(&promotion, "1");
        delete().and(promoted.map_or(Ok(()), |()| host.set_attribute(&promotion, "0")))
    }
}

/// IPoIB gets its carrier once it has joined the group, which may lower its MTU first.
fn await_broadcast_group(host: &Host, name: &InterfaceName) {
    const LIMIT: Duration = Duration::from_secs(3);
    let is_joining = || {
        host.route(|socket| link::require(socket, name)).is_ok_and(|link| {
            link.interface.ipoib_mode == Some(IpoibMode::Datagram)
                && link.interface.carrier == Some(false)
        })
    };
    clock::wait_while(LIMIT, is_joining);
}

/// When a bond's member comes up, the kernel leaves the IPv6 addresses that it kept tentative and
/// without routes.
fn revive_kept_addresses(socket: &mut Socket, link: &link::Link) -> Result<(), Failure> {
    let Some(master) = link.master else { return Ok(()) };
    if !link::at_index(socket, master)?.interface.is_bond() {
        return Ok(());
    }
    let oldest_first = address::of_interface(socket, link.index)?.into_iter().rev();
    oldest_first.filter(|own| own.is_assigned() && own.network.addr().is_ipv6()).try_for_each(
        |own| {
            address::delete(socket, link.index, &own)?;
            address::add(socket, link.index, &own)
        },
    )
}

pub fn state_name(up: bool) -> &'static str {
    if up { "up" } else { "down" }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SetLink { name, mtu: Some(mtu), up } => {
                let state =
                    up.map(|up| format!(" and set it {}", state_name(up))).unwrap_or_default();
                write!(formatter, "set the MTU of {name} to {mtu}{state}")
            }
            Self::SetLink { name, up, .. } => {
                write!(formatter, "set {name} {}", state_name(*up == Some(true)))
            }
            Self::AddAddress { name, address, .. } => {
                write!(formatter, "add {} to {name}", address.network)
            }
            Self::DeleteAddress { name, network, .. } => {
                write!(formatter, "remove {network} from {name}")
            }
        }
    }
}

/// The greatest MTU that a tunnel can be given.
fn room_below(host: &Host, tunnel: &link::Link) -> Option<u32> {
    let headers = tunnel.interface.outer_headers()?;
    let lower = tunnel.lower.filter(|_| tunnel.lower_namespace.is_none())?;
    let lower = host.route(|socket| link::at_index(socket, lower)).ok()?;
    Some(lower.interface.mtu.get()?.saturating_sub(headers))
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match self {
            Self::SetLink { name, mtu, up } => {
                let link = host.route(|socket| link::require(socket, name))?;
                let (room, interface) = (room_below(host, &link), link.interface);
                match (interface.mtu.ok(), interface.up.ok()) {
                    (Some(found), _) if Some(found) < *mtu && room.is_some() && room < *mtu => {
                        let cause = "the link under it has no room for more";
                        Verification::Limited(format!("its MTU is {found}, and {cause}"))
                    }
                    (Some(found), _)
                        if interface.ipoib_mode == Some(IpoibMode::Datagram)
                            && Some(found) < *mtu =>
                    {
                        Verification::Limited(format!(
                            "its MTU is {found}, the maximum that the broadcast group of its partition \
                             allows in datagram mode; the subnet manager sets that"
                        ))
                    }
                    (Some(found), _) if mtu.is_some_and(|mtu| mtu != found) => {
                        Verification::Differs(format!("its MTU is {found}"))
                    }
                    (_, Some(found)) if up.is_some_and(|up| up != found) => {
                        Verification::Differs(format!("it is {}", state_name(found)))
                    }
                    _ => Verification::Reached,
                }
            }
            Self::AddAddress { address, .. } => {
                let serves = |own: &Address| {
                    own.is(address.network, address.ipv4_peer())
                        && own.valid_until.is_some() == address.valid_until.is_some()
                        && (own.peer == address.peer || address.peer.is_none())
                };
                let has_expired =
                    address.valid_until.is_some_and(|end| end <= clock::since_boot().as_secs());
                let present = self.addresses(host)?.1;
                let is_static = |own: &Address| own.network == address.network && own.configured;
                if has_expired && present.iter().any(is_static) {
                    return Ok(Verification::Limited(
                        "its lease has run out since, so it stays static; remove it if nothing needs it".to_owned(),
                    ));
                }
                let is_reached = has_expired || present.iter().any(serves);
                if !is_reached && self.mtu(host)? < address.version().least_mtu() {
                    return Ok(Verification::Limited("its MTU is too small for that".to_owned()));
                }
                Verification::reached_if(is_reached, || format!("it lacks {}", address.network))
            }
            &Self::DeleteAddress { network, peer, .. } => {
                let has = self.addresses(host)?.1.iter().any(|own| own.is(network, peer));
                Verification::reached_if(!has, || format!("it has {network}"))
            }
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::SetLink { name, mtu, up } => {
                host.route(|socket| link::set(socket, name, *mtu, *up))?;
                if *up == Some(true) {
                    let link = host.route(|socket| link::require(socket, name))?;
                    if link.interface.ipoib_mode.is_some() {
                        await_broadcast_group(host, name);
                    }
                    host.route(|socket| revive_kept_addresses(socket, &link))?;
                }
                Ok(())
            }
            // With keep_addr_on_down, an address that the plan gave up for lost is still there.
            Self::AddAddress { .. } if !matches!(self.verify(host)?, Verification::Differs(_)) => {
                Ok(())
            }
            Self::AddAddress { name, address, .. } => host.route(|socket| {
                let index = link::require(socket, name)?.index;
                address::add(socket, index, address)
            }),
            &Self::DeleteAddress { network, peer, .. } => self.delete(host, network, peer),
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn effects(&self) -> Vec<Effect> {
        let name = self.name().clone();
        match self {
            Self::SetLink { mtu, up, .. } => {
                let mtu = mtu.map(|mtu| Effect::Mtu(name.clone(), mtu));
                mtu.into_iter().chain(up.map(|up| Effect::State(name, up))).collect()
            }
            Self::AddAddress { address, .. } => vec![Effect::AddAddress(name, address.clone())],
            &Self::DeleteAddress { network, peer, is_undo, .. } => {
                vec![Effect::DeleteAddress { name, network, peer, is_undo }]
            }
        }
    }

    fn item(&self) -> Option<Item> {
        let name = self.name().clone();
        let (network, peer) = match self {
            Self::SetLink { mtu: Some(_), .. } => return Some(Key::Mtu(name).into()),
            Self::SetLink { .. } => return Some(Key::State(name).into()),
            Self::AddAddress { address, .. } => (address.network, address.ipv4_peer()),
            Self::DeleteAddress { network, peer, .. } => (*network, *peer),
        };
        Some(match peer {
            Some(peer) => Item::new(Key::Addresses(name), format_args!("{network} peer {peer}")),
            None => Item::new(Key::Addresses(name), network),
        })
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        match self {
            Self::AddAddress { name, address, owner: Some(owner) } => {
                let index = host.route(|socket| link::require(socket, name)).ok()?.index;
                Some(ownership::take(
                    owner,
                    ownership::of_address(address.network),
                    format!("{ON}{index}"),
                ))
            }
            Self::DeleteAddress { network, is_undo: true, .. } => {
                Some(Claim::Release(ownership::of_address(*network)))
            }
            _ => None,
        }
    }

    fn objects(&self) -> Vec<ResourceId> {
        vec![Kind::Interface.id(self.name())]
    }

    fn follow(&mut self, moves: &Moves) {
        let former = self.name().clone();
        let (Self::SetLink { name, .. }
        | Self::AddAddress { name, .. }
        | Self::DeleteAddress { name, .. }) = self;
        moves.interface(name);
        if let Self::AddAddress { name, address: Address { label: Some(label), .. }, .. } = self
            && let Some(alias) = label.strip_prefix(former.as_str())
        {
            *label = format!("{name}{alias}");
        }
    }
}
