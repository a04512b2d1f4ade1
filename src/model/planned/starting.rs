//! What the kernel gives to a link as it starts, and no undo can safely take back.

use super::{Event, Impact, Node, Planned};
use crate::model::InterfaceName;

impl Planned {
    /// Traffic starts to pass `start`. The kernel derives a link-local address only once, so a link
    /// would stay without one if an undo deleted it.
    pub(super) fn note_first_carriers(&self, start: Node, impact: &mut Impact) {
        // Those that could be cut off from it are those that may get a carrier from it.
        for (node, _) in self.reach(start, Event::CutOff) {
            if let Node::Interface(name) = node
                && self.is(&name, |own| own.awaits_link_local)
            {
                impact.stays_after_undo.push(format!(
                    "{name} may get a link-local address with its first carrier, and keeps it after an undo"
                ));
            }
        }
    }

    /// The link comes up, in the step or else in its undo. A VLAN that was given its former MAC
    /// address would no longer follow its parent.
    pub(super) fn note_stale_mac(&self, name: &InterfaceName, impact: &mut Impact) {
        let mut vlans =
            self.with_parents(name).take_while(|own| self.is(own, |own| own.is("vlan")));
        if vlans.any(|own| self.is(own, |own| own.has_stale_mac)) {
            impact.stays_after_undo.push(format!(
                "{name} may take its parent's MAC address when it next comes up, and keeps it after an undo"
            ));
        }
    }
}
