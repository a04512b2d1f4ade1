//! What one section of a config makes another kind observe.

use std::collections::{BTreeMap, BTreeSet};

use super::readings::Needs;
use super::select::{Origin, Selecting};
use super::{Scope, Spec};
use crate::model::{
    Declared, Device, DeviceName, InterfaceName, KeyPath, ModuleName, PciAddress, SysctlName,
    Target, Topology, placeholders,
};
use crate::resources::common::function::Related;
use crate::resources::common::value::KernelValue;
use crate::resources::devices::{self, CounterDetail, Detail, DeviceSpec, State};
use crate::resources::interfaces::{InterfaceSpec, LinkType, sriov};
use crate::resources::system::NetnsMode;
use crate::resources::{adapters, modules, platform};
use crate::settings::list::roce::Roce;
use crate::settings::{Definition, Setting};

/// With these an interface answers ARP only for its own addresses, asks only with them, and takes
/// packets whose way back is another interface's.
pub const FOR_SOURCE_ROUTING: [(&str, i64); 3] =
    [("arp_ignore", 1), ("arp_announce", 2), ("rp_filter", 2)];

/// What to read of the devices.
pub fn detail(spec: &Spec, scope: Scope) -> Detail {
    let undeclared = match scope {
        Scope::Declared | Scope::Verifying => Detail::default(),
        Scope::Kernel | Scope::Libraries | Scope::Settings => Detail::state(),
        Scope::Health => Detail::state().union(Detail::counters(CounterDetail::Faults)),
        Scope::Everything => Detail { pkeys: true, driver_version: true, ..Detail::state() }
            .union(Detail::counters(CounterDetail::All)),
    };
    spec.devices.values().fold(undeclared, |detail, entry| {
        let has_mtu = entry.mtu.is_some() || entry.ports.values().any(|port| port.mtu.is_some());
        // A software device's MTU follows from its interface's, so planning needs no child process.
        let verbs = has_mtu && (entry.software.is_none() || scope == Scope::Verifying);
        let own = Detail { attributes: entry.selector.is_some(), verbs, ..Detail::default() };
        detail.union(own).union(devices::expect::detail(entry))
    })
}

pub fn platform(spec: &Spec, scope: Scope) -> platform::Needs {
    if matches!(scope, Scope::Health | Scope::Everything) {
        return platform::Needs::ALL;
    }
    let expected = || spec.devices.values().flat_map(|own| devices::expect::of_adapter(own));
    platform::Needs {
        boot: spec.system.as_ref().is_some_and(|system| system.expect.is_some()),
        hypervisor: expected().any(|own| own.pcie.is_some() || own.gpu_distance.is_some()),
        gpus: expected().any(|own| own.needs_gpus()),
        ..platform::Needs::default()
    }
}

/// What to read of each PCI function. With `all`, also of each that can have RDMA.
pub fn adapters(
    spec: &Spec,
    topology: &Topology,
    selecting: &Selecting<'_>,
    all: bool,
) -> BTreeMap<PciAddress, adapters::Needs> {
    let mut needs = BTreeMap::new();
    for (address, own) in topology.known_adapters().filter(|(_, own)| all && own.is_network) {
        if own.is_mellanox()
            || own.is_driven_by("ice")
            || topology.devices_at(address, &None).next().is_some()
        {
            needs.insert(address.clone(), adapters::Needs::all(own.is_mellanox()));
        }
    }
    for (label, entry) in &spec.adapters {
        selecting
            .adapters(label)
            .into_iter()
            .for_each(|own| needs.entry(own).or_default().add(entry));
    }
    needs
}

/// The interfaces of the functions for which an eswitch mode is declared.
pub fn with_eswitch(
    spec: &Spec,
    topology: &Topology,
    selecting: &Selecting<'_>,
) -> Vec<InterfaceName> {
    let entries = spec.adapters.iter().filter(|(_, own)| own.eswitch.is_some());
    let addresses = Vec::from_iter(entries.flat_map(|(label, _)| selecting.adapters(label)));
    addresses
        .iter()
        .flat_map(|own| topology.interfaces_at(own, &None))
        .map(|(name, _)| name.clone())
        .collect()
}

/// The modules that the config declares or implies, each with whether it may be unloaded.
pub fn modules(
    spec: &Spec,
    topology: &Topology,
    functions: &sriov::Observed,
) -> BTreeMap<ModuleName, bool> {
    let types: BTreeSet<_> = spec.devices.values().filter_map(|entry| entry.software).collect();
    let functions = functions.sriov.keys().filter_map(|name| topology.interfaces.get(name));
    let implied = (types.into_iter().flat_map(|software| software.implied_modules()))
        .chain(functions.filter_map(sriov::virtual_function_driver))
        .chain(
            spec.devices.values().flat_map(|own| own.all_settings()).filter_map(Definition::module),
        )
        .chain(
            spec.interfaces
                .values()
                .any(|own| own.link_type == Some(LinkType::Vlan))
                .then(ModuleName::vlan),
        )
        .chain(
            spec.devices
                .values()
                .filter_map(|own| own.marking())
                .filter_map(|_| Roce::MODULE.map(ModuleName::known)),
        )
        .chain(spec.interfaces.values().any(|own| own.sriov.is_some()).then(ModuleName::ipoib))
        .chain(netns_mode(spec).map(|_| ModuleName::ib_core()));
    let declared =
        spec.modules.iter().map(|(name, entry)| (name.clone(), entry.is(modules::State::Absent)));
    implied.map(|name| (name, false)).chain(declared).collect()
}

/// The sysctls of both sections. Several entries may name one.
pub fn sysctls(spec: &Spec, selecting: &Selecting<'_>) -> Vec<(SysctlName, Declared<KernelValue>)> {
    let mut sysctls: Vec<_> = spec.system.iter().flat_map(|system| system.sysctls()).collect();
    for (label, key, entry) in spec.interface_entries() {
        let Some(own) = &entry.sysctl else { continue };
        for interface in selecting.interfaces(label).objects() {
            sysctls.extend(own.of(interface, &key));
        }
    }
    let mut declared: BTreeSet<_> = sysctls.iter().map(|(name, _)| name.clone()).collect();
    for (label, key, _) in spec.interface_entries().filter(|(.., own)| own.source_routing.is_some())
    {
        for interface in selecting.interfaces(label).objects() {
            let implied = FOR_SOURCE_ROUTING.into_iter().filter_map(|(leaf, value)| {
                let name = SysctlName::of_interface("ipv4", interface, leaf).ok()?;
                let (value, reason) =
                    (value.to_string().try_into().ok()?, "`source-routing` needs it".to_owned());
                declared
                    .insert(name.clone())
                    .then(|| (name, Declared::implied(value, key.join("source-routing"), reason)))
            });
            sysctls.extend(implied);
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

/// The interfaces that the entries of which `picks` holds stand for.
pub fn interfaces(
    spec: &Spec,
    selecting: &Selecting<'_>,
    picks: fn(&InterfaceSpec) -> bool,
) -> BTreeSet<InterfaceName> {
    let mut names = BTreeSet::new();
    for (label, _) in spec.interfaces.iter().filter(|(_, entry)| entry.is_present() && picks(entry))
    {
        names.extend(selecting.interfaces(label).objects().cloned());
    }
    names
}

pub fn declares_an_mtu(spec: &Spec) -> bool {
    spec.interfaces.values().any(|entry| entry.mtu.is_some())
        || spec
            .devices
            .values()
            .any(|entry| entry.mtu.is_some() || entry.ports.values().any(|port| port.mtu.is_some()))
}

/// The keys of the settings that the config may declare, by interface or device.
pub fn settings(spec: &Spec, topology: &Topology, selecting: &Selecting<'_>) -> Needs {
    let mut keys = Needs::new();
    for (label, _, entry) in spec.interface_entries() {
        for (setting, _) in entry.settings() {
            for name in selecting.interfaces(label).objects() {
                keys.entry(Target::Interface(name.clone())).or_default().insert(setting.key);
            }
        }
    }
    for (label, _, entry) in spec.device_entries(State::Present) {
        let (of_device, of_interface): (&[_], &[_]) = match (entry.marking(), &entry.ecn) {
            (Some(_), _) => (&["roce", "traffic-class"], &["dcb", "pause", "ecn"]),
            (None, Some(_)) => (&[], &["ecn"]),
            (None, None) => continue,
        };
        for device in selecting.devices(label).objects() {
            let name = if let Origin::Present(name) = &device.origin { name } else { &device.name };
            // A software device may be renamed from one that has its interface.
            let namesakes = device.carriers.iter().flat_map(|own| topology.devices_on(own));
            for name in namesakes.map(|(name, _)| name).chain([name]) {
                if topology.devices.contains_key(name) {
                    keys.entry(Target::Device(name.clone())).or_default().extend(of_device);
                }
            }
            for name in device.carriers.iter().flat_map(|own| topology.physical_under(own)) {
                keys.entry(Target::Interface(name.clone())).or_default().extend(of_interface);
            }
        }
    }
    let has_lossless = spec.devices.values().any(|entry| entry.marking().is_some());
    if has_lossless && spec.ucx.is_some()
        || spec.nccl.as_ref().is_some_and(|own| has_lossless || own.derives_tos())
    {
        for name in topology.devices.keys() {
            keys.entry(Target::Device(name.clone())).or_default().insert("roce");
        }
    }
    // A device may get any entry's settings with its new name.
    let renames =
        spec.devices.values().any(|entry| entry.selector.is_some() && entry.name.is_some());
    for (label, _, entry) in spec.device_entries(State::Present) {
        let own: Vec<_> = entry.all_settings().map(|setting| setting.key).collect();
        let candidates: Vec<_> = match () {
            () if own.is_empty() => continue,
            () if renames || entry.selector.is_some() || entry.name.is_some() => {
                topology.devices.iter().collect()
            }
            () => topology.devices.get_key_value(label).into_iter().collect(),
        };
        for (name, device) in candidates {
            if renames || may_name(label, entry, name, device) {
                keys.entry(Target::Device(name.clone())).or_default().extend(&own);
            }
        }
    }
    keys
}

fn may_name(label: &str, entry: &DeviceSpec, name: &DeviceName, device: &Device) -> bool {
    match &entry.selector {
        Some(selector) => selector.matches(
            name,
            device,
            &Related { netdevs: device.known_by().cloned().collect(), functions: None },
        ),
        None => {
            let netdev = device.parent.get().map_or("", |netdev| netdev);
            entry.name.as_deref().is_some_and(placeholders::has_index)
                || entry.name_at(label, netdev, None).is_some_and(|own| own.as_ref() == Ok(name))
        }
    }
}
