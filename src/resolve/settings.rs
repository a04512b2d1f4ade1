//! The settings of the devices that each entry stands for, and the modules that keep them.

use super::Resolver;
use crate::model::{Code, Declared, Finding, Kind, Target, placeholders};
use crate::resources::common::indexed::refused_at;
use crate::settings::{Entry, Object};

impl Resolver<'_, '_> {
    pub(super) fn resolve_device_settings(&mut self) {
        let (devices, wanted) = (&self.desired.devices, &mut self.desired.settings);
        let topology = &self.snapshot.topology;
        let (mut with_ecn, mut lossless) = (Vec::new(), Vec::new());
        for entry in &devices.entries {
            let of_all = (entry.key.clone(), entry.spec.settings());
            let ports = entry.spec.ports.iter();
            let of_ports = ports.map(|(&number, port)| {
                (number, (entry.key.join("ports").join(number), port.settings()))
            });
            let of_ports = of_ports.collect();
            let label = entry.key.keys().last().unwrap_or_default();
            let numbered = entry
                .spec
                .indexed_field()
                .map(|_| self.selecting.devices(label))
                .unwrap_or_default();
            for (name, present) in &entry.devices {
                let index = numbered
                    .members
                    .iter()
                    .find(|(own, _)| own.name == *name)
                    .and_then(|own| own.1);
                let filled = with_placeholders(
                    &of_all,
                    (self.snapshot.identity.short_hostname(), name, index),
                );
                let of_all = match filled {
                    Ok(filled) => filled,
                    Err(finding) => {
                        self.draft.add_finding(finding.on(Kind::Device.id(name)));
                        continue;
                    }
                };
                let present = present.as_ref().and_then(|own| topology.devices.get_key_value(own));
                let object = match (present, devices.creations.get(name)) {
                    (Some((own, device)), _) if devices.deletions.contains_key(own) => {
                        Object::NewDevice(device.clone().into())
                    }
                    (Some((own, device)), _) => Object::Device(own.clone(), device),
                    (None, Some(creation)) => Object::NewDevice(creation.value.foreseen().into()),
                    (None, None) => continue,
                };
                self.draft.findings.extend(wanted.declare(
                    &Target::Device(name.clone()),
                    &object,
                    &of_all,
                ));
                self.draft.findings.extend(wanted.declare_ports(name, &object, &of_all, &of_ports));
                let (key, device) = (&entry.key, || (name.clone(), object.clone()));
                with_ecn.extend(entry.spec.ecn.as_ref().map(|own| (device(), own, key.clone())));
                let marking =
                    entry.spec.marking().map(|own| Declared::new(own, key.join("lossless")));
                lossless.extend(marking.map(|own| (device(), own)));
                for setting in entry.spec.all_settings() {
                    let Some(module) = setting.module() else { continue };
                    self.draft.relies(Kind::Device.id(name), Kind::Module.id(&module));
                    let reason = format!("`{}` of {name} needs it", setting.key);
                    let implied = Declared::implied(true, entry.key.join(setting.key), reason);
                    self.desired.modules.entry(module).or_insert(implied);
                }
            }
        }
        for ((name, object), ecn, key) in with_ecn {
            self.resolve_ecn(&name, &object, ecn, &key);
        }
        for ((name, object), marking) in lossless {
            self.resolve_lossless(&name, &object, marking);
        }
        self.keep_settings();
    }

    fn keep_settings(&mut self) {
        let (topology, wanted) = (&self.snapshot.topology, &mut self.desired.settings);
        for (former, deletion) in &self.desired.devices.deletions {
            if let (Some(name), Some(key), Some(device)) =
                (&deletion.returns_as, &deletion.key, topology.devices.get(former))
            {
                wanted.carry_over((former, device), name, &self.snapshot.readings, key);
            }
        }
    }
}

/// The settings for one device. One that needs an index, where there is none, is left out.
fn with_placeholders(
    (key, settings): &Entry,
    (hostname, name, index): (&str, &str, Option<usize>),
) -> Result<Entry, Finding> {
    let mut filled = Vec::new();
    for (setting, value) in settings {
        let Some(template) = setting.template(value) else {
            filled.push((*setting, value.clone()));
            continue;
        };
        let text = match placeholders::with_any_index(template, index) {
            None => continue,
            Some(Ok(text)) if hostname.is_empty() && text.contains("{hostname}") => {
                Err(Finding::unobserved("the host's name", "the tree does not hold it"))
            }
            Some(text) => {
                text.map_err(|refusal| refused_at(Code::InvalidValue, index.unwrap_or(0), &refusal))
            }
        };
        // A no-break space comes from pasting, and nobody sees it.
        let text =
            text.map_err(|finding| finding.at(key.join(setting.key)))?.replace('\u{a0}', " ");
        filled
            .push((*setting, text.replace("{hostname}", hostname).replace("{name}", name).into()));
    }
    Ok((key.clone(), filled))
}
