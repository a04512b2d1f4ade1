//! The warning that hardware RoCE may never meet a rule that is meant for it.

use super::Planner;
use crate::model::{Code, DeviceName, Finding, Kind};
use crate::resources::flows::spec::{self, Flow};
use crate::sys::steering::{Field, Key, Match, UDP};

fn is_for_roce(matching: &Match) -> bool {
    const PORT: u128 = 4791;
    const ETHERTYPE: u128 = 0x8915;
    let exact = |field| matching.exact(Key::Outer(field));
    let has = |field| matching.term(Key::Outer(field)).is_some();
    (exact(Field::Protocol) == Some(UDP) && exact(Field::DstPort) == Some(PORT))
        || exact(Field::Ethertype) == Some(ETHERTYPE)
        || has(Field::BthOpcode)
        || has(Field::BthDstQp)
}

impl<Op> Planner<'_, Op> {
    /// `device` is hardware.
    pub(super) fn warn_of_bypass(&mut self, name: &str, flow: &Flow, device: &DeviceName) {
        let first = flow.matchers.iter().find_map(|(matcher, written)| {
            Some((matcher, written.rules.iter().position(|rule| is_for_roce(&rule.matching.0))?))
        });
        let Some((matcher, index)) = first else { return };
        let message = format!("{device} runs RoCE in hardware, which may bypass flow {name}");
        self.draft.add_finding(
            Finding::warning(Code::FlowRoceBypass, message)
                .on(Kind::Flow.id(name))
                .at(spec::key(name).join("matchers").join(matcher).join("rules").join(index))
                .hint("before relying on the rule, send RoCE and see `rdmactl status` count it"),
        );
    }
}
