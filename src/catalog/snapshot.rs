//! All that is observed of a host, and how much of it a config calls for.

use serde::{Deserialize, Serialize};

use super::{Spec, needs};
use crate::model::{
    Fact, Failure, HostIdentity, InterfaceName, Kind, Observing, Owned, Pending, Slot, Topology,
};
use crate::resources::common::file::ObservedFile;
use crate::resources::devices::{self, Detail};
use crate::resources::{flows, interfaces, libfabric, modules, persist, system, ucx, urma};
use crate::sys::Host;
use crate::sys::users::Users;

/// Plain data, so that planning is a pure function. Stored by `rdmactl snapshot`, so fields may
/// only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub identity: HostIdentity,
    pub topology: Topology,
    pub modules: modules::Observed,
    pub attachments: interfaces::Observed,
    pub interface_settings: interfaces::settings::Observed,
    /// The MTUs that netplan and its like declare.
    pub managed_mtus: interfaces::managers::Observed,
    pub device_settings: devices::settings::Observed,
    /// Looked for only when a plan would cut off a device's users.
    pub users: Users,
    pub system: system::Observed,
    pub flows: flows::Observed,
    pub libfabric: libfabric::Observed,
    pub ucx: ucx::Observed,
    pub urma: urma::Observed,
    pub persist: persist::Observed,
    /// The records of all owners.
    pub owned: Vec<Owned>,
    /// The drop-ins among them.
    pub owned_files: Vec<ObservedFile>,
    pub pending: Option<Pending>,
    /// Why rdmactl's own records cannot be read.
    pub damaged_state: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// What the config names.
    Declared,
    /// That, and the real MTU of each device that declares one.
    Verifying,
    /// That, and all else that can be seen without loading libfabric, UCX or URMA.
    Kernel,
    /// That, and those libraries.
    Libraries,
    /// That, and each device's RoCE settings, to read which root makes a folder in configfs.
    Everything,
}

/// Interfaces and devices in full.
pub fn topology(host: &Host) -> Result<Topology, Failure> {
    observe_topology(host, true, Detail::ALL)
}

fn observe_topology(
    host: &Host,
    with_addresses: bool,
    detail: Detail,
) -> Result<Topology, Failure> {
    let interfaces = interfaces::observe(host, with_addresses || detail.gids)?;
    let devices = devices::observe(host, &interfaces, detail)?;
    Ok(Topology { interfaces, devices })
}

impl Snapshot {
    pub fn observe(
        host: &Host,
        spec: &Spec,
        scope: Scope,
        identity: HostIdentity,
        mut owned: Vec<Owned>,
    ) -> Result<Self, Failure> {
        let everything = matches!(scope, Scope::Kernel | Scope::Libraries | Scope::Everything);
        let may_lose = everything
            || spec.interfaces.values().any(interfaces::InterfaceSpec::may_lose_addresses);
        let with_addresses = may_lose
            || needs::addresses(spec)
            || spec.libfabric.is_some()
            || spec.interfaces.values().any(|entry| !entry.addresses.is_empty());
        let topology = observe_topology(
            host,
            with_addresses,
            if everything { Detail::ALL } else { detail(spec, scope) },
        )?;
        let attachments = match may_lose {
            true => interfaces::observe_attachments(host, &topology.interfaces)?,
            false => Default::default(),
        };
        owned.retain(|record| {
            record.resource.kind != Kind::Device
                || devices::is_still_there(&topology.devices, record)
        });

        let owner = spec.owner();
        let observing = Observing {
            everything,
            owner: &owner,
            owned: &owned,
            persist: spec.persists(),
            identity: &identity,
            topology: &topology,
        };
        let libraries = Observing { everything: everything && scope != Scope::Kernel, ..observing };
        let files = owned.iter().filter(|record| {
            record.resource.kind == Kind::File && (everything || record.owner == owner)
        });
        let interface_settings = interfaces::settings::observe(host, &spec.interfaces, observing);
        let names = needs::modules(spec, &topology, &interface_settings);
        let mut modules = modules::observe(host, &names, everything, &identity);
        modules::observe_parameters(host, &spec.modules, observing, &mut modules);
        let sysctls = needs::sysctls(spec, &topology);
        let may_destroy = modules.may_unload(&spec.modules)
            || needs::may_remove_functions(spec, &topology, &interface_settings);
        let tuned = needs::device_settings(
            spec,
            may_destroy,
            Observing { everything: scope == Scope::Everything, ..observing },
        );
        Ok(Self {
            managed_mtus: match everything || needs::declares_an_mtu(spec) {
                true => interfaces::managers::observe(host, &topology),
                false => Default::default(),
            },
            device_settings: devices::settings::observe(host, &tuned, &topology),
            system: system::observe(
                host,
                spec.system.as_ref(),
                &sysctls,
                needs::netns_mode(spec).map(|mode| mode.value),
                observing,
            ),
            modules,
            interface_settings,
            attachments,
            flows: flows::observe(host, spec.flows.as_ref(), observing),
            libfabric: libfabric::observe(host, spec.libfabric.as_ref(), libraries),
            ucx: ucx::observe(host, spec.ucx.as_ref(), libraries),
            urma: urma::observe(host, spec.urma.as_ref(), libraries),
            persist: persist::observe(host, observing),
            owned_files: files
                .map(|record| ObservedFile::read(host, &record.resource.name))
                .collect(),
            identity,
            topology,
            owned,
            ..Self::default()
        })
    }

    /// Whether a fact holds before any step has run.
    pub fn holds(&self, fact: &Fact) -> bool {
        let Topology { interfaces, devices } = &self.topology;
        let mtu = |name: &InterfaceName| interfaces.get(name)?.mtu.get();
        match fact {
            Fact::Loaded(name) => self.modules.is_present(name),
            Fact::Exists(resource) => match resource.kind {
                Kind::Device => devices.contains_key(resource.name.as_str()),
                Kind::Interface => interfaces.contains_key(resource.name.as_str()),
                _ => false,
            },
            Fact::Up(name) => {
                interfaces.get(name).is_some_and(|interface| interface.up.get() == Some(&true))
            }
            Fact::Free(Slot::Name(name)) => !devices.contains_key(name),
            Fact::Free(Slot::Interface(name, software)) => !devices.values().any(|device| {
                device.parent.get() == Some(name) && device.software.get() == Some(software)
            }),
            Fact::MtuAtLeast(name, least) => mtu(name).is_some_and(|mtu| mtu >= least),
            Fact::MtuAtMost(name, most) => mtu(name).is_some_and(|mtu| mtu <= most),
            Fact::Done(..) => false,
        }
    }
}

fn detail(spec: &Spec, scope: Scope) -> Detail {
    spec.devices.values().fold(Detail::default(), |detail, entry| {
        let has_mtu = entry.mtu.is_some() || entry.ports.values().any(|port| port.mtu.is_some());
        // A software device's MTU follows from its interface's, so planning needs no child process.
        let verbs = has_mtu && (entry.software.is_none() || scope == Scope::Verifying);
        let own = Detail { attributes: entry.selector.is_some(), gids: false, verbs };
        detail.union(own).union(devices::expect::detail(entry))
    })
}
