//! A host's interfaces and RDMA devices as observed. Snapshots store these, so fields may only
//! be added.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Adapter, Adapters, Address, Device, DeviceName, Gid, Interface, InterfaceName, Moves,
    PciAddress, Port, PortState, Role, Seen, is_link_local,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub interfaces: BTreeMap<InterfaceName, Interface>,
    pub devices: BTreeMap<DeviceName, Device>,
    /// Read only for a config that picks PCI functions, and for the guard.
    #[serde(skip_serializing_if = "Seen::is_unobserved")]
    pub adapters: Seen<Adapters>,
}

impl Topology {
    /// Those that were observed.
    pub fn known_adapters(&self) -> impl Iterator<Item = (&PciAddress, &Adapter)> {
        self.adapters.get().into_iter().flatten()
    }

    pub fn adapter(&self, address: &str) -> Option<&Adapter> {
        self.adapters.get()?.get(address)
    }

    pub fn vfs_of<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = &'a PciAddress> {
        let is_own = move |own: &Adapter| own.vf.as_ref().is_some_and(|vf| *vf.parent == *parent);
        self.known_adapters().filter(move |(_, own)| is_own(own)).map(|(address, _)| address)
    }

    /// Why the adapter at this address must not be asked anything, if it must not.
    pub fn timeout_at(&self, address: &PciAddress) -> Option<String> {
        let mut on_card = self.devices.iter().filter(|(_, own)| own.card() == Some(address.card()));
        on_card.find_map(|(name, own)| Some(own.timeout(name)?.message))
    }

    /// The interfaces of a PCI function that have this role, without IPoIB's partitions.
    pub fn interfaces_at<'a>(
        &'a self,
        address: &'a str,
        role: &'a Option<Role>,
    ) -> impl Iterator<Item = (&'a InterfaceName, &'a Interface)> {
        self.interfaces.iter().filter(move |(_, own)| {
            own.pci.as_deref() == Some(address) && own.role == *role && own.parent.is_none()
        })
    }

    pub fn devices_at<'a>(
        &'a self,
        address: &'a str,
        role: &'a Option<Role>,
    ) -> impl Iterator<Item = (&'a DeviceName, &'a Device)> {
        let all = self.devices.iter();
        all.filter(move |(_, own)| own.pci.as_deref() == Some(address) && own.role == *role)
    }

    /// Finds an interface by its name or one of its alternative names.
    pub fn interface(&self, name: &str) -> Option<(&InterfaceName, &Interface)> {
        self.interfaces.get_key_value(name).or_else(|| {
            self.interfaces.iter().find(|(_, interface)| {
                interface.alternative_names.iter().any(|other| other == name)
            })
        })
    }

    /// Gives the interfaces their new names, wherever they are named.
    pub fn follow(&mut self, moves: &Moves) {
        moves.keys(&mut self.interfaces, Moves::interface);
        let interfaces = self.interfaces.values_mut();
        let mut names: Vec<_> = interfaces
            .flat_map(|own| [&mut own.parent, &mut own.link, &mut own.master])
            .flatten()
            .collect();
        for device in self.devices.values_mut() {
            names.extend(&mut device.bonded);
            if let Seen::Is(parent) = &mut device.parent {
                names.push(parent);
            }
            for port in device.ports.values_mut() {
                names.extend([&mut port.netdev, &mut port.member].into_iter().flatten());
                if let Seen::Is(gids) = &mut port.gids {
                    names.extend(gids.iter_mut().flat_map(|gid| &mut gid.netdev));
                }
            }
        }
        names.into_iter().for_each(|name| moves.interface(name));
    }

    /// The interfaces that carry a device: a bonded one's bond, or else those of its ports.
    pub fn carriers(&self, device: &Device) -> Vec<InterfaceName> {
        let bond = device.bonded.first().and_then(|member| self.bond_of(member));
        match bond.or(device.parent.get()) {
            Some(only) => vec![only.clone()],
            None => device.ports.values().filter_map(Port::own_netdev).cloned().collect(),
        }
    }

    /// The RDMA devices with a port on this interface.
    pub fn devices_on(&self, interface: &str) -> impl Iterator<Item = (&DeviceName, &Device)> {
        self.devices
            .iter()
            .filter(move |(_, device)| device.known_by().any(|name| **name == *interface))
    }

    /// Each port, with its device and its number.
    pub fn ports(&self) -> impl Iterator<Item = (&DeviceName, &Device, u32, &Port)> {
        self.devices.iter().flat_map(|(name, device)| {
            device.ports.iter().map(move |(&number, port)| (name, device, number, port))
        })
    }

    /// Whether a port is down that was in use, as its LID or an address on it shows.
    pub fn has_lost_link(&self, port: &Port) -> bool {
        let is_disabled = port.physical_state.get().is_some_and(|state| state == "Disabled");
        let has_address = |netdev| {
            let mut uppers =
                self.with_uppers(netdev).into_iter().filter_map(|name| self.interfaces.get(name));
            uppers.any(|own| own.known_addresses().iter().any(Address::is_routable))
        };
        // A tree has no addresses, but it has the GIDs that RoCE makes of them.
        let is_routable =
            |gid: &Gid| gid.netdev.is_some() && !is_link_local(gid.address.to_canonical());
        port.is(PortState::Down)
            && ((port.lid.is_some() && !is_disabled)
                || (port.is_ethernet() && port.gids.get().into_iter().flatten().any(is_routable))
                || port.netdev.as_ref().is_some_and(has_address))
    }

    /// Why a bond that is up has no link, such as "bond0 has no active member: eth0 and eth1 are down".
    pub fn idle_bond(&self, name: &str) -> Option<String> {
        self.interfaces.get(name).filter(|own| own.is_bond() && own.up == Seen::Is(true))?;
        let members = Vec::from_iter(
            self.interfaces.iter().filter(|(_, own)| own.master.as_deref() == Some(name)),
        );
        let is_down = |own: &Interface| own.up == Seen::Is(false) || own.carrier == Some(false);
        let names = Vec::from_iter(members.iter().map(|(name, _)| name.as_str()));
        members.iter().all(|(_, own)| is_down(own)).then(|| match &names[..] {
            [] => format!("{name} has no member"),
            [only] => format!("{name} has no active member: {only} is down"),
            [first @ .., last] => {
                format!("{name} has no active member: {} and {last} are down", first.join(", "))
            }
        })
    }

    /// The bond that an interface is a member of.
    pub fn bond_of(&self, member: &str) -> Option<&InterfaceName> {
        let master = self.interfaces.get(member)?.master.as_ref()?;
        self.interfaces.get(master)?.is_bond().then_some(master)
    }

    /// The interfaces with a wire under one: a bond's members, or a VLAN's parent, at any depth.
    pub fn physical_under<'a>(&'a self, name: &'a InterfaceName) -> Vec<&'a InterfaceName> {
        let (mut waiting, mut seen, mut found) = (vec![name], BTreeSet::new(), Vec::new());
        while let Some(name) = waiting.pop() {
            match self.interfaces.get(name) {
                _ if !seen.insert(name) => {}
                Some(Interface { parent: Some(parent), .. }) => waiting.push(parent),
                Some(own) if own.is_bond() => {
                    waiting.extend(
                        self.interfaces.keys().filter(|own| self.bond_of(own) == Some(name)),
                    );
                }
                _ => found.push(name),
            }
        }
        found.sort_unstable();
        found
    }

    /// Those that a port's traffic leaves by.
    pub fn physical_of<'a>(&'a self, device: &'a Device, port: &'a Port) -> Vec<&'a InterfaceName> {
        match &device.bonded[..] {
            [] => port.own_netdev().map(|own| self.physical_under(own)).unwrap_or_default(),
            members => members.iter().collect(),
        }
    }

    /// The interface, and the VLANs and the like on it, at any depth.
    pub fn with_uppers<'a>(&'a self, name: &'a InterfaceName) -> Vec<&'a InterfaceName> {
        let mut found = vec![name];
        let mut next = 0;
        while let Some(&lower) = found.get(next) {
            let children =
                self.interfaces.iter().filter(|(_, own)| own.parent.as_ref() == Some(lower));
            let uppers = children.map(|(name, _)| name);
            found.extend(Vec::from_iter(uppers.filter(|upper| !found.contains(upper))));
            next += 1;
        }
        found
    }
}
