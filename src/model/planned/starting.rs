//! What the kernel gives to a link as it starts, and no undo can safely take back.

use std::fmt::Display;

use super::{Event, Impact, Node, Planned};
use crate::model::{Address, Interface, InterfaceName, LinkLocal};

impl Planned {
    /// Traffic starts to pass `start`. The kernel derives a link-local address only once, so a link
    /// would stay without one if an undo deleted it.
    pub(super) fn note_first_carriers(&mut self, start: Node, impact: &mut Impact) {
        // Those that could be cut off from it are those that may get a carrier from it.
        for (node, _) in self.reach(start, Event::CutOff) {
            impact
                .stays_after_undo
                .extend(self.take_awaited_link_local(node).map(link_local_stays));
        }
    }

    /// IPv6 stops on the link. If an undo starts it with no carrier, the address comes only later,
    /// even where someone had deleted it.
    pub(super) fn note_deleted_link_local(&self, name: &InterfaceName, impact: &mut Impact) {
        let is_affected = |own: &Interface| {
            own.link_local == Some(LinkLocal::Given)
                && own.carrier == Some(false)
                && own
                    .addresses
                    .get()
                    .is_some_and(|all| !all.iter().any(Address::is_automatic_link_local))
        };
        impact.stays_after_undo.extend(self.is(name, is_affected).then(|| link_local_stays(name)));
    }

    /// What to call the link, if it awaits such an address and no earlier step has said so.
    fn take_awaited_link_local(&mut self, node: Node) -> Option<String> {
        match node {
            Node::Interface(name) => {
                let own = self.interface(&name).filter(|own| own.awaits_link_local())?;
                // A bond's members get no address.
                if own.master.as_ref().is_some_and(|master| self.is(master, Interface::is_bond)) {
                    return None;
                }
                self.interface_mut(&name)?.link_local = None;
                Some(name.to_string())
            }
            Node::ForeignLink(index) => {
                let link = self.usage.attachments.foreign.get_mut(index)?;
                std::mem::take(&mut link.awaits_link_local).then(|| link.to_string())
            }
            _ => None,
        }
    }

    /// The link comes up or is made again, in the step or else in its undo. A VLAN that was given
    /// its former MAC address would no longer follow its parent.
    pub(super) fn note_stale_mac(&self, name: &InterfaceName, impact: &mut Impact) {
        let mut vlans =
            self.with_parents(name).take_while(|own| self.is(own, |own| own.is("vlan")));
        if vlans.any(|own| self.is(own, |own| own.has_stale_mac)) {
            impact.stays_after_undo.push(format!(
                "an undo leaves the MAC address that {name} may take from its parent"
            ));
        }
    }
}

fn link_local_stays(link: impl Display) -> String {
    format!("an undo leaves the link-local address that {link} may get with its next carrier")
}
