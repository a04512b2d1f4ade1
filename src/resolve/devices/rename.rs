//! Final names, which all other entries then see.

use std::collections::BTreeMap;

use super::{ResolvedDevices, Resolver};
use crate::model::Declared;
use crate::model::{Code, Device, DeviceName, Finding, Kind};
use crate::resources::devices::State;

impl<'a> Resolver<'a, '_> {
    pub(super) fn resolve_renames(&mut self, resolved: &mut ResolvedDevices<'a>) {
        let devices = self.snapshot.topology.devices.iter();
        let stays = |name: &DeviceName, device: &Device| {
            self.stays(Kind::Device, name)
                && device.parent.get().is_none_or(|own| self.stays(Kind::Interface, own))
        };
        let devices: BTreeMap<_, _> =
            devices.filter(|(name, device)| stays(name, device)).collect();
        let mut names: BTreeMap<&DeviceName, Option<Declared<DeviceName>>> = BTreeMap::new();
        for (label, key, entry) in
            self.spec.device_entries(State::Present).filter(|(.., entry)| entry.name.is_some())
        {
            let Some(selector) = &entry.selector else { continue };
            let key = key.join("name");
            let netdevs =
                selector.netdev.as_ref().map(|netdev| self.netdevs(netdev)).unwrap_or_default();
            let matched: Vec<_> = devices
                .iter()
                .map(|(&name, &device)| (name, device))
                .filter(|(name, device)| selector.matches(name, device, &netdevs))
                .collect();
            if matched.len() > 1 && !entry.names_each() {
                let finding =
                    Self::ambiguous(key, matched.iter().map(|(name, _)| name), "its name")
                        .on(Kind::Device.id(label));
                self.draft
                    .add_finding(finding.hint("narrow the match, or put `{netdev}` in the name"));
                continue;
            }
            for (present, device) in matched {
                let name = match device.own_netdev() {
                    None if entry.names_each() => {
                        Err(format!("{present} has no interface to be named after"))
                    }
                    netdev => entry.name_on(label, netdev.map_or("", |netdev| netdev)),
                };
                let finding = match name {
                    Ok(name) => Declared::new(name, key.clone()).claim(
                        names.entry(present).or_default(),
                        "name",
                        Kind::Device.id(present),
                    ),
                    Err(cause) => Some(
                        Finding::blocker(Code::InvalidName, cause)
                            .on(Kind::Device.id(present))
                            .at(key.clone())
                            .hint("choose another name"),
                    ),
                };
                self.draft.findings.extend(finding);
            }
        }

        let mut renames: BTreeMap<_, _> = names
            .into_iter()
            .filter_map(|(present, name)| Some((present.clone(), name?)))
            .collect();
        let keys: BTreeMap<_, _> =
            renames.iter().map(|(present, name)| (present.clone(), name.key.clone())).collect();
        renames.retain(|present, name| *present != name.value);
        resolved.future = devices
            .into_keys()
            .filter(|name| !renames.contains_key(*name))
            .map(|name| (name.clone(), Some(name.clone())))
            .collect();
        for (present, name) in &renames {
            let Some(Some(holder)) =
                resolved.future.insert(name.value.clone(), Some(present.clone()))
            else {
                continue;
            };
            let message = format!(
                "{present} cannot be named {}, as {holder} has that name or is to get it",
                name.value
            );
            let mut finding = Finding::blocker(Code::NameTaken, message)
                .on(Kind::Device.id(&name.value))
                .at(name.key.clone());
            finding.keys.extend(keys.get(&holder).cloned());
            self.draft.add_finding(finding.hint("rename that device too, or choose another name"));
        }
        self.desired.devices.renames = renames;
    }
}
