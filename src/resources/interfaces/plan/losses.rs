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
        let first_loss: Vec<_> =
            lost.into_iter().filter(|address| self.lost.insert((name, address.network))).collect();
        // The kernel lists the newest IPv6 address first, and the oldest IPv4 address.
        let (ipv6, ipv4): (Vec<&Address>, Vec<_>) = first_loss
            .into_iter()
            .filter(|address| address.configured)
            .partition(|address| address.network.addr().is_ipv6());
        for address in ipv4.into_iter().chain(ipv6.into_iter().rev()) {
            step.undo.push(Operation::AddAddress {
                name: name.clone(),
                network: address.network,
                flags: address.flags,
            });
        }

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

    pub(super) fn account_for_connections(&self, step: &mut Step<Operation>, name: &InterfaceName) {
        if let Some(peers) = self.observed.peers.get(name) {
            step.disruptions
                .push(format!("{name} carries TCP connections with {}", text::list(peers)));
        }
    }
}
