//! Undoing a step that destroys another kind's objects must bring their settings back too.

use super::{Desired, Operation, Snapshot};
use crate::model::{DeviceName, Fact, Kind, ModuleName, Step, Verb};
use crate::resources::{devices, interfaces, system};

pub fn complete_undo(step: &mut Step<Operation>, desired: &Desired<'_>, snapshot: &Snapshot) {
    let settings_of = |name: &DeviceName| {
        devices::settings::restoration(name, &snapshot.device_settings)
            .into_iter()
            .map(Operation::from)
    };
    let topology = &snapshot.topology;
    for fact in &step.removes {
        match fact {
            Fact::Exists(resource) if resource.kind == Kind::Interface => {
                // Only hardware comes back by itself.
                let found = topology.interfaces.get_key_value(resource.name.as_str());
                if let Some((name, interface)) = found.filter(|(_, own)| own.driver.is_some()) {
                    let (settings, sysctls) =
                        (&snapshot.interface_settings, &snapshot.system.sysctls);
                    step.undo.extend(interfaces::settings::restoration(name, interface, settings));
                    step.undo
                        .extend(system::sysctl::restoration(name, sysctls).map(Operation::from));
                }
            }
            Fact::Exists(resource)
                if resource.kind == Kind::Device && step.verb == Verb::Delete =>
            {
                let found = topology.devices.get_key_value(resource.name.as_str());
                step.undo.extend(found.into_iter().flat_map(|(name, _)| settings_of(name)));
                // Undoing it sets RoCE defaults, for which rdma_cm must be back first.
                let rdma_cm = ModuleName::rdma_cm();
                if desired.modules.get(&rdma_cm).is_some_and(|present| !present.value)
                    && snapshot.modules.is_present(&rdma_cm)
                {
                    step.needs.push(Fact::Loaded(rdma_cm));
                }
            }
            Fact::Loaded(module)
                if *module == ModuleName::rdma_cm() && step.verb == Verb::Delete =>
            {
                let names = topology.devices.keys();
                let staying = names.filter(|name| !desired.devices.deletions.contains_key(*name));
                step.undo.extend(staying.flat_map(settings_of));
            }
            _ => {}
        }
    }
}
