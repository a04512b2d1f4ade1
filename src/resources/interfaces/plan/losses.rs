//! What the kernel drops with a link or a small MTU, and does not bring back.

use super::{Operation, Planner};
use crate::model::{Address, InterfaceName, Step, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// IPv6 addresses, and all routes.
    Link,
    Ipv6,
    Everything,
}

impl<'a> Planner<'a> {
    /// Says so in the step, and adds to its undo.
    pub(super) fn account_for(
        &mut self,
        step: &mut Step<Operation>,
        name: &'a InterfaceName,
        loss: Loss,
    ) {
        let addresses = match self.stack.get(name).map(|interface| interface.addresses.known()) {
            Some(Ok(addresses)) => addresses,
            _ => {
                return step
                    .disruptions
                    .push(format!("{name} may lose addresses, which cannot be seen from here"));
            }
        };
        let goes =
            |address: &&Address| loss == Loss::Everything || address.network.addr().is_ipv6();
        // The kernel makes its link-local address again, and little rests on it.
        let matters = |address: &&Address| match address.network.addr() {
            std::net::IpAddr::V6(ip) => {
                address.configured || !(ip.is_unicast_link_local() || ip.is_loopback())
            }
            std::net::IpAddr::V4(_) => true,
        };
        let lost: Vec<_> = addresses.iter().filter(goes).filter(matters).collect();
        if !lost.is_empty() {
            step.disruptions.push(format!(
                "{name} loses {}",
                text::list(lost.iter().map(|address| address.network))
            ));
        }
        // Only the undo of the first step to cost an address finds the link fit for it again.
        self.restore_addresses(step, name, loss);
        self.lost.extend(lost.into_iter().map(|address| (name, address.network)));

        let routes = self
            .observed
            .routes
            .get(name)
            .into_iter()
            .flatten()
            .filter(|route| loss != Loss::Ipv6 || route.is_ipv6);
        let routes: Vec<_> = routes
            .filter(|route| self.lost_routes.insert((name, (*route).clone())))
            .cloned()
            .collect();
        if !routes.is_empty() {
            step.notes.push(format!(
                "{name} loses its routes: {}",
                text::list(routes.iter().map(|route| &route.description))
            ));
            step.undo.push(Operation::AddRoutes { name: name.clone(), routes });
        }
    }

    /// Has the undo add again the configured addresses that the interface still has.
    pub(super) fn restore_addresses(
        &self,
        step: &mut Step<Operation>,
        name: &'a InterfaceName,
        loss: Loss,
    ) {
        let all = self
            .stack
            .get(name)
            .and_then(|interface| interface.addresses.get())
            .into_iter()
            .flatten();
        let kept = all
            .filter(|address| address.configured && !self.lost.contains(&(name, address.network)));
        let ipv4 = kept
            .clone()
            .filter(|address| loss == Loss::Everything && address.network.addr().is_ipv4());
        // The kernel lists the oldest IPv4 address first, and the newest IPv6 address.
        for address in ipv4.chain(kept.filter(|address| address.network.addr().is_ipv6()).rev()) {
            step.undo.push(Operation::AddAddress {
                name: name.clone(),
                network: address.network,
                flags: address.flags,
            });
        }
    }

    pub(super) fn account_for_connections(&self, step: &mut Step<Operation>, name: &InterfaceName) {
        if let Some(peers) = self.observed.peers.get(name) {
            step.disruptions
                .push(format!("{name} carries TCP connections with {}", text::list(peers)));
        }
    }
}
