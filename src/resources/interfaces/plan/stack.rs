//! How interfaces sit on one another.

use std::collections::HashMap;

use crate::model::{Device, DeviceName, Interface, InterfaceName, Topology};

/// The kernel allows eight levels; a made-up tree may loop.
const DEPTH_LIMIT: usize = 16;

pub struct Stack<'a> {
    topology: &'a Topology,
    children: HashMap<&'a InterfaceName, Vec<&'a InterfaceName>>,
    members: HashMap<&'a InterfaceName, Vec<&'a InterfaceName>>,
    devices: HashMap<&'a InterfaceName, Vec<(&'a DeviceName, &'a Device)>>,
}

impl<'a> Stack<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut stack = Self {
            topology,
            children: HashMap::new(),
            members: HashMap::new(),
            devices: HashMap::new(),
        };
        for (name, interface) in &topology.interfaces {
            if let Some(parent) = &interface.parent {
                stack.children.entry(parent).or_default().push(name);
            }
            if let Some(master) = &interface.master {
                stack.members.entry(master).or_default().push(name);
            }
        }
        for (name, device) in &topology.devices {
            device
                .netdevs()
                .for_each(|netdev| stack.devices.entry(netdev).or_default().push((name, device)));
        }
        stack
    }

    pub fn get(&self, name: &str) -> Option<&'a Interface> {
        self.topology.interfaces.get(name)
    }

    pub fn is(&self, name: &str, kinds: &[&str]) -> bool {
        self.get(name).is_some_and(|interface| kinds.iter().any(|kind| interface.is(kind)))
    }

    pub fn parent(&self, name: &str) -> Option<&'a InterfaceName> {
        self.get(name)?.parent.as_ref()
    }

    /// The master that pushes its MTU to this member.
    pub fn bond(&self, name: &str) -> Option<&'a InterfaceName> {
        self.get(name)?.master.as_ref().filter(|master| self.is_bond(master))
    }

    /// The master that follows this port's MTU.
    pub fn bridge(&self, name: &str) -> Option<&'a InterfaceName> {
        self.get(name)?.master.as_ref().filter(|master| self.is(master, &["bridge"]))
    }

    pub fn is_bond(&self, name: &str) -> bool {
        self.is(name, &["bond", "team"])
    }

    pub fn children(&self, name: &InterfaceName) -> Vec<&'a InterfaceName> {
        self.children.get(name).cloned().unwrap_or_default()
    }

    pub fn members(&self, name: &InterfaceName) -> Vec<&'a InterfaceName> {
        self.members.get(name).cloned().unwrap_or_default()
    }

    pub fn devices_on(&self, name: &InterfaceName) -> Vec<(&'a DeviceName, &'a Device)> {
        self.devices.get(name).cloned().unwrap_or_default()
    }

    /// This interface, and then all that `next` leads to from it, each once.
    pub fn reach(
        &self,
        name: &'a InterfaceName,
        next: impl Fn(&'a InterfaceName) -> Vec<&'a InterfaceName>,
    ) -> Vec<&'a InterfaceName> {
        let mut reached = vec![name];
        let mut seen = std::collections::HashSet::from([name]);
        let mut position = 0;
        while let Some(&current) = reached.get(position) {
            reached.extend(next(current).into_iter().filter(|other| seen.insert(other)));
            position += 1;
        }
        reached
    }

    /// Greater than that of any interface whose MTU bears on this one's.
    pub fn depth(&self, name: &'a InterfaceName) -> usize {
        let mut level = vec![name];
        for depth in 0..DEPTH_LIMIT {
            let ports = |name: &InterfaceName| {
                if self.is(name, &["bridge"]) { self.members(name) } else { Vec::new() }
            };
            let sources = |&name: &&'a InterfaceName| {
                self.parent(name).into_iter().chain(self.bond(name)).chain(ports(name))
            };
            level = level.iter().flat_map(sources).collect();
            level.sort_unstable();
            level.dedup();
            if level.is_empty() {
                return depth;
            }
        }
        DEPTH_LIMIT
    }
}
