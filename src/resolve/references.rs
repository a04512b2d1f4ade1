//! The errors in references between entries, and in their use of `{index}`, that hold on any host.

use std::collections::BTreeSet;

use crate::catalog::Spec;
use crate::catalog::select::{Label, Numbering, key};
use crate::model::{Code, Finding, KeyPath, Kind, Pattern, text};
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices;

/// How many references may follow one from another.
const DEPTH_LIMIT: usize = 8;

struct Reference<'a> {
    /// None in a section that nothing can refer to.
    from: Option<Label<'a>>,
    to: Label<'a>,
    key: KeyPath,
}

pub fn validate(spec: &Spec) -> Vec<Finding> {
    let references = references(spec);
    let mut errors: Vec<_> = references.iter().filter_map(|own| unknown_label(spec, own)).collect();
    errors.extend(ring(&references));
    if errors.is_empty() {
        let interfaces = spec.interfaces.iter().filter(|(_, own)| !own.is_ignored());
        let interfaces =
            interfaces.map(|(label, own)| ((Kind::Interface, label.as_str()), own.indexed_field()));
        let devices = spec.devices.iter().filter(|(_, own)| !own.is(devices::State::Ignore));
        let devices =
            devices.map(|(label, own)| ((Kind::Device, label.as_str()), own.indexed_field()));
        errors.extend(interfaces.chain(devices).filter_map(|(label, field)| {
            listed_twice(spec, label).or_else(|| unnumbered(spec, label, field?))
        }));
    }
    errors
}

fn references<'a>(spec: &'a Spec) -> Vec<Reference<'a>> {
    let mut all = Vec::new();
    let mut add = |from: Option<Label<'a>>,
                   kind,
                   items: Option<&'a [NameOrReference<Pattern>]>,
                   key: &dyn Fn() -> KeyPath| {
        let items = items.unwrap_or_default();
        for (place, label) in
            items.iter().enumerate().filter_map(|(place, own)| Some((place, own.label()?)))
        {
            let key = if items.len() > 1 { key().join(place) } else { key() };
            all.push(Reference { from, to: (kind, label), key: key.join("ref") });
        }
    };
    // Whatever an entry is to be, what it stands for may be looked for.
    for (label, entry) in &spec.interfaces {
        let own = (Kind::Interface, label.as_str());
        let devices = entry.selector.as_ref().and_then(|own| own.device.as_deref());
        add(Some(own), Kind::Device, devices, &|| key(own).join("match").join("device"));
        add(Some(own), Kind::Interface, entry.parent.as_ref().map(std::slice::from_ref), &|| {
            key(own).join("parent")
        });
    }
    for (label, entry) in &spec.devices {
        let own = (Kind::Device, label.as_str());
        let netdevs = entry.selector.as_ref().and_then(|own| own.netdev.as_deref());
        add(Some(own), Kind::Interface, netdevs, &|| key(own).join("match").join("netdev"));
        add(Some(own), Kind::Interface, entry.netdev.as_ref().map(std::slice::from_ref), &|| {
            key(own).join("netdev")
        });
    }
    let interfaces = spec
        .interfaces
        .iter()
        .map(|(label, own)| (Kind::Interface, label, own.selector.as_ref().map(|own| &own.parent)));
    let devices = spec
        .devices
        .iter()
        .map(|(label, own)| (Kind::Device, label, own.selector.as_ref().map(|own| &own.parent)));
    let adapters = spec
        .adapters
        .iter()
        .map(|(label, own)| (Kind::Adapter, label, own.selector.as_ref().map(|own| &own.parent)));
    for (kind, label, parents) in interfaces.chain(devices).chain(adapters) {
        let own = (kind, label.as_str());
        for parent in parents.into_iter().flatten().flat_map(|all| all.iter()) {
            let kind = parent.label().map_or(kind, |label| spec.parent_entry(own, label).0);
            add(Some(own), kind, Some(std::slice::from_ref(parent)), &|| {
                key(own).join("match").join("parent")
            });
        }
    }
    add(None, Kind::Device, spec.nccl.as_ref().and_then(|own| own.devices.as_deref()), &|| {
        KeyPath::new("nccl").join("devices")
    });
    add(None, Kind::Device, spec.ucx.as_ref().and_then(|own| own.devices.as_deref()), &|| {
        KeyPath::new("ucx").join("devices")
    });
    all
}

fn is_present(spec: &Spec, (kind, label): Label<'_>) -> bool {
    match kind {
        Kind::Device => spec.devices.get(label).is_some_and(|own| own.is(devices::State::Present)),
        Kind::Adapter => spec.adapters.contains_key(label),
        _ => spec.interfaces.get(label).is_some_and(|own| own.is_present()),
    }
}

fn unknown_label(spec: &Spec, Reference { from, to, key }: &Reference<'_>) -> Option<Finding> {
    if is_present(spec, *to) || from.is_some_and(|own| !is_present(spec, own)) {
        return None;
    }
    let (section, labels) = match to.0 {
        Kind::Device => {
            ("devices", text::list(spec.device_entries(devices::State::Present).map(|own| own.0)))
        }
        _ => ("interfaces", text::list(spec.interface_entries().map(|own| own.0))),
    };
    let finding = Finding::error(
        Code::UnknownReference,
        format!("there is no entry {} under `{section}`", to.1),
    );
    Some(finding.at(key.clone()).hint(format!("refer to one of its keys: {labels}")))
}

fn ring(references: &[Reference<'_>]) -> Option<Finding> {
    let mut open: Vec<_> = references.iter().filter(|own| own.from.is_some()).collect();
    for _ in 0..DEPTH_LIMIT {
        let referring: BTreeSet<_> = open.iter().filter_map(|own| own.from).collect();
        open.retain(|own| referring.contains(&own.to));
    }
    let first = open.first()?;
    let message = format!(
        "the references from {} form a loop, or a chain of more than {DEPTH_LIMIT}",
        first.key.entry()
    );
    let finding = Finding::error(Code::UnknownReference, message).at(first.key.clone());
    Some(finding.hint("let one of these entries match by the hardware's own properties"))
}

fn listed_twice(spec: &Spec, label: Label<'_>) -> Option<Finding> {
    let Numbering::Listed(addresses) = spec.numbering(label) else { return None };
    let mut seen = BTreeSet::new();
    let (place, address) =
        addresses.iter().enumerate().find(|(_, own)| !seen.insert(own.pci_digits()))?;
    let finding = Finding::error(Code::InvalidValue, format!("{} lists {address} twice", label.1));
    Some(
        finding
            .at(key(label).join("match").join("pci").join(place))
            .hint("give each address once, as its place in the list is its index"),
    )
}

fn unnumbered<'a>(spec: &'a Spec, label: Label<'a>, field: &str) -> Option<Finding> {
    let mut source = label;
    for _ in 0..=DEPTH_LIMIT {
        match spec.numbering(source) {
            Numbering::Inherited(other) => source = other,
            Numbering::None => break,
            Numbering::Listed(_) | Numbering::Counted(_) => return None,
        }
    }
    let message = format!(
        "{} uses {{index}}, which would shift if something that {} matches went missing",
        label.1, source.1
    );
    let hint = format!(
        "give {} an exact `expect.count`, or list exact addresses under its `match.pci`",
        key(source)
    );
    Some(Finding::error(Code::InvalidEntry, message).at(key(label).join(field)).hint(hint))
}
