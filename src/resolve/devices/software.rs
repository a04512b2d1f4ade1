//! The entries that create devices.

use std::collections::BTreeMap;

use super::{ResolvedDevices, Resolver};
use crate::model::{Code, DeviceName, Finding, InterfaceName, KeyPath, Kind, Seen, SoftwareType};
use crate::model::{Declared, Pattern};
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices::{Binding, DeviceSpec, Entry, State};

impl<'a> Resolver<'a, '_> {
    pub(super) fn resolve_software(&mut self, resolved: &mut ResolvedDevices<'a>) {
        for (label, key, entry) in self.spec.device_entries(State::Present) {
            let (Some(software), Some(netdev)) = (entry.software, &entry.netdev) else { continue };
            let mut devices = BTreeMap::new();
            for (netdev, index) in self.carriers(label, &key, entry, software, netdev) {
                match entry.name_at(label, &netdev, index) {
                    None => {}
                    Some(Ok(name)) => {
                        self.bind(
                            Declared::new(
                                Binding { name: name.clone(), software, netdev },
                                key.clone(),
                            ),
                            resolved,
                        );
                        devices.insert(name.clone(), resolved.future.get(&name).cloned().flatten());
                    }
                    Some(Err(cause)) => {
                        let finding = Finding::blocker(Code::InvalidName, cause)
                            .on(Kind::Device.id(label))
                            .at(key.join("name"));
                        self.draft.add_finding(finding.hint("choose another name"));
                    }
                }
            }
            // Whatever has the name is not left over just because its entry cannot be met now.
            if devices.is_empty() && entry.optional != Some(true) {
                resolved.mentioned.extend(entry.name_at(label, "", None).and_then(Result::ok));
            }
            devices.keys().for_each(|name| {
                self.draft.stands_for(Kind::Device.id(label), Kind::Device.id(name))
            });
            self.desired.devices.entries.push(Entry { key, spec: entry, devices });
        }
    }

    /// The interfaces that are to carry this entry's devices.
    fn carriers(
        &mut self,
        label: &str,
        key: &KeyPath,
        entry: &DeviceSpec,
        software: SoftwareType,
        netdev: &NameOrReference<Pattern>,
    ) -> Vec<(InterfaceName, Option<usize>)> {
        let resource = Kind::Device.id(if entry.names_each() {
            label
        } else {
            entry.name.as_deref().unwrap_or(label)
        });
        let interfaces = &self.snapshot.topology.interfaces;
        let carriers = self.selecting.carriers(label);
        let vlan = carriers
            .members
            .is_empty()
            .then(|| self.selecting.netdevs(netdev).members.into_iter().next())
            .flatten();
        if entry.indexed_field().is_some() {
            self.tell_of_numbering(key, &resource, &carriers);
        }
        let is_literal =
            matches!(netdev, NameOrReference::Name(pattern) if pattern.literal().is_some());
        let is_fixed = match netdev {
            NameOrReference::Reference(label) => {
                self.spec.interfaces.get(label).is_some_and(|entry| entry.is_by_key())
            }
            NameOrReference::Name(_) => is_literal,
        };
        // More may match later.
        if !is_fixed {
            self.defer(key, resource.clone(), (Kind::Interface, None));
        }
        match (&vlan, carriers.members.len()) {
            (Some((vlan, _)), 0) if is_literal || entry.optional != Some(true) => {
                let parent = interfaces
                    .get(vlan)
                    .and_then(|interface| interface.parent.as_ref())
                    .map(|parent| format!(", {parent}"));
                let message = format!(
                    "{} cannot be created on {vlan}: the kernel refuses Soft-RoCE on a VLAN",
                    resource.name
                );
                let hint = format!(
                    "bind it to the parent{}; the VLAN's addresses then appear among its GIDs",
                    parent.unwrap_or_default()
                );
                self.draft.add_finding(
                    Finding::blocker(Code::RxeOnVlan, message)
                        .on(resource)
                        .at(key.join("netdev"))
                        .hint(hint),
                );
            }
            (_, 0) => self.no_netdev(netdev, key.join("netdev"), resource, entry.optional),
            (_, 2..) if !entry.names_each() => {
                let finding = Self::ambiguous(
                    key.join("netdev"),
                    carriers.objects(),
                    &format!("the device {}", resource.name),
                )
                .on(resource);
                self.draft.add_finding(
                    finding.hint(format!(
                        "add `name: \"{software}_{{netdev}}\"` to create one on each"
                    )),
                );
                return Vec::new();
            }
            _ => {}
        }
        carriers.members
    }

    fn bind(&mut self, mut wanted: Declared<Binding>, resolved: &mut ResolvedDevices<'a>) {
        let name = wanted.value.name.clone();
        if let Some(first) = resolved.bindings.get(&name) {
            if first.value != wanted.value {
                self.conflict(
                    &name,
                    format!("two entries declare {name} differently"),
                    [&wanted.key, &first.key],
                );
            }
            return;
        }
        resolved.bindings.insert(name.clone(), wanted.clone());
        if let Some(Some(present)) = resolved.future.get(&name).cloned() {
            resolved.mentioned.insert(present.clone());
            let reason =
                format!("it moves to {} on {}", wanted.value.software, wanted.value.netdev);
            match self.present_binding(&present) {
                Ok(found)
                    if (found.software, &found.netdev)
                        == (wanted.value.software, &wanted.value.netdev) =>
                {
                    return;
                }
                Ok(found) if present == name => {
                    wanted.reason = Some(format!("it replaces the one on {}", found.netdev));
                    if !self.delete(&present, Some(&wanted.key), Some(reason), resolved) {
                        return;
                    }
                }
                Ok(_) => {
                    let rename = self
                        .desired
                        .devices
                        .renames
                        .get(&present)
                        .map_or(&wanted.key, |rename| &rename.key)
                        .clone();
                    return self.conflict(
                        &name,
                        format!("{present} is renamed to {name}, which is declared differently"),
                        [&wanted.key, &rename],
                    );
                }
                Err(finding) if finding.severity == crate::model::Severity::Unknown => {
                    return self.draft.add_finding(finding.at(wanted.key));
                }
                Err(finding) => {
                    let taken = Finding::blocker(
                        Code::NameTaken,
                        format!("the name {name} is taken: {}", finding.message),
                    );
                    return self.draft.add_finding(
                        taken.on(Kind::Device.id(&name)).at(wanted.key).hint("choose another name"),
                    );
                }
            }
        }
        resolved.future.insert(name.clone(), None);
        self.desired.devices.creations.insert(name, wanted);
    }

    /// What a device is bound to, or why it is not ours to delete.
    pub(super) fn present_binding(&self, name: &DeviceName) -> Result<Binding, Finding> {
        let device = self.present_device(name);
        let finding = match device.map(|device| (&device.software, &device.parent)) {
            Some((&Seen::Is(software), Seen::Is(netdev))) => {
                return Ok(Binding { name: name.clone(), software, netdev: netdev.clone() });
            }
            Some((Seen::Unknown(reason), _) | (_, Seen::Unknown(reason))) => {
                Finding::unobserved(format!("the interface of {name}"), reason)
            }
            Some((Seen::Is(_), Seen::Absent)) => Finding::blocker(
                Code::ForeignNamespace,
                format!("{name} is bound to an interface of another network namespace"),
            )
            .hint("run rdmactl in that namespace"),
            _ => {
                let on = device
                    .and_then(|device| device.netdevs().next())
                    .map(|netdev| format!(" on {netdev}"))
                    .unwrap_or_default();
                Finding::blocker(Code::HardwareDevice, format!("{name} is a hardware device{on}"))
                    .hint("only software devices can be deleted")
            }
        };
        Err(finding.on(Kind::Device.id(name)))
    }

    /// An interface carries one device of each type.
    pub(super) fn check_slots(&mut self, resolved: &ResolvedDevices<'a>) {
        if self.desired.devices.creations.is_empty() {
            return;
        }
        let mut holders: BTreeMap<(InterfaceName, SoftwareType), &DeviceName> = BTreeMap::new();
        for (name, present) in &resolved.future {
            if let Some(found) =
                present.as_ref().and_then(|present| self.present_binding(present).ok())
            {
                holders.insert((found.netdev, found.software), name);
            }
        }
        for (name, wanted) in
            resolved.bindings.iter().filter(|(name, _)| resolved.future.get(*name) == Some(&None))
        {
            let Binding { software, netdev, .. } = &wanted.value;
            let Some(holder) = holders.insert((netdev.clone(), *software), name) else { continue };
            self.desired.devices.creations.remove(name);
            if let Some(other) = resolved.bindings.get(holder) {
                self.conflict(
                    name,
                    format!(
                        "{holder} and {name} are both declared on {netdev}, which can carry one"
                    ),
                    [&wanted.key, &other.key],
                );
                continue;
            }
            let prune = if resolved.owners.get(holder.as_str()) == Some(&&self.spec.owner()) {
                "pass --prune, or "
            } else {
                ""
            };
            let finding = Finding::blocker(
                Code::InterfaceTaken,
                format!("{name} cannot be created on {netdev}, which carries {holder} already"),
            );
            let hint = format!(
                "{prune}declare `{holder}: {{state: absent}}`; or keep the device, and call the entry {holder}"
            );
            self.draft.add_finding(
                finding.on(Kind::Device.id(name)).at(wanted.key.join("netdev")).hint(hint),
            );
        }
    }
}
