//! Which interfaces each entry stands for, and what is wanted of each.

use std::collections::BTreeMap;

use super::Resolver;
use crate::model::Declared;
use crate::model::{Code, Finding, InterfaceName, KeyPath, Kind, Target, is_link_local, text};
use crate::resources::common::pattern::Pattern;
use crate::resources::common::reference::NameOrReference;
use crate::resources::interfaces::{InterfaceSpec, Selector, State};
use crate::settings::Object;

impl Resolver<'_, '_> {
    pub(super) fn resolve_interfaces(&mut self) {
        let topology = &self.snapshot.topology;
        for (label, key, entry) in self.spec.interface_entries() {
            let mut names: Vec<_> = entry.select(label, topology).into_iter().cloned().collect();
            names.retain(|name| self.stays(Kind::Interface, name));
            // More may match later.
            if entry.selector.is_some() {
                self.defer(&key, Kind::Interface.id(label), (Kind::Interface, None));
            }
            if names.is_empty() {
                self.nothing_matches(
                    key.join("match"),
                    Kind::Interface.id(label),
                    (Kind::Interface, entry.selector.is_none().then_some(label)),
                    entry.optional,
                    |resolver| match &entry.selector {
                        Some(selector) => resolver.no_interface_matches(selector),
                        None => resolver.missing_interface(label),
                    },
                );
            } else if names.len() > 1 && !entry.addresses.is_empty() {
                let finding = Self::ambiguous(key.join("addresses"), &names, "its addresses")
                    .on(Kind::Interface.id(label));
                self.draft.add_finding(finding.hint("give each interface an entry of its own"));
            }
            for name in &names {
                self.want_of_interface(name, &key, entry, names.len() == 1);
                if **name != *label {
                    self.draft.relies(Kind::Interface.id(name), Kind::Interface.id(label));
                }
            }
            self.desired.labels.insert(label.to_owned(), names);
        }
        self.warn_of_shared_addresses();
    }

    /// The kernel allows it. But a GID then stands for two ports, and peers reach only one.
    fn warn_of_shared_addresses(&mut self) {
        let mut holders = BTreeMap::new();
        for (name, wanted) in &self.desired.interfaces {
            for declared in wanted.addresses.iter().filter(|own| !is_link_local(own.value.addr())) {
                let address = declared.value.addr();
                let (first, key) = *holders.entry(address).or_insert((name, &declared.key));
                if first != name {
                    let message = format!("{address} is declared on both {first} and {name}");
                    let finding = Finding::warning(Code::DuplicateAddress, message)
                        .hint("give each interface an address of its own");
                    self.draft.add_finding(
                        finding
                            .on(Kind::Interface.id(name))
                            .at(declared.key.clone())
                            .at(key.clone()),
                    );
                }
            }
        }
    }

    fn want_of_interface(
        &mut self,
        name: &InterfaceName,
        key: &KeyPath,
        entry: &InterfaceSpec,
        alone: bool,
    ) {
        let wanted = self.desired.interfaces.entry(name.clone()).or_default();
        let resource = || Kind::Interface.id(name);
        if let Some(state) = entry.state {
            let mut slot = wanted.up.take().map(|up| up.map(State::from));
            self.draft.findings.extend(Declared::new(state, key.join("state")).claim(
                &mut slot,
                "state",
                resource(),
            ));
            wanted.up = slot.map(|state| state.map(|state| state == State::Up));
        }
        if let Some(mtu) = entry.mtu {
            self.draft.findings.extend(Declared::new(mtu, key.join("mtu")).claim(
                &mut wanted.mtu,
                "MTU",
                resource(),
            ));
        }
        let (target, settings) = (Target::Interface(name.clone()), (key.clone(), entry.settings()));
        self.draft.findings.extend(self.desired.settings.declare(
            &target,
            &Object::Interface(self.snapshot.topology.interfaces.get(name)),
            &settings,
        ));
        if !alone {
            return;
        }
        for (index, address) in entry.addresses.iter().enumerate() {
            let address = Declared::new(address.0, key.join("addresses").join(index));
            // IPv6 knows an address by itself, and IPv4 together with its prefix.
            let is_same = |other: &&Declared<ipnet::IpNet>| {
                other.value == address.value
                    || (other.value.addr().is_ipv6() && other.value.addr() == address.value.addr())
            };
            match wanted.addresses.iter().find(is_same).cloned() {
                Some(other) => self.draft.findings.extend(address.claim(
                    &mut Some(other),
                    "address",
                    resource(),
                )),
                None => wanted.addresses.push(address),
            }
        }
    }

    /// The interfaces that a `netdev` field stands for.
    pub(super) fn netdevs(&self, netdev: &NameOrReference<Pattern>) -> Vec<InterfaceName> {
        let topology = &self.snapshot.topology;
        let mut names: Vec<_> = match netdev {
            NameOrReference::Reference(label) => {
                self.desired.labels.get(label).cloned().unwrap_or_default()
            }
            NameOrReference::Name(pattern) => match pattern.literal() {
                Some(name) => {
                    topology.interface(name).map(|(name, _)| name.clone()).into_iter().collect()
                }
                None => topology
                    .interfaces
                    .keys()
                    .filter(|name| pattern.matches(name))
                    .cloned()
                    .collect(),
            },
        };
        names.retain(|name| self.stays(Kind::Interface, name));
        names
    }

    pub(super) fn missing_interface(&self, name: &str) -> Finding {
        if let Some(cause) = self.draft.planned.remover(Kind::Interface, name) {
            return cause.conflict(name);
        }
        let interfaces = &self.snapshot.topology.interfaces;
        let candidates =
            || interfaces.iter().filter(|(_, interface)| interface.kind_name() != Some("loopback"));
        let physical =
            candidates().find(|(_, interface)| interface.kind_name() == Some("physical"));
        let nearest = text::nearest(name, candidates().map(|(name, _)| name.as_str()));
        let suggestion =
            nearest.or(physical.or(candidates().next()).map(|(name, _)| name.as_str()));
        let hint = match (
            self.spec.interfaces.get(name).is_some_and(|entry| entry.selector.is_some()),
            suggestion,
        ) {
            (true, _) => format!("to mean the entry of that label, write `{{ref: {name}}}`."),
            (_, Some(nearest)) => format!("did you mean {nearest}?"),
            (_, None) => "use `optional: true` if it may be missing.".to_owned(),
        };
        Finding::blocker(Code::InterfaceMissing, format!("there is no interface {name}"))
            .hint(format!("{hint} This host has {}", text::list(interfaces.keys())))
    }

    fn no_interface_matches(&self, selector: &Selector) -> Finding {
        let described = self.snapshot.topology.interfaces.iter().map(|(name, interface)| {
            let mac = selector.mac.as_ref().and(interface.mac.as_deref());
            let properties = [
                interface.driver.as_deref().or(interface.kind_name()),
                interface.pci.as_deref(),
                mac,
            ];
            with_properties(name, properties)
        });
        Finding::blocker(Code::NoMatch, format!("no interface matches {{{selector}}}")).hint(
            format!(
                "use `optional: true` if none need match. This host has {}",
                text::list(described)
            ),
        )
    }
}

/// `eth0 (igb 0000:01:00.0)`.
pub fn with_properties<'a>(
    name: &str,
    properties: impl IntoIterator<Item = Option<&'a str>>,
) -> String {
    match properties.into_iter().flatten().collect::<Vec<_>>().join(" ") {
        properties if properties.is_empty() => name.to_owned(),
        properties => format!("{name} ({properties})"),
    }
}
