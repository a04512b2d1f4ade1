//! Observing what matters only once there is something to change: who would be cut off.

use std::sync::Arc;

use super::Snapshot;
use crate::model::{DeviceName, Effect, Failure, Planned, Usage};
use crate::resources::devices::Detail;
use crate::resources::interfaces::{self, sriov};
use crate::resources::modules;
use crate::sys::{Host, users};

impl Snapshot {
    /// Enough to play these effects, with no config at hand.
    pub fn for_effects<'a>(
        host: &Host,
        effects: impl Iterator<Item = &'a Effect>,
    ) -> Result<Self, Failure> {
        let topology = super::snapshot::observe_topology(host, false, Detail::default())?;
        let mut snapshot = Self { topology: topology.into(), ..Self::default() };
        let unloaded = effects.filter_map(|effect| match effect {
            Effect::Unload(module) => Some(module.clone()),
            _ => None,
        });
        modules::observe_holders(host, unloaded.collect(), &mut snapshot.modules);
        Ok(snapshot)
    }

    /// Addresses, routes, connections and virtual functions.
    pub fn observe_attachments(&mut self, host: &Host) -> Result<(), Failure> {
        let all = &mut Arc::make_mut(&mut self.topology).interfaces;
        interfaces::add_addresses(host, all)?;
        self.attachments = interfaces::observe_attachments(host, all)?;
        let hardware = all.iter().filter(|(_, own)| own.pci.is_some()).map(|(name, _)| name);
        self.functions.sriov.append(&mut sriov::observe(host, hardware).sriov);
        Ok(())
    }

    pub fn observe_users(&mut self, host: &Host, devices: &[DeviceName]) {
        (self.users, self.attachments.rdma_addresses) = users::find(host, devices);
    }

    /// The host before any step.
    pub fn planned(&self) -> Planned {
        let functions = self.functions.sriov.iter();
        let usage = Usage {
            attachments: self.attachments.clone(),
            users: self.users.clone(),
            functions: functions
                .filter_map(|(name, own)| Some((name.clone(), own.get()?.clone())))
                .collect(),
            modules: self.modules.usage(),
        };
        Planned::new(self.topology.clone(), usage)
    }
}
