//! Selectors, implied state and conflicts: all that crosses kinds. Pure.

mod devices;
mod functions;
mod implied;
mod interfaces;
mod modules;
mod settings;
mod system;
mod validate;

pub use validate::validate;

use std::collections::BTreeSet;

use crate::catalog::{Desired, Operation, Snapshot, Spec};
use crate::model::{Code, Draft, Finding, KeyPath, Kind, ResourceId};

/// The codes of findings that mean "not there yet", which `--wait` waits out.
pub const ABSENCE_CODES: [Code; 3] = [Code::InterfaceMissing, Code::DeviceMissing, Code::NoMatch];

pub fn resolve<'a>(
    spec: &'a Spec,
    snapshot: &'a Snapshot,
    prune: bool,
    draft: &mut Draft<Operation>,
) -> Desired<'a> {
    let mut resolver = Resolver {
        spec,
        snapshot,
        prune,
        desired: Desired::default(),
        draft,
        deferred: BTreeSet::new(),
        awaits_a_match: false,
    };
    resolver.resolve_modules();
    resolver.resolve_functions();
    resolver.resolve_interfaces();
    resolver.resolve_sysctls();
    resolver.resolve_devices();
    resolver.resolve_device_settings();
    resolver.imply();
    resolver.imply_function_drivers();
    resolver.desired
}

/// The kind of object that an entry picks, and its name if the entry gives one.
type Awaited<'a> = (Kind, Option<&'a str>);

struct Resolver<'a, 'draft> {
    spec: &'a Spec,
    snapshot: &'a Snapshot,
    prune: bool,
    desired: Desired<'a>,
    draft: &'draft mut Draft<Operation>,
    /// The entries that are planned in a later round, in whole or in part.
    deferred: BTreeSet<KeyPath>,
    /// Whether one of them stands for nothing yet.
    awaits_a_match: bool,
}

impl Resolver<'_, '_> {
    /// Has the entry planned again after the actions that may bring what it waits for. Says
    /// whether there are any.
    fn defer(&mut self, key: &KeyPath, resource: ResourceId, (kind, name): Awaited<'_>) -> bool {
        let causes = self.draft.planned.bringers(kind, name);
        let Some(first) = causes.first() else { return false };
        for cause in &causes {
            self.draft.relies(resource.clone(), cause.resource.clone());
        }
        if self.deferred.insert(key.entry()) {
            let message = format!("{} is planned after {}", key.entry(), first.action);
            self.draft.add_finding(
                Finding::deferred(Code::Deferred, message).on(resource).at(key.clone()),
            );
        }
        true
    }

    /// Whether the plan leaves this interface or hardware device in place.
    fn stays(&self, kind: Kind, name: &str) -> bool {
        self.draft.planned.remover(kind, name).is_none()
    }

    /// Deals with an entry that stands for nothing on this host.
    fn nothing_matches(
        &mut self,
        key: KeyPath,
        resource: ResourceId,
        awaited: Awaited<'_>,
        optional: Option<bool>,
        blocker: impl FnOnce(&Self) -> Finding,
    ) {
        if self.defer(&key, resource.clone(), awaited) {
            self.awaits_a_match = true;
        } else if optional != Some(true) {
            self.draft.add_finding(blocker(self).on(resource).at(key));
        }
    }

    /// An entry that matches several objects sets something that only one can have.
    fn ambiguous(
        key: KeyPath,
        matched: impl IntoIterator<Item = impl std::fmt::Display>,
        what: &str,
    ) -> Finding {
        let message = format!(
            "{} matches {}, but only one can have {what}",
            key.entry(),
            crate::model::text::list(matched)
        );
        Finding::blocker(Code::AmbiguousMatch, message).at(key)
    }
}
