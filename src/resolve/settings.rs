//! The settings of the devices that each entry stands for, and the modules that keep them.

use super::Resolver;
use super::devices::foreseen;
use crate::model::{Declared, Kind, Target};
use crate::settings::Object;

impl Resolver<'_, '_> {
    pub(super) fn resolve_device_settings(&mut self) {
        let (devices, wanted) = (&self.desired.devices, &mut self.desired.settings);
        let topology = &self.snapshot.topology;
        for entry in devices.entries.iter().filter(|own| own.spec.all_settings().next().is_some()) {
            let of_all = (entry.key.clone(), entry.spec.settings());
            let ports = entry.spec.ports.iter();
            let of_ports = ports.map(|(&number, port)| {
                (number, (entry.key.join("ports").join(number), port.settings()))
            });
            let of_ports = of_ports.collect();
            for (name, present) in &entry.devices {
                let present = present.as_ref().and_then(|own| topology.devices.get_key_value(own));
                let object = match (present, devices.creations.get(name)) {
                    (Some((own, device)), _) if devices.deletions.contains_key(own) => {
                        Object::NewDevice(device.clone().into())
                    }
                    (Some((own, device)), _) => Object::Device(own.clone(), device),
                    (None, Some(creation)) => Object::NewDevice(foreseen(&creation.value).into()),
                    (None, None) => continue,
                };
                self.draft.findings.extend(wanted.declare(
                    &Target::Device(name.clone()),
                    &object,
                    &of_all,
                ));
                self.draft.findings.extend(wanted.declare_ports(name, &object, &of_all, &of_ports));
                for setting in entry.spec.all_settings() {
                    let Some(module) = setting.module() else { continue };
                    self.draft.relies(Kind::Device.id(name), Kind::Module.id(&module));
                    let reason = format!("`{}` of {name} needs it", setting.key);
                    let implied = Declared::implied(true, entry.key.join(setting.key), reason);
                    self.desired.modules.entry(module).or_insert(implied);
                }
            }
        }
        for (former, deletion) in &devices.deletions {
            if let (Some(name), Some(key), Some(device)) =
                (&deletion.returns_as, &deletion.key, topology.devices.get(former))
            {
                wanted.carry_over((former, device), name, &self.snapshot.readings, key);
            }
        }
    }
}
