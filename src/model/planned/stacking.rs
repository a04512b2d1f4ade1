//! How interfaces stack: parents, members, and what is on top of each.

use std::collections::{BTreeMap, BTreeSet};

use super::Planned;
use crate::model::{DeviceName, Interface, InterfaceName};

/// The kernel allows eight levels of interfaces; a made-up tree may loop.
pub const DEPTH_LIMIT: usize = 16;

/// The relations that a topology holds one way only. It may name what has been removed since.
#[derive(Debug, Default)]
pub(super) struct Index {
    pub children: BTreeMap<InterfaceName, Vec<InterfaceName>>,
    /// Veth peers, and tunnels that are bound to an interface.
    pub linked: BTreeMap<InterfaceName, Vec<InterfaceName>>,
    members: BTreeMap<InterfaceName, Vec<InterfaceName>>,
    pub devices: BTreeMap<InterfaceName, Vec<DeviceName>>,
    pub may_have_lro: BTreeSet<InterfaceName>,
    names: BTreeSet<InterfaceName>,
}

impl Index {
    /// Says false for a name that it has already, perhaps of a link that is gone.
    pub fn add(&mut self, name: &InterfaceName, interface: &Interface) -> bool {
        for (relation, other) in [
            (&mut self.children, &interface.parent),
            (&mut self.linked, &interface.link),
            (&mut self.members, &interface.master),
        ] {
            if let Some(other) = other {
                let related = relation.entry(other.clone()).or_default();
                related.insert(related.partition_point(|own| own < name), name.clone());
            }
        }
        if interface.driver.is_some()
            || ["bond", "team", "macvlan", "macvtap"].iter().any(|kind| interface.is(kind))
        {
            self.may_have_lro.insert(name.clone());
        }
        self.names.insert(name.clone())
    }
}

impl Planned {
    /// This interface, and those that carry its traffic: parents, and members of bonds and bridges.
    pub fn beneath(&self, name: &InterfaceName) -> Vec<InterfaceName> {
        let mut reached = vec![name.clone()];
        let mut next = 0;
        while let Some(name) = reached.get(next).cloned() {
            let parent = self.interface(&name).and_then(|own| own.parent.as_ref());
            for lower in parent.into_iter().chain(self.members(&name)) {
                if !reached.contains(lower) {
                    reached.push(lower.clone());
                }
            }
            next += 1;
        }
        reached
    }

    /// This interface, its parent, and so on down.
    pub fn with_parents<'a>(
        &'a self,
        name: &'a InterfaceName,
    ) -> impl Iterator<Item = &'a InterfaceName> {
        let parent = |name: &&InterfaceName| self.interface(name)?.parent.as_ref();
        std::iter::successors(Some(name), parent).take(DEPTH_LIMIT)
    }

    /// The interfaces from which the kernel derives this one's MTU or state.
    pub fn sources(&self, name: &str) -> Vec<&InterfaceName> {
        let Some(interface) = self.interface(name) else { return Vec::new() };
        let bond = interface.master.iter().filter(|master| self.is(master, Interface::is_bond));
        let ports = if interface.is("bridge") { self.members(name) } else { Vec::new() };
        let beneath = interface.encapsulation().map(|(lower, _)| lower);
        interface.parent.iter().chain(beneath).chain(bond).chain(ports).collect()
    }

    pub fn mtu_parent(&self, name: &str) -> Option<&InterfaceName> {
        self.interface(name)?.mtu_parent()
    }

    /// Greater than that of any interface from which this one's MTU or state derives.
    pub fn depth(&self, name: &InterfaceName) -> usize {
        let mut level = BTreeSet::from([name]);
        let is_bottom = |_: &usize| {
            level = level.iter().flat_map(|name| self.sources(name)).collect();
            level.is_empty()
        };
        (0..DEPTH_LIMIT).find(is_bottom).unwrap_or(DEPTH_LIMIT)
    }

    pub fn members(&self, name: &str) -> Vec<&InterfaceName> {
        self.present(&self.index().members, name)
    }

    pub(super) fn is(&self, name: &str, test: impl Fn(&Interface) -> bool) -> bool {
        self.interface(name).is_some_and(test)
    }

    pub(super) fn present<'a>(
        &self,
        relation: &'a BTreeMap<InterfaceName, Vec<InterfaceName>>,
        name: &str,
    ) -> Vec<&'a InterfaceName> {
        let related = relation.get(name).into_iter().flatten();
        related.filter(|other| self.interface(other).is_some()).collect()
    }

    pub(super) fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (name, interface) in &self.topology.interfaces {
                index.add(name, interface);
            }
            for (name, device) in &self.topology.devices {
                for netdev in device.netdevs() {
                    index.devices.entry(netdev.clone()).or_default().push(name.clone());
                }
            }
            index
        })
    }
}
