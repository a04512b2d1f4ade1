//! The whole config.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Condition;
use crate::model::{Code, Finding, KeyPath, Kind, NamespaceName, Owned, Owner, Pattern};
use crate::resources::{
    adapters, devices, flows, interfaces, libfabric, modules, nccl, system, ucx, urma,
};

/// The desired state of a host's RDMA stack. What is omitted is left as it is.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "rdmactl config")]
pub struct Spec {
    /// The version of this format.
    pub version: Option<Version>,
    /// Makes this document count only on matching hosts.
    pub when: Option<Condition>,
    /// Whether the state must survive a reboot. The default is false.
    pub persist: Option<bool>,
    /// `--prune` deletes only what this owner created. The default is `default`.
    pub owner: Option<Owner>,
    /// Kernel modules, by name; or a plain list of names.
    pub modules: modules::Spec,
    /// PCI functions, by address or label.
    pub adapters: adapters::Spec,
    /// Network interfaces, by name or label.
    pub interfaces: interfaces::Spec,
    /// RDMA devices, by name or label.
    pub devices: devices::Spec,
    /// Settings of the whole host.
    pub system: Option<system::Spec>,
    /// Flow matchers, by name.
    pub flows: Option<flows::Spec>,
    /// The libfabric that programs get.
    pub libfabric: Option<libfabric::Spec>,
    /// NCCL's settings.
    pub nccl: Option<nccl::Spec>,
    /// UCX's settings.
    pub ucx: Option<ucx::Spec>,
    /// The URMA library and its devices.
    pub urma: Option<urma::Spec>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(with = "u32", inline, extend("const" = 1))]
pub struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!(
                "there is no config version {version} in this rdmactl; write `version: 1`, or upgrade"
            )),
        }
    }
}

impl Spec {
    pub fn owner(&self) -> Owner {
        self.owner.clone().unwrap_or_default()
    }

    pub fn persists(&self) -> bool {
        self.persist == Some(true)
    }

    /// The errors and warnings that each kind finds in its own section.
    pub fn validate(&self) -> Vec<Finding> {
        let mut errors = modules::validate(&self.modules);
        errors.extend(adapters::validate(&self.adapters));
        errors.extend(interfaces::validate(&self.interfaces));
        errors.extend(devices::validate(&self.devices));
        errors.extend(self.system.iter().flat_map(system::validate));
        errors.extend(self.flows.iter().flat_map(flows::validate));
        errors.extend(self.libfabric.iter().flat_map(libfabric::validate));
        errors.extend(self.nccl.iter().flat_map(nccl::validate));
        errors.extend(self.ucx.iter().flat_map(ucx::validate));
        errors.extend(self.urma.iter().flat_map(urma::validate));
        errors
    }

    /// Each of these is looked up on the host, which takes memory. No kernel has so many.
    pub fn too_large_to_plan(&self) -> Option<Finding> {
        const LIMIT: usize = 500_000;
        let of_interface = |own: &interfaces::InterfaceSpec| {
            let sysctls = own.sysctl.as_ref().map_or(0, |own| own.ipv4.len() + own.ipv6.len());
            sysctls + own.addresses.len() + own.routes.len()
        };
        let count = self.modules.len()
            + self.system.as_ref().map_or(0, |own| own.sysctl.len())
            + self.interfaces.values().map(|own| of_interface(own)).sum::<usize>();
        (count > LIMIT).then(|| {
            let message = format!(
                "the config names {count} modules, sysctls, addresses and routes, and a plan looks up at most {LIMIT}"
            );
            Finding::blocker(Code::PlanTooLarge, message).hint("name only those that the host needs; each use of a YAML alias counts")
        })
    }

    /// The entries under `interfaces` that are to be present, with their keys.
    pub fn interface_entries(
        &self,
    ) -> impl Iterator<Item = (&str, KeyPath, &interfaces::InterfaceSpec)> {
        let section = KeyPath::new("interfaces");
        let entries = self.interfaces.iter().filter(|(_, entry)| entry.is_present());
        entries.map(move |(label, entry)| (label.as_str(), section.join(label), &**entry))
    }

    /// The first key for which the host's PCI functions must be listed.
    pub fn first_about_functions(&self) -> Option<KeyPath> {
        let of_interfaces = self
            .interfaces
            .iter()
            .find(|(_, own)| own.selector.as_ref().is_some_and(|own| own.asks_of_functions()));
        let of_devices = self.devices.iter().find(|(_, own)| {
            own.selector.as_ref().is_some_and(|own| own.parent.is_some() || own.vf.is_some())
        });
        (self.adapters.keys().next().map(|label| KeyPath::new("adapters").join(label)))
            .or(of_interfaces
                .map(|(label, _)| KeyPath::new("interfaces").join(label).join("match")))
            .or(of_devices.map(|(label, _)| KeyPath::new("devices").join(label).join("match")))
    }

    pub fn namespaces(&self) -> BTreeSet<&NamespaceName> {
        self.devices
            .values()
            .filter(|own| own.is(devices::State::Present))
            .flat_map(|own| &own.namespace)
            .collect()
    }

    /// Whether a plan may rename, create or delete an interface.
    pub fn changes_links(&self, owned: &[Owned]) -> bool {
        let changes = |entry: &interfaces::InterfaceSpec| {
            entry.renames()
                || entry.link_type.is_some()
                || entry.state == Some(interfaces::State::Absent)
        };
        self.interfaces.values().any(|own| changes(own))
            || owned
                .iter()
                .any(|own| own.resource.kind == Kind::Interface && own.object().is_some())
    }

    /// The names of the interfaces that it creates or renames, with `*` for each placeholder.
    pub fn given_interface_names(&self) -> Vec<Pattern> {
        let giving =
            self.interfaces.iter().filter(|(_, own)| own.renames() || own.link_type.is_some());
        let names = giving.map(|(label, own)| own.name.as_deref().unwrap_or(label.as_str()));
        let glob = |name: &str| Vec::from_iter(name.split(['{', '}']).step_by(2)).join("*");
        names.filter_map(|own| glob(own).parse().ok()).collect()
    }

    /// The entries under `devices` that have this state, with their keys.
    pub fn device_entries(
        &self,
        state: devices::State,
    ) -> impl Iterator<Item = (&str, KeyPath, &devices::DeviceSpec)> {
        let section = KeyPath::new("devices");
        let entries = self.devices.iter().filter(move |(_, entry)| entry.is(state));
        entries.map(move |(label, entry)| (label.as_str(), section.join(label), &**entry))
    }
}
