//! Adding addresses. Those that are not declared stay.

use ipnet::IpNet;

use super::{Operation, Planner};
use crate::model::{
    Address, Code, Declared, Event, Finding, Interface, InterfaceName, IpVersion, Key,
};

impl<Op: From<Operation>> Planner<'_, Op> {
    pub(super) fn plan_addresses(
        &mut self,
        name: &InterfaceName,
        all: &[Declared<IpNet>],
        has_ipv6: bool,
    ) {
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
        for wanted in all {
            let network = wanted.value;
            let found = present.iter().find(|own| own.network == network);
            if found.is_some_and(|own| own.valid_until.is_none()) {
                continue;
            }
            if let Some(obstacle) = self.obstacle_to_address(name, network, has_ipv6) {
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
            let summary = match found {
                Some(_) => format!("keep {network} for good; it has a lifetime now"),
                None => format!("add {network}"),
            };
            let step =
                Self::update(name, Operation::AddAddress { name: name.clone(), address }, wanted)
                    .undo(Operation::DeleteAddress { name: name.clone(), network })
                    .change("addresses", (), network)
                    .summary(summary);
            self.draft.step(step.after(Key::Mtu(name.clone())).after(Key::State(name.clone())));
        }
    }

    fn obstacle_to_address(
        &self,
        name: &InterfaceName,
        network: IpNet,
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
            _ => Vec::from_iter((version == IpVersion::V6).then(|| name.clone())),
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
