//! Taking interfaces up and down. VLANs follow their parent both ways.

use std::collections::HashMap;

use super::losses::Loss;
use super::mtu::Mtus;
use super::{Operation, Planner, update};
use crate::model::{Code, Fact, Finding, InterfaceName, Kind, text};
use crate::resources::common::declared::Declared;
use crate::resources::interfaces::operation::state_name;

pub fn state_is_set(name: &InterfaceName) -> Fact {
    Fact::Done(Kind::Interface.id(name), "state")
}

impl<'a> Planner<'a> {
    pub(super) fn plan_states(&mut self, mtus: &mut Mtus<'a>) {
        let mut entries: Vec<_> = self
            .wanted
            .iter()
            .filter_map(|(name, wanted)| Some((name, wanted.up.as_ref()?)))
            .collect();
        entries.sort_by_cached_key(|&(name, _)| self.stack.depth(name));
        let mut changed: HashMap<&InterfaceName, bool> = HashMap::new();
        for (name, wanted) in entries {
            let is_up = |name: &InterfaceName| {
                changed.get(name).or_else(|| self.stack.get(name)?.up.get()).copied()
            };
            let vlan_parent = self.stack.parent(name).filter(|_| self.stack.is(name, &["vlan"]));
            if is_up(name).is_none() {
                let reason = self
                    .stack
                    .get(name)
                    .and_then(|interface| interface.up.known().err())
                    .unwrap_or_default();
                self.find(
                    name,
                    &wanted.key,
                    Finding::unobserved(format!("the state of {name}"), reason),
                );
            } else if is_up(name) == Some(wanted.value) {
                continue;
            } else if let Some(parent) =
                vlan_parent.filter(|parent| wanted.value && is_up(parent) == Some(false))
            {
                let mut finding = Finding::blocker(
                    Code::ParentDown,
                    format!("{name} cannot be up while its parent {parent} is down"),
                );
                finding.keys.extend(
                    self.wanted
                        .get(parent)
                        .and_then(|parent| Some(parent.up.as_ref()?.key.clone())),
                );
                self.find(
                    name,
                    &wanted.key,
                    finding.hint(format!("declare `state: up` for {parent}")),
                );
            } else {
                let vlans = |name| {
                    self.stack
                        .children(name)
                        .into_iter()
                        .filter(|child| self.stack.is(child, &["vlan"]))
                        .collect()
                };
                let reached: Vec<_> = self
                    .stack
                    .reach(name, vlans)
                    .into_iter()
                    .filter_map(|other| Some((other, is_up(other)?)))
                    .collect();
                changed.extend(reached.iter().map(|&(other, _)| (other, wanted.value)));
                self.set_state(mtus, name, wanted, &reached);
            }
        }
    }

    /// `reached` is the interface and the VLANs above it, each with its state so far.
    fn set_state(
        &mut self,
        mtus: &Mtus<'a>,
        name: &'a InterfaceName,
        wanted: &Declared<bool>,
        reached: &[(&'a InterfaceName, bool)],
    ) {
        let up = wanted.value;
        let mut step = update(name, Operation::set_up(name, up), wanted).change(
            "state",
            state_name(!up),
            state_name(up),
        );
        step = step.provides(state_is_set(name));
        let lower = self.stack.reach(name, |name| self.stack.parent(name).into_iter().collect());
        step.needs.extend(lower.into_iter().skip(1).map(state_is_set));
        step.needs
            .extend(reached.iter().filter_map(|(other, _)| mtus.last_touch.get(other).cloned()));

        let moved: Vec<_> =
            reached.iter().filter(|&&(_, was_up)| was_up != up).map(|&(other, _)| other).collect();
        if let [_, followers @ ..] = moved.as_slice()
            && !followers.is_empty()
        {
            step.notes.push(format!(
                "the kernel also takes {} {}",
                text::list(followers),
                state_name(up)
            ));
        }
        // Whatever rides on a link loses its traffic with it, though only VLANs change state.
        let dependents = self.stack.reach(name, |name| self.stack.children(name));
        let devices = self.devices_on(&dependents);
        let restored = reached.iter().map(|&(other, was_up)| Operation::set_up(other, was_up));
        step.undo.extend(
            restored.map(|operation| {
                operation.cutting_off(if up { devices.clone() } else { Vec::new() })
            }),
        );
        // A link that is down can hold IPv6 addresses, and loses them when the undo takes it down again.
        for &(other, _) in reached.iter().filter(|(_, was_up)| !was_up) {
            self.restore_addresses(&mut step, other, Loss::Link);
        }
        if up {
            step.provides.push(Fact::Up(name.clone()));
        } else {
            step.removes.push(Fact::Up(name.clone()));
            step.cuts_off = devices;
            moved.iter().for_each(|other| self.account_for(&mut step, other, Loss::Link));
            dependents
                .iter()
                .for_each(|dependent| self.account_for_connections(&mut step, dependent));
        }

        // Raising the MTU and coming up are one message to the kernel, and read best as one action.
        let stands_alone = up
            && reached.len() == 1
            && self.stack.get(name).is_some_and(|own| own.parent.is_none());
        let raising = mtus.own_step.get(name).and_then(|&index| self.steps.get_mut(index));
        match raising.filter(|raising| {
            stands_alone && raising.provides.iter().any(|fact| matches!(fact, Fact::MtuAtLeast(..)))
        }) {
            Some(raising) => {
                if let Operation::SetLink { up: state, .. } = &mut raising.operation {
                    *state = Some(true);
                }
                raising.changes.append(&mut step.changes);
                raising.provides.append(&mut step.provides);
                raising.undo.splice(..0, step.undo);
                raising.reason = raising.reason.take().or(step.reason);
            }
            None => self.steps.push(step),
        }
    }
}
