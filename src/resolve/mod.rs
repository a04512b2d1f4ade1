//! Selectors, implied state and conflicts: all that crosses kinds. Pure.

mod adapters;
mod addressing;
mod device_lists;
mod devices;
mod functions;
mod implied;
mod interfaces;
mod library_tos;
mod lossless;
mod modules;
mod namespaces;
mod references;
mod settings;
mod system;
mod validate;

pub use namespaces::Claimed;
pub use validate::validate;

use std::collections::BTreeSet;

use crate::catalog::select::{Picks, Selecting};
use crate::catalog::{Circumstances, Desired, Links, Operation, Snapshot, Spec};
use crate::model::{Code, Draft, Finding, InterfaceName, KeyPath, Kind, NamespaceName, ResourceId};

/// The codes of findings that mean "not there yet", which `--wait` waits out.
pub const ABSENCE_CODES: [Code; 7] = [
    Code::AdapterMissing,
    Code::NamespaceMissing,
    Code::InterfaceMissing,
    Code::DeviceMissing,
    Code::NoMatch,
    Code::IndexUnknown,
    Code::AddressMissing,
];

/// The links to rename, delete and create, of those that modules and virtual functions leave.
pub fn links((spec, claimed): (&Spec, &Claimed), snapshot: &Snapshot, prune: bool) -> Links {
    let mut removed = BTreeSet::new();
    if spec.changes_links(&snapshot.owned) {
        let (mut draft, none) = (Draft::new(snapshot.planned()), Links::default());
        Resolver::new((spec, claimed), snapshot, &none, prune, &mut draft).resolve_removals();
        removed = draft.planned.removals();
    }
    Links::settle(
        spec,
        &snapshot.topology,
        Circumstances { owned: &snapshot.owned, prune, removed: &removed },
    )
}

/// `snapshot` is the host as `links` leave it.
pub fn resolve<'a>(
    (spec, claimed): (&'a Spec, &'a Claimed),
    (snapshot, links): (&'a Snapshot, &'a Links),
    prune: bool,
    draft: &mut Draft<Operation>,
) -> Desired<'a> {
    draft.findings.extend(links.findings.iter().cloned());
    let mut resolver = Resolver::new((spec, claimed), snapshot, links, prune, draft);
    resolver.resolve_all();
    resolver.desired
}

/// An entry that waits for a driver's restart would show its contradictions only after that. Adds
/// those that a finished draft lacks.
pub fn add_contradictions_after_restart(
    spec: (&Spec, &Claimed),
    (snapshot, links): (&Snapshot, &Links),
    prune: bool,
    draft: &mut Draft<Operation>,
) {
    let mut trial = Draft::new(snapshot.planned());
    trial.planned.copy_eswitch_modes(&draft.planned);
    let mut resolver = Resolver::new(spec, snapshot, links, prune, &mut trial);
    resolver.ignores_restarts = true;
    resolver.resolve_all();
    let wanted = resolver.desired.settings;
    crate::settings::plan(&wanted, &snapshot.readings, &mut trial);
    let known = BTreeSet::from_iter(draft.findings.iter().map(|own| own.message.clone()));
    let codes = [Code::Conflict, Code::SettingIgnored, Code::RxeOnVlan];
    let is_new = |own: &&Finding| codes.contains(&own.code) && !known.contains(&own.message);
    draft.findings.extend(trial.findings.iter().filter(is_new).cloned());
}

/// The kind of object that an entry picks, and its name if the entry gives one.
type Awaited<'a> = (Kind, Option<&'a str>);

struct Resolver<'a, 'draft> {
    spec: &'a Spec,
    claimed: &'a Claimed,
    snapshot: &'a Snapshot,
    links: &'a Links,
    selecting: Selecting<'a>,
    /// Those that the config names.
    namespaces: BTreeSet<&'a NamespaceName>,
    prune: bool,
    desired: Desired<'a>,
    draft: &'draft mut Draft<Operation>,
    /// The entries that are planned in a later round, in whole or in part.
    deferred: BTreeSet<KeyPath>,
    /// Whether one of them stands for nothing yet.
    awaits_a_match: bool,
    /// The firmware setting with which the next boot brings interfaces or devices.
    awaits_reboot: Option<KeyPath>,
    /// The interfaces that go with a driver's restart, and are back when that step ends.
    remade: BTreeSet<InterfaceName>,
    /// Resolves as if the objects of a driver that restarts stayed as they are.
    ignores_restarts: bool,
}

impl<'a, 'draft> Resolver<'a, 'draft> {
    fn new(
        (spec, claimed): (&'a Spec, &'a Claimed),
        snapshot: &'a Snapshot,
        links: &'a Links,
        prune: bool,
        draft: &'draft mut Draft<Operation>,
    ) -> Self {
        let selecting = Selecting::new(spec, &snapshot.topology, BTreeSet::new());
        let (desired, deferred, awaits_a_match, awaits_reboot, remade) = Default::default();
        Self {
            spec,
            claimed,
            snapshot,
            links,
            selecting,
            namespaces: spec.namespaces(),
            prune,
            desired,
            draft,
            deferred,
            awaits_a_match,
            awaits_reboot,
            remade,
            ignores_restarts: false,
        }
    }

    fn resolve_all(&mut self) {
        self.resolve_removals();
        self.resolve_interfaces();
        self.resolve_sysctls();
        self.resolve_devices();
        self.resolve_device_settings();
        self.resolve_device_lists();
        self.imply();
        self.imply_for_links();
        self.imply_function_drivers();
    }

    /// No entry stands for what goes with a module, a reload or virtual functions, or to another namespace.
    fn resolve_removals(&mut self) {
        self.resolve_modules();
        let physical = self.resolve_physical_adapters();
        self.resolve_functions(&physical);
        self.resolve_virtual_adapters();
        self.forget_removed();
        if self.resolve_namespaces() {
            self.forget_removed();
        }
    }

    fn forget_removed(&mut self) {
        self.selecting =
            Selecting::new(self.spec, &self.snapshot.topology, self.draft.planned.removals());
    }

    /// For an entry that uses `{index}`. What is missing may still come, if the plan may bring it.
    fn tell_of_numbering<T>(&mut self, key: &KeyPath, resource: &ResourceId, picks: &Picks<T>) {
        for remark in &picks.remarks {
            let kind = remark.resource.as_ref().map_or(resource.kind, |own| own.kind);
            remark.resource.iter().for_each(|own| self.draft.relies(resource.clone(), own.clone()));
            if self.defer(key, resource.clone(), (kind, None)) {
                self.awaits_a_match = true;
            } else {
                self.draft.findings.push_once(remark.clone());
            }
        }
    }

    /// Has the entry planned again after the actions that may bring what it waits for. Says
    /// whether there are any.
    fn defer(&mut self, key: &KeyPath, resource: ResourceId, (kind, name): Awaited<'_>) -> bool {
        if kind == Kind::Interface && name.is_some_and(|own| self.links.frees_chosen_name(own)) {
            return false;
        }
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
            let finding = self
                .after_reboot(&key.entry())
                .or_else(|| self.out_of_sight(&key.entry()))
                .unwrap_or_else(|| blocker(self));
            self.draft.add_finding(finding.on(resource).at(key));
        }
    }

    /// The finding for what may have to wait for a firmware setting.
    fn after_reboot(&self, what: &KeyPath) -> Option<Finding> {
        let message =
            format!("{what} waits for the reboot that makes {} live", self.awaits_reboot.as_ref()?);
        let hint = if self.spec.persists() {
            "reboot the host"
        } else {
            "reboot the host and apply again, or add `persist: true`"
        };
        Some(Finding::pending(Code::AwaitsReboot, message).hint(hint).needing_reboot())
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
