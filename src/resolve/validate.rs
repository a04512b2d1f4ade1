//! The errors across sections that hold on any host.

use std::collections::BTreeMap;

use crate::catalog::{Spec, namespaces};
use crate::model::{Code, Finding, KeyPath, Kind, ModuleName, RdmaMtu, Severity, SoftwareType};
use crate::model::{Declared, Pattern};
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices::{DeviceSpec, State};
use crate::resources::modules;

pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut errors = super::system::validate(spec);
    errors.extend(super::references::validate(spec));
    let mut carriers = BTreeMap::new();
    for (label, key, entry) in spec.device_entries(State::Present) {
        if let Some((namespace, reference)) = entry
            .namespace
            .as_ref()
            .and_then(|own| Some((own, spec.outer_reference_to((Kind::Device, label))?)))
        {
            errors.push(Finding {
                severity: Severity::Error,
                ..namespaces::out_of_reach(reference, label, namespace)
            });
        }
        let kept =
            entry.all_settings().filter_map(|setting| Some((setting.module()?, setting.key)));
        for (module, setting) in BTreeMap::from_iter(kept) {
            errors.extend(absent_module(spec, label, &module, key.join(setting)));
        }
        let (Some(software), Some(netdev)) = (entry.software, &entry.netdev) else { continue };

        errors.extend(absent_module(spec, label, &software.module(), key.join("type")));
        errors.extend(too_small_for(spec, label, &key, entry, software, netdev));
        let name = entry.name.as_deref().unwrap_or(label);
        if let Some((other, other_key)) = carriers
            .insert((netdev.to_string(), software), (name, key.join("netdev")))
            .filter(|(other, _)| *other != name)
        {
            let finding = Finding::error(
                Code::Conflict,
                format!("{other} and {name} are both declared on {netdev}, which can carry one"),
            );
            errors.push(
                finding
                    .at(key.join("netdev"))
                    .at(other_key)
                    .hint("give each device an interface of its own"),
            );
        }
    }
    errors
}

fn absent_module(spec: &Spec, label: &str, module: &ModuleName, key: KeyPath) -> Option<Finding> {
    spec.modules.get(module).filter(|entry| entry.is(modules::State::Absent))?;
    let message = format!("{label} needs the module {module}, which is declared absent");
    let finding = Finding::error(Code::Conflict, message).hint("remove one of the two");
    Some(finding.at(key).at(KeyPath::new("modules").join(module)))
}

fn too_small_for(
    spec: &Spec,
    label: &str,
    key: &KeyPath,
    entry: &DeviceSpec,
    software: SoftwareType,
    netdev: &NameOrReference<Pattern>,
) -> Option<Finding> {
    let (least, key) = entry.least_mtu(key, 1)?;
    let (name, interface) = match netdev {
        NameOrReference::Reference(label) => spec.interfaces.get_key_value(label)?,
        NameOrReference::Name(pattern) => spec
            .interfaces
            .get_key_value(pattern.literal()?)
            .filter(|(_, entry)| entry.is_by_key())?,
    };
    let declared = Declared::new(
        (!interface.is_ignored()).then_some(interface.mtu)??,
        KeyPath::new("interfaces").join(name).join("mtu"),
    );
    mtu_too_small(Severity::Error, (label, least, software.overhead(), key), name, &declared)
}

/// The device comes as its name, least MTU, overhead and key.
pub fn mtu_too_small(
    severity: Severity,
    device: (&str, RdmaMtu, u32, KeyPath),
    netdev: &str,
    declared: &Declared<u32>,
) -> Option<Finding> {
    let (name, least, overhead, key) = device;
    let carried = RdmaMtu::carried_by(declared.value, overhead);
    (carried < least).then(|| {
        let message = format!("{name} is to have an RDMA MTU of {least}, but an MTU of {} on {netdev} gives {carried}", declared.value);
        let hint = format!("declare at least {} for {netdev}, or leave its MTU out", least.interface_mtu(overhead));
        Finding::new(severity, Code::MtuTooSmall, message).at(key).at(declared.key.clone()).hint(hint)
    })
}
