//! Giving each object of an entry its `{index}`, so that a lost one never shifts the others.

use std::collections::BTreeMap;

use crate::catalog::Spec;
use crate::model::{Code, Finding, KeyPath, Kind, Pattern, text};
use crate::resources::common::any_of::AnyOf;
use crate::resources::common::comparison::Count;
use crate::resources::common::pattern::{HardwarePattern, exact};
use crate::resources::common::reference::NameOrReference;

/// An entry's section and key.
pub type Label<'a> = (Kind, &'a str);

/// Where an entry's indices come from.
pub enum Numbering<'a> {
    /// The place of an object's address in this list.
    Listed(&'a [HardwarePattern]),
    /// Its place in PCI order, if there are just this many.
    Counted(usize),
    /// It has the index of what it carries or stands on.
    Inherited(Label<'a>),
    None,
}

/// What an entry stands for.
pub struct Picks<T> {
    pub members: Vec<(T, Option<usize>)>,
    /// Why they have no indices, or which are missing. It matters only to one who uses them.
    pub remarks: Vec<Finding>,
}

/// Where an object is, and what it is called.
pub struct Place {
    pub pci: Option<String>,
    pub name: String,
}

impl<T> Default for Picks<T> {
    fn default() -> Self {
        Self { members: Vec::new(), remarks: Vec::new() }
    }
}

impl<T> FromIterator<T> for Picks<T> {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        Self { members: objects.into_iter().map(|own| (own, None)).collect(), remarks: Vec::new() }
    }
}

impl<T> Picks<T> {
    pub fn objects(&self) -> impl Iterator<Item = &T> {
        self.members.iter().map(|(object, _)| object)
    }

    pub fn filter_map<U>(self, mut convert: impl FnMut(T, Option<usize>) -> Option<U>) -> Picks<U> {
        let members =
            self.members.into_iter().filter_map(|(own, index)| Some((convert(own, index)?, index)));
        Picks { members: members.collect(), remarks: self.remarks }
    }

    /// `named` gives the name that the entry has for an index. An object with no PCI address that
    /// bears such a name keeps that index, as its own name was all that gave it a place.
    pub(super) fn number(
        &mut self,
        spec: &Spec,
        label: Label<'_>,
        place: impl Fn(&T) -> Place,
        named: impl Fn(usize) -> Option<String>,
    ) {
        match spec.numbering(label) {
            Numbering::Listed(addresses) => self.number_by_list(addresses, label, place),
            Numbering::Counted(count) => self.number_by_order(count, label, place, named),
            Numbering::Inherited(_) => {}
            Numbering::None => self.members.iter_mut().for_each(|(_, index)| *index = None),
        }
        self.members.sort_by_key(|(_, index)| *index);
    }

    fn number_by_list(
        &mut self,
        addresses: &[HardwarePattern],
        label: Label<'_>,
        place: impl Fn(&T) -> Place,
    ) {
        for (object, index) in &mut self.members {
            let pci = place(object).pci;
            *index = addresses.iter().position(|own| own.matches(pci.as_deref()));
        }
        let is_taken = |number| self.members.iter().any(|(_, index)| *index == Some(number));
        let missing = addresses.iter().enumerate().filter(|(number, _)| !is_taken(*number));
        let warning = |(number, address)| {
            let message =
                format!("{} matches nothing at {address}, so index {number} stays unused", label.1);
            Finding::warning(Code::PciAddressMissing, message)
                .on(label.0.id(label.1))
                .at(key(label).join("match").join("pci").join(number))
                .hint("compare with `lspci`; the others keep their indices")
        };
        self.remarks =
            if self.members.is_empty() { Vec::new() } else { missing.map(warning).collect() };
    }

    fn number_by_order(
        &mut self,
        count: usize,
        label: Label<'_>,
        place: impl Fn(&T) -> Place,
        named: impl Fn(usize) -> Option<String>,
    ) {
        let places: Vec<_> = self.objects().map(place).collect();
        self.members.iter_mut().for_each(|(_, index)| *index = None);
        self.remarks.clear();
        if places.len() != count {
            let found = text::list(places.iter().map(|own| match &own.pci {
                Some(pci) => format!("{} at {pci}", own.name),
                None => own.name.clone(),
            }));
            let message = format!(
                "{} matches {} ({found}), not {count}, so {{index}} could pick the wrong one",
                label.1,
                places.len()
            );
            let finding = Finding::blocker(Code::IndexUnknown, message)
                .on(label.0.id(label.1))
                .at(key(label).join("expect").join("count"))
                .hint("find the missing adapter; or list the PCI addresses under `match.pci`, so that each keeps its index");
            return self.remarks.extend((!places.is_empty()).then_some(finding));
        }
        let mut order: Vec<_> = places.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, Place { pci, name })| {
            (
                pci.is_none(),
                pci.as_ref().map(|own| (own.len(), own.clone())),
                text::in_counting_order(name),
            )
        });
        let with_address = places.iter().filter(|own| own.pci.is_some()).count();
        let mut by_name: BTreeMap<_, _> =
            (with_address..count).filter_map(|index| Some((named(index)?, index))).collect();
        let kept: BTreeMap<_, _> = order[with_address..]
            .iter()
            .filter_map(|(member, own)| Some((by_name.remove(&own.name)?, *member)))
            .collect();
        let keepers: std::collections::BTreeSet<_> = kept.values().copied().collect();
        let mut others =
            order.iter().map(|(member, _)| *member).filter(|own| !keepers.contains(own));
        for index in 0..count {
            if let Some((_, own)) = kept
                .get(&index)
                .copied()
                .or_else(|| others.next())
                .and_then(|own| self.members.get_mut(own))
            {
                *own = Some(index);
            }
        }
    }
}

pub fn key((kind, label): Label<'_>) -> KeyPath {
    KeyPath::new(&format!("{}s", kind.name())).join(label)
}

impl Spec {
    pub fn numbering<'a>(&'a self, (kind, label): Label<'_>) -> Numbering<'a> {
        let only = |all: &'a Option<AnyOf<NameOrReference<Pattern>>>| match all.as_deref()? {
            [only] => only.label(),
            _ => None,
        };
        let (listed, count, carried, beneath) =
            match (self.interfaces.get(label), self.devices.get(label)) {
                (Some(entry), _) if kind == Kind::Interface => (
                    entry.selector.as_ref().and_then(|own| exact(&own.pci)),
                    entry.expect.as_ref().and_then(|own| own.count.as_ref()),
                    entry.selector.as_ref().and_then(|own| only(&own.device)),
                    entry.parent.as_ref(),
                ),
                (_, Some(entry)) if kind == Kind::Device => (
                    entry.selector.as_ref().and_then(|own| exact(&own.pci)),
                    entry.expect.as_ref().and_then(|own| own.count.as_ref()),
                    None,
                    entry.netdev.as_ref(),
                ),
                _ => return Numbering::None,
            };
        let inherited = |kind| move |label| Numbering::Inherited((kind, label));
        (carried.map(inherited(Kind::Device)))
            .or(listed.map(Numbering::Listed))
            .or(count.and_then(Count::exact).map(Numbering::Counted))
            .or(beneath.and_then(NameOrReference::label).map(inherited(Kind::Interface)))
            .unwrap_or(Numbering::None)
    }
}
