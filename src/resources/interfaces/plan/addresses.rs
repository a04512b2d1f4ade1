//! Adding addresses, and removing those that are not declared.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::{Operation, Operations, OtherAddresses, Planner, WantedInterface};
use crate::model::{
    Address, Code, Declared, Event, Finding, Interface, InterfaceName, IpVersion, Key,
};

impl WantedInterface {
    /// Leases, and what the kernel makes by itself, are left alone.
    fn is_undeclared(&self, address: &Address) -> bool {
        address.configured
            && !address.network.addr().is_loopback()
            && self
                .addresses
                .in_place_of(address.network)
                .is_none_or(|own| own.value != address.network)
    }

    pub fn removes(&self, address: &Address) -> bool {
        self.other_addresses.as_ref().is_some_and(|own| own.value == OtherAddresses::Remove)
            && !self.is_incomplete
            && self.is_undeclared(address)
    }
}

impl<Op: Operations> Planner<'_, Op> {
    pub(super) fn add_addresses(
        &mut self,
        name: &InterfaceName,
        own: &WantedInterface,
        has_ipv6: bool,
    ) {
        let all = &own.addresses;
        let (Some(first), Some(interface)) = (all.first(), self.draft.planned.interface(name))
        else {
            return;
        };
        let present = match interface.addresses.known() {
            Ok(present) => present.clone(),
            Err(reason) => {
                let finding =
                    Finding::unobserved(format!("the list of addresses of {name}"), reason);
                return self.add_finding(name, &first.key, finding);
            }
        };
        let mut by_address = BTreeMap::<_, Vec<_>>::new();
        for own in present {
            by_address.entry(own.network.addr()).or_default().push(own);
        }
        for wanted in all.iter() {
            let network = wanted.value;
            let present = by_address.get(&network.addr()).map_or(&[][..], Vec::as_slice);
            let found = present.iter().find(|own| own.network == network);
            if found.is_some_and(|own| own.valid_until.is_none()) {
                continue;
            }
            // IPv6 has an address with one prefix only, so the other must go first.
            let is_in_the_way = |other: &&Address| network.addr().is_ipv6() && own.removes(other);
            if let Some((other, cause)) =
                present.iter().find(is_in_the_way).zip(own.other_addresses.as_ref())
            {
                self.remove_address(name, other, cause);
            }
            if let Some(obstacle) =
                self.obstacle_to_address(name, (network, !present.is_empty()), has_ipv6)
            {
                self.add_finding(name, &wanted.key, obstacle);
                continue;
            }
            let lasting = |lease: &Address| Address {
                configured: true,
                leased: false,
                protocol: None,
                valid_until: None,
                preferred_until: None,
                ..lease.clone()
            };
            let address = found.map_or(Address::new(network), lasting);
            let owner = found.is_none().then(|| self.context.owner.clone());
            let inverse = Operation::delete_address(name, &address, true);
            let step = Self::update(
                name,
                Operation::AddAddress { name: name.clone(), address, owner },
                wanted,
            )
            .undo(inverse);
            let step = match found {
                Some(_) => step.change(&format!("lifetime of {network}"), "limited", "forever"),
                None => step.change("addresses", (), network).summary(format!("add {network}")),
            };
            self.draft.step(step.after(Key::Mtu(name.clone())).after(Key::State(name.clone())));
        }
    }

    /// An IPv6 address that an earlier step counts as lost may outlast it, as with `keep_addr_on_down`.
    pub(super) fn remove_given_up_addresses(
        &mut self,
        name: &InterfaceName,
        own: &WantedInterface,
    ) {
        let observed = self.context.topology.interfaces.get(name);
        let (Some(cause), Some(observed), Some(planned)) =
            (&own.other_addresses, observed, self.draft.planned.interface(name))
        else {
            return;
        };
        let mut given_up = Vec::from_iter(
            observed
                .known_addresses()
                .iter()
                .filter(|address| address.version() == IpVersion::V6 && own.removes(address)),
        );
        let left = BTreeSet::from_iter(planned.known_addresses().iter().map(|own| own.network));
        given_up.retain(|own| !left.contains(&own.network));
        given_up.into_iter().for_each(|own| self.remove_address(name, own, cause));
    }

    pub(super) fn remove_other_addresses(&mut self, name: &InterfaceName, own: &WantedInterface) {
        let Some(interface) = self.draft.planned.interface(name).filter(|_| !own.is_incomplete)
        else {
            return;
        };
        let removal =
            own.other_addresses.as_ref().filter(|own| own.value == OtherAddresses::Remove);
        // With declared addresses, that has been said.
        if let (Some(cause), Err(reason), []) =
            (removal, interface.addresses.known(), &own.addresses[..])
        {
            let finding = Finding::unobserved(format!("the list of addresses of {name}"), reason);
            return self.add_finding(name, &cause.key, finding);
        }
        // An undo then adds the first of a subnet first.
        let others =
            interface.known_addresses().iter().rev().filter(|address| own.is_undeclared(address));
        let is_ours =
            |network| interface.index.is_some_and(|index| self.records.has_address(index, network));
        for (address, is_ours) in Vec::from_iter(
            others.map(|own| (own.clone(), own.peer.is_none() && is_ours(own.network))),
        ) {
            let network = address.network;
            match (removal, &own.entry) {
                (Some(cause), _) => self.remove_address(name, &address, cause),
                (None, Some(key)) if is_ours && self.context.is_settled => {
                    let owner = self.context.owner;
                    let message = format!(
                        "{network} was added to {name} for the owner {owner}, and is no longer declared"
                    );
                    let hint = "`other-addresses: remove` deletes it, and the interface's other static addresses";
                    self.add_finding(
                        name,
                        key,
                        Finding::warning(Code::Undeclared, message).hint(hint),
                    );
                }
                _ => {}
            }
        }
    }

    fn remove_address<T>(&mut self, name: &InterfaceName, address: &Address, cause: &Declared<T>) {
        let network = address.network;
        let mut step = Self::update(name, Operation::delete_address(name, address, false), cause)
            .change("addresses", network, ())
            .summary(match address.ipv4_peer() {
                Some(peer) => format!("remove {network} with the peer {peer}"),
                None => format!("remove {network}"),
            });
        step.irreversible.extend(
            self.successor(name, address)
                .map(|next| format!("{network} as the primary address of {name}, before {next}")),
        );
        self.draft.step(step.after(Key::Routes(name.clone())));
    }

    /// The address that stays, and becomes the first of the subnet in this one's place. To give that
    /// place back, an undo would have to take it from its users.
    fn successor(&self, name: &InterfaceName, address: &Address) -> Option<IpNet> {
        let (observed, wanted) =
            (self.context.topology.interfaces.get(name)?, self.wanted.get(name)?);
        Address::secondaries_of(observed.known_addresses(), address.network, address.ipv4_peer())
            .find(|own| !wanted.removes(own))
            .map(|own| own.network)
    }

    /// The addresses that peers can reach, as the plan leaves them.
    pub(super) fn final_addresses(&self, name: &InterfaceName) -> impl Iterator<Item = &Address> {
        let (interface, wanted) = (self.draft.planned.interface(name), self.wanted.get(name));
        let all = interface.into_iter().flat_map(Interface::known_addresses);
        all.filter(move |own| {
            own.is_routable() && !wanted.is_some_and(|wanted| wanted.removes(own))
        })
    }

    /// `is_held` tells whether the interface had the address, with any prefix.
    fn obstacle_to_address(
        &self,
        name: &InterfaceName,
        (network, is_held): (IpNet, bool),
        has_ipv6: bool,
    ) -> Option<Finding> {
        let version = IpVersion::of(network.addr());
        let (mtu, least) =
            (self.draft.planned.mtu(name).map(|mtu| *mtu.start()), version.least_mtu());
        if let Some(mtu) = mtu.filter(|&mtu| mtu < least) {
            let message = format!("{name} cannot hold {network} with an MTU of {mtu}");
            let hint = format!("declare an MTU of at least {least}");
            return Some(Finding::blocker(Code::MtuTooSmall, message).hint(hint));
        }
        if version == IpVersion::V6 && !has_ipv6 {
            let message = format!("{name} cannot hold {network}, as IPv6 is off there");
            let hint = "declare `sysctl: {ipv6: {disable_ipv6: 0}}` for it, or remove the address";
            return Some(Finding::blocker(Code::Ipv6Disabled, message).hint(hint));
        }
        // IPv4 takes an address twice with two prefixes, but the ipvlans of one parent do not.
        let planned = &self.draft.planned;
        let holders = match self.parent(name) {
            Some(parent) if self.is_ipvlan(name) => {
                let mut stacked = planned.spread(parent, Event::Mtu);
                stacked.retain(|other| self.is_ipvlan(other) && self.parent(other) == Some(parent));
                stacked
            }
            _ => Vec::from_iter((version == IpVersion::V6 && is_held).then(|| name.clone())),
        };
        holders.iter().find_map(|holder| {
            let mut others =
                planned.interface(holder)?.known_addresses().iter().map(|own| own.network);
            let other = others.find(|&other| {
                other.addr() == network.addr() && (holder, other) != (name, network)
            })?;
            let message = format!("{name} cannot have {network}, as {holder} has {other}");
            let hint = "declare the address as it is there, or remove it first";
            Some(Finding::blocker(Code::AddressConflict, message).hint(hint))
        })
    }

    fn is_ipvlan(&self, name: &str) -> bool {
        self.draft.planned.interface(name).is_some_and(Interface::is_ipvlan)
    }
}
