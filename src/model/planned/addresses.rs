//! Addresses that are added, and the routes to their subnets.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::routing::Rerouting;
use super::{Impact, Planned};
use crate::model::{Address, InterfaceName, IpVersion, PlainRoute, RTPROT_KERNEL, Seen};

const IFA_F_NOPREFIXROUTE: u32 = 0x200;

/// What one interface has, so that adding many addresses in a row does not search them for each.
#[derive(Debug)]
pub(super) struct Held {
    name: InterfaceName,
    networks: BTreeSet<IpNet>,
    subnets: BTreeSet<IpNet>,
}

impl Planned {
    pub(super) fn add_address(
        &mut self,
        name: &InterfaceName,
        address: &Address,
        impact: &mut Impact,
    ) {
        Self::bear_on_address(name, address.network, impact);
        if address.version() == IpVersion::V6 {
            self.start_awaited_ipv6(name, impact);
        }
        self.take_peers_address(address.network.addr(), impact);
        let mut held =
            self.held.take().filter(|own| own.name == *name).unwrap_or_else(|| self.held_by(name));
        let Some(Seen::Is(addresses)) = self.interface_mut(name).map(|own| &mut own.addresses)
        else {
            return;
        };
        if !held.networks.insert(address.network) {
            addresses.retain(|other| other.network != address.network);
        }
        addresses.push(address.clone());
        // Only the first IPv4 address of a subnet brings a route.
        let is_secondary =
            !held.subnets.insert(address.subnet()) && address.version() == IpVersion::V4;
        if self.has_subnet_routes(name) {
            let route = subnet_route(address).filter(|_| !is_secondary);
            self.reroute(
                Rerouting::to(route.iter().map(|own| own.to).collect()),
                impact,
                |host, _| {
                    route.into_iter().for_each(|own| host.insert_route(name, own, RTPROT_KERNEL))
                },
            );
        }
        self.held = Some(held);
    }

    pub(super) fn keep_link_local(
        &mut self,
        name: &InterfaceName,
        kept: &BTreeSet<IpNet>,
        impact: &mut Impact,
    ) {
        impact.needs_attachments = true;
        let addresses = self.interface(name).map_or(&[][..], |own| own.known_addresses());
        let automatic = addresses.iter().filter(|own| own.is_automatic_link_local());
        for network in &BTreeSet::from_iter(automatic.map(|own| own.network)) - kept {
            self.delete_address(name, (network, None), true, impact);
        }
    }

    /// The kernel adds the route to an address's subnet with the address, or as its link comes up.
    pub(super) fn add_subnet_routes(
        &mut self,
        name: &InterfaceName,
        picks: impl Fn(&Address) -> bool,
        impact: &mut Impact,
    ) {
        let Some(own) = self.interface(name).filter(|_| self.has_subnet_routes(name)) else {
            return;
        };
        let routes = Vec::from_iter(
            own.known_addresses().iter().filter(|own| picks(own)).filter_map(subnet_route),
        );
        self.reroute(
            Rerouting::to(routes.iter().map(|own| own.to).collect()),
            impact,
            |host, _| {
                routes.into_iter().for_each(|route| host.insert_route(name, route, RTPROT_KERNEL));
            },
        );
    }

    fn has_subnet_routes(&self, name: &InterfaceName) -> bool {
        let master = self.interface(name).and_then(|own| own.master.as_ref());
        self.is_up(name) == Some(true)
            && master.is_none_or(|own| !self.is(own, |own| own.is("vrf")))
    }

    fn held_by(&self, name: &InterfaceName) -> Held {
        let addresses = self.interface(name).map_or(&[][..], |own| own.known_addresses()).iter();
        Held {
            name: name.clone(),
            networks: addresses.clone().map(|own| own.network).collect(),
            subnets: addresses.map(Address::subnet).collect(),
        }
    }
}

fn subnet_route(address: &Address) -> Option<PlainRoute> {
    let is_alone =
        address.version() == IpVersion::V4 && address.subnet() == address.network.addr().into();
    (address.flags & IFA_F_NOPREFIXROUTE == 0 && !is_alone).then(|| PlainRoute::of_address(address))
}
