//! Declared modules, and whether loading one may bring hardware into view.

use super::Resolver;
use crate::model::KeyPath;
use crate::resources::common::declared::Declared;
use crate::resources::modules::State;

impl Resolver<'_, '_> {
    pub(super) fn resolve_modules(&mut self) {
        for (name, entry) in &self.spec.modules {
            let state = entry.state.unwrap_or_default();
            if state == State::Ignore {
                continue;
            }
            let key = KeyPath::new("modules").join(name);
            self.desired.modules.insert(name.clone(), Declared::new(state == State::Present, key));
            let to_load = self
                .snapshot
                .modules
                .modules
                .get(name)
                .filter(|_| !self.snapshot.modules.is_present(name));
            if state == State::Present
                && to_load
                    .and_then(|module| module.file.get())
                    .is_some_and(|path| may_add_objects(path))
            {
                self.awaited.get_or_insert_with(|| format!("loading {name}"));
            }
        }
    }
}

/// Drivers do; the RDMA core and the software drivers do not. A vendor's module might.
fn may_add_objects(path: &str) -> bool {
    ["drivers/net/", "infiniband/hw/", "ipoib"].iter().any(|part| path.contains(part))
        || !(path.starts_with("kernel/") || path.contains("infiniband/"))
}
