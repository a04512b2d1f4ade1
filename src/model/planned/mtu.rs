//! How one interface's MTU reaches others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::stacking::DEPTH_LIMIT;
use super::{Event, Impact, Node, Planned, Written};
use crate::model::{Interface, InterfaceName, IpVersion, Key, SysctlName};

/// A bridge follows its ports until its own MTU is set, and the kernel does not show which it
/// does. So each change is played twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Bridges {
    Fixed,
    Following,
}

const BOTH: [Bridges; 2] = [Bridges::Fixed, Bridges::Following];

#[derive(Debug, Default)]
pub(super) struct Mtus {
    changed: BTreeMap<(InterfaceName, Bridges), u32>,
    /// The bridges whose own MTU has been set.
    fixed: BTreeSet<InterfaceName>,
}

impl Mtus {
    pub fn forget(&mut self, name: &InterfaceName) {
        BOTH.into_iter().for_each(|bridges| _ = self.changed.remove(&(name.clone(), bridges)));
    }
}

impl Planned {
    /// The least and the greatest MTU that the interface may have. They differ above a bridge.
    pub fn mtu(&self, name: &InterfaceName) -> Option<RangeInclusive<u32>> {
        let [one, other] = self.mtu_both_ways(name)?;
        Some(one.min(other)..=one.max(other))
    }

    /// The MTU that it has unless a bridge follows its ports.
    pub fn mtu_with_fixed_bridges(&self, name: &InterfaceName) -> Option<u32> {
        self.mtu_if(name, Bridges::Fixed)
    }

    /// A new VLAN has its parent's MTU, whichever of the two that is.
    pub(super) fn inherit_mtu(&mut self, name: &InterfaceName, parent: &InterfaceName) {
        if let Some(mtu) = self.mtu_if(parent, Bridges::Following) {
            self.mtus.changed.insert((name.clone(), Bridges::Following), mtu);
        }
    }

    pub(super) fn set_mtu(&mut self, name: &InterfaceName, mtu: u32, impact: &mut Impact) {
        let Some(own_before) = self.mtu_both_ways(name) else { return };
        impact.irreversible.extend(self.mtu_above_limit(name).filter(|_| mtu < own_before[0]));
        let reached = self.spread(name, Event::Mtu);
        impact.needs_attachments = true;
        let before: Vec<_> = reached.iter().map(|other| self.mtu_both_ways(other)).collect();
        if own_before[1] != mtu {
            if self.may_follow_ports(name) {
                impact.stays_after_undo.push(format!(
                    "an undo does not make {name} follow the MTU of its ports again"
                ));
            }
            self.mtus.fixed.insert(name.clone());
        }
        BOTH.into_iter().for_each(|bridges| self.push_mtu(name, mtu, bridges, DEPTH_LIMIT));

        // The undo spreads as the step does, and may take others as low as this one was.
        let lowest = own_before.into_iter().fold(mtu, u32::min);
        for (other, before) in reached.iter().zip(before) {
            impact.change(Key::Mtu(other.clone()));
            impact.change(Key::Sysctl(SysctlName::ipv6(other, "mtu")));
            // The kernel moves the MTU of an IPv6 route with that of its link.
            let mut routes = self.usage.attachments.routes.get(other).into_iter().flatten();
            if routes.any(|route| route.is_ipv6) {
                impact.reach.keys.push(Key::Routes(other.clone()));
            }
            let own = before.into_iter().chain(self.mtu_both_ways(other)).flatten();
            let lowest = own.fold(lowest, u32::min);
            for version in IpVersion::ALL.into_iter().filter(|own| lowest < own.least_mtu()) {
                impact.change(Key::Sysctls(other.clone(), version));
                Self::bear_on_addresses(other, impact);
            }
            if let Some((before, after)) = before.zip(self.mtu_both_ways(other))
                && before != after
            {
                // An ipvlan that only follows its parent keeps its routes for now, so they can be pruned.
                let follows = other != name && self.is(other, Interface::is_ipvlan);
                let kept = self.routing().filter(|_| follows).cloned();
                self.mtu_changed(other, before, after, impact);
                if kept.is_some() {
                    self.usage.attachments.routing = kept;
                }
                if self.is(other, Interface::is_ipvlan) {
                    let least = [before, after].map(|[one, other]| one.min(other));
                    self.ipvlan_mtu_changed(other, least, follows, impact);
                }
                impact.notes.extend((other != name).then(|| side_effect(other, before, after)));
            }
        }
    }

    /// A tunnel keeps its MTU when the link under it gets less, and cannot be given it again.
    fn mtu_above_limit(&self, name: &InterfaceName) -> Option<String> {
        let interface = self.interface(name)?;
        let (lower, headers) = interface.encapsulation()?;
        (interface.mtu.get()?.saturating_add(headers) > *self.interface(lower)?.mtu.get()?)
            .then(|| format!("the MTU of {name}, which is more than {lower} has room for"))
    }

    fn mtu_changed(
        &mut self,
        name: &InterfaceName,
        before: [u32; 2],
        after: [u32; 2],
        impact: &mut Impact,
    ) {
        let changes = || before.into_iter().zip(after);
        for version in IpVersion::ALL {
            let works = |mtu| mtu >= version.least_mtu();
            if changes().any(|(before, after)| works(before) != works(after)) {
                self.reset.insert((name.clone(), version));
            }
            if changes().any(|(before, after)| works(before) && !works(after)) {
                self.propagate(Node::Interface(name.clone()), Event::IpOff(version), None, impact);
                let hops = self.unreachable_hops.extract_if(.., |(own, _)| own == name);
                impact
                    .irreversible
                    .extend(hops.map(|(_, route)| format!("the hop of {route} on {name}")));
                if self.usage.attachments.with_ipv6_token.contains(name) {
                    impact.irreversible.push(format!("the IPv6 token of {name}"));
                }
            }
        }
        let value = (after[0] == after[1]).then(|| after[0].to_string());
        let cause = format!("changing the MTU of {name}");
        self.sysctls.insert(SysctlName::ipv6(name, "mtu"), Written { value, cause });

        for (before, after) in changes().filter(|(before, after)| after < before) {
            let narrowing = Some((before, after));
            self.propagate(Node::Interface(name.clone()), Event::Narrowed, narrowing, impact);
        }
        let foreign = &self.usage.attachments.foreign;
        for dependent in self.dependents(&Node::Interface(name.clone()), Event::Mtu) {
            let (Node::ForeignLink(index), _) = dependent else { continue };
            let lowest = after[0].min(after[1]);
            let is_stacked = |kind: &str| Interface::STACKED.contains(&kind);
            let dragged =
                foreign.get(index).filter(|link| link.is(is_stacked) && link.mtu > lowest);
            impact.irreversible.extend(dragged.map(|link| format!("the MTU of {link}")));
        }
    }

    fn push_mtu(&mut self, name: &InterfaceName, mtu: u32, bridges: Bridges, depth: usize) {
        if depth == 0 || self.mtu_if(name, bridges) == Some(mtu) {
            return;
        }
        self.mtus.changed.insert((name.clone(), bridges), mtu);
        for dependent in self.dependents(&Node::Interface(name.clone()), Event::Mtu) {
            if let (Node::Interface(other), _) = dependent
                && let Some(derived) = self.derived_mtu(&other, name, mtu, bridges)
            {
                self.push_mtu(&other, derived, bridges, depth - 1);
            }
        }
    }

    /// What the kernel gives to an interface when `source` gets this MTU.
    fn derived_mtu(
        &self,
        name: &InterfaceName,
        source: &InterfaceName,
        mtu: u32,
        bridges: Bridges,
    ) -> Option<u32> {
        let interface = self.interface(name)?;
        if interface.parent.as_ref() == Some(source) {
            let is_tied = interface.is_ipvlan();
            return Some(if is_tied { mtu } else { self.mtu_if(name, bridges)?.min(mtu) });
        }
        if let Some((_, headers)) = interface.encapsulation().filter(|own| own.0 == source) {
            return Some(self.mtu_if(name, bridges)?.min(mtu.saturating_sub(headers)));
        }
        if interface.master.as_ref() == Some(source) {
            return Some(mtu);
        }
        let ports = self.members(name).into_iter();
        let least = ports.filter_map(|port| self.mtu_if(port, bridges)).min();
        if bridges == Bridges::Following && self.may_follow_ports(name) { least } else { None }
    }

    /// Whether it is a bridge whose MTU may never have been set.
    fn may_follow_ports(&self, name: &InterfaceName) -> bool {
        let observed = |name: &InterfaceName| self.interface(name)?.mtu.get();
        let least = || self.members(name).into_iter().filter_map(observed).min();
        self.is(name, |own| own.is("bridge"))
            && !self.mtus.fixed.contains(name)
            && least().is_none_or(|least| Some(least) == observed(name))
    }

    fn mtu_if(&self, name: &InterfaceName, bridges: Bridges) -> Option<u32> {
        let observed = self.interface(name)?.mtu.get()?;
        Some(*self.mtus.changed.get(&(name.clone(), bridges)).unwrap_or(observed))
    }

    fn mtu_both_ways(&self, name: &InterfaceName) -> Option<[u32; 2]> {
        Some([self.mtu_if(name, BOTH[0])?, self.mtu_if(name, BOTH[1])?])
    }
}

fn side_effect(name: &InterfaceName, before: [u32; 2], after: [u32; 2]) -> String {
    if before[0] != after[0] {
        return format!("the kernel also takes {name} from {} to {}", before[0], after[0]);
    }
    let (before, after) = (before[1], after[1]);
    format!(
        "the kernel also takes {name} from {before} to {after}, unless the bridge's MTU was set"
    )
}
