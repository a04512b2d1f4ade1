//! Declared modules and their parameters, and what loading and unloading them does to hardware.

use super::Resolver;
use crate::model::Declared;
use crate::model::{Cause, KeyPath, Kind, Node};
use crate::resources::modules::{self, State};

impl Resolver<'_, '_> {
    pub(super) fn resolve_modules(&mut self) {
        let section = KeyPath::new("modules");
        for (name, entry) in self.spec.modules.iter().filter(|(_, entry)| !entry.is(State::Ignore))
        {
            let present = Declared::new(entry.is(State::Present), section.join(name));
            self.desired.modules.insert(name.clone(), present);
            for (parameter, value) in entry.declared_parameters(name) {
                let parameters = self.desired.parameters.declared.entry(name.clone()).or_default();
                parameters.insert(parameter, value);
            }
        }
        self.resolve_netns_mode();
        self.imply_ipoib();
        let (desired, observed) = (&mut self.desired, &self.snapshot.modules);
        desired.parameters.reloads =
            modules::reloads(&desired.modules, &desired.parameters, observed);

        let planned = &mut self.draft.planned;
        let cause = |action, name, wanted: &Declared<bool>| Cause {
            action,
            resource: Kind::Module.id(name),
            key: wanted.key.clone(),
        };
        for (name, wanted) in &desired.modules {
            let file = observed.modules.get(name).and_then(|module| module.file.get());
            match (wanted.value, observed.is_present(name)) {
                (true, false) => {
                    let cause = cause(format!("loading {name}"), name, wanted);
                    for &kind in file.map_or(&[][..], |path| may_bring(path)) {
                        planned.expect_arrivals(kind, &cause);
                    }
                }
                (false, true) => {
                    let cause = cause(format!("unloading {name}"), name, wanted);
                    planned.expect_removal(Node::Module(name.clone()), &cause);
                }
                _ => {}
            }
        }
        desired.restarts_a_driver |= !desired.parameters.reloads.is_empty();
        if !self.ignores_restarts {
            for (name, wanted) in &desired.parameters.reloads {
                let cause = cause(format!("loading {name} again"), name, wanted);
                for kind in planned.expect_removal(Node::Module(name.clone()), &cause) {
                    planned.expect_arrivals(kind, &cause);
                }
            }
        }
    }
}

/// What loading the module with this file may bring. The RDMA core and the software drivers bring
/// nothing, and a vendor's module might bring anything.
fn may_bring(path: &str) -> &'static [Kind] {
    const ONLY_ON_REQUEST: [&str; 7] =
        ["/veth.", "/macvlan.", "/macvtap.", "/ipvlan/", "/tun.", "/tap.", "/vxlan"];
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    match () {
        () if has(&ONLY_ON_REQUEST) => &[],
        () if has(&["ipoib", "/dummy.", "/bonding/"]) => &[Kind::Interface],
        // With a device come its IPoIB interfaces, and udev loads an RDMA driver for an interface.
        () if has(&["drivers/net/", "infiniband/hw/"]) => &[Kind::Interface, Kind::Device],
        () if path.starts_with("kernel/") || path.contains("infiniband/") => &[],
        () => &[Kind::Interface, Kind::Device],
    }
}
