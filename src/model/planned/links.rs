//! Links that come, go, or change their name or their mode.

use std::cell::OnceCell;
use std::sync::Arc;

use super::{Event, Impact, Node, Planned};
use crate::model::{
    Interface, InterfaceName, IpVersion, IpoibMode, Key, Moves, NameMatch, OWN_PROTOCOL, Seen,
    Sublink, Tag, text,
};

/// What a subnet manager allows unless it is told otherwise.
const USUAL_IPOIB_MTU: u32 = 2044;
const IPOIB_DATAGRAM_MTU: u32 = 4092;
const IPOIB_CM_MTU: u32 = 65520;

impl Planned {
    /// The MTU of an IPoIB interface, if its broadcast group may lower it when the link comes up.
    pub fn mtu_that_may_be_cut(&self, name: &InterfaceName) -> Option<u32> {
        let own = self.interface(name).filter(|_| !self.creates(name))?;
        let is_datagram = own.ipoib_mode == Some(IpoibMode::Datagram);
        Some(*self.mtu(name)?.end()).filter(|&mtu| is_datagram && mtu > USUAL_IPOIB_MTU)
    }

    /// Whether a step has made the interface.
    pub fn creates(&self, name: &str) -> bool {
        self.created.contains(name)
    }

    pub(super) fn add_link(&mut self, name: &InterfaceName, link: &Sublink, impact: &mut Impact) {
        let Some(parent) = self.interface(&link.parent) else { return };
        let mut new = Interface {
            kind: Some(link.tag.kind().to_owned()),
            link_type: parent.link_type,
            up: Seen::Is(false),
            mtu: self.mtu_with_fixed_bridges(&link.parent).map_or(parent.mtu.clone(), Seen::Is),
            mac: parent.mac.clone(),
            parent: Some(link.parent.clone()),
            tag: Some(link.tag),
            addresses: Seen::Is(Vec::new()),
            ..Interface::default()
        };
        if let Tag::Pkey(_) = link.tag {
            let Interface { driver, module, pci, max_mtu, .. } = parent.clone();
            let (ipoib_mode, mtu) = (Some(IpoibMode::Datagram), Seen::Is(IPOIB_DATAGRAM_MTU));
            new = Interface { driver, module, pci, max_mtu, ipoib_mode, mtu, ..new };
        }
        // Planners work on a topology that has the new links already.
        let is_indexed = self.topology.interfaces.get(name).is_some_and(|own| {
            own.parent == new.parent
                && own.link.is_none()
                && own.master.is_none()
                && own.driver == new.driver
        });
        if !is_indexed && self.index.get_mut().is_some_and(|index| !index.add(name, &new)) {
            self.index = OnceCell::new();
        }
        Arc::make_mut(&mut self.topology).interfaces.insert(name.clone(), new);
        self.mtus.forget(name);
        self.created.insert(name.clone());
        if link.tag.kind() == "vlan" {
            self.inherit_mtu(name, &link.parent);
            self.disable_lro(&link.parent, true, impact);
        }
        self.reset.extend(IpVersion::ALL.map(|version| (name.clone(), version)));
        impact.changes.extend([Key::Link, Key::Mtu, Key::State].map(|key| key(name.clone())));
    }

    pub(super) fn delete_link(&mut self, name: &InterfaceName, impact: &mut Impact) {
        if self.interface(name).is_some() {
            self.propagate(Node::Interface(name.clone()), Event::Removed, None, impact);
        }
    }

    /// A plan renames before it does anything else to links, and an undo after.
    pub(super) fn rename_link(
        &mut self,
        from: &InterfaceName,
        to: &InterfaceName,
        impact: &mut Impact,
    ) {
        if let Some(interface) = self.interface(from) {
            // The kernel labels the first IPv4 address with the bare name, and gives each other an alias.
            let labelled = interface
                .known_addresses()
                .iter()
                .filter_map(|own| Some((own.network, own.label.as_ref()?)));
            let mut places = labelled.clone().enumerate();
            let is_rewritten =
                places.any(|(place, (_, label))| label.contains(':') == (place == 0));
            // An undo may put them back in another order, so any may be the one.
            if is_rewritten {
                impact.irreversible.extend(
                    labelled.map(|(network, _)| format!("the label of {network} on {from}")),
                );
            }
            impact.needs_attachments = true;
            if self.routing().is_some_and(|own| own.named_in_rules.contains(from)) {
                impact.losses.push(format!("the routing rules that name {from} no longer apply"));
            }
            self.change_manager(from, to, impact);
            let moves = Moves::of_names([(from, to)]);
            Arc::make_mut(&mut self.topology).follow(&moves);
            self.usage.attachments.follow(&moves);
            moves.keys(&mut self.usage.functions, Moves::interface);
            self.index = OnceCell::new();
        }
    }

    /// A manager that gains or loses a link may take all that the link has.
    fn change_manager(&mut self, from: &InterfaceName, to: &InterfaceName, impact: &mut Impact) {
        let all = self.usage.attachments.name_matches.get(from).map_or(&[][..], Vec::as_slice);
        let Some(changed) = NameMatch::changed_by(all, from, to) else { return };
        let addresses = self.interface(from).map_or(&[][..], Interface::known_addresses);
        let routable =
            Vec::from_iter(addresses.iter().filter(|own| own.is_routable()).map(|own| own.network));
        if !routable.is_empty() {
            let cause = changed.describe(from, to);
            impact.losses.push(format!("{cause}, and may take {}", text::list(routable)));
        }
        let taker = all.iter().find(|own| own.manager == changed.manager && own.applies_to(to));
        let rules = self.routing().into_iter().flat_map(|own| own.rules.all());
        let ours = Vec::from_iter(rules.filter(|own| own.protocol == OWN_PROTOCOL));
        if taker.is_some_and(|own| own.removes_rules) && !ours.is_empty() {
            let (manager, rules) = (&changed.manager, text::list(ours));
            impact.losses.push(format!("{manager} configures {to}, and deletes the rules {rules}"));
        }
        self.propagate(Node::Interface(from.clone()), Event::CutOff, None, impact);
    }

    /// Its users are cut off, and only what cannot be put back is lost.
    pub(super) fn restart_link(&mut self, name: &InterfaceName, who: &str, impact: &mut Impact) {
        if self.is_up(name) == Some(true) {
            self.flip_state(name, false, format!("{who} takes {name} down for a moment"), impact);
        }
    }

    pub(super) fn reopen_link(&mut self, name: &InterfaceName, impact: &mut Impact) {
        self.restart_link(name, "the driver", impact);
        if self.is_up(name) == Some(false) {
            self.flip_state(
                name,
                true,
                format!("the driver brings {name} up for a moment"),
                impact,
            );
        }
    }

    fn flip_state(&mut self, name: &InterfaceName, up: bool, note: String, impact: &mut Impact) {
        let before = (self.topology.clone(), self.usage.clone(), self.sysctls.clone());
        let mut flip = Impact::default();
        self.set_state(name, up, &mut flip);
        (self.topology, self.usage, self.sysctls) = before;
        (flip.notes, flip.losses, flip.lost_routes) = (vec![note], Vec::new(), Vec::new());
        impact.append(flip);
    }

    /// The kernel moves the MTU with the mode.
    pub(super) fn set_ipoib_mode(
        &mut self,
        name: &InterfaceName,
        mode: IpoibMode,
        impact: &mut Impact,
    ) {
        let Some(own) = self.interface_mut(name).filter(|own| own.ipoib_mode != Some(mode)) else {
            return;
        };
        own.ipoib_mode = Some(mode);
        let mtu = match mode {
            IpoibMode::Connected => Some(IPOIB_CM_MTU),
            IpoibMode::Datagram => self.mtu(name).map(|mtu| USUAL_IPOIB_MTU.min(*mtu.end())),
        };
        mtu.into_iter().for_each(|mtu| self.set_mtu(name, mtu, impact));
    }
}
