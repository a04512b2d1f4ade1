//! Setting MTUs in an order that the kernel accepts, and that leaves each as declared.

use std::collections::BTreeMap;

use super::{Operation, Operations, Planner};
use crate::model::{Code, Declared, Effect, Event, Finding, Interface, InterfaceName, IpoibMode};
use crate::resources::interfaces::operation::state_name;

impl<'a, Op: Operations> Planner<'a, Op> {
    pub(super) fn plan_mtus(&mut self) {
        let mut causes = self.least_mtus();
        let declared =
            self.wanted.iter().filter_map(|(name, own)| Some((name.clone(), own.mtu.as_ref()?)));
        causes.extend(declared);
        // A new link is made with its MTU.
        causes.retain(|name, _| !self.is_new(name));
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_cached_key(|(name, _)| self.draft.planned.depth(name));

        // From the top: lowering a parent first would drag its children to a value nobody chose.
        for (name, wanted) in causes.iter().rev() {
            let is_lower =
                self.draft.planned.mtu(name).is_some_and(|now| wanted.value < *now.end());
            if is_lower
                && self.declared_mtu(name).is_some()
                && self.draft.planned.mtu_parent(name).is_some()
                && self.obstacle_to_mtu(name, wanted.value).is_none()
            {
                self.set_mtu(name, wanted.value, wanted);
            }
        }
        // A bridge that has been given its own MTU is not dragged down by its ports on the way.
        for (name, wanted) in &causes {
            let differs = self
                .draft
                .planned
                .mtu_with_fixed_bridges(name)
                .is_some_and(|now| now != wanted.value);
            if differs
                && self.is(name, "bridge")
                && self.declared_mtu(name).is_some()
                && self.obstacle_to_mtu(name, wanted.value).is_none()
            {
                self.set_mtu(name, wanted.value, wanted);
            }
        }
        // From the bottom, so that each sees what those before it did.
        for (name, cause) in &causes {
            let Some(now) = self.draft.planned.mtu(name) else {
                let unknown =
                    self.draft.planned.interface(name).and_then(|own| own.mtu.known().err());
                let finding =
                    Finding::unobserved(format!("the MTU of {name}"), unknown.unwrap_or_default());
                self.add_finding(name, &cause.key, finding);
                continue;
            };
            let is_declared = self.declared_mtu(name).is_some();
            if *now.start() >= cause.value && (!is_declared || *now.end() == cause.value) {
                continue;
            }
            let mtu = if is_declared { cause.value } else { cause.value.max(*now.end()) };
            match self.obstacle_to_mtu(name, mtu) {
                None => self.set_mtu(name, mtu, cause),
                // Those above are planned as if it had worked, so that one cause gives one blocker.
                Some(obstacle) => {
                    self.add_finding(name, &cause.key, obstacle);
                    self.draft.planned.play(&[Effect::Mtu(name.clone(), mtu)]);
                }
            }
        }
    }

    pub(super) fn declared_mtu(&self, name: &str) -> Option<&'a Declared<u32>> {
        self.wanted.get(name)?.mtu.as_ref()
    }

    /// What a device needs of its interface, it needs of that one's parents too.
    fn least_mtus(&self) -> BTreeMap<InterfaceName, &'a Declared<u32>> {
        let mut needs: BTreeMap<_, &Declared<u32>> = BTreeMap::new();
        for (name, wanted) in self.wanted {
            let Some(least) = &wanted.least_mtu else { continue };
            for lower in self.draft.planned.with_parents(name) {
                if needs.get(lower).is_none_or(|other| other.value < least.value) {
                    needs.insert(lower.clone(), least);
                }
            }
        }
        needs
    }

    pub(super) fn obstacle_to_mtu(&self, name: &InterfaceName, mtu: u32) -> Option<Finding> {
        let planned = &self.draft.planned;
        if let Some(parent) = planned.mtu_parent(name)
            && let Some(limit) = planned.mtu(parent).filter(|limit| *limit.start() < mtu)
        {
            let has = if limit.start() == limit.end() { "has" } else { "may have" };
            let message = format!(
                "{name} cannot have an MTU of {mtu}, as its parent {parent} {has} {}",
                limit.start()
            );
            let mut finding = Finding::blocker(Code::MtuAboveParent, message);
            finding.keys.extend(self.declared_mtu(parent).map(|declared| declared.key.clone()));
            return Some(finding.hint(format!("declare an MTU of at least {mtu} for {parent}")));
        }
        if let Some((lower, headers)) = planned.interface(name).and_then(Interface::encapsulation)
            && let needed = mtu.saturating_add(headers)
            && planned.mtu(lower).is_some_and(|limit| *limit.start() < needed)
        {
            let message = format!(
                "{name} cannot have an MTU of {mtu}, as it adds {headers} bytes on {lower}"
            );
            let hint = format!("declare an MTU of at least {needed} for {lower}");
            return Some(Finding::blocker(Code::MtuAboveParent, message).hint(hint));
        }
        let is_bond = planned.interface(name).is_some_and(Interface::is_bond);
        let members = if is_bond { planned.members(name) } else { Vec::new() };
        std::iter::once(name).chain(members).find_map(|name| {
            let interface = planned.interface(name)?;
            if let Some(obstacle) = obstacle_in_datagram_mode(name, interface, mtu) {
                return Some(obstacle);
            }
            // A macvlan's maximum is its parent's, which is checked above or where that is set.
            let most = if interface.mtu_parent().is_none() { interface.max_mtu } else { None };
            let (least, most) = (interface.min_mtu.unwrap_or(0), most.unwrap_or(u32::MAX));
            let limit =
                if mtu < least { format!("at least {least}") } else { format!("at most {most}") };
            (!(least..=most).contains(&mtu)).then(|| {
                let message =
                    format!("{name} cannot have an MTU of {mtu}: its driver takes {limit}");
                Finding::blocker(Code::MtuOutOfRange, message)
                    .hint(format!("ask for an MTU that comes to {limit} on {name}"))
            })
        })
    }

    fn set_mtu(&mut self, name: &InterfaceName, mtu: u32, cause: &Declared<u32>) {
        let planned = &self.draft.planned;
        let Some(before) = planned.mtu_with_fixed_bridges(name) else { return };
        // Raising the MTU and coming up are one message to the kernel, and read best as one action.
        let state = self.wanted.get(name).and_then(|own| own.up.as_ref()).filter(|state| {
            state.value
                && mtu >= before
                && planned.is_up(name) == Some(false)
                && self.parent(name).is_none()
                && planned.spread(name, Event::Up).len() == 1
        });
        let operation =
            Operation::SetLink { name: name.clone(), mtu: Some(mtu), up: state.map(|_| true) };
        let mut step = Self::update(name, operation, cause).change("mtu", before, mtu);
        if mtu == before {
            step.reason = Some("a bridge may follow its ports' MTU".to_owned());
        }
        if let Some(state) = state {
            step = step.change("state", state_name(false), state_name(true));
            step.reason = step.reason.or(state.reason.clone());
        }
        self.draft.step(step);
    }
}

/// The kernel reports connected mode's limits in either mode.
fn obstacle_in_datagram_mode(name: &str, interface: &Interface, mtu: u32) -> Option<Finding> {
    const LEAST: u32 = 72;
    const HEADER: u32 = 4;
    let of_port = if interface.driver.as_deref() == Some("hfi1") { 10240 } else { 4096 };
    let most = of_port - HEADER;
    (interface.ipoib_mode == Some(IpoibMode::Datagram) && !(LEAST..=most).contains(&mtu)).then(
        || {
            let message = format!(
                "{name} cannot have an MTU of {mtu}: IPoIB in datagram mode takes {LEAST} to {most}"
            );
            let can_connect = interface.can_be_connected() && mtu > most;
            let other = if can_connect { "; or declare `ipoib-mode: connected`" } else { "" };
            Finding::blocker(Code::MtuOutOfRange, message).hint(format!(
                "declare what the fabric carries, which is often 2044 or {most}{other}"
            ))
        },
    )
}
