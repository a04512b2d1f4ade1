//! Declared modules and their parameters, and what loading and unloading them does to hardware.

use super::Resolver;
use super::upheaval::Cause;
use crate::model::{KeyPath, Kind};
use crate::resources::common::declared::Declared;
use crate::resources::modules::{self, State};

impl Resolver<'_, '_> {
    pub(super) fn resolve_modules(&mut self) {
        for (name, entry) in self.spec.modules.iter().filter(|(_, entry)| !entry.is(State::Ignore))
        {
            let present =
                Declared::new(entry.is(State::Present), KeyPath::new("modules").join(name));
            self.desired.modules.insert(name.clone(), present);
            for (parameter, value) in entry.declared_parameters(name) {
                let parameters = self.desired.parameters.declared.entry(name.clone()).or_default();
                parameters.insert(parameter, value);
            }
        }
        self.resolve_netns_mode();
        let (desired, observed) = (&mut self.desired, &self.snapshot.modules);
        desired.parameters.reloads =
            modules::reloads(&desired.modules, &desired.parameters, observed);

        let lost_with = |name| modules::driven_by(name, &self.snapshot.topology);
        let cause = |action, name, wanted: &Declared<bool>| Cause {
            action,
            resource: Kind::Module.id(name),
            key: wanted.key.clone(),
        };
        for (name, wanted) in &desired.modules {
            let file = observed.modules.get(name).and_then(|module| module.file.get());
            match (wanted.value, observed.is_present(name)) {
                (true, false) if file.is_some_and(|path| may_add_objects(path)) => {
                    self.upheaval.awaited.push(cause(format!("loading {name}"), name, wanted));
                }
                (false, true) => {
                    let cause = cause(format!("unloading {name}"), name, wanted);
                    self.upheaval.losses.push((cause, lost_with(name)));
                }
                _ => {}
            }
        }
        for (name, wanted) in &desired.parameters.reloads {
            let lost = lost_with(name);
            if !lost.is_empty() {
                let cause = cause(format!("loading {name} again"), name, wanted);
                self.upheaval.awaited.push(cause.clone());
                self.upheaval.losses.push((cause, lost));
            }
        }
    }
}

/// Drivers do; the RDMA core and the software drivers do not. A vendor's module might.
fn may_add_objects(path: &str) -> bool {
    ["drivers/net/", "infiniband/hw/", "ipoib"].iter().any(|part| path.contains(part))
        || !(path.starts_with("kernel/") || path.contains("infiniband/"))
}
