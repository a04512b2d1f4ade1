//! MTUs, and how one interface's reaches others.

use std::collections::{BTreeMap, HashMap};

use super::losses::Loss;
use super::{Operation, Planner, update};
use crate::model::{Code, Fact, Finding, InterfaceName, Kind, RdmaMtu, Step};
use crate::resources::common::declared::Declared;

pub const IPV6_MINIMUM: u32 = 1280;
pub const IPV4_MINIMUM: u32 = 68;

const LOWERING: &str = "lowering";
const SETTING: &str = "MTU";

/// The MTUs as the steps so far leave them.
#[derive(Default)]
pub struct Mtus<'a> {
    changed: HashMap<&'a InterfaceName, u32>,
    /// For each interface, what the last step that bore on it provides.
    pub last_touch: HashMap<&'a InterfaceName, Fact>,
    /// For each interface, the index of its own last step.
    pub own_step: HashMap<&'a InterfaceName, usize>,
}

impl<'a> Planner<'a> {
    pub(super) fn mtu(&self, mtus: &Mtus<'a>, name: &InterfaceName) -> Option<u32> {
        mtus.changed.get(name).or_else(|| self.stack.get(name)?.mtu.get()).copied()
    }

    /// Allows for a bridge that follows its ports.
    pub(super) fn least_possible_mtu(&self, mtus: &Mtus<'a>, name: &InterfaceName) -> Option<u32> {
        let may_follow = self.stack.is(name, &["bridge"]) && !mtus.own_step.contains_key(name);
        let ports = if may_follow { self.stack.members(name) } else { Vec::new() };
        ports
            .iter()
            .filter_map(|port| mtus.changed.get(port).copied())
            .chain(self.mtu(mtus, name))
            .min()
    }

    fn declared_mtu(&self, name: &str) -> Option<&'a Declared<u32>> {
        self.wanted.get(name)?.mtu.as_ref()
    }

    pub(super) fn plan_mtus(&mut self) -> Mtus<'a> {
        let mut mtus = Mtus::default();
        let needs = self.least_mtus();
        let declared =
            self.wanted.iter().filter(|(_, wanted)| wanted.mtu.is_some()).map(|(name, _)| name);
        let mut names: Vec<_> = declared
            .chain(needs.keys().copied().filter(|name| self.declared_mtu(name).is_none()))
            .collect();
        names.sort_by_cached_key(|&name| (self.stack.depth(name), name));

        // From the top: lowering a parent first would drag its children to a value nobody chose.
        for &name in names.iter().rev() {
            let lowered = self
                .declared_mtu(name)
                .filter(|wanted| self.mtu(&mtus, name).is_some_and(|now| wanted.value < now));
            if let Some(wanted) = lowered.filter(|_| self.stack.parent(name).is_some()) {
                self.set_mtu(&mut mtus, name, wanted, LOWERING);
            }
        }
        // From the bottom, so that each sees what those before it did.
        for name in names {
            let Some(cause) = self.declared_mtu(name).or(needs.get(name)) else { continue };
            let Some(now) = self.mtu(&mtus, name) else {
                let reason = self
                    .stack
                    .get(name)
                    .and_then(|interface| interface.mtu.known().err())
                    .unwrap_or_default();
                self.find(
                    name,
                    &cause.key,
                    Finding::unobserved(format!("the MTU of {name}"), reason),
                );
                continue;
            };
            let target =
                if self.declared_mtu(name).is_some() { cause.value } else { cause.value.max(now) };
            // Whether a bridge still follows its ports cannot be seen, so it is set in any case.
            let may_have_moved =
                self.stack.is(name, &["bridge"]) && mtus.last_touch.contains_key(name);
            if target != now || may_have_moved {
                self.set_mtu(
                    &mut mtus,
                    name,
                    &Declared { value: target, ..cause.clone() },
                    SETTING,
                );
            }
        }
        mtus
    }

    /// What a device needs of its interface, it needs of that one's parents too.
    fn least_mtus(&self) -> BTreeMap<&'a InterfaceName, Declared<u32>> {
        let mut needs: BTreeMap<_, Declared<u32>> = BTreeMap::new();
        for (name, least) in
            self.wanted.iter().filter_map(|(name, wanted)| Some((name, wanted.least_mtu.as_ref()?)))
        {
            for lower in
                self.stack.reach(name, |name| self.stack.parent(name).into_iter().collect())
            {
                if needs.get(lower).is_none_or(|other| other.value < least.value) {
                    needs.insert(lower, least.clone());
                }
            }
        }
        needs
    }

    fn obstacle_to_mtu(&self, mtus: &Mtus<'a>, name: &InterfaceName, mtu: u32) -> Option<Finding> {
        let interface = self.stack.get(name)?;
        if let Some(parent) = &interface.parent
            && let Some(limit) = self.mtu(mtus, parent).filter(|&limit| limit < mtu)
        {
            let message =
                format!("{name} cannot have an MTU of {mtu}, as its parent {parent} has {limit}");
            let mut finding = Finding::blocker(Code::MtuAboveParent, message);
            finding.keys.extend(self.declared_mtu(parent).map(|declared| declared.key.clone()));
            return Some(finding.hint(format!("declare an MTU of at least {mtu} for {parent}")));
        }
        let members = if self.stack.is_bond(name) { self.stack.members(name) } else { Vec::new() };
        std::iter::once(name).chain(members).find_map(|name| {
            let interface = self.stack.get(name)?;
            // A macvlan's maximum is its parent's, which is checked above or where that is set.
            let most = interface.max_mtu.filter(|_| interface.parent.is_none());
            let (least, most) = (interface.min_mtu.unwrap_or(0), most.unwrap_or(u32::MAX));
            let limit =
                if mtu < least { format!("at least {least}") } else { format!("at most {most}") };
            (!(least..=most).contains(&mtu)).then(|| {
                Finding::blocker(
                    Code::MtuOutOfRange,
                    format!("{name} cannot have an MTU of {mtu}: its driver takes {limit}"),
                )
                .hint(format!("ask for an MTU that comes to {limit} on {name}"))
            })
        })
    }

    fn set_mtu(
        &mut self,
        mtus: &mut Mtus<'a>,
        name: &'a InterfaceName,
        wanted: &Declared<u32>,
        stage: &'static str,
    ) {
        let (Some(before), after) = (self.mtu(mtus, name), wanted.value) else { return };
        if let Some(finding) = self.obstacle_to_mtu(mtus, name, after) {
            // The second sweep reports it. Those above are planned as if it had worked, so that
            // one cause gives one blocker.
            if stage == SETTING {
                self.find(name, &wanted.key, finding);
                mtus.changed.insert(name, after);
            }
            return;
        }
        let done = Fact::Done(Kind::Interface.id(name), stage);
        let own = if after < before {
            Fact::MtuAtMost(name.clone(), after)
        } else {
            Fact::MtuAtLeast(name.clone(), after)
        };
        let mut step = update(name, Operation::set_mtu(name, after), wanted)
            .change("mtu", before, after)
            .provides(done.clone());
        if after == before {
            step.reason = Some("a bridge may follow its ports' MTU".to_owned());
        }
        if let Some(parent) = self.stack.parent(name) {
            step.needs.extend(match mtus.last_touch.get(parent) {
                Some(Fact::MtuAtLeast(..)) => Some(Fact::MtuAtLeast(parent.clone(), after)),
                earlier => earlier.cloned(),
            });
        }

        let changes = self.spread(mtus, name, after);
        self.account_for_mtus(&mut step, mtus, name, &changes);
        for &(other, ..) in &changes {
            let is_own = other == name && (stage == LOWERING || after > before);
            step.needs.extend(
                mtus.last_touch.insert(other, if is_own { own.clone() } else { done.clone() }),
            );
        }
        step.provides.push(own);
        mtus.own_step.insert(name, self.steps.len());
        self.steps.push(step);
    }

    /// Plays a change on the model. Gives each interface that it bears on, the named one first,
    /// with its MTU before and after.
    fn spread(&self, mtus: &mut Mtus<'a>, name: &'a InterfaceName, mtu: u32) -> Vec<MtuChange<'a>> {
        let reached = self.stack.reach(name, |name| {
            let members =
                if self.stack.is_bond(name) { self.stack.members(name) } else { Vec::new() };
            self.stack
                .children(name)
                .into_iter()
                .chain(members)
                .chain(self.stack.bridge(name))
                .collect()
        });
        let mut moved: HashMap<&InterfaceName, u32> = HashMap::new();
        let mut changes = Vec::new();
        for other in reached {
            let Some(before) = self.mtu(mtus, other) else { continue };
            let moved_to = |source: Option<&InterfaceName>| moved.get(source?).copied();
            let after = match (moved_to(self.stack.bond(other)), moved_to(self.stack.parent(other)))
            {
                _ if other == name => mtu,
                (Some(pushed), _) => pushed,
                (_, Some(limit)) if self.stack.is(other, &["ipvlan", "ipvtap"]) => limit,
                (_, Some(limit)) => before.min(limit),
                (None, None) => before,
            };
            if after != before {
                moved.insert(other, after);
                mtus.changed.insert(other, after);
            }
            changes.push((other, before, after));
        }
        changes
    }

    /// The undo spreads as the step does, so it sees to all that is reached, changed or not.
    fn account_for_mtus(
        &mut self,
        step: &mut Step<Operation>,
        mtus: &Mtus<'a>,
        name: &InterfaceName,
        changes: &[MtuChange<'a>],
    ) {
        let (own_before, own_after) =
            changes.first().map_or((0, 0), |&(_, before, after)| (before, after));
        let is_following = |planner: &Self, other: &InterfaceName| {
            other != name && planner.stack.is(other, &["bridge"])
        };
        for &(other, before, after) in changes {
            if is_following(self, other) {
                step.notes.push(format!("the bridge {other} follows, unless its own MTU was set"));
                // Where an earlier step has moved it is not known; that step's undo restores it.
                if mtus.last_touch.contains_key(other) {
                    continue;
                }
            } else if other != name && before != after {
                step.notes.push(format!("the kernel also takes {other} from {before} to {after}"));
            }
            if let Some(earlier) =
                mtus.own_step.get(other).and_then(|&index| self.steps.get_mut(index))
            {
                earlier.transient |= before != after;
            }
            let narrowed = |from, to| {
                let narrows = |overhead| {
                    RdmaMtu::carried_by(to, overhead) < RdmaMtu::carried_by(from, overhead)
                };
                let devices = self
                    .stack
                    .devices_on(other)
                    .into_iter()
                    .filter(|(_, device)| narrows(device.overhead()));
                devices.map(|(device, _)| device.clone()).collect::<Vec<_>>()
            };
            step.cuts_off.extend(narrowed(
                before,
                if is_following(self, other) { own_after } else { after },
            ));
            step.undo.push(Operation::set_mtu(other, before).cutting_off(narrowed(after, before)));
        }

        for &(other, before, after) in changes {
            let after = if is_following(self, other) { after.min(own_after) } else { after };
            let loss_at = |mtu| match mtu {
                _ if mtu < IPV4_MINIMUM && IPV4_MINIMUM <= before => Some(Loss::Everything),
                _ if mtu < IPV6_MINIMUM && IPV6_MINIMUM <= before => Some(Loss::Ipv6),
                _ => None,
            };
            match (loss_at(after), loss_at(own_before)) {
                (Some(loss), _) => self.account_for(step, other, loss),
                (None, Some(loss)) => self.restore_addresses(step, other, loss),
                (None, None) => {}
            }
        }
    }
}

type MtuChange<'a> = (&'a InterfaceName, u32, u32);
