//! Playing an operation's effects on the host.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::sync::Arc;

use ipnet::IpNet;

use super::{Event, Impact, Node, Planned, Written};
use crate::model::{
    DeviceName, Effect, InterfaceName, IpVersion, Key, Seen, SysctlName, Target, text,
};

/// Once one has this value, only a reboot takes it back.
const ONE_WAY: [(&str, &str); 4] = [
    ("kernel.modules_disabled", "1"),
    ("kernel.kexec_load_disabled", "1"),
    ("kernel.unprivileged_bpf_disabled", "1"),
    ("kernel.yama.ptrace_scope", "3"),
];

impl Planned {
    pub fn play(&mut self, effects: &[Effect]) -> Impact {
        let mut impact = Impact::default();
        effects.iter().for_each(|effect| self.play_one(effect, &mut impact));
        self.note_stale_ipv6_mtus(&mut impact);
        impact.cuts_caller =
            self.usage.attachments.caller.filter(|own| impact.cut_peers.contains(own));
        impact.deduplicate();
        impact
    }

    fn play_one(&mut self, effect: &Effect, impact: &mut Impact) {
        self.held.take_if(|_| !matches!(effect, Effect::AddAddress(..)));
        match effect {
            Effect::Mtu(name, mtu) => self.set_mtu(name, *mtu, impact),
            Effect::State(name, up) => self.set_state(name, *up, impact),
            Effect::AddAddress(name, address) => self.add_address(name, address, impact),
            Effect::DeleteAddress { name, network, peer, is_undo } => {
                // Deleting turns it on for a moment.
                let promotion = SysctlName::of_interface("ipv4", name, "promote_secondaries");
                impact.reach.keys.extend(promotion.map(Key::Sysctl));
                self.delete_address(name, (*network, *peer), *is_undo, impact);
            }
            Effect::LinkLocal(name, kept) => self.keep_link_local(name, kept, impact),
            Effect::ResetLink(name) => self.reset_link(name, impact),
            Effect::RestartLink(name) => self.restart_link(name, "this kernel", impact),
            Effect::ReopenLink(name) => self.reopen_link(name, impact),
            Effect::AddLink(name, link) => self.add_link(name, link, impact),
            Effect::DeleteLink(name) => self.delete_link(name, impact),
            Effect::RenameLink(from, to) => self.rename_link(from, to, impact),
            Effect::IpoibMode(name, mode) => self.set_ipoib_mode(name, *mode, impact),
            Effect::AddRoute { name, route, is_repair } => {
                self.add_route(name, *route, *is_repair, impact)
            }
            Effect::DeleteRoute(name, route) => self.delete_route(name, *route, impact),
            Effect::AddRule { name, rule, is_repair } => {
                self.add_rule(name, *rule, *is_repair, impact)
            }
            Effect::DeleteRule(name, rule) => self.delete_rule(name, *rule, impact),
            Effect::Sysctl(name, value) => self.set_sysctl(name, value, impact),
            Effect::Functions(name, count) => self.set_functions(name, *count, impact),
            Effect::CutOffVf(name, number) => self.cut_off_vf(name, *number, impact),
            Effect::RebindVf { name, number, sets_mac } => {
                self.rebind_vf(name, *number, *sets_mac, impact)
            }
            Effect::Reload(address) => self.reload(address, impact),
            Effect::LoseRoce(address) => self.lose_roce(address, impact),
            Effect::CutOffFunction(address) => {
                self.propagate(Node::Function(address.to_string()), Event::CutOff, None, impact)
            }
            Effect::Eswitch(address, switchdev) => self.set_eswitch(address, *switchdev, impact),
            Effect::Withdraw(kind, address, role) => self.withdraw((*kind, address, role), impact),
            Effect::Return(kind, address) => _ = self.returned.insert(kind.id(address)),
            Effect::LinkType(address) => impact.losses.push(format!(
                "after the next boot, a port of {} has another link type and other interfaces",
                address.card()
            )),
            Effect::Load(module) => _ = self.loaded.insert(module.clone()),
            Effect::Unload(module) => {
                self.propagate(Node::Module(module.clone()), Event::Removed, None, impact)
            }
            Effect::DeleteDevice(name) => self.delete_device(name, impact),
            Effect::RenameDevice(from, to) => self.rename_device(from, to),
            Effect::Write(key) => impact.change(key.clone()),
        }
    }

    /// Routes and neighbours go with addresses, and with the link.
    pub(super) fn bear_on_addresses(name: &InterfaceName, impact: &mut Impact) {
        impact.change(Key::Addresses(name.clone()));
        impact.reach.keys.extend([Key::Routes, Key::Neighbours].map(|key| key(name.clone())));
    }

    /// The same where the interface's other addresses stay, which then need not be recorded.
    pub(super) fn bear_on_address(name: &InterfaceName, network: IpNet, impact: &mut Impact) {
        impact.changes.push(Key::Addresses(name.clone()));
        impact.reach.keys.push(Key::Address(name.clone(), network));
        impact.reach.keys.extend([Key::Routes, Key::Neighbours].map(|key| key(name.clone())));
    }

    pub(super) fn set_state(&mut self, name: &InterfaceName, up: bool, impact: &mut Impact) {
        if self.is_up(name) == Some(up) {
            return;
        }
        let reached = self.spread(name, Event::Up);
        let followers = reached.iter().skip(1).filter(|other| self.is_up(other) == Some(!up));
        let followers: Vec<_> = followers.collect();
        if !followers.is_empty() {
            let state = if up { "up" } else { "down" };
            impact.notes.push(format!("the kernel also takes {} {state}", text::list(followers)));
        }
        for other in &reached {
            impact.change(Key::State(other.clone()));
            self.note_stale_mac(other, impact);
            if up && self.mtu_that_may_be_cut(other).is_some() {
                impact.notes.push(format!(
                    "the fabric may lower the MTU of {other}, and no undo raises it again"
                ));
            }
            if up {
                self.revive_routes(other, impact);
                self.start_awaited_ipv6(other, impact);
            }
            impact.changes.extend((!up).then(|| Key::Addresses(other.clone())));
            let lost = [Key::Addresses, Key::Routes, Key::Neighbours];
            impact.reach.keys.extend(lost.map(|key| key(other.clone())));
        }
        for other in self.spread(name, Event::Carrier) {
            self.overwrite_ipv6_mtu(&other, up, &format!("bringing {name} up"), impact);
            let has_carrier = self.interface(&other).is_some_and(|own| own.carrier != Some(false));
            if (reached.contains(&other) || self.is_up(&other) == Some(true)) && (up || has_carrier)
            {
                self.lose_stale_ipv6(&other, impact);
            }
        }
        if !up {
            self.propagate(Node::Interface(name.clone()), Event::Down, None, impact);
        }
        for other in &reached {
            self.interface_mut(other).into_iter().for_each(|own| own.up = Seen::Is(up));
            self.add_subnet_routes(other, |_| true, impact);
        }
        if up {
            self.note_first_carriers(Node::Interface(name.clone()), impact);
        }
    }

    /// IPv6 keeps a dead hop whose siblings were deleted, but only until its link goes down again.
    fn revive_routes(&self, name: &InterfaceName, impact: &mut Impact) {
        impact.needs_attachments = true;
        let all = self.usage.attachments.routes.get(name).into_iter().flatten();
        let dead = all.filter(|own| {
            own.is_ipv6
                && self.is_up(name) == Some(false)
                && matches!(&own.hops[..], [hop] if hop.dead)
        });
        impact
            .irreversible
            .extend(dead.map(|own| format!("the dead route {} on {name}", own.description)));
    }

    /// As IPv6 starts on an interface, in the step or else in its undo, it takes the link's MTU.
    fn overwrite_ipv6_mtu(
        &mut self,
        name: &InterfaceName,
        is_in_step: bool,
        cause: &str,
        impact: &mut Impact,
    ) {
        let sysctl = SysctlName::ipv6(name, "mtu");
        impact.change(Key::Sysctl(sysctl.clone()));
        if is_in_step {
            let mtu = self.mtu(name).filter(|mtu| mtu.start() == mtu.end());
            let value = mtu.map(|mtu| mtu.end().to_string());
            self.sysctls.insert(sysctl, Written { value, cause: cause.to_owned() });
        }
    }

    /// The kernel takes no IPv6 MTU above the link's.
    fn note_stale_ipv6_mtus(&self, impact: &mut Impact) {
        let names = impact.changes.iter().filter_map(|key| match key {
            Key::Sysctl(name) if name.is_ipv6_mtu() => name.interface(),
            _ => None,
        });
        let stale = names.filter(|name| self.is(name, |own| own.has_stale_ipv6_mtu));
        impact.notes.extend(stale.map(|name| {
            format!("the IPv6 MTU of {name} is above its link's, and no undo sets that again")
        }));
    }

    fn reset_link(&mut self, name: &InterfaceName, impact: &mut Impact) {
        impact.notes.push(format!("the driver may reset the link of {name}"));
        self.propagate(Node::Interface(name.clone()), Event::CutOff, None, impact);
    }

    fn set_sysctl(&mut self, name: &SysctlName, value: &str, impact: &mut Impact) {
        if ONE_WAY.contains(&(&name.to_string(), value)) {
            impact.irreversible.push(format!("{name}, as only a reboot takes it back"));
        }
        self.guard_arp(name, value, impact);
        let followers = name.followers(self.topology.interfaces.keys());
        if !followers.is_empty() {
            impact.notes.push("the kernel may copy it to each interface".to_owned());
        }
        let setting = name.setting();
        for written in [name.clone()].into_iter().chain(followers) {
            impact.change(Key::Sysctl(written.clone()));
            let is_copy = written == *name || written.split().1 == setting.split().1;
            let (value, cause) = (is_copy.then(|| value.to_owned()), format!("writing {name}"));
            if let Some((interface, version)) = written.interface().zip(written.version()) {
                // It must follow a step that sets all of them back to their defaults.
                if self.reset.contains(&(interface.clone(), version)) {
                    impact.changes.push(Key::Sysctls(interface.clone(), version));
                }
                if written.split().1 == "forwarding" {
                    self.disable_lro(&interface, value.as_deref() != Some("0"), impact);
                }
                // The kernel adds an address of the new kind at once.
                if written == SysctlName::ipv6(&interface, "addr_gen_mode") {
                    impact.reach.keys.push(Key::Addresses(interface.clone()));
                }
                if written == SysctlName::ipv6(&interface, "disable_ipv6") {
                    Self::bear_on_addresses(&interface, impact);
                    self.overwrite_ipv6_mtu(
                        &interface,
                        value.as_deref() == Some("0"),
                        &cause,
                        impact,
                    );
                    if value.as_deref() != Some("0") {
                        let off = Event::IpOff(IpVersion::V6);
                        self.propagate(Node::Interface(interface), off, None, impact);
                    }
                }
            }
            self.sysctls.insert(written, Written { value, cause });
        }
    }

    /// A new VLAN does that, and so does forwarding that is turned on, in the step or else in its undo.
    pub(super) fn disable_lro(
        &mut self,
        name: &InterfaceName,
        is_in_step: bool,
        impact: &mut Impact,
    ) {
        let may_have_it = &self.index().may_have_lro;
        let stacks = may_have_it
            .iter()
            .filter(|own| self.interface(own).is_some())
            .map(|own| (own, self.beneath(own)));
        let mut uppers = Vec::from_iter(stacks.filter(|(_, beneath)| beneath.contains(name)));
        // An undo must turn it on from the top down.
        uppers.sort_by_key(|(_, beneath)| Reverse(beneath.len()));
        impact.reach.keys.extend(uppers.iter().map(|(upper, _)| Key::features(upper)));
        let lowers =
            Vec::from_iter(self.beneath(name).into_iter().filter(|own| may_have_it.contains(own)));
        for features in lowers.iter().map(Key::features) {
            impact.change(features.clone());
            let off = is_in_step.then(|| ("rx-lro".to_owned(), false.into()));
            self.write_fields(features, off.into_iter().collect());
        }
    }

    fn set_functions(&mut self, name: &InterfaceName, count: u16, impact: &mut Impact) {
        impact.needs_attachments = true;
        if self.usage.functions.get(name).is_some_and(|functions| functions.enabled == count) {
            return;
        }
        impact.change(Key::Functions(name.clone()));
        self.propagate(Node::Functions(name.clone()), Event::Removed, None, impact);
        if self.interface(name).and_then(|own| own.driver.as_deref()) != Some("mlx5_core") {
            self.reset_link(name, impact);
        }
    }

    fn delete_device(&mut self, name: &DeviceName, impact: &mut Impact) {
        if self.topology.devices.contains_key(name) {
            self.cut_off_users(name, |_| true, impact);
            impact.reach.removed.push(Key::Settings(Target::Device(name.clone())));
            Arc::make_mut(&mut self.topology).devices.remove(name);
        }
    }

    fn rename_device(&mut self, from: &DeviceName, to: &DeviceName) {
        fn rename<T>(
            map: &mut std::collections::BTreeMap<DeviceName, T>,
            from: &str,
            to: &DeviceName,
        ) {
            match map.remove(from) {
                Some(value) => map.insert(to.clone(), value),
                None => map.remove(to),
            };
        }
        if self.topology.devices.contains_key(from) {
            rename(&mut Arc::make_mut(&mut self.topology).devices, from, to);
            rename(&mut self.usage.users, from, to);
            rename(&mut self.usage.attachments.rdma_addresses, from, to);
            let observed = self.observed_names.remove(from).unwrap_or_else(|| from.clone());
            self.observed_names.insert(to.clone(), observed);
            self.index = OnceCell::new();
        }
    }
}
