//! A model of the kernel for the property tests, from its measured behaviour. It shares no logic
//! with the planner, and reads operations as the journal stores them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::catalog::{Operation, Snapshot};
use crate::model::{Address, Device, Interface, LinkLayer, Port, RdmaMtu, Seen, SoftwareType};
use crate::resources::modules::{Module, Presence};

/// Name, kind, parent and master.
const LAYOUT: [(&str, &str, &str, &str); 10] = [
    ("eth0", "", "", ""),
    ("eth0.1", "vlan", "eth0", ""),
    ("eth0.1.2", "vlan", "eth0.1", ""),
    ("mv0", "macvlan", "eth0", ""),
    ("bond0", "bond", "", ""),
    ("bond0.1", "vlan", "bond0", ""),
    ("eth1", "", "", "bond0"),
    ("eth1.1", "vlan", "eth1", ""),
    ("eth2", "", "", "br0"),
    ("br0", "bridge", "", ""),
];
pub const NAMES: [&str; 10] =
    ["eth0", "eth0.1", "eth0.1.2", "mv0", "bond0", "bond0.1", "eth1", "eth1.1", "eth2", "br0"];

type Outcome = Result<(), &'static str>;

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    mtu: u32,
    up: bool,
    addresses: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Kernel {
    links: BTreeMap<&'static str, Link>,
    /// Each rxe device's interface.
    devices: BTreeMap<String, String>,
    modules: BTreeSet<String>,
    bridge_follows: bool,
}

/// Only what differs from a new one, so that a failure is short to read.
impl std::fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (own, new) = (self.configuration(), Self::new().configuration());
        write!(
            formatter,
            "{:?}, bridge follows: {}",
            Vec::from_iter(own.difference(&new)),
            self.bridge_follows
        )
    }
}

fn layout(name: &str) -> (&'static str, &'static str, &'static str, &'static str) {
    LAYOUT.into_iter().find(|row| row.0 == name).unwrap()
}

fn refuse_if(condition: bool, error: &'static str) -> Outcome {
    if condition { Err(error) } else { Ok(()) }
}

impl Kernel {
    pub fn new() -> Self {
        let links =
            NAMES.map(|name| (name, Link { mtu: 1500, up: false, addresses: BTreeSet::new() }));
        Self {
            links: links.into(),
            devices: BTreeMap::new(),
            modules: BTreeSet::new(),
            bridge_follows: true,
        }
    }

    /// All that an undo must restore.
    pub fn configuration(&self) -> BTreeSet<String> {
        let links = self.links.iter().map(|link| format!("{link:?}"));
        links.chain(self.devices.iter().map(|device| format!("{device:?}"))).collect()
    }

    fn link(&mut self, name: &str) -> &mut Link {
        self.links.get_mut(name).unwrap()
    }

    pub fn set_mtu(&mut self, name: &str, mtu: u32) -> Outcome {
        let (_, kind, parent, _) = layout(name);
        refuse_if(self.links.get(parent).is_some_and(|parent| parent.mtu < mtu), "ERANGE")?;
        self.bridge_follows &= kind != "bridge" || self.links[name].mtu == mtu;
        self.push_mtu(name, mtu);
        Ok(())
    }

    fn push_mtu(&mut self, name: &str, mtu: u32) {
        if std::mem::replace(&mut self.link(name).mtu, mtu) == mtu {
            return;
        }
        self.link(name).addresses.retain(|address| mtu >= 1280 || !address.contains(':'));
        for (other, _, parent, master) in LAYOUT {
            let follows_as_bridge =
                other == "br0" && layout(name).3 == other && self.bridge_follows;
            if (parent == name && self.links[other].mtu > mtu)
                || (master == name && name == "bond0")
                || follows_as_bridge
            {
                self.push_mtu(other, mtu);
            }
        }
    }

    pub fn set_up(&mut self, name: &str, up: bool) -> Outcome {
        let (_, kind, parent, _) = layout(name);
        refuse_if(up && kind == "vlan" && !self.links[parent].up, "ENETDOWN")?;
        if std::mem::replace(&mut self.link(name).up, up) != up {
            self.link(name).addresses.retain(|address| up || !address.contains(':'));
            for (vlan, ..) in LAYOUT.into_iter().filter(|row| row.1 == "vlan" && row.2 == name) {
                self.set_up(vlan, up)?;
            }
        }
        Ok(())
    }

    pub fn add_address(&mut self, name: &str, address: &str) -> Outcome {
        refuse_if(address.contains(':') && self.links[name].mtu < 1280, "EINVAL")?;
        refuse_if(!self.link(name).addresses.insert(address.to_owned()), "EEXIST")
    }

    pub fn load(&mut self, module: &str) -> Outcome {
        self.modules.insert(module.to_owned());
        Ok(())
    }

    pub fn create(&mut self, name: &str, netdev: &str) -> Outcome {
        refuse_if(!self.modules.contains("rdma_rxe"), "no driver")?;
        refuse_if(layout(netdev).1 == "vlan", "EPERM")?;
        refuse_if(self.devices.values().any(|taken| taken == netdev), "EEXIST")?;
        refuse_if(self.devices.contains_key(name), "ENFILE")?;
        self.devices.insert(name.to_owned(), netdev.to_owned());
        Ok(())
    }

    pub fn run(&mut self, operation: &Operation) -> Outcome {
        let (verb, fields) = parts(operation);
        let text = |pointer: &str| fields.pointer(pointer).unwrap().as_str().unwrap();
        match verb.as_str() {
            "load" => self.load(text("/name")),
            "unload" => refuse_if(
                !self.devices.is_empty() || !self.modules.remove(text("/name")),
                "it destroys devices unannounced",
            ),
            "set_link" => {
                fields["mtu"]
                    .as_u64()
                    .map_or(Ok(()), |mtu| self.set_mtu(text("/name"), mtu as u32))?;
                fields["up"].as_bool().map_or(Ok(()), |up| self.set_up(text("/name"), up))
            }
            "add_address" => self.add_address(text("/name"), text("/network")),
            "delete_address" => refuse_if(
                !self.link(text("/name")).addresses.remove(text("/network")),
                "EADDRNOTAVAIL",
            ),
            "create" | "restore" => self.create(text("/device/name"), text("/device/netdev")),
            "delete" => refuse_if(
                self.devices.remove(text("/device/name")).as_deref()
                    != Some(text("/device/netdev")),
                "ENODEV",
            ),
            "rename" => {
                refuse_if(self.devices.contains_key(text("/to")), "EEXIST")?;
                let netdev = self.devices.remove(text("/from")).ok_or("ENODEV")?;
                self.devices.insert(text("/to").to_owned(), netdev);
                Ok(())
            }
            _ => Err("an operation that the model lacks"),
        }
    }

    pub fn has_reached(&self, operation: &Operation) -> bool {
        let (verb, fields) = parts(operation);
        let text = |pointer: &str| fields.pointer(pointer).unwrap().as_str().unwrap();
        let is_bound = || {
            self.devices
                .get(text("/device/name"))
                .is_some_and(|netdev| netdev == text("/device/netdev"))
        };
        match verb.as_str() {
            "load" | "unload" => self.modules.contains(text("/name")) == (verb == "load"),
            "set_link" => {
                let link = &self.links[text("/name")];
                (fields["mtu"].is_null() || fields["mtu"] == link.mtu)
                    && (fields["up"].is_null() || fields["up"] == link.up)
            }
            "add_address" | "delete_address" => {
                self.links[text("/name")].addresses.contains(text("/network"))
                    == (verb == "add_address")
            }
            "rename" => self.devices.contains_key(text("/to")),
            _ => is_bound() == (verb != "delete"),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (name, kind, parent, master) in LAYOUT {
            let link = &self.links[name];
            let address = |text: &String| Address {
                network: text.parse().unwrap(),
                configured: true,
                flags: 0,
            };
            let interface = Interface {
                kind: Some(kind.to_owned()).filter(|kind| !kind.is_empty()),
                parent: parent.parse().ok(),
                master: master.parse().ok(),
                up: Seen::Is(link.up),
                mtu: Seen::Is(link.mtu),
                addresses: Seen::Is(link.addresses.iter().map(address).collect()),
                ..Interface::default()
            };
            snapshot.topology.interfaces.insert(name.parse().unwrap(), interface);
        }
        for (name, netdev) in &self.devices {
            let active_mtu = Seen::Is(RdmaMtu::carried_by(self.links[netdev.as_str()].mtu, 80));
            let port = Port {
                link_layer: Seen::Is(LinkLayer::Ethernet),
                netdev: netdev.parse().ok(),
                active_mtu,
                ..Port::default()
            };
            let device = Device {
                software: Seen::Is(SoftwareType::Rxe),
                parent: Seen::Is(netdev.parse().unwrap()),
                ports: [(1, port)].into(),
                ..Device::default()
            };
            snapshot.topology.devices.insert(name.parse().unwrap(), device);
        }
        for name in SoftwareType::Rxe.implied_modules() {
            let presence = if self.modules.contains(name.as_str()) {
                Seen::Is(Presence::Loaded)
            } else {
                Seen::Absent
            };
            snapshot.modules.modules.insert(name, Module { presence, ..Module::default() });
        }
        snapshot
    }
}

/// The variant's name and its fields.
fn parts(operation: &Operation) -> (String, Value) {
    let only = |value: &Value| value.as_object().unwrap().clone().into_iter().next().unwrap();
    only(&only(&serde_json::to_value(operation).unwrap()).1)
}
