//! Which devices each entry stands for, and which are to come, go or change their name.

mod destroyed;
mod removal;
mod rename;
mod software;

use std::collections::{BTreeMap, BTreeSet};

use super::Resolver;
use super::interfaces::with_properties;
use crate::model::Declared;
use crate::model::{Code, Device, DeviceName, Finding, KeyPath, Kind, Owner, Seen, text};
use crate::resources::devices::{Binding, DeviceSpec, Entry, Selector, State};

/// What the passes over the entries have settled so far.
#[derive(Default)]
struct ResolvedDevices<'a> {
    /// The devices that the host will have, by final name, each with its present name.
    future: BTreeMap<DeviceName, Option<DeviceName>>,
    /// The software devices that are declared.
    bindings: BTreeMap<DeviceName, Declared<Binding>>,
    /// The present names of the devices that some entry stands for.
    mentioned: BTreeSet<DeviceName>,
    owners: BTreeMap<&'a str, &'a Owner>,
}

impl<'a> Resolver<'a, '_> {
    pub(super) fn resolve_devices(&mut self) {
        let records =
            self.snapshot.owned.iter().filter(|record| record.resource.kind == Kind::Device);
        let mut resolved = ResolvedDevices {
            owners: records.map(|record| (record.resource.name.as_str(), &record.owner)).collect(),
            ..ResolvedDevices::default()
        };
        self.resolve_renames(&mut resolved);
        self.resolve_orphans(&mut resolved);
        self.resolve_software(&mut resolved);
        self.resolve_absent(&mut resolved);
        self.resolve_existing(&mut resolved);
        self.resolve_undeclared(&mut resolved);
        self.check_slots(&resolved);
        self.resolve_reloaded(&mut resolved);
        self.desired.final_devices = resolved.future.into_keys().collect();
    }

    fn present_device(&self, name: &str) -> Option<&'a Device> {
        self.snapshot.topology.devices.get(name)
    }

    /// The entries that neither create nor delete. They see the devices as they will be.
    fn resolve_existing(&mut self, resolved: &mut ResolvedDevices<'a>) {
        for (label, key, entry) in
            self.spec.device_entries(State::Present).filter(|(.., entry)| entry.software.is_none())
        {
            let devices = self.select(label, entry, resolved);
            // More may match later.
            if entry.selector.is_some() {
                self.defer(&key, Kind::Device.id(label), (Kind::Device, None));
            }
            if entry.indexed_field().is_some() {
                self.tell_of_numbering(
                    &key,
                    &Kind::Device.id(label),
                    &self.selecting.devices(label),
                );
            }
            if let Some(doubt) = self.doubt(label, entry, &devices, resolved) {
                self.draft.add_finding(doubt.on(Kind::Device.id(label)).at(key.join("match")));
                if devices.is_empty() {
                    continue;
                }
            }
            if devices.is_empty() {
                self.nothing_matches(
                    key.join("match"),
                    Kind::Device.id(label),
                    (Kind::Device, entry.selector.is_none().then_some(label)),
                    entry.optional,
                    |resolver| resolver.no_device(label, entry),
                );
                continue;
            }
            // Once it existed, this entry would rename it from under the one that declares it.
            for (name, binding) in
                devices.keys().filter_map(|name| resolved.bindings.get_key_value(name))
            {
                if entry.name.is_some()
                    && entry
                        .name_at(label, &binding.value.netdev, None)
                        .and_then(Result::ok)
                        .as_ref()
                        != Some(name)
                {
                    self.conflict(
                        name,
                        format!("{key} would rename {name}, which is declared by that name"),
                        [&key, &binding.key],
                    );
                }
            }
            resolved.mentioned.extend(devices.values().flatten().cloned());
            devices.keys().for_each(|name| {
                self.draft.stands_for(Kind::Device.id(label), Kind::Device.id(name))
            });
            self.desired.devices.entries.push(Entry { key, spec: entry, devices });
        }
    }

    fn select(
        &self,
        label: &str,
        entry: &DeviceSpec,
        resolved: &ResolvedDevices<'a>,
    ) -> BTreeMap<DeviceName, Option<DeviceName>> {
        let Some(selector) = &entry.selector else {
            return resolved
                .future
                .get_key_value(label)
                .map(|(name, present)| (name.clone(), present.clone()))
                .into_iter()
                .collect();
        };
        let related = self.selecting.related(label, selector);
        let matches = |name: &DeviceName, present: &Option<DeviceName>| match present
            .as_ref()
            .and_then(|name| self.present_device(name))
        {
            Some(device) => selector.matches(name, device, &related),
            None => resolved
                .bindings
                .get(name)
                .is_some_and(|binding| selector.matches(name, &binding.value.foreseen(), &related)),
        };
        resolved
            .future
            .iter()
            .filter(|(name, present)| matches(name, present))
            .map(|(name, present)| (name.clone(), present.clone()))
            .collect()
    }

    /// A device that might match, if only one of its properties could be read.
    fn doubt(
        &self,
        label: &str,
        entry: &DeviceSpec,
        picked: &BTreeMap<DeviceName, Option<DeviceName>>,
        resolved: &ResolvedDevices<'a>,
    ) -> Option<Finding> {
        let selector = entry.selector.as_ref()?;
        let mut others = resolved.future.iter().filter(|(name, _)| !picked.contains_key(*name));
        others.find_map(|(name, present)| {
            let device = self.present_device(present.as_ref()?)?;
            let (rest, reason) = without_unreadable(selector, device)?;
            let related = self.selecting.related(label, &rest);
            rest.matches(name, device, &related).then(|| {
                Finding::unobserved(format!("whether {name} matches {{{selector}}}"), reason)
            })
        })
    }

    fn no_device(&self, label: &str, entry: &DeviceSpec) -> Finding {
        let devices = &self.snapshot.topology.devices;
        let Some(selector) = &entry.selector else {
            if let Some(cause) = self.draft.planned.remover(Kind::Device, label) {
                return cause.conflict(label);
            }
            let hint = match text::nearest(label, devices.keys().map(DeviceName::as_str)) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => "to create a software device, give it a `type` and a `netdev`.".to_owned(),
            };
            return Finding::blocker(
                Code::DeviceMissing,
                format!("there is no RDMA device {label}"),
            )
            .hint(format!("{hint} This host has {}", text::list(devices.keys())));
        };
        let described = devices.iter().map(|(name, device)| {
            let guid = selector.guid.as_ref().and(device.guid.get()).map(String::as_str);
            let layer =
                device.ports.values().find_map(|port| Some(port.link_layer.get()?.to_string()));
            with_properties(
                name,
                [
                    device.driver.as_deref(),
                    device.pci.as_deref(),
                    guid,
                    selector.board.as_ref().and(device.board.as_deref()),
                    layer.as_deref(),
                    device.netdevs().next().map(|name| name.as_str()),
                ],
            )
        });
        Finding::blocker(Code::NoMatch, format!("no RDMA device matches {{{selector}}}")).hint(
            format!(
                "add `optional: true` if this entry may match nothing. This host has {}",
                text::list(described)
            ),
        )
    }

    fn conflict(&mut self, name: &DeviceName, message: String, keys: [&KeyPath; 2]) {
        let finding = Finding::blocker(Code::Conflict, message)
            .on(Kind::Device.id(name))
            .at(keys[0].clone())
            .at(keys[1].clone());
        self.draft.add_finding(finding.hint("remove one, or narrow it"));
    }
}

/// The selector less the properties that could not be read, and why one could not.
fn without_unreadable<'a>(selector: &Selector, device: &'a Device) -> Option<(Selector, &'a str)> {
    fn reason<T>(seen: &Seen<T>) -> Option<&str> {
        seen.known().err().filter(|_| matches!(seen, Seen::Unknown(_)))
    }
    let (mut rest, mut why) = (selector.clone(), None);
    macro_rules! drop_if {
        ($field:ident, $reason:expr) => {
            if let Some(reason) = $reason.filter(|_| rest.$field.is_some()) {
                (rest.$field, why) = (None, why.or(Some(reason)));
            }
        };
    }
    // What was read and is something else does not match for certain.
    let failed = |reason: &&str| !reason.starts_with("it reads");
    let layers = device.ports.values().filter_map(|port| reason(&port.link_layer));
    let is_hardware = |_: &&str| device.software == Seen::Absent;
    drop_if!(guid, reason(&device.guid).filter(failed));
    drop_if!(link_layer, layers.into_iter().find(failed));
    drop_if!(board, device.timed_out.and(reason(&device.guid)));
    drop_if!(numa, reason(&device.numa).filter(is_hardware));
    drop_if!(function, reason(&device.function).filter(is_hardware));
    Some((rest, why?))
}
