//! Which interfaces and devices each entry stands for. An interface may be picked by its device and
//! a device by its interface, so this crosses the two kinds. Pure.

mod devices;
mod functions;
mod numbering;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use self::devices::{Origin, PickedDevice};
use self::numbering::Place;
pub use self::numbering::{Label, Numbering, Picks, key};
use super::Spec;
use crate::model::{InterfaceName, Kind, Pattern, ResourceId, Topology};
use crate::resources::common::reference::NameOrReference;
use crate::resources::interfaces::Selector;

/// The config must be valid, so that no references form a ring.
pub struct Selecting<'a> {
    spec: &'a Spec,
    topology: &'a Topology,
    /// What a plan takes away, and no entry stands for.
    removed: BTreeSet<ResourceId>,
    /// The entries on whose interfaces others make links.
    parent_labels: BTreeSet<&'a str>,
    /// Of the entries that others refer to.
    known_interfaces: RefCell<BTreeMap<String, Rc<Picks<InterfaceName>>>>,
    known_devices: RefCell<BTreeMap<String, Rc<Picks<PickedDevice>>>>,
    final_devices: OnceCell<Vec<PickedDevice>>,
    is_naming_devices: Cell<bool>,
}

impl<'a> Selecting<'a> {
    pub fn new(spec: &'a Spec, topology: &'a Topology, removed: BTreeSet<ResourceId>) -> Self {
        let (known_interfaces, known_devices, final_devices, is_naming_devices) =
            Default::default();
        let parent_labels =
            spec.interfaces.values().filter_map(|own| own.parent.as_ref()?.label()).collect();
        Self {
            spec,
            topology,
            removed,
            parent_labels,
            known_interfaces,
            known_devices,
            final_devices,
            is_naming_devices,
        }
    }

    /// The interfaces that exist, of those that the entry with this key stands for.
    pub fn interfaces(&self, label: &str) -> Picks<InterfaceName> {
        let Some(entry) = self.spec.interfaces.get(label) else { return Picks::default() };
        let Some(selector) = &entry.selector else {
            if entry.link_type.is_none() || (entry.name.is_none() && !entry.is_present()) {
                let mut picks = Picks::from_iter(self.named(label));
                picks.number(self.spec, (Kind::Interface, label), |own| self.place(own), |_| None);
                return picks;
            }
            return self.parents(label).filter_map(|parent, index| {
                self.named(&entry.name_at(label, Some(&parent), index)?.ok()?)
            });
        };
        let mut picks = self.matching(label, selector);
        if entry.name.is_some()
            || entry.indexed_field().is_some()
            || entry.expect.is_some()
            || self.parent_labels.contains(label)
        {
            // A partition has its parent's driver and PCI address.
            let all: BTreeSet<_> = picks.objects().cloned().collect();
            let parent = |name: &InterfaceName| self.topology.interfaces.get(name)?.parent.as_ref();
            picks.members.retain(|(name, _)| parent(name).is_none_or(|own| !all.contains(own)));
        }
        let named = |index| Some(entry.name_at(label, None, Some(index))?.ok()?.to_string());
        picks.number(self.spec, (Kind::Interface, label), |own| self.place(own), named);
        picks
    }

    /// The interfaces on which an entry with a `type` is to have a link.
    pub fn parents(&self, label: &str) -> Picks<InterfaceName> {
        let Some(parent) = self.spec.interfaces.get(label).and_then(|own| own.parent.as_ref())
        else {
            return Picks::default();
        };
        let mut picks = self.netdevs(parent);
        // A glob would go on to match what is made.
        if matches!(parent, NameOrReference::Name(own) if own.literal().is_none()) {
            picks.members.retain(|(name, _)| {
                self.topology.interfaces.get(name).is_some_and(|own| !own.is_sublink())
            });
        }
        picks.number(self.spec, (Kind::Interface, label), |own| self.place(own), |_| None);
        picks
    }

    /// The interfaces that a name, a glob or a reference stands for.
    pub fn netdevs(&self, netdev: &NameOrReference<Pattern>) -> Picks<InterfaceName> {
        match netdev {
            NameOrReference::Reference(label) => {
                let known = remembered(&self.known_interfaces, label, || self.interfaces(label));
                Picks { members: known.members.clone(), remarks: known.remarks.clone() }
            }
            NameOrReference::Name(pattern) => match pattern.literal() {
                Some(name) => self.named(name).into_iter().collect(),
                None => {
                    let all = self.topology.interfaces.keys();
                    all.filter(|name| pattern.matches(name) && self.stays(Kind::Interface, name))
                        .cloned()
                        .collect()
                }
            },
        }
    }

    fn matching(&self, label: &str, selector: &Selector) -> Picks<InterfaceName> {
        let related =
            self.related_functions((Kind::Interface, label), &selector.parent, &selector.vf);
        let is_match = |name: &InterfaceName| {
            self.topology
                .interfaces
                .get(name)
                .is_some_and(|own| selector.matches(name, own, (self.topology, &related)))
                && self.stays(Kind::Interface, name)
        };
        let Some(devices) = &selector.device else {
            return self
                .topology
                .interfaces
                .keys()
                .filter(|name| is_match(name))
                .cloned()
                .collect();
        };
        let (mut picks, mut seen) = (Picks::default(), BTreeSet::new());
        for own in devices.iter().map(|own| self.named_devices(own)) {
            picks.remarks.extend_from_slice(&own.remarks);
            for (device, index) in &own.members {
                let carriers = device
                    .carriers
                    .iter()
                    .filter(|name| is_match(name) && seen.insert((*name).clone()));
                picks.members.extend(carriers.map(|name| (name.clone(), *index)));
            }
        }
        picks
    }

    fn named(&self, name: &str) -> Option<InterfaceName> {
        let (name, _) = self.topology.interface(name)?;
        self.stays(Kind::Interface, name).then(|| name.clone())
    }

    fn place(&self, name: &InterfaceName) -> Place {
        let pci = self.topology.interfaces.get(name).and_then(|own| own.pci.clone());
        Place { pci, name: name.to_string() }
    }

    fn stays(&self, kind: Kind, name: &str) -> bool {
        self.removed.is_empty() || !self.removed.contains(&kind.id(name))
    }
}

fn remembered<T>(
    known: &RefCell<BTreeMap<String, Rc<T>>>,
    label: &str,
    find: impl FnOnce() -> T,
) -> Rc<T> {
    let earlier = known.borrow().get(label).cloned();
    earlier.unwrap_or_else(|| {
        let found = Rc::new(find());
        known.borrow_mut().insert(label.to_owned(), found.clone());
        found
    })
}
