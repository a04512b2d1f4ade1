//! Adding addresses. Those that are not declared stay.

use ipnet::IpNet;

use super::mtu::{IPV4_MINIMUM, IPV6_MINIMUM, Mtus};
use super::state::state_is_set;
use super::{Operation, Planner, update};
use crate::model::{Address, Code, Finding, InterfaceName};
use crate::resources::common::declared::Declared;

impl<'a> Planner<'a> {
    pub(super) fn plan_addresses(&mut self, mtus: &Mtus<'a>) {
        for (name, wanted) in self.wanted {
            let (Some(first), Some(interface)) = (wanted.addresses.first(), self.stack.get(name))
            else {
                continue;
            };
            match interface.addresses.known() {
                Err(reason) => self.find(
                    name,
                    &first.key,
                    Finding::unobserved(format!("the list of addresses of {name}"), reason),
                ),
                Ok(present) => wanted
                    .addresses
                    .iter()
                    .for_each(|address| self.plan_address(mtus, name, address, present)),
            }
        }
    }

    fn plan_address(
        &mut self,
        mtus: &Mtus<'a>,
        name: &'a InterfaceName,
        wanted: &Declared<IpNet>,
        present: &[Address],
    ) {
        let network = wanted.value;
        let mut kept = present
            .iter()
            .map(|address| address.network)
            .filter(|&other| !self.lost.contains(&(name, other)));
        if kept.clone().any(|other| other == network) {
            return;
        }
        let minimum = if network.addr().is_ipv6() { IPV6_MINIMUM } else { IPV4_MINIMUM };
        if let Some(mtu) = self.least_possible_mtu(mtus, name).filter(|&mtu| mtu < minimum) {
            let finding = Finding::blocker(
                Code::MtuTooSmall,
                format!("{name} cannot hold {network} with an MTU of {mtu}"),
            );
            return self.find(
                name,
                &wanted.key,
                finding.hint(format!("declare an MTU of at least {minimum}")),
            );
        }
        if let Some(other) =
            kept.find(|other| network.addr().is_ipv6() && other.addr() == network.addr())
        {
            let finding = Finding::blocker(
                Code::AddressConflict,
                format!("{name} has {other}, so it cannot have {network} too"),
            );
            return self.find(
                name,
                &wanted.key,
                finding.hint("declare the prefix length that it has, or remove the address first"),
            );
        }
        let mut step =
            update(name, Operation::AddAddress { name: name.clone(), network, flags: 0 }, wanted)
                .undo(Operation::DeleteAddress { name: name.clone(), network })
                .change("addresses", (), network)
                .summary(format!("add {network}"));
        step.needs.extend(mtus.last_touch.get(name).cloned());
        let lower = self.stack.reach(name, |name| self.stack.parent(name).into_iter().collect());
        step.needs.extend(lower.into_iter().map(state_is_set));
        self.steps.push(step);
    }
}
