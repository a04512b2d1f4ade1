//! The interfaces and devices that a plan takes away, and those that it may bring.

use std::collections::BTreeSet;

use super::{Event, Node, Planned};
use crate::model::{Code, Finding, Interface, InterfaceName, KeyPath, Kind, Pattern, ResourceId};

/// An action, such as "loading mlx5_core".
#[derive(Clone, Debug)]
pub struct Cause {
    pub action: String,
    pub resource: ResourceId,
    pub key: KeyPath,
}

impl Cause {
    /// The blocker for an entry that names something which this action takes away for good.
    pub fn conflict(&self, name: &str) -> Finding {
        Finding::blocker(
            Code::Conflict,
            format!("{name} is declared, but {} destroys it", self.action),
        )
        .hint(format!("remove this entry, or change {}", self.key))
    }
}

#[derive(Debug)]
pub(super) struct Removal {
    cause: Cause,
    /// A driver may make it again, as none does a VLAN.
    may_return: bool,
}

#[derive(Debug)]
pub(super) struct Arrival {
    cause: Cause,
    kind: Kind,
    /// The names that may come besides those that are there now. None if any may.
    new_names: Option<Vec<Pattern>>,
}

impl Planned {
    /// Notes that the plan will remove this and all that depends on it. Gives the kinds of what goes.
    pub fn expect_removal(&mut self, of: Node, cause: &Cause) -> Vec<Kind> {
        let is_hardware = |name: &str| {
            self.topology.devices.get(name).is_some_and(|device| device.software.get().is_none())
        };
        let is_bonded =
            |name: &str| self.topology.devices.get(name).is_some_and(|own| !own.bonded.is_empty());
        let is_for_functions = matches!(of, Node::Functions(_));
        let gone = self.reach(of, Event::Removed).into_iter().filter_map(|reached| match reached {
            (Node::Interface(name), Event::Removed) => {
                let is_stacked = self
                    .interface(&name)
                    .is_some_and(|own| own.parent.is_some() || own.link.is_some());
                Some((Kind::Interface.id(name), !is_stacked))
            }
            (Node::Device(name), Event::Removed) if is_hardware(&name) => {
                Some((Kind::Device.id(&name), !(is_for_functions && is_bonded(&name))))
            }
            _ => None,
        });
        let gone: Vec<_> = gone.collect();
        let kinds = gone.iter().map(|(resource, _)| resource.kind).collect();
        self.removed.extend(gone.into_iter().map(|(resource, may_return)| {
            (resource, Removal { cause: cause.clone(), may_return })
        }));
        kinds
    }

    pub fn expect_arrivals(&mut self, kind: Kind, cause: &Cause) {
        self.expect_named(kind, cause, None);
    }

    /// The same where only the objects that are there now may come, and those with `new_names`.
    pub fn expect_named(&mut self, kind: Kind, cause: &Cause, new_names: Option<Vec<Pattern>>) {
        let mut all = self.awaited.iter_mut();
        match all.find(|own| own.cause.resource == cause.resource && own.kind == kind) {
            Some(known) => {
                let both = known.new_names.take().zip(new_names);
                known.new_names = both.map(|(one, other)| [one, other].concat());
            }
            None => self.awaited.push(Arrival { cause: cause.clone(), kind, new_names }),
        }
    }

    /// The action that takes away an interface or a hardware device.
    pub fn remover(&self, kind: Kind, name: &str) -> Option<&Cause> {
        // Plans that remove nothing ask this of every object.
        if self.removed.is_empty() { None } else { Some(&self.removed.get(&kind.id(name))?.cause) }
    }

    /// All that `remover` knows of.
    pub fn removals(&self) -> BTreeSet<ResourceId> {
        self.removed.keys().cloned().collect()
    }

    /// Whether an action on this resource may bring objects of this kind.
    pub fn awaits(&self, resource: &ResourceId, kind: Kind) -> bool {
        self.awaited.iter().any(|own| own.cause.resource == *resource && own.kind == kind)
    }

    /// The actions that may bring an object of this kind and, if one is given, this name.
    pub fn bringers(&self, kind: Kind, name: Option<&str>) -> Vec<Cause> {
        let can_come = |name| match self.removed.get(&kind.id(name)) {
            Some(removal) => removal.may_return && self.awaits(&removal.cause.resource, kind),
            None => !self.is_misspelled(kind, name),
        };
        let new = name
            .filter(|name| self.remover(kind, name).is_none() && self.interface(name).is_none());
        let awaited = self.awaited.iter().filter(|own| {
            own.kind == kind
                && new
                    .zip(own.new_names.as_ref())
                    .is_none_or(|(name, all)| all.iter().any(|own| own.matches(name)))
        });
        let causes: Vec<_> = awaited.map(|own| own.cause.clone()).collect();
        if causes.is_empty() || name.is_none_or(can_come) { causes } else { Vec::new() }
    }

    /// Whether an undo can make the interface again: its driver brings hardware back, and a VLAN
    /// or the like can be added to a parent that is there. A driver forgets its subfunctions, and
    /// the switchdev mode that gave it representors.
    pub fn can_restore(&self, name: &InterfaceName, is_removed: impl Fn(&str) -> bool) -> bool {
        let keeps_its_driver = |pci: &Option<String>| {
            let mut all = self.topology.interfaces.iter();
            all.any(|(name, own)| own.pci == *pci && own.role.is_none() && !is_removed(name))
        };
        let comes_back = |own: &Interface| match &own.role {
            Some(role) => role.represents_a_vf() && keeps_its_driver(&own.pci),
            None => own.driver.is_some() && own.link.is_none(),
        };
        self.with_parents(name)
            .any(|name| !is_removed(name) || self.interface(name).is_some_and(comes_back))
    }

    /// Whether it is a slip for a present name, which no driver would choose.
    fn is_misspelled(&self, kind: Kind, name: &str) -> bool {
        let is_swap_of = |present: &str| {
            let pairs = name.chars().zip(present.chars());
            let differing: Vec<_> = pairs.filter(|(one, other)| one != other).collect();
            name.len() == present.len()
                && matches!(differing[..], [(a, b), (c, d)]
                    if (a, b) == (d, c) && a.is_alphabetic() && b.is_alphabetic())
        };
        let is_near = |present: &str| {
            Interface::is_usual_name(present)
                && !Interface::is_usual_name(name)
                && strsim::damerau_levenshtein(name, present) == 1
        };
        match kind {
            Kind::Interface => {
                self.topology.interfaces.keys().any(|own| is_swap_of(own) || is_near(own))
            }
            _ => self.topology.devices.keys().any(|own| is_swap_of(own)),
        }
    }
}
