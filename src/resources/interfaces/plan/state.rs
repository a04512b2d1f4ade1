//! Taking interfaces up and down. VLANs follow their parent both ways.

use super::{Operation, Operations, Planner};
use crate::model::{Code, Declared, Finding, InterfaceName, IpVersion, Key};
use crate::resources::interfaces::operation::state_name;

impl<'a, Op: Operations> Planner<'a, Op> {
    /// An ipvlan loses IPv6 for good if it gets its carrier while its MTU is too small. So where
    /// an MTU is to be that small, links go down first, and an undo brings them up last.
    pub(super) fn plan_early_downs(&mut self) {
        let mut mtus = self.wanted.values().flat_map(|own| &own.mtu);
        if mtus.any(|mtu| mtu.value < IpVersion::V6.least_mtu()) {
            let is_up = |name: &&InterfaceName| self.draft.planned.is_up(name) == Some(true);
            self.plan_states(Vec::from_iter(self.wanted.keys().filter(is_up)));
        }
    }

    pub(super) fn plan_states(&mut self, names: impl IntoIterator<Item = &'a InterfaceName>) {
        let declared =
            names.into_iter().filter_map(|name| Some((name, self.wanted.get(name)?.up.as_ref()?)));
        let mut declared: Vec<_> = declared.collect();
        declared.sort_by_cached_key(|(name, _)| self.draft.planned.depth(name));
        for (name, wanted) in declared {
            let up = wanted.value;
            if self.draft.planned.is_up(name) == Some(up) {
                continue;
            }
            if let Some(obstacle) = self.obstacle_to_state(name, wanted) {
                self.add_finding(name, &wanted.key, obstacle);
                continue;
            }
            let mut step = Self::update(name, Operation::set_up(name, up), wanted).change(
                "state",
                state_name(!up),
                state_name(up),
            );
            // The cut may come after the step has been read back, so the undo must look for it.
            if up && let Some(mtu) = self.draft.planned.mtu_that_may_be_cut(name) {
                step = step.undo(Operation::set_mtu(name, mtu));
            }
            step.after.extend(self.parent(name).cloned().map(Key::State));
            self.draft.step(step.after(Key::Mtu(name.clone())));
        }
    }

    fn obstacle_to_state(&self, name: &InterfaceName, wanted: &Declared<bool>) -> Option<Finding> {
        if let Err(reason) = self.draft.planned.interface(name)?.up.known() {
            return Some(Finding::unobserved(format!("the state of {name}"), reason));
        }
        let parent = self.parent(name)?;
        if !(wanted.value
            && self.is(name, "vlan")
            && self.draft.planned.is_up(parent) == Some(false))
        {
            return None;
        }
        let message = format!("{name} cannot be up while its parent {parent} is down");
        let mut finding = Finding::blocker(Code::ParentDown, message);
        finding
            .keys
            .extend(self.wanted.get(parent).and_then(|own| Some(own.up.as_ref()?.key.clone())));
        Some(finding.hint(format!("declare `state: up` for {parent}")))
    }
}
