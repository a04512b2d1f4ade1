//! Selectors, implied state and conflicts: all that crosses kinds. Pure.

mod devices;
mod implied;
mod interfaces;
mod modules;
mod system;
mod upheaval;
mod validate;

pub use validate::validate;

use crate::catalog::{Desired, Operation, Snapshot, Spec};
use crate::model::{Code, Draft, Finding, KeyPath, ResourceId};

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
        upheaval: Default::default(),
    };
    resolver.resolve_modules();
    resolver.resolve_functions();
    resolver.resolve_interfaces();
    resolver.resolve_sysctls();
    resolver.resolve_devices();
    resolver.imply();
    resolver.imply_function_drivers();
    resolver.desired
}

struct Resolver<'a, 'draft> {
    spec: &'a Spec,
    snapshot: &'a Snapshot,
    prune: bool,
    desired: Desired<'a>,
    draft: &'draft mut Draft<Operation>,
    upheaval: upheaval::Upheaval,
}

impl Resolver<'_, '_> {
    /// Deals with an entry that stands for nothing on this host.
    fn nothing_matches(
        &mut self,
        key: KeyPath,
        resource: ResourceId,
        optional: Option<bool>,
        blocker: impl FnOnce(&Self) -> Finding,
    ) {
        if self.defer(&key, resource.clone()) {
            self.upheaval.is_missed = true;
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
