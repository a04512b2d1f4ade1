//! IPv6 on an ipvlan, which follows its parent's MTU without `NETDEV_CHANGEMTU`. So IPv6 starts or
//! stops there only when the link next comes up, or gets an MTU of its own.

use super::{Event, Impact, Node, Planned};
use crate::model::{InterfaceName, IpVersion, Key};

impl Planned {
    /// Whether its MTU has become large enough for IPv6, which has not started all the same.
    pub fn awaits_ipv6(&self, name: &InterfaceName) -> bool {
        self.awaiting_ipv6.contains(name)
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
        let was_awaiting = self.awaits_ipv6(name);
        let Some(ipvlan) = self.interface_mut(name) else { return };
        let had_ipv6 = ipvlan.has_stale_ipv6 || (did_fit && !was_awaiting);
        ipvlan.has_stale_ipv6 = follows && had_ipv6 && !fits;
        match (fits, follows) {
            (true, true) if !had_ipv6 => _ = self.awaiting_ipv6.insert(name.clone()),
            (true, _) => self.start_awaited_ipv6(name, impact),
            (false, _) => _ = self.awaiting_ipv6.remove(name),
        }
    }

    pub(super) fn start_awaited_ipv6(&mut self, name: &InterfaceName, impact: &mut Impact) {
        if !self.awaiting_ipv6.remove(name) {
            return;
        }
        impact.change(Key::Sysctls(name.clone(), IpVersion::V6));
        let observed = |name| self.interface(name).and_then(|own| own.mtu.get());
        // Otherwise the undo sets its MTU, and the kernel then stops IPv6.
        if self.mtu_parent(name).is_some_and(|parent| observed(parent) == observed(name)) {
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
