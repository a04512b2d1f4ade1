//! Which interfaces each entry stands for, and what is wanted of each.

use super::Resolver;
use crate::catalog::select::Picks;
use crate::model::{
    Code, Declared, Finding, InterfaceName, KeyPath, Kind, Pattern, ResourceId, Severity, Target,
    text,
};
use crate::resources::common::reference::NameOrReference;
use crate::resources::interfaces::{InterfaceSpec, Selector, State};
use crate::settings::Object;

impl Resolver<'_, '_> {
    pub(super) fn resolve_interfaces(&mut self) {
        let mut picked = Vec::new();
        for (label, key, entry) in self.spec.interface_entries() {
            let (picks, resource) = (self.selecting.interfaces(label), Kind::Interface.id(label));
            // More may match later.
            if !entry.is_by_key() {
                self.defer(&key, resource.clone(), (Kind::Interface, None));
            }
            if entry.indexed_field().is_some() {
                self.tell_of_numbering(&key, &resource, &picks);
            }
            if picks.members.is_empty() {
                self.no_interface(label, &key, entry);
            } else {
                self.check_count(label, &key, entry, &picks);
            }
            for (name, index) in &picks.members {
                self.want_of_interface(name, &key, entry);
                self.check_name((label, &key, entry), name, *index);
                self.draft.stands_for(resource.clone(), Kind::Interface.id(name));
            }
            if self.spec.flows.is_some() {
                self.desired.labels.insert(label.to_owned(), picks.objects().cloned().collect());
            }
            picked.extend(entry.has_addressing().then_some((key, entry, picks)));
        }
        self.resolve_addressing(&picked);
    }

    fn no_interface(&mut self, label: &str, key: &KeyPath, entry: &InterfaceSpec) {
        let resource = Kind::Interface.id(label);
        if let Some(parent) = &entry.parent {
            // With a parent, a finding has said why there is no link.
            if self.selecting.parents(label).members.is_empty() {
                self.no_netdev(parent, key.join("parent"), resource, entry.optional);
            }
            return;
        }
        // An entry that it refers to has said already whether matching nothing is fine.
        let devices =
            entry.selector.as_ref().and_then(|own| own.device.as_deref()).unwrap_or_default();
        let is_told = !devices.is_empty()
            && devices.iter().all(|own| {
                own.label().is_some() && self.selecting.named_devices(own).members.is_empty()
            });
        for label in devices.iter().filter_map(NameOrReference::label) {
            self.draft.relies(resource.clone(), Kind::Device.id(label));
        }
        let awaited = (Kind::Interface, entry.selector.is_none().then_some(label));
        self.nothing_matches(
            key.join("match"),
            resource,
            awaited,
            entry.optional.or(Some(is_told)),
            |resolver| match &entry.selector {
                Some(selector) => resolver.no_interface_matches(selector),
                None => resolver.missing_interface(label),
            },
        );
    }

    /// Deals with a name, a glob or a reference that stands for no interface.
    pub(super) fn no_netdev(
        &mut self,
        netdev: &NameOrReference<Pattern>,
        key: KeyPath,
        resource: ResourceId,
        optional: Option<bool>,
    ) {
        let literal =
            if let NameOrReference::Name(pattern) = netdev { pattern.literal() } else { None };
        // The entry that it refers to has said already whether matching nothing is fine.
        let optional = netdev.label().map_or(optional, |label| {
            self.draft.relies(resource.clone(), Kind::Interface.id(label));
            Some(true)
        });
        self.nothing_matches(key, resource, (Kind::Interface, literal), optional, |resolver| {
            match literal {
                Some(name) => resolver.missing_interface(name),
                None => Finding::blocker(Code::NoMatch, format!("no interface matches {netdev}"))
                    .hint(format!(
                        "add `optional: true` if this entry may match nothing. This host has {}",
                        text::list(resolver.snapshot.topology.interfaces.keys())
                    )),
            }
        });
    }

    fn check_count(
        &mut self,
        label: &str,
        key: &KeyPath,
        entry: &InterfaceSpec,
        picks: &Picks<InterfaceName>,
    ) {
        if self.deferred.contains(key) {
            return;
        }
        let found = picks.members.len();
        let is_told =
            entry.indexed_field().is_some() && picks.remarks.iter().any(Finding::stops_apply);
        if let Some(wanted) = entry
            .expect
            .as_ref()
            .and_then(|own| own.count.as_ref())
            .filter(|own| !own.allows(&found) && !is_told)
        {
            let message = format!(
                "{label} matches {} ({}); wanted {wanted}",
                text::count(found, "interface"),
                text::list(picks.objects())
            );
            let finding = Finding::unmet(Code::CountUnmet, message).hint("compare with `ip link`");
            self.draft.add_finding(
                finding.on(Kind::Interface.id(label)).at(key.join("expect").join("count")),
            );
        }
        let devices = entry.selector.iter().flat_map(|own| own.device.as_deref()).flatten();
        for own in devices.filter(|own| own.label().is_some() && entry.optional != Some(true)) {
            for device in
                self.selecting.named_devices(own).objects().filter(|own| own.carriers.is_empty())
            {
                let finding = Finding::blocker(Code::InterfaceMissing, format!("{} has no interface here", device.name))
                    .hint("it may be in another network namespace; InfiniBand has one only with the module ib_ipoib");
                self.draft.add_finding(
                    finding.on(Kind::Interface.id(label)).at(key.join("match").join("device")),
                );
            }
        }
    }

    /// Renames are settled in one pass, which a match that takes another's new name would miss.
    fn check_name(
        &mut self,
        (label, key, entry): (&str, &KeyPath, &InterfaceSpec),
        name: &InterfaceName,
        index: Option<usize>,
    ) {
        if entry.renames()
            && !self.links.findings.iter().any(|own| own.severity == Severity::Blocker)
            && let Some(Ok(wanted)) = entry.name_at(label, None, index)
            && wanted != *name
        {
            let message = format!(
                "{name} cannot be named {wanted}, as what {key} matches depends on other changes of this config"
            );
            let finding =
                Finding::blocker(Code::AmbiguousMatch, message).hint("match it by `pci` or `mac`");
            self.draft.add_finding(finding.on(Kind::Interface.id(name)).at(key.join("name")));
        }
    }

    fn want_of_interface(&mut self, name: &InterfaceName, key: &KeyPath, entry: &InterfaceSpec) {
        let wanted = self.desired.interfaces.entry(name.clone()).or_default();
        let (resource, findings) = (|| Kind::Interface.id(name), &mut self.draft.findings);
        wanted.entry.get_or_insert_with(|| key.clone());
        if let Some(state) = entry.state {
            let mut slot = wanted.up.take().map(|up| up.map(State::from));
            findings.extend(Declared::new(state, key.join("state")).claim(
                &mut slot,
                "state",
                resource(),
            ));
            wanted.up = slot.map(|state| state.map(|state| state == State::Up));
        }
        if let Some(mtu) = entry.mtu {
            findings.extend(Declared::new(mtu, key.join("mtu")).claim(
                &mut wanted.mtu,
                "MTU",
                resource(),
            ));
        }
        if let Some(mode) = entry.ipoib_mode {
            findings.extend(Declared::new(mode, key.join("ipoib-mode")).claim(
                &mut wanted.ipoib_mode,
                "mode",
                resource(),
            ));
        }
        let (target, settings) = (Target::Interface(name.clone()), (key.clone(), entry.settings()));
        if !settings.1.is_empty() && self.links.changes.creations.iter().any(|(own, _)| own == name)
        {
            let message = format!("the driver's settings of {name} are planned once it exists");
            return findings
                .push(Finding::deferred(Code::Deferred, message).on(resource()).at(key.clone()));
        }
        let object = Object::Interface(self.snapshot.topology.interfaces.get(name));
        findings.extend(self.desired.settings.declare(&target, &object, &settings));
    }

    pub(super) fn missing_interface(&self, name: &str) -> Finding {
        if let Some(cause) = self.draft.planned.remover(Kind::Interface, name) {
            return cause.conflict(name);
        }
        if let Some(to) = self.links.changes.renames.get(name) {
            let message =
                format!("there will be no interface {name}, as it is renamed to {}", to.value);
            return Finding::blocker(Code::Conflict, message).hint("call it by its new name");
        }
        if self.links.changes.deletions.iter().any(|own| *own.name == *name) {
            return Finding::blocker(
                Code::Conflict,
                format!("{name} is declared, but the plan deletes it"),
            )
            .hint("remove this entry, or keep the link");
        }
        let interfaces = &self.snapshot.topology.interfaces;
        let suggestion = text::nearest(name, interfaces.keys().map(|own| own.as_str()));
        let hint = match (
            self.spec.interfaces.get(name).is_some_and(|entry| !entry.is_by_key()),
            suggestion,
        ) {
            (true, _) => format!("to mean the entry of that label, write `{{ref: {name}}}`."),
            (_, Some(nearest)) => format!("did you mean {nearest}?"),
            (_, None) => "add `optional: true` if it may be missing.".to_owned(),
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
                "add `optional: true` if this entry may match nothing. This host has {}",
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
