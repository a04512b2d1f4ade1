//! Planning flower filters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Difference, Move, Obstacles, Planner, Space, deferred};
use crate::model::{Code, Finding, InterfaceName, Key, Kind, Seen, text};
use crate::resources::common::reference::NameOrReference;
use crate::resources::flows::offload::{self, Automatic, misses_tagged_frames};
use crate::resources::flows::operation::{Effect, Filters, Operation, QdiscWish};
use crate::resources::flows::record::Record;
use crate::resources::flows::sequence;
use crate::resources::flows::spec::{self, Backend, Flow};
use crate::sys::steering::{Filter, Hook, Installed, Listing, Mark, Offload, Qdisc};

/// A hook as it is now.
struct Site<'a> {
    hook: Hook,
    interface: &'a InterfaceName,
    qdisc: Option<&'a Qdisc>,
    listing: Option<&'a Listing>,
}

impl Site<'_> {
    fn place(&self) -> String {
        format!("{} {}", self.interface, self.hook.direction)
    }

    fn filters_of(&self, flow: &str) -> impl Iterator<Item = &Installed> {
        let mark = Mark::of(flow);
        self.listing.into_iter().flat_map(move |listing| listing.of(mark))
    }

    /// One filter of each priority that other flows have.
    fn neighbours(&self, flow: &str) -> BTreeMap<(u32, u16), &Installed> {
        let mark = Mark::of(flow);
        let installed = self.listing.iter().flat_map(|listing| &listing.installed);
        let others = installed.filter(|installed| !mark.owns(installed));
        others.map(|other| (other.filter.rule.slot(), other)).collect()
    }

    /// A detour through spare chains would bypass whatever else is in a table, so a flow has the
    /// whole of each but the first.
    fn space(&self, (table, priority): (u32, u16)) -> Space {
        let slot = if table == 0 { (0, priority) } else { (table, 0) };
        Space { place: self.place(), backend: Backend::Tc, slot }
    }
}

impl<'a, Op: From<Operation>> Planner<'a, Op> {
    /// Also fills in the record's places.
    pub(super) fn converge_filters(
        &mut self,
        name: &'a str,
        flow: &Flow,
        record: &mut Record,
    ) -> Result<Vec<Move>, Obstacles> {
        let offload = flow.offload.unwrap_or_default();
        let filters: Arc<[Filter]> =
            flow.rules().map(|rule| Filter { rule, handle: 0, offload, unmarked: false }).collect();
        let topology = self.context.topology;
        let mut moves = Vec::new();
        for (interface, index) in self.interfaces(name, flow)? {
            self.draft.relies(Kind::Flow.id(name), Kind::Interface.id(interface));
            let mut devices = topology.devices_on(interface);
            if let Some((device, _)) = devices.find(|(_, device)| device.software == Seen::Absent) {
                self.warn_of_bypass(name, flow, device);
            }
            let site = self.site(interface, Hook { index, direction: flow.direction })?;
            let displaces = self.check_room(name, &site, record)?;
            let own_qdisc =
                self.is_our_qdisc(index) || (site.qdisc.is_none() && !filters.is_empty());
            record.hooks.insert(site.hook);
            record.own_qdiscs.extend(own_qdisc.then_some(index));
            let is_vlan = topology.interfaces.get(interface).is_some_and(|own| own.is("vlan"));
            let misses = !is_vlan && filters.iter().any(|own| misses_tagged_frames(&own.rule));
            if misses && offload == Offload::Required {
                self.warn_of_tagged_frames(name, interface);
            }
            self.warn_if_overtaken(name, flow, &site);
            let automatic = record.automatic.then(|| {
                match misses
                    || self.lacks_hardware(interface)
                    || self.interleaves(name, flow, interface)
                {
                    true => Automatic::InKernel,
                    false => Automatic::WhereAllFits,
                }
            });
            let change = self.change(name, &site, (&filters, automatic), record);
            if change.difference.is_empty() {
                continue;
            }
            if !filters.is_empty()
                && let Some(obstacle) = self.obstacle(&site, offload)
            {
                return Err(vec![obstacle]);
            }
            self.edited.entry(site.hook).or_default().push(name.to_owned());
            moves.push(Move { displaces, ..change });
        }
        Ok(moves)
    }

    pub(super) fn withdraw_filters(
        &self,
        name: &str,
        hook: Hook,
        record: &Record,
    ) -> Result<Option<Move>, Obstacles> {
        let attachments = self.observed.attachments.known();
        let attachments =
            attachments.map_err(|reason| unobserved("the flow's interface", reason))?;
        let Some(attachment) = attachments.get(&hook.index) else { return Ok(None) };
        let site = self.site(&attachment.interface, hook)?;
        let change = self.change(name, &site, (&Arc::default(), None), record);
        Ok((!change.difference.is_empty() || self.is_our_qdisc(hook.index)).then_some(change))
    }

    fn warn_of_tagged_frames(&mut self, name: &str, interface: &InterfaceName) {
        let message = format!(
            "in the hardware of {interface}, a rule with no VLAN field does not match tagged frames"
        );
        let finding = Finding::warning(Code::FlowTaggedFrames, message)
            .hint("if tagged frames can arrive, add rules with `vlan-id`, or use `offload: auto`");
        self.draft.add_finding(finding.on(Kind::Flow.id(name)).at(spec::key(name).join("offload")));
    }

    /// Of the flows in hardware, a plan withdraws only those that it declares.
    fn warn_if_overtaken(&mut self, name: &str, flow: &Flow, site: &Site<'_>) {
        let is_offloaded = site.filters_of(name).next().is_some_and(|own| own.in_hardware);
        let Some((first, _)) = flow.span().filter(|_| !is_offloaded) else { return };
        let is_ahead_of = |other: &&String| {
            let mut filters = site.filters_of(other).filter(|own| own.in_hardware);
            filters.any(|own| matches!(own.filter.rule.slot(), (0, later) if later > first))
        };
        let is_planned = |other: &str| {
            self.leaving.contains(other) || self.declared.iter().any(|(own, _)| *own == other)
        };
        let others = self.observed.records.keys().filter(|other| !is_planned(other));
        for other in Vec::from_iter(others.filter(is_ahead_of)) {
            let message = format!(
                "flow {other} is in the hardware of {}, and wins over {name} while that is in the kernel",
                site.interface
            );
            let finding = Finding::warning(Code::FlowOvertaken, message)
                .hint(format!("apply the config that declares {other} again, or remove that flow"));
            self.draft.add_finding(finding.on(Kind::Flow.id(name)).at(spec::key(name)));
        }
    }

    /// Bonds, VLANs and tunnels are offloaded by the device under them, without the feature.
    fn lacks_hardware(&self, interface: &InterfaceName) -> bool {
        let kind =
            self.context.topology.interfaces.get(interface).and_then(|own| own.kind.as_deref());
        let written = self.draft.planned.written_fields(&Key::features(interface));
        let planned = written.and_then(|own| own.get("hw-tc-offload")?.as_bool());
        matches!(kind, None | Some("veth" | "dummy"))
            && planned.map_or_else(|| self.observed.without_offload.contains(interface), |on| !on)
    }

    /// Whether another flow on the hook starts between this flow's priorities.
    fn interleaves(&self, name: &str, flow: &Flow, interface: &InterfaceName) -> bool {
        let Some((first, last)) = flow.span().filter(|(first, last)| first < last) else {
            return false;
        };
        let others = self.declared.iter().filter(|(other, _)| *other != name);
        others
            .filter(|(_, other)| other.backend == Backend::Tc && other.direction == flow.direction)
            .filter(|(_, other)| {
                other.span().is_some_and(|(start, _)| (first..last).contains(&start))
            })
            .any(|(key, other)| {
                self.interfaces(key, other).is_ok_and(|all| all.contains_key(interface))
            })
    }

    fn is_our_qdisc(&self, index: u32) -> bool {
        self.observed.records.values().any(|record| record.own_qdiscs.contains(&index))
    }

    fn interfaces(
        &self,
        name: &str,
        flow: &Flow,
    ) -> Result<BTreeMap<&'a InterfaceName, u32>, Obstacles> {
        let at_key = |finding: Finding| vec![finding.at(spec::key(name).join("interface"))];
        let mut found = BTreeMap::new();
        for written in &flow.interface {
            let names = match written {
                NameOrReference::Name(interface) => vec![interface.as_str()],
                NameOrReference::Reference(label) => {
                    let members = self.context.labels.get(label).ok_or_else(|| {
                        let labels = self.context.labels.keys().map(String::as_str);
                        at_key(self.missing(
                            "key under `interfaces` named",
                            label,
                            labels.collect(),
                        ))
                    })?;
                    members.iter().map(InterfaceName::as_str).collect()
                }
            };
            if names.is_empty() && !self.draft.planned.bringers(Kind::Interface, None).is_empty() {
                return Err(at_key(deferred("its interfaces")));
            }
            for wanted in names {
                let topology = self.context.topology;
                let stays = |(name, _): &(&InterfaceName, _)| {
                    self.draft.planned.remover(Kind::Interface, name).is_none()
                };
                let (interface, state) =
                    topology.interface(wanted).filter(stays).ok_or_else(|| {
                        let names = topology.interfaces.keys().map(InterfaceName::as_str);
                        at_key(self.absent(Kind::Interface, wanted, names.collect()))
                    })?;
                if self.context.new_links.contains(interface) {
                    return Err(at_key(deferred(interface)));
                }
                let index = state.index.ok_or_else(|| unobserved(interface, "it has no index"))?;
                found.insert(interface, index);
            }
        }
        Ok(found)
    }

    fn site(&self, interface: &'a InterfaceName, hook: Hook) -> Result<Site<'a>, Obstacles> {
        let unknown = |reason| unobserved(interface, reason);
        let attachment = self.observed.attachments.known().map_err(unknown)?.get(&hook.index);
        let hanging = attachment.filter(|attachment| attachment.qdisc.has(hook.direction));
        let listing = hanging.map(|attachment| {
            attachment.listings.get(&hook.direction).map_or(Err("it was not observed"), Seen::known)
        });
        let qdisc = attachment.map(|attachment| &attachment.qdisc);
        Ok(Site { hook, interface, qdisc, listing: listing.transpose().map_err(unknown)? })
    }

    /// Gives the flows that are in the way, and that this plan removes.
    fn check_room(
        &mut self,
        name: &'a str,
        site: &Site<'_>,
        record: &Record,
    ) -> Result<BTreeSet<String>, Obstacles> {
        let spaces: BTreeSet<_> =
            record.matchers.iter().map(|matcher| site.space(matcher.slot)).collect();
        let mut obstacles: Vec<_> =
            spaces.iter().filter_map(|space| self.claim(name, space.clone())).collect();
        if !obstacles.is_empty() {
            return Err(obstacles);
        }
        let (mut takers, mut displaced) = (BTreeMap::new(), BTreeSet::new());
        for other in site.listing.iter().flat_map(|listing| &listing.foreign) {
            let taker = format!("a foreign {} filter", other.kind);
            takers.insert(site.space((other.chain, other.priority)), taker);
        }
        for (slot, other) in site.neighbours(name) {
            let flow = self.observed.records.keys().find(|flow| Mark::of(flow).owns(other));
            if !flow.is_some_and(|flow| self.leaving.contains(flow.as_str())) {
                let taker = flow.map_or("an unrecorded flow".into(), |flow| format!("flow {flow}"));
                takers.insert(site.space(slot), taker);
            } else if spaces.contains(&site.space(slot)) {
                displaced.extend(flow.cloned());
            }
        }
        for matcher in &record.matchers {
            let space = site.space(matcher.slot);
            let key = || spec::key(name).join("matchers").join(&matcher.name);
            obstacles.extend(takers.get(&space).map(|taker| space.collision(taker).at(key())));
        }
        if obstacles.is_empty() { Ok(displaced) } else { Err(obstacles) }
    }

    /// Why no filter can be added.
    fn obstacle(&self, site: &Site<'_>, offload: Offload) -> Option<Finding> {
        let Site { interface, hook: Hook { direction, .. }, .. } = *site;
        Some(match site.qdisc {
            _ if !self.observed.missing_modules.is_empty() => {
                let modules = text::list(&self.observed.missing_modules);
                let message = format!("kernel {} lacks {modules}", self.context.identity.kernel);
                Finding::blocker(Code::FlowModuleMissing, message).hint(
                    "install its other modules: linux-modules-extra on Ubuntu, kernel-modules-extra on RHEL",
                )
            }
            Some(qdisc) if !qdisc.has(direction) => {
                let message =
                    format!("the {} qdisc of {interface} takes no {direction} rule", qdisc.kind);
                Finding::blocker(Code::FlowQdisc, message)
                    .hint("have its owner use a clsact qdisc, which serves both directions")
            }
            Some(qdisc) if qdisc.shared.contains(&direction) => {
                let message =
                    format!("{interface} shares its {direction} filters with other interfaces");
                Finding::blocker(Code::FlowQdisc, message)
                    .hint("give it a clsact qdisc without a block")
            }
            _ if offload == Offload::Required && self.lacks_hardware(interface) => {
                Finding::blocker(
                    Code::FlowOffload,
                    format!("{interface} runs no filter in hardware"),
                )
                .hint(format!(
                    "use `offload: auto`, or declare `features: {{hw-tc-offload: true}}` for {interface}"
                ))
            }
            _ => return None,
        })
    }

    fn change(
        &self,
        name: &str,
        site: &Site<'_>,
        (wanted, automatic): (&Arc<[Filter]>, Option<Automatic>),
        record: &Record,
    ) -> Move {
        let old_record = self.observed.records.get(name).unwrap_or(record);
        let pairing = sequence::pair(site.filters_of(name), wanted);
        let follows = match automatic {
            Some(Automatic::WhereAllFits) => {
                self.edited.get(&site.hook).cloned().unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let misplacement = match automatic.zip(site.listing) {
            Some((own, all)) if !own.allows(all, Mark::of(name)) => {
                Some("where the flow means something else")
            }
            _ => (!follows.is_empty()).then_some("behind a flow that changes"),
        };
        let serves = |present: &Installed, wanted| match automatic.is_some() && old_record.automatic
        {
            _ if misplacement.is_some() && present.in_hardware => false,
            true => offload::serves(present, wanted),
            false => present.serves_as(wanted),
        };
        let found = |installed: &Installed| found(installed, old_record.automatic, misplacement);
        let mut difference = Difference::default();
        for (present, wanted) in pairing.wanted {
            if present.is_some_and(|present| serves(present, wanted)) {
                difference.keep();
            } else {
                difference.push(record, &wanted.rule, present.map(found), Some(actions(wanted)));
            }
        }
        for surplus in pairing.surplus {
            difference.push(old_record, &surplus.filter.rule, Some(found(surplus)), None);
        }
        let effect = |filters, qdisc, automatic| {
            Effect::Filters(Filters {
                hook: site.hook,
                interface: site.interface.clone(),
                filters,
                qdisc,
                automatic,
            })
        };
        let wish = match wanted.is_empty() {
            false => QdiscWish::Present,
            true if self.is_our_qdisc(site.hook.index) => QdiscWish::Tidied,
            true => QdiscWish::AsItIs,
        };
        let whole = site.filters_of(name).filter(|installed| installed.is_whole());
        let back = effect(
            whole.map(|installed| installed.filter.clone()).collect(),
            if site.qdisc.is_some() { QdiscWish::Present } else { QdiscWish::Tidied },
            None,
        );
        let mut change =
            Move::new(site.place(), effect(wanted.clone(), wish, automatic), back, difference);
        change.follows = follows;
        change.notes.extend(site.qdisc.is_none().then(|| "adds a clsact qdisc".to_owned()));
        change.irreversible = site
            .filters_of(name)
            .any(|installed| !installed.is_whole())
            .then(|| "the keys or actions that someone else gave to one of its rules".to_owned());
        change
    }
}

fn unobserved(interface: impl std::fmt::Display, reason: &str) -> Obstacles {
    vec![Finding::unobserved(format_args!("the list of filters on {interface}"), reason)]
}

fn actions(filter: &Filter) -> String {
    match filter.offload {
        Offload::Auto => filter.rule.actions(),
        offload => format!("{} (offload: {offload})", filter.rule.actions()),
    }
}

fn found(installed: &Installed, is_automatic: bool, misplacement: Option<&str>) -> String {
    let is_plain = is_automatic && installed.filter.offload != Offload::Required;
    let actions =
        if is_plain { installed.filter.rule.actions() } else { actions(&installed.filter) };
    match misplacement {
        _ if !installed.is_whole() => "edited past recognition".to_owned(),
        _ if installed.filter.unmarked => format!("{actions} (edited)"),
        Some(place) if installed.in_hardware => format!("{actions} (in hardware, {place})"),
        _ => actions,
    }
}
