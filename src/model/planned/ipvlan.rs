//! IPv6 on an ipvlan, which follows its parent's MTU without `NETDEV_CHANGEMTU`. So IPv6 starts or
//! stops there only when the link next comes up, or gets an MTU of its own.

use super::{Event, Impact, Node, Planned};
use crate::model::{InterfaceName, IpVersion, Key};

impl Planned {
    /// Whether its MTU has become large enough for IPv6, which has not started all the same.
    pub fn awaits_ipv6(&self, name: &InterfaceName) -> bool {
        // Where its parent lacks IPv6 too, the kernel has none.
        self.is(name, |own| own.is_ipvlan() && own.lacks_ipv6)
            && self.mtu_parent(name).is_some_and(|parent| self.is(parent, |own| !own.lacks_ipv6))
    }

    /// `mtus` are the least that it may have before and after.
    pub(super) fn ipvlan_mtu_changed(
        &mut self,
        name: &InterfaceName,
        mtus: [u32; 2],
        follows: bool,
        impact: &mut Impact,
    ) {
        let [did_fit, fits] = mtus.map(|own| own >= IpVersion::V6.least_mtu());
        let Some(ipvlan) = self.interface_mut(name) else { return };
        let had_ipv6 = ipvlan.has_stale_ipv6 || (did_fit && !ipvlan.lacks_ipv6);
        ipvlan.has_stale_ipv6 = follows && had_ipv6 && !fits;
        ipvlan.lacks_ipv6 = fits && (ipvlan.lacks_ipv6 || (follows && !had_ipv6));
        if !follows {
            self.start_awaited_ipv6(name, impact);
        }
    }

    pub(super) fn start_awaited_ipv6(&mut self, name: &InterfaceName, impact: &mut Impact) {
        if !self.awaits_ipv6(name) {
            return;
        }
        self.interface_mut(name).into_iter().for_each(|own| own.lacks_ipv6 = false);
        impact.change(Key::Sysctls(name.clone(), IpVersion::V6));
        let observed = |name| self.interface(name).and_then(|own| own.mtu.get());
        let Some(mtu) = observed(name) else { return };
        if *mtu >= IpVersion::V6.least_mtu() {
            impact
                .stays_after_undo
                .push(format!("an undo does not stop IPv6 on {name} once it has started"));
        // The kernel stops IPv6 only if the undo gives it an MTU of its own.
        } else if self.mtu_parent(name).is_some_and(|parent| observed(parent) == Some(mtu)) {
            impact.irreversible.push(format!("the absence of IPv6 on {name}, an ipvlan"));
        }
    }

    /// The link comes up in the step or in its undo, and the kernel then sees the MTU.
    pub(super) fn lose_stale_ipv6(&mut self, name: &InterfaceName, impact: &mut Impact) {
        if self.interface_mut(name).is_some_and(|own| std::mem::take(&mut own.has_stale_ipv6)) {
            impact
                .irreversible
                .push(format!("IPv6 on {name}, if it gets a carrier while its MTU is too small"));
            let off = Event::IpOff(IpVersion::V6);
            self.propagate(Node::Interface(name.clone()), off, None, impact);
        }
    }
}
