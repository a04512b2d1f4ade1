//! Setting the mode of IPoIB, with which the kernel moves the MTU.

use nix::libc::ARPHRD_INFINIBAND;

use super::{Operations, Planner};
use crate::model::{Code, Effect, Finding, InterfaceName, IpoibMode, Key};
use crate::resources::interfaces::links::Operation;

impl<Op: Operations> Planner<'_, Op> {
    pub(super) fn plan_modes(&mut self) {
        for (name, own) in self.wanted {
            let Some(wanted) = own.ipoib_mode.as_ref().filter(|_| !self.is_new(name)) else {
                continue;
            };
            let mode = wanted.value;
            let before = match self.present_mode(name, mode) {
                Ok(before) if before == mode => continue,
                Ok(before) => before,
                Err(obstacle) => {
                    self.add_finding(name, &wanted.key, obstacle);
                    continue;
                }
            };
            let mtu_before = self.draft.planned.mtu_with_fixed_bridges(name);
            let may_be_cut = self.draft.planned.mtu_that_may_be_cut(name).is_some()
                && self.draft.planned.is_up(name) == Some(false);
            // The mode decides which MTUs can be had. One that cannot is refused with the others.
            self.draft.planned.play(&[Effect::IpoibMode(name.clone(), mode)]);
            let mtu = own
                .mtu
                .as_ref()
                .map(|own| own.value)
                .filter(|&mtu| self.obstacle_to_mtu(name, mtu).is_none());
            let set = |mode, mtu| Operation::SetMode { name: name.clone(), mode, mtu };
            let mut step = Self::update(name, set(mode, mtu), wanted)
                .undo(set(before, None))
                .change("ipoib-mode", before, mode);
            step.notes.extend(may_be_cut.then(|| {
                format!("once {name} has been up, no undo raises its MTU above the fabric's")
            }));
            step.effects.push(Effect::Write(Key::Mtu(name.clone())));
            self.draft.step(match (mtu, mode) {
                (Some(_), _) if mtu == mtu_before => step,
                (Some(mtu), _) => step.change("mtu", mtu_before, mtu),
                (None, IpoibMode::Connected) => {
                    step.note("the kernel raises its MTU to the most that the mode allows")
                }
                (None, IpoibMode::Datagram) => {
                    step.note("the kernel lowers its MTU to that of its broadcast group")
                }
            });
        }
    }

    /// The mode that it has, if it can have the wanted one.
    pub(super) fn present_mode(
        &self,
        name: &InterfaceName,
        wanted: IpoibMode,
    ) -> Result<IpoibMode, Finding> {
        let interface = self.draft.planned.interface(name);
        let refusal =
            |message, hint| Finding::blocker(Code::SettingUnsupported, message).hint(hint);
        match interface.map(|own| (own.ipoib_mode, own)) {
            Some((Some(IpoibMode::Datagram), own))
                if wanted == IpoibMode::Connected && !own.can_be_connected() =>
            {
                Err(refusal(
                    format!("{name} cannot be in connected mode"),
                    "mlx5's enhanced IPoIB has only datagram mode; declare that",
                ))
            }
            Some((Some(mode), _)) => Ok(mode),
            Some((None, own)) if own.link_type == Some(ARPHRD_INFINIBAND) && !own.is_bond() => Err(
                Finding::unobserved(format!("the mode of {name}"), "the host does not report it"),
            ),
            _ => Err(refusal(
                format!("{name} is not an IPoIB interface"),
                "remove `ipoib-mode`, or narrow the entry",
            )),
        }
    }
}
