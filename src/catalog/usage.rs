//! Observing a part of a host: who would be cut off by a change, or its counters alone.

use std::sync::Arc;

use super::{Snapshot, qos, readings};
use crate::model::{DeviceName, Effect, Failure, Planned, Usage};
use crate::resources::devices::{CounterDetail, Detail};
use crate::resources::interfaces::{self, sriov};
use crate::resources::modules;
use crate::resources::platform::{self, Needs};
use crate::sys::{Host, identity, pci, users};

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

    /// The devices with their counters, and perhaps how far the kernel's log goes.
    pub fn of_counters(host: &Host, log: bool) -> Result<Self, Failure> {
        Self::of_devices(host, CounterDetail::All, Needs { log, ..Needs::default() })
    }

    /// The devices and the GPUs, with their PCIe paths.
    pub fn of_pcie(host: &Host) -> Result<Self, Failure> {
        Self::of_devices(
            host,
            CounterDetail::None,
            Needs { bus: true, hypervisor: true, ..Needs::default() },
        )
    }

    fn of_devices(host: &Host, counters: CounterDetail, needs: Needs) -> Result<Self, Failure> {
        let topology = super::snapshot::observe_topology(host, false, Detail::counters(counters))?;
        let identity = identity::observe(host);
        let platform = platform::observe(host, needs, &identity, &topology);
        Ok(Self { identity, platform, topology: topology.into(), ..Self::default() })
    }

    /// Each device's users, and what becomes of its ToS.
    pub fn observe_use(&mut self, host: &Host) {
        let devices = Vec::from_iter(self.topology.devices.keys().cloned());
        if host.is_live() {
            self.observe_users(host, &devices);
        }
        let mut needs = readings::Needs::new();
        qos::add_needs(&self.topology, &mut needs);
        self.readings.0.extend(readings::observe(host, &self.topology, needs, false).0);
    }

    /// Addresses, routes, connections and virtual functions.
    pub fn observe_attachments(&mut self, host: &Host) -> Result<(), Failure> {
        interfaces::add_addresses(host, &mut Arc::make_mut(&mut self.topology).interfaces)?;
        if self.topology.adapters.is_unobserved() {
            Arc::make_mut(&mut self.topology).adapters = pci::functions::list(host);
        }
        self.attachments = interfaces::observe_attachments(host, &self.topology)?;
        interfaces::add_caller(host, &self.topology, &mut self.attachments);
        let hardware = self
            .topology
            .interfaces
            .iter()
            .filter(|(_, own)| own.pci.is_some())
            .map(|(name, _)| name);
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
