//! PCI functions whose driver re-creates their interfaces and devices, or takes them away.

use std::cell::OnceCell;

use super::losses::Fate;
use super::{Event, Impact, Node, Planned};
use crate::model::{
    AdapterPart, Cmode, Interface, InterfaceName, Item, Key, Kind, PciAddress, Role, SwitchdevVf,
    is_vfio, text,
};

/// The features that mlx5 keeps off on an uplink, in `mlx5e_fix_uplink_rep_features`.
pub const NOT_IN_SWITCHDEV: [&str; 6] = [
    "macsec-hw-offload",
    "rx-gro-hw",
    "rx-ntuple-filter",
    "rx-vlan-filter",
    "tls-hw-rx-offload",
    "tls-hw-tx-offload",
];

impl Planned {
    /// Whether it is the interface of a function that is in switchdev mode.
    pub fn is_uplink(&self, interface: &Interface) -> bool {
        let (Some(address), None, None) = (&interface.pci, &interface.role, &interface.parent)
        else {
            return false;
        };
        self.switchdev.get(address.as_str()).copied().unwrap_or_else(|| {
            let mut devices = self.topology.devices_at(address, &None);
            devices.any(|(_, own)| own.switchdev)
        })
    }

    /// Takes over the eswitch modes that steps have set on another model of the host.
    pub fn copy_eswitch_modes(&mut self, other: &Self) {
        self.switchdev.clone_from(&other.switchdev);
    }

    pub(super) fn cut_off_vf(&mut self, name: &InterfaceName, number: u16, impact: &mut Impact) {
        impact.needs_attachments = true;
        if let Some(address) = self.vf_address(name, number) {
            self.note_first_carriers(Node::Function(address.clone()), impact);
            self.propagate(Node::Function(address), Event::CutOff, None, impact);
        }
    }

    pub(super) fn rebind_vf(
        &mut self,
        name: &InterfaceName,
        number: u16,
        sets_mac: bool,
        impact: &mut Impact,
    ) {
        let starts = Vec::from_iter(self.vf_address(name, number).map(Node::Function));
        self.keep_parameters(
            self.vf_address(name, number).and_then(|own| own.parse().ok()).iter(),
            impact,
        );
        self.recreate(starts, impact);
        let replaced = impact.reach.kept.iter().filter_map(|key| match key {
            Key::Link(name) if sets_mac => Some(Item::hardware_address(name.clone())),
            _ => None,
        });
        impact.reach.given_up.extend(replaced);
    }

    pub(super) fn reload(&mut self, address: &PciAddress, impact: &mut Impact) {
        keep(Key::Adapter(address.clone(), AdapterPart::Eswitch), impact);
        self.lose_vf_link_states(address, impact);
        self.keep_parameters(self.topology.vfs_of(address), impact);
        self.recreate(self.with_vfs(address), impact);
        let own = self.topology.interfaces_at(address, &None);
        own.for_each(|(name, _)| keep(Key::Vfs(name.clone()), impact));
    }

    pub(super) fn lose_roce(&mut self, address: &PciAddress, impact: &mut Impact) {
        let own = self.topology.devices_at(address, &None);
        let with_roce =
            self.topology.devices_at(address, &None).filter(|(_, own)| !own.raw_ethernet);
        impact.notes.extend(
            with_roce.map(|(name, _)| {
                format!("{name} comes back without RoCE, and without its settings")
            }),
        );
        own.for_each(|(name, _)| keep(Key::Device(name.clone()), impact));
        self.withdraw((Kind::Device, address, &None), impact);
    }

    pub(super) fn set_eswitch(
        &mut self,
        address: &PciAddress,
        switchdev: bool,
        impact: &mut Impact,
    ) {
        self.lose_vf_link_states(address, impact);
        self.switchdev.insert(address.clone(), switchdev);
        let topology = self.topology.clone();
        let is_representor = |own: &Interface| {
            own.pci.as_deref() == Some(address) && own.is_representor() && !switchdev
        };
        for (name, _) in topology.interfaces.iter().filter(|(_, own)| is_representor(own)) {
            impact.losses.push(format!("it removes {name}"));
            self.propagate(Node::Interface(name.clone()), Event::Removed, None, impact);
        }
        let own = Vec::from_iter(topology.interfaces_at(address, &None).map(|own| own.0.clone()));
        match topology.adapter(address).and_then(|own| own.driver.as_deref()) {
            // It takes a new mode only while it has no virtual functions.
            Some("ice") => self.recreate(own.into_iter().map(Node::Functions).collect(), impact),
            Some("bnxt_en") => {
                for vf in topology.vfs_of(address) {
                    self.propagate(Node::Function(vf.to_string()), Event::CutOff, None, impact);
                }
            }
            _ => {
                // mlx5 overwrites their link states.
                impact.reach.keys.extend(own.iter().cloned().map(Key::Vfs));
                self.keep_parameters(topology.vfs_of(address), impact);
                let state = if switchdev { "disable" } else { "auto" };
                let has_vfs = topology.vfs_of(address).next().is_some();
                impact.notes.extend(
                    has_vfs.then(|| format!("mlx5 sets the link state of its VFs to {state}")),
                );
                if switchdev {
                    self.lose_roce(address, impact);
                }
                self.recreate(self.with_vfs(address), impact);
                impact.changes.extend(own.iter().map(Key::features));
                if switchdev {
                    own.iter().for_each(|name| self.give_up_features(name, impact));
                }
            }
        }
        impact.needs_attachments = true;
    }

    /// For a function that enters switchdev mode again, in the step or else in its undo.
    fn lose_vf_link_states(&self, address: &PciAddress, impact: &mut Impact) {
        for (name, _) in self.topology.interfaces_at(address, &None) {
            let lost = self.lost_in_switchdev(name, |own| own.lost_with_the_mode.as_ref());
            impact.irreversible.extend(lost);
            let all = self.switchdev_vfs(name).iter().map(|own| Key::Vf(name.clone(), own.number));
            impact.reach.given_up.extend(all.map(|key| Item::new(key, "link-state")));
        }
    }

    /// Names the values that `pick` finds on the interface's virtual functions.
    pub(super) fn lost_in_switchdev(
        &self,
        name: &InterfaceName,
        pick: impl Fn(&SwitchdevVf) -> Option<&String>,
    ) -> Option<String> {
        let each = |own: &SwitchdevVf| Some(format!("{} on VF {}", pick(own)?, own.number));
        let all = Vec::from_iter(self.switchdev_vfs(name).iter().filter_map(each));
        (!all.is_empty())
            .then(|| format!("what {name} sets only in legacy mode ({})", all.join("; ")))
    }

    /// None once a step has left the mode.
    fn switchdev_vfs(&self, name: &InterfaceName) -> &[SwitchdevVf] {
        let address = self.interface(name).and_then(|own| own.pci.as_deref());
        let has_left = address.is_some_and(|own| self.switchdev.get(own) == Some(&false));
        self.usage
            .attachments
            .switchdev_vfs
            .get(name)
            .filter(|_| !has_left)
            .map_or(&[], Vec::as_slice)
    }

    fn give_up_features(&mut self, uplink: &InterfaceName, impact: &mut Impact) {
        let (key, names) = (Key::features(uplink), text::list(NOT_IN_SWITCHDEV));
        impact.notes.push(format!("mlx5 keeps these features of {uplink} off: {names}"));
        impact.reach.given_up.extend(NOT_IN_SWITCHDEV.map(|own| Item::new(key.clone(), own)));
        let off = NOT_IN_SWITCHDEV.map(|own| (own.to_owned(), false.into()));
        self.write_fields(key, off.into_iter().collect());
    }

    pub(super) fn withdraw(
        &mut self,
        (kind, address, role): (Kind, &PciAddress, &Option<Role>),
        impact: &mut Impact,
    ) {
        for start in self.objects_at(kind, address, role) {
            self.walk(start, Event::Removed, (Fate::Withdrawn, None), impact);
        }
    }

    /// The interfaces of a function, or else its devices.
    pub fn objects_at(&self, kind: Kind, address: &str, role: &Option<Role>) -> Vec<Node> {
        let (interfaces, devices) =
            (self.topology.interfaces_at(address, role), self.topology.devices_at(address, role));
        match kind {
            Kind::Interface => interfaces.map(|(name, _)| Node::Interface(name.clone())).collect(),
            _ => devices.map(|(name, _)| Node::Device(name.clone())).collect(),
        }
    }

    /// Who may use a function where that cannot be seen, as in "in use by a virtual machine".
    pub(super) fn unseen_user(&self, address: &str) -> Option<&'static str> {
        let (topology, adapter) = (&self.topology, self.topology.adapter(address));
        let listed = self.usage.functions.values().find_map(|own| own.drivers.get(address));
        let driver = adapter.map(|own| &own.driver).or(listed)?.as_deref()?;
        let of_interfaces = topology.interfaces.values().map(|own| &own.pci);
        let mut visible =
            of_interfaces.chain(topology.devices.values().map(|own| &own.pci)).flatten();
        let is_elsewhere =
            adapter.map_or_else(|| !visible.any(|own| own == address), |own| own.is_elsewhere);
        let has_returned = |kind: Kind| self.returned.contains(&kind.id(address));
        let is_back = has_returned(Kind::Device)
            && (has_returned(Kind::Interface)
                || adapter.is_none_or(|own| !own.has_interface_elsewhere));
        match is_vfio(driver) {
            true => Some("by a virtual machine"),
            false => (is_elsewhere && !is_back).then_some("in another network namespace"),
        }
    }

    /// The users are cut off, and only what cannot be put back is lost.
    fn recreate(&mut self, starts: Vec<Node>, impact: &mut Impact) {
        let before = (self.topology.clone(), self.usage.clone());
        let mut all = Impact { needs_attachments: true, ..Impact::default() };
        for start in starts {
            if let Node::Function(address) = &start {
                let address = address.parse().ok();
                all.reach.removed.extend(address.map(|own| Key::Adapter(own, AdapterPart::Driver)));
            }
            self.walk(start, Event::Removed, (Fate::Recreated, None), &mut all);
        }
        (self.topology, self.usage) = before;
        self.index = OnceCell::new();

        let keys = std::mem::take(&mut all.reach.removed);
        let objects = keys.iter().filter(|key| matches!(key, Key::Link(_) | Key::Device(_)));
        let objects = Vec::from_iter(objects.filter_map(Key::resource));
        let names = text::list(objects.iter().map(|own| &own.name));
        let note = format!("the driver re-creates {names}; rdmactl restores their configuration");
        all.notes = Vec::from_iter((!objects.is_empty()).then_some(note));
        (all.losses, all.lost_routes) = Default::default();
        self.recreated.extend(objects);
        for key in keys {
            // A new interface derives its own link-local address.
            if let Key::Addresses(name) = &key {
                impact.reach.given_up.push(Item::link_local(name.clone()));
            }
            keep(key, impact);
        }
        impact.append(all);
    }

    /// A driver that is bound again starts with its defaults, and is given the values that it showed.
    fn keep_parameters<'a>(
        &self,
        functions: impl Iterator<Item = &'a PciAddress>,
        impact: &mut Impact,
    ) {
        let mut with_pending = Vec::new();
        for address in functions {
            for mode in [Cmode::Driverinit, Cmode::Runtime] {
                keep(Key::Adapter(address.clone(), AdapterPart::VfParameters(mode)), impact);
            }
            with_pending.extend(
                self.topology.adapter(address).filter(|own| own.is_mlx5()).map(|_| address),
            );
        }
        if !with_pending.is_empty() {
            let all = text::list(with_pending);
            impact.notes.push(format!("any devlink value that is pending on {all} becomes live"));
            impact
                .undo_may_miss
                .push(format!("any devlink value that was pending on {all} may be live now"));
        }
    }

    fn with_vfs(&self, address: &PciAddress) -> Vec<Node> {
        let all = [address].into_iter().chain(self.topology.vfs_of(address));
        all.map(|own| Node::Function(own.to_string())).collect()
    }

    /// None for one that the plan creates.
    fn vf_address(&self, name: &InterfaceName, number: u16) -> Option<String> {
        self.usage.functions.get(name)?.drivers.keys().nth(number.into()).cloned()
    }
}

fn keep(key: Key, impact: &mut Impact) {
    impact.reach.keys.push(key.clone());
    impact.reach.kept.push(key);
}
