//! Which entries apply in which network namespace.
//!
//! In a namespace that the config names, entries see only the devices that the config puts there,
//! and the interfaces of those. The rest of it is the container's own.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::select::{Label, Origin, Selecting, key};
use super::snapshot::observe_topology;
use super::{Circumstances, Links, Scope, Snapshot, Spec};
use crate::model::{
    Code, DeviceName, Failure, Finding, KeyPath, Kind, NamespaceName, Pattern, Seen, Topology,
};
use crate::resources::common::any_of::AnyOf;
use crate::resources::common::function::Parents;
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices::{Detail, State};
use crate::sys::{Host, identity, namespaces};

/// A config, divided among the namespaces of one host.
pub struct Placement<'a> {
    /// For the caller's own. What matches in another need not match here.
    pub outer: Cow<'a, Spec>,
    pub inner: BTreeMap<NamespaceName, Inner>,
    pub findings: Vec<Finding>,
}

pub struct Inner {
    pub spec: Spec,
    /// What the entries see.
    pub topology: Arc<Topology>,
    /// The devices that the config puts here, or in another namespace, each with its entry.
    pub claimed: BTreeMap<DeviceName, KeyPath>,
    pub misplaced: BTreeMap<DeviceName, KeyPath>,
}

/// `outer` has the interfaces by their final names.
pub(super) fn observe(
    host: &Host,
    spec: &Spec,
    scope: Scope,
    outer: &Topology,
) -> Seen<BTreeMap<NamespaceName, Seen<Snapshot>>> {
    let mut names = BTreeSet::from_iter(spec.namespaces().into_iter().cloned());
    match host.require_live() {
        _ if names.is_empty() && scope != Scope::Everything => return Seen::default(),
        Err(failure) => return Seen::Unknown(failure.message),
        Ok(()) if scope == Scope::Everything => names.extend(namespaces::named(host)),
        Ok(()) => {}
    }
    let observe_one = |name: &NamespaceName, host: &Host| {
        let topology = observe_topology(host, false, Detail::default())?;
        if topology.devices.keys().all(|own| outer.devices.contains_key(own)) {
            return Ok(Snapshot {
                identity: identity::observe(host),
                topology: topology.into(),
                ..Snapshot::default()
            });
        }
        let scope = if scope == Scope::Everything { Scope::Settings } else { scope };
        let spec = Inner::of(spec, outer, (name, &topology)).spec;
        Snapshot::observe(host, &spec, scope, identity::observe(host), Vec::new())
    };
    let seen = |name: NamespaceName| {
        let found = match namespaces::enter(host, &name, |host| observe_one(&name, host)) {
            Ok(found) => found.map_or(Seen::Absent, Seen::Is),
            Err(Failure { message, .. }) => Seen::Unknown(message),
        };
        (name, found)
    };
    Seen::Is(names.into_iter().map(seen).collect())
}

impl Snapshot {
    pub fn namespace(&self, name: &NamespaceName) -> Seen<&Self> {
        let found = match &self.namespaces {
            Seen::Is(all) => all.get(name).unwrap_or(&Seen::Absent),
            other => return Seen::Unknown(other.known().err().unwrap_or_default().to_owned()),
        };
        match found {
            Seen::Is(own) => Seen::Is(own),
            Seen::Absent => Seen::Absent,
            Seen::Unknown(reason) => Seen::Unknown(reason.clone()),
        }
    }
}

impl<'a> Placement<'a> {
    pub fn of(spec: &'a Spec, snapshot: &Snapshot) -> Self {
        let mut placement =
            Self { outer: Cow::Borrowed(spec), inner: BTreeMap::new(), findings: Vec::new() };
        let names = spec.namespaces();
        if names.is_empty() {
            return placement;
        }
        let outer = settled(spec, &snapshot.topology);
        for (name, own) in
            names.into_iter().filter_map(|own| Some((own, snapshot.namespace(own).ok()?)))
        {
            placement.inner.insert(name.clone(), Inner::of(spec, &outer, (name, &own.topology)));
        }
        let (selecting, mut homes) =
            (Selecting::new(spec, &outer, BTreeSet::new()), BTreeMap::<_, Vec<_>>::new());
        for (name, inner) in &placement.inner {
            let interfaces =
                inner.spec.interfaces.keys().map(|own| (Kind::Interface, own.as_str()));
            let devices = inner.spec.devices.keys().map(|own| (Kind::Device, own.as_str()));
            let misplaced =
                inner.misplaced.values().filter_map(|own| Some((Kind::Device, own.keys().last()?)));
            interfaces
                .chain(devices)
                .chain(misplaced)
                .for_each(|own| homes.entry(own).or_default().push(name));
        }
        for (label, names) in homes {
            let outer = placement.outer.to_mut();
            let (is_counted, is_here) = match (
                label.0,
                outer.interfaces.get_mut(label.1),
                outer.devices.get_mut(label.1),
            ) {
                (Kind::Interface, Some(own), _) => {
                    own.optional = Some(true);
                    (own.expect.is_some(), !selecting.interfaces(label.1).members.is_empty())
                }
                (_, _, Some(own)) => {
                    own.optional = Some(true);
                    let is_counted = own.expect.as_ref().is_some_and(|own| own.count.is_some());
                    (
                        is_counted,
                        own.namespace.is_none() && !selecting.devices(label.1).members.is_empty(),
                    )
                }
                _ => continue,
            };
            if is_counted && (is_here || names.len() > 1) {
                placement.findings.push(counted_apart(label, names[0]));
            }
            if !is_here && let Some(own) = spec.outer_reference_to(label) {
                placement.findings.push(out_of_reach(own, label.1, names[0]));
            }
        }
        placement
    }
}

impl Spec {
    /// The first key that refers to this entry, and serves only the caller's namespace.
    pub fn outer_reference_to(&self, (kind, label): Label<'_>) -> Option<KeyPath> {
        let refers = |all: Option<&[NameOrReference<Pattern>]>| {
            all.into_iter().flatten().any(|own| own.label() == Some(label))
        };
        if kind == Kind::Interface {
            let mut entries = self.device_entries(State::Present);
            return Some(
                entries
                    .find(|(.., own)| refers(own.netdev.as_ref().map(std::slice::from_ref)))?
                    .1
                    .join("netdev"),
            );
        }
        let lists = [
            ("nccl", self.nccl.as_ref().and_then(|own| own.devices.as_deref())),
            ("ucx", self.ucx.as_ref().and_then(|own| own.devices.as_deref())),
        ];
        lists
            .into_iter()
            .find(|(_, own)| refers(*own))
            .map(|(section, _)| KeyPath::new(section).join("devices"))
    }
}

pub fn out_of_reach(reference: KeyPath, label: &str, namespace: &NamespaceName) -> Finding {
    let message =
        format!("{reference} refers to {label}, and does not reach into the namespace {namespace}");
    Finding::blocker(Code::NamespaceUnsupported, message)
        .at(reference)
        .hint("set that up in the container")
}

fn counted_apart(label: Label<'_>, namespace: &NamespaceName) -> Finding {
    let message = format!(
        "{} matches in the namespace {namespace} and outside it, so it cannot be counted",
        label.1
    );
    Finding::blocker(Code::NamespaceUnsupported, message)
        .on(label.0.id(label.1))
        .at(key(label).join("expect").join("count"))
        .hint("narrow its `match`, such as with `function: physical`, or write one entry for each namespace")
}

impl Inner {
    /// `outer` has the interfaces by their final names.
    fn of(
        spec: &Spec,
        outer: &Topology,
        (namespace, topology): (&NamespaceName, &Topology),
    ) -> Self {
        let mut spec = without_outer_names(spec, outer);
        let mut topology = Topology { adapters: outer.adapters.clone(), ..topology.clone() };
        // In shared mode, every namespace sees every device.
        topology.devices.retain(|name, own| !outer.devices.contains_key(name) && own.pci.is_some());

        let (mut claimed, mut misplaced) = (BTreeMap::new(), BTreeMap::new());
        let all = settled(&spec, &Arc::new(topology.clone()));
        let selecting = Selecting::new(&spec, &all, BTreeSet::new());
        for (label, key, entry) in spec.device_entries(State::Present) {
            let Some(home) = &entry.namespace else { continue };
            for own in selecting.devices(label).members.into_iter().map(|(own, _)| own.origin) {
                let Origin::Present(name) = own else { continue };
                (if home == namespace { &mut claimed } else { &mut misplaced })
                    .insert(name, key.clone());
            }
        }
        misplaced.retain(|name, _| !claimed.contains_key(name));
        topology.devices.retain(|name, _| claimed.contains_key(name));
        let own = topology
            .devices
            .values()
            .filter_map(|own| Some(topology.interfaces_at(own.pci.as_ref()?, &own.role)));
        let visible = BTreeSet::from_iter(
            own.flatten().flat_map(|(name, _)| topology.with_uppers(name)).cloned(),
        );
        topology.interfaces.retain(|name, _| visible.contains(name));

        spec.devices.retain(|_, own| own.namespace.take().is_none_or(|home| home == *namespace));
        let topology = Arc::new(topology);
        let after = settled(&spec, &topology);
        let (all, mut kept) = (spec.clone(), spec);
        let selecting = Selecting::new(&all, &after, BTreeSet::new());
        kept.interfaces.retain(|label, _| {
            !selecting.interfaces(label).members.is_empty()
                || !selecting.parents(label).members.is_empty()
        });
        kept.devices.retain(|label, _| !selecting.devices(label).members.is_empty());
        Self { spec: kept, topology, claimed, misplaced }
    }
}

/// The entries that may apply in another namespace, with each `parent` as PCI addresses. A key that
/// names an interface of ours means only that one.
fn without_outer_names(spec: &Spec, outer: &Topology) -> Spec {
    let selecting = Selecting::new(spec, outer, BTreeSet::new());
    let as_addresses = |from: Label<'_>, parents: &mut Parents| {
        let Some(named) = parents else { return };
        let addresses = selecting.physical_functions(from, named);
        let mut patterns = addresses.iter().flat_map(|own| own.parse()).map(NameOrReference::Name);
        *parents = patterns.next().map(|first| AnyOf::new(first, patterns)).or(parents.take());
    };
    let mut inner = Spec {
        owner: spec.owner.clone(),
        interfaces: spec.interfaces.clone(),
        devices: spec.devices.clone(),
        ..Spec::default()
    };
    inner.interfaces.retain(|label, own| {
        !(own.is_ignored() || own.is_by_key() && outer.interface(label).is_some())
    });
    inner.devices.retain(|_, own| own.is(State::Present) && own.software.is_none());
    for (label, own) in &mut inner.interfaces {
        own.selector
            .iter_mut()
            .for_each(|own| as_addresses((Kind::Interface, label), &mut own.parent));
    }
    for (label, own) in &mut inner.devices {
        own.selector
            .iter_mut()
            .for_each(|own| as_addresses((Kind::Device, label), &mut own.parent));
    }
    inner
}

/// With the links renamed, made and deleted.
fn settled(spec: &Spec, topology: &Arc<Topology>) -> Arc<Topology> {
    Links::settle(
        spec,
        topology,
        Circumstances { owned: &[], prune: false, removed: &BTreeSet::new() },
    )
    .topology
}
