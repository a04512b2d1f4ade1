//! All that is observed of a host, and how much of it a config calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::select::Selecting;
use super::{Circumstances, Links, Spec, needs, qos, readings};
use crate::model::{
    Attachments, DeviceName, Fact, Failure, HostIdentity, Kind, Moves, NamespaceName, Observing,
    Owned, Pending, Platform, Seen, Slot, Topology, Users,
};
use crate::resources::common::file::ObservedFile;
use crate::resources::devices::{self, Detail};
use crate::resources::interfaces::InterfaceSpec;
use crate::resources::interfaces::ownership::Records;
use crate::resources::interfaces::sriov::Sriov;
use crate::resources::system::NetnsMode;
use crate::resources::{
    adapters, flows, interfaces, libfabric, modules, nccl, persist, platform, system, ucx, urma,
};
use crate::settings::list::dcb::{self, Dcb};
use crate::settings::{Readings, Setting};
use crate::sys::{Host, namespaces, pci, service};

/// Plain data, so that planning is a pure function. Stored by `rdmactl snapshot`, so fields may
/// only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub identity: HostIdentity,
    /// The network namespace is not the one that the host booted with.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_container: bool,
    pub topology: Arc<Topology>,
    #[serde(skip_serializing_if = "is_unobserved")]
    pub platform: Platform,
    pub modules: modules::Observed,
    #[serde(skip_serializing_if = "adapters::Observed::is_empty")]
    pub adapters: adapters::Observed,
    /// Those that the config names; or all that `ip netns` lists.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub namespaces: Seen<BTreeMap<NamespaceName, Seen<Self>>>,
    /// Read only when a plan bears on a link.
    pub attachments: Attachments,
    #[serde(rename = "interface_settings")]
    pub functions: interfaces::sriov::Observed,
    /// The MTUs that netplan and its like declare.
    pub managed_mtus: interfaces::managers::Observed,
    #[serde(skip_serializing_if = "interfaces::managers::Running::is_empty")]
    pub managers: interfaces::managers::Running,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_rdma_ndd: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_lldpad: bool,
    pub readings: Readings,
    /// Looked for only when a plan would cut off a device's users.
    pub users: Users,
    pub system: system::Observed,
    pub flows: flows::Observed,
    pub libfabric: libfabric::Observed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nccl: Option<nccl::Observed>,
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

fn is_unobserved(platform: &Platform) -> bool {
    *platform == Platform::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// What the config names.
    Declared,
    /// That, and the real MTU of each device that declares one.
    Verifying,
    /// That, and all of the kernel's configuration and state.
    Kernel,
    /// The kernel's, and libfabric, UCX and URMA.
    Libraries,
    /// The kernel's but for routes and connections, and PCIe, GPUs, fault counters, the kernel's log, and what
    /// becomes of a ToS.
    Health,
    /// The kernel's, and every setting.
    Settings,
    /// All of these, and every setting. To read the RoCE defaults, root makes a folder in configfs.
    Everything,
}

/// Interfaces and devices in full. Only the devices that `opens` picks are opened for it.
pub fn topology(host: &Host, opens: impl Fn(&DeviceName) -> bool) -> Result<Topology, Failure> {
    let mut topology = observe_topology(host, true, Detail { verbs: false, ..Detail::state() })?;
    devices::add_verbs(host, &mut topology.devices, opens);
    Ok(topology)
}

pub(super) fn observe_topology(
    host: &Host,
    with_addresses: bool,
    detail: Detail,
) -> Result<Topology, Failure> {
    let interfaces = interfaces::observe(host, with_addresses || detail.gids)?;
    let devices = devices::observe(host, &interfaces, detail)?;
    Ok(Topology { interfaces, devices, ..Topology::default() })
}

impl Snapshot {
    pub fn observe(
        host: &Host,
        spec: &Spec,
        scope: Scope,
        identity: HostIdentity,
        mut owned: Vec<Owned>,
    ) -> Result<Self, Failure> {
        let everything = !matches!(scope, Scope::Declared | Scope::Verifying);
        let owner = spec.owner();
        let records = Records::new(owned.iter().filter(|record| record.owner == owner));
        let has_routing =
            records.has_routing() || spec.interfaces.values().any(|own| own.has_routing());
        let has_addressing = spec.interfaces.values().any(|own| own.has_addressing());
        let with_addresses = everything
            || spec.libfabric.is_some()
            || has_routing
            || has_addressing
            || (records.has_addresses() && !spec.interfaces.is_empty());
        let mut topology = observe_topology(host, with_addresses, needs::detail(spec, scope))?;
        let every_setting = matches!(scope, Scope::Settings | Scope::Everything);
        if every_setting || spec.first_about_functions().is_some() || !spec.namespaces().is_empty()
        {
            topology.adapters = pci::functions::list(host);
        }
        let topology = Arc::new(topology);
        let mut attachments = match everything && scope != Scope::Health {
            true => interfaces::observe_attachments(host, &topology)?,
            false if has_routing => Attachments {
                routing: interfaces::observe_routing(host, &topology)?,
                ..Attachments::default()
            },
            false => Attachments::default(),
        };
        follow_devices(&mut owned, &topology);

        // Entries go by final names, and the host must be asked by the present ones.
        let links = Links::settle(
            spec,
            &topology,
            Circumstances { owned: &owned, prune: false, removed: &BTreeSet::new() },
        );
        if !links.changes.renames.is_empty() {
            attachments.name_matches = interfaces::managers::name_matches(host, &topology);
        }
        let (present_names, new_links) = (&links.changes.present_names(), &links.created());
        let selecting = Selecting::new(spec, &links.topology, BTreeSet::new());
        let picked = |picks| {
            let names = needs::interfaces(spec, &selecting, picks).into_iter();
            Vec::from_iter(names.map(|name| present_names.name_of(&name)))
        };

        let observing = Observing {
            everything,
            owner: &owner,
            owned: &owned,
            persist: spec.persists(),
            identity: &identity,
            topology: &topology,
            present_names,
            new_links,
        };
        let libraries = Observing {
            everything: matches!(scope, Scope::Libraries | Scope::Everything),
            ..observing
        };
        let files = owned.iter().filter(|record| {
            record.resource.kind == Kind::File && (everything || record.owner == owner)
        });
        let with_eswitch = needs::with_eswitch(spec, &topology, &selecting);
        let with_sriov = [picked(|entry| entry.sriov.is_some()), with_eswitch.clone()].concat();
        let mut functions = interfaces::sriov::observe(host, with_sriov.iter());
        let names = needs::modules(spec, &topology, &functions);
        let mut modules = modules::observe(host, &names, everything, &identity);
        modules::observe_parameters(host, &spec.modules, observing, &mut modules);
        let mut sysctls = needs::sysctls(spec, &selecting);
        sysctls.iter_mut().for_each(|(name, _)| present_names.sysctl(name));
        let mut settings = needs::settings(spec, &links.topology, &selecting);
        present_names.keys(&mut settings, Moves::target);
        if scope == Scope::Health {
            qos::add_needs(&topology, &mut settings);
        }
        // A driver takes its virtual functions along, and software devices keep their settings.
        let may_unload = modules.may_unload(&spec.modules);
        if everything || may_unload {
            functions = interfaces::sriov::observe(host, topology.interfaces.keys());
        }
        let with_settings = match every_setting {
            true => topology.interfaces.keys().cloned().collect(),
            false => [
                picked(|entry| entry.sriov.as_deref().is_some_and(Sriov::has_settings)),
                with_eswitch,
            ]
            .concat(),
        };
        let may_restart =
            !with_settings.is_empty() || spec.adapters.values().any(|own| !own.devlink.is_empty());
        let may_remake =
            may_restart && topology.devices.values().any(|own| own.software.get().is_some());
        functions.add_settings(host, &topology, with_settings.iter());
        let with_ipv6 = picked(InterfaceSpec::has_ipv6);
        let with_ipv6: Vec<_> = if everything {
            topology.interfaces.keys().collect()
        } else {
            with_ipv6.iter().collect()
        };
        Ok(Self {
            managed_mtus: match everything || needs::declares_an_mtu(spec) {
                true => interfaces::managers::observe(host, &topology),
                false => Default::default(),
            },
            managers: match everything || has_addressing {
                true => interfaces::managers::Running::observe(host, &topology),
                false => Default::default(),
            },
            runs_rdma_ndd: (everything
                || spec.devices.values().any(|own| own.description.is_some()))
                && service::is_running(host, devices::RDMA_NDD),
            runs_lldpad: (everything || settings.values().any(|keys| keys.contains(Dcb::KEY)))
                && service::is_running(host, dcb::LLDPAD),
            readings: readings::observe(
                host,
                &topology,
                settings,
                every_setting || may_unload || may_remake,
            ),
            system: system::observe(
                host,
                spec.system.as_ref(),
                &sysctls,
                &with_ipv6,
                (needs::netns_mode(spec).map(|mode| mode.value))
                    .or(spec.namespaces().first().map(|_| NetnsMode::Exclusive)),
                observing,
            ),
            platform: platform::observe(host, needs::platform(spec, scope), &identity, &topology),
            modules,
            adapters: adapters::Observed::read(
                host,
                &topology,
                needs::adapters(spec, &topology, &selecting, scope == Scope::Everything),
            ),
            namespaces: super::namespaces::observe(host, spec, scope, &links.topology),
            functions,
            attachments,
            flows: flows::observe(host, spec.flows.as_ref(), observing),
            libfabric: libfabric::observe(host, spec.libfabric.as_ref(), libraries),
            nccl: nccl::observe(host, spec.nccl.as_ref(), observing),
            ucx: ucx::observe(host, spec.ucx.as_ref(), libraries),
            urma: urma::observe(host, spec.urma.as_ref(), libraries),
            persist: persist::observe(host, observing),
            owned_files: files
                .map(|record| ObservedFile::read(host, &record.resource.name))
                .collect(),
            identity,
            in_container: everything && namespaces::is_own_secondary(host),
            topology: topology.clone(),
            owned,
            ..Self::default()
        })
    }

    /// Whether a fact holds before any step has run.
    pub fn holds(&self, fact: &Fact) -> bool {
        let Topology { interfaces, devices, .. } = &*self.topology;
        match fact {
            Fact::Loaded(name) => self.modules.is_present(name),
            Fact::Exists(resource) => match resource.kind {
                Kind::Device => devices.contains_key(resource.name.as_str()),
                Kind::Interface => interfaces.contains_key(resource.name.as_str()),
                _ => false,
            },
            Fact::Free(Slot::Name(name)) => !devices.contains_key(name),
            Fact::Free(Slot::Interface(name, software)) => !devices.values().any(|device| {
                device.parent.get() == Some(name) && device.software.get() == Some(software)
            }),
            Fact::Settled(..) | Fact::Finished(..) => false,
        }
    }
}

/// Keeps the records of the devices that are still there, under the names that they have now.
fn follow_devices(owned: &mut Vec<Owned>, topology: &Topology) {
    let devices = topology.devices.iter();
    let names: BTreeMap<_, _> =
        devices.filter_map(|(name, own)| Some((own.instance?, name))).collect();
    owned.retain_mut(|record| match record.object().map(|own| names.get(&own.instance)) {
        _ if record.resource.kind != Kind::Device => true,
        Some(Some(name)) => {
            record.resource.name = name.to_string();
            true
        }
        _ => false,
    });
}
