//! What one section of a config makes another kind observe.

use std::collections::{BTreeMap, BTreeSet};

use super::Spec;
use crate::model::{
    Device, DeviceName, KeyPath, Kind, ModuleName, Observing, SysctlName, Topology,
};
use crate::resources::common::declared::Declared;
use crate::resources::common::reference::NameOrReference;
use crate::resources::common::value::KernelValue;
use crate::resources::devices::settings::Interest;
use crate::resources::devices::{DeviceSpec, State};
use crate::resources::system::NetnsMode;
use crate::resources::{interfaces, modules};

/// The modules that the config declares or implies, each with whether it may be unloaded.
pub fn modules(
    spec: &Spec,
    topology: &Topology,
    settings: &interfaces::settings::Observed,
) -> BTreeMap<ModuleName, bool> {
    let types: BTreeSet<_> = spec.devices.values().filter_map(|entry| entry.software).collect();
    let functions = settings.sriov.keys().filter_map(|name| topology.interfaces.get(name));
    let implied = (types.into_iter().flat_map(|software| software.implied_modules()))
        .chain(functions.filter_map(interfaces::settings::virtual_function_driver))
        .chain(spec.devices.values().any(DeviceSpec::sets_roce).then(ModuleName::rdma_cm))
        .chain(netns_mode(spec).map(|_| ModuleName::ib_core()));
    let declared =
        spec.modules.iter().map(|(name, entry)| (name.clone(), entry.is(modules::State::Absent)));
    implied.map(|name| (name, false)).chain(declared).collect()
}

/// The sysctls of both sections. Several entries may name one.
pub fn sysctls(spec: &Spec, topology: &Topology) -> Vec<(SysctlName, Declared<KernelValue>)> {
    let mut sysctls: Vec<_> = spec.system.iter().flat_map(|system| system.sysctls()).collect();
    for (label, key, entry) in spec.interface_entries() {
        let Some(own) = &entry.sysctl else { continue };
        for interface in entry.select(label, topology) {
            sysctls.extend(own.of(interface, &key));
        }
    }
    sysctls
}

/// `system.netns-mode`, or else its other spelling, the parameter of ib_core.
pub fn netns_mode(spec: &Spec) -> Option<Declared<NetnsMode>> {
    let mode = spec.system.as_ref().and_then(|system| system.netns_mode);
    let declared = mode.map(|mode| Declared::new(mode, KeyPath::new("system").join("netns-mode")));
    declared.or_else(|| netns_parameter(spec))
}

pub fn netns_parameter(spec: &Spec) -> Option<Declared<NetnsMode>> {
    let (module, entry) = spec.modules.get_key_value("ib_core")?;
    let (_, declared) =
        entry.declared_parameters(module).find(|(name, _)| name == modules::NETNS_MODE)?;
    Some(Declared::new(NetnsMode::shared_if(declared.value.as_flag()?), declared.key))
}

/// Whether a setting may cost interfaces their addresses.
pub fn addresses(spec: &Spec) -> bool {
    let mut of_host = spec.system.iter().flat_map(|system| system.sysctl.keys());
    of_host.any(|name| name.ends_with("disable_ipv6"))
        || spec
            .modules
            .values()
            .any(|entry| entry.is(modules::State::Absent) || !entry.parameters.is_empty())
        || spec.interfaces.values().any(|entry| {
            entry.sriov.is_some() || entry.sysctl.as_ref().is_some_and(|own| !own.ipv6.is_empty())
        })
}

pub fn declares_an_mtu(spec: &Spec) -> bool {
    spec.interfaces.values().any(|entry| entry.mtu.is_some())
        || spec
            .devices
            .values()
            .any(|entry| entry.mtu.is_some() || entry.ports.values().any(|port| port.mtu.is_some()))
}

/// The devices whose settings the config may declare, and those that a plan may destroy, as
/// undoing that must bring their settings back.
pub fn device_settings(
    spec: &Spec,
    may_destroy_any: bool,
    observing: Observing<'_>,
) -> BTreeMap<DeviceName, Interest> {
    let entries = || spec.device_entries(State::Present).map(|(label, _, entry)| (label, entry));
    // The others are found by their key.
    let labelled: Vec<_> =
        entries().filter(|(_, entry)| entry.selector.is_some() || entry.name.is_some()).collect();
    // A device may get any entry's settings with its new name.
    let renames =
        labelled.iter().any(|(_, entry)| entry.selector.is_some() && entry.name.is_some());
    let of_renamed = union(entries().filter(|_| renames));
    let removes = spec.device_entries(State::Absent).next().is_some();
    let ours: BTreeSet<_> =
        observing.ours(Kind::Device).map(|record| record.resource.name.as_str()).collect();

    let interest = |name: &DeviceName, device: &Device| {
        let own = spec.devices.get_key_value(name.as_str());
        let own = own.map(|(label, entry)| (label.as_str(), entry));
        let candidates = || own.into_iter().chain(labelled.iter().copied());
        let may_go = device.software.get().is_some()
            && (removes || own.is_some() || ours.contains(name.as_str()))
            && !candidates().any(|(label, entry)| keeps(label, entry, name, device));
        if observing.everything || may_destroy_any || may_go {
            return Interest::ALL;
        }
        of_renamed.union(union(candidates().filter(|(label, entry)| {
            entry.is(State::Present)
                && entry.interest().any()
                && may_name(label, entry, name, device)
        })))
    };
    let devices = observing.topology.devices.iter();
    let interests = devices.map(|(name, device)| (name.clone(), interest(name, device)));
    interests.filter(|(_, interest)| interest.any()).collect()
}

fn union<'a>(entries: impl Iterator<Item = (&'a str, &'a DeviceSpec)>) -> Interest {
    entries.fold(Interest::default(), |all, (_, entry)| all.union(entry.interest()))
}

/// Whether a plan might destroy virtual functions.
pub fn may_remove_functions(
    spec: &Spec,
    topology: &Topology,
    observed: &interfaces::settings::Observed,
) -> bool {
    spec.interface_entries().any(|(label, _, entry)| {
        let Some(count) = entry.sriov.as_ref().and_then(|sriov| sriov.vfs) else { return false };
        let names = entry.select(label, topology).into_iter();
        let mut found = names.filter_map(|name| observed.sriov.get(name)?.get());
        found.any(|functions| functions.enabled > 0 && functions.enabled != count)
    })
}

fn may_name(label: &str, entry: &DeviceSpec, name: &DeviceName, device: &Device) -> bool {
    match &entry.selector {
        Some(selector) => {
            selector.matches(name, device, &device.netdevs().cloned().collect::<Vec<_>>())
        }
        None => {
            let netdev = device.parent.get().map_or("", |netdev| netdev);
            entry.name_on(label, netdev).is_ok_and(|own| own == *name)
        }
    }
}

/// Whether the entry plainly declares the software device as it is.
fn keeps(label: &str, entry: &DeviceSpec, name: &DeviceName, device: &Device) -> bool {
    let is_bound_so = match (&entry.netdev, device.parent.get()) {
        (Some(NameOrReference::Name(pattern)), Some(netdev)) => pattern.matches(netdev),
        (Some(NameOrReference::Reference(_)), _) => entry.names_each(),
        _ => true,
    };
    !entry.is(State::Absent)
        && entry.selector.is_none()
        && is_bound_so
        && entry.software.is_none_or(|software| device.software.get() == Some(&software))
        && may_name(label, entry, name, device)
}
