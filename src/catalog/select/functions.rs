//! The PCI functions that an entry stands for, and those that `parent` and `vf` allow.

use std::collections::BTreeSet;

use super::{Label, Origin, Selecting};
use crate::catalog::Spec;
use crate::model::{InterfaceName, Kind, Pattern, PciAddress};
use crate::resources::common::any_of::{AnyOf, allows};
use crate::resources::common::function::{Parents, Related};
use crate::resources::common::reference::NameOrReference;
use crate::resources::devices;

impl Spec {
    /// The entry that a `parent` of this one refers to. Sections may share a label.
    pub fn parent_entry<'a>(&self, from: Label<'_>, label: &'a str) -> Label<'a> {
        let sections = [
            (Kind::Interface, self.interfaces.contains_key(label)),
            (Kind::Adapter, self.adapters.contains_key(label)),
            (Kind::Device, self.devices.contains_key(label)),
        ];
        let found = sections.into_iter().find(|&(kind, has)| has && (kind, label) != from);
        (found.map_or(Kind::Interface, |(kind, _)| kind), label)
    }
}

impl Selecting<'_> {
    pub fn adapters(&self, label: &str) -> Vec<PciAddress> {
        let Some(selector) = self.spec.adapters.get(label).and_then(|own| own.selector.as_ref())
        else {
            return Vec::from_iter(
                label.parse::<PciAddress>().ok().filter(|own| self.topology.adapter(own).is_some()),
            );
        };
        let related =
            self.related_functions((Kind::Adapter, label), &selector.parent, &selector.vf);
        let matching = self
            .topology
            .known_adapters()
            .filter(|(address, own)| selector.matches(address, own, &related));
        matching.map(|(address, _)| address.clone()).collect()
    }

    /// For the `match` of the entry under `devices` with this key.
    pub fn related(&self, label: &str, selector: &devices::Selector) -> Related {
        let netdevs = selector
            .netdev
            .iter()
            .flat_map(|own| own.iter())
            .flat_map(|own| self.netdevs(own).members);
        let functions =
            self.related_functions((Kind::Device, label), &selector.parent, &selector.vf);
        Related { netdevs: netdevs.map(|(name, _)| name).collect(), ..functions }
    }

    pub(super) fn related_functions(
        &self,
        from: Label<'_>,
        parents: &Parents,
        numbers: &Option<AnyOf<u16>>,
    ) -> Related {
        if parents.is_none() && numbers.is_none() {
            return Related::default();
        }
        let parents = parents.as_ref().map(|own| self.physical_functions(from, own));
        let allowed = self.topology.known_adapters().filter(|(_, own)| {
            own.vf.as_ref().is_some_and(|vf| {
                parents.as_ref().is_none_or(|own| own.contains(&vf.parent))
                    && allows(numbers, |&own| own == vf.number)
            })
        });
        Related {
            functions: Some(allowed.map(|(address, _)| address.clone()).collect()),
            ..Related::default()
        }
    }

    /// Those that a `parent` stands for.
    pub fn physical_functions(
        &self,
        from: Label<'_>,
        parents: &[NameOrReference<Pattern>],
    ) -> BTreeSet<PciAddress> {
        let of_interface = |name: &InterfaceName| {
            self.topology.interfaces.get(name).filter(|own| own.role.is_none())?.address()
        };
        let mut found = BTreeSet::new();
        for parent in parents {
            match parent.label().map(|own| self.spec.parent_entry(from, own)) {
                Some((Kind::Adapter, label)) => found.extend(self.adapters(label)),
                Some((Kind::Device, _)) => {
                    for own in self.named_devices(parent).objects() {
                        let Origin::Present(name) = &own.origin else { continue };
                        found.extend(
                            self.topology
                                .devices
                                .get(name)
                                .and_then(|own| own.pci.as_ref()?.parse().ok()),
                        );
                    }
                }
                _ => found.extend(self.netdevs(parent).objects().filter_map(of_interface)),
            }
            if let NameOrReference::Name(pattern) = parent {
                found.extend(pattern.literal().and_then(|own| own.parse().ok()));
                let all = self.topology.known_adapters().map(|(address, _)| address);
                found.extend(all.filter(|own| pattern.matches(own)).cloned());
            }
        }
        found
    }
}
