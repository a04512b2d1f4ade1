//! The software devices that the kernel would destroy unasked. Steps of their own delete them, so
//! that their users are heeded and an undo brings them back.

use super::{ResolvedDevices, Resolver};
use crate::model::Kind;
use crate::resources::devices::State;

impl<'a> Resolver<'a, '_> {
    /// Those whose interface goes. One comes back if that does with the same step; otherwise an entry
    /// that declares it makes it again in a later round.
    pub(super) fn resolve_orphans(&mut self, resolved: &mut ResolvedDevices<'a>) {
        let topology = &self.snapshot.topology;
        for (name, device) in &topology.devices {
            let Some(netdev) = device.parent.get() else { continue };
            let Some(cause) = self.draft.planned.remover(Kind::Interface, netdev).cloned() else {
                continue;
            };
            let reason = format!("{} destroys {netdev}", cause.action);
            if !self.draft.planned.can_restore(netdev, |own| !self.stays(Kind::Interface, own)) {
                // Nothing brings the interface back, so there is no undo to prepare.
                resolved.mentioned.insert(name.clone());
            } else if self.delete(name, Some(&cause.key), Some(reason), resolved)
                && let Some(deletion) = self.desired.devices.deletions.get_mut(name)
            {
                deletion.clears.push(cause.resource);
                let is_unwanted =
                    self.spec.devices.get(name.as_str()).is_some_and(|own| own.is(State::Absent));
                deletion.returns_as =
                    (self.remade.contains(netdev) && !is_unwanted).then(|| name.clone());
            }
        }
    }

    /// Those whose driver is loaded again. They come back as they were, declared or not.
    pub(super) fn resolve_reloaded(&mut self, resolved: &mut ResolvedDevices<'a>) {
        let reloads = self.desired.parameters.reloads.clone();
        for (name, device) in &self.snapshot.topology.devices {
            let module = device.software.get().map(|software| software.module());
            let Some((module, cause)) = module.and_then(|module| reloads.get_key_value(&module))
            else {
                continue;
            };
            self.draft.relies(Kind::Module.id(module), Kind::Device.id(name));
            let mut returns_as = None;
            if !self.desired.devices.deletions.contains_key(name) {
                let renamed = self.desired.devices.renames.remove(name);
                let final_name = renamed.map_or(name.clone(), |renamed| renamed.value);
                let future = std::mem::take(&mut resolved.future);
                self.delete(
                    name,
                    Some(&cause.key),
                    Some(format!("{module} is loaded again")),
                    resolved,
                );
                (resolved.future, returns_as) = (future, Some(final_name));
            }
            if let Some(deletion) = self.desired.devices.deletions.get_mut(name) {
                deletion.returns_as = returns_as;
                deletion.clears.extend(reloads.keys().map(|module| Kind::Module.id(module)));
            }
        }
    }
}
