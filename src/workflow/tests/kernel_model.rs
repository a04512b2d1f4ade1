//! A model of the kernel for the property tests, from its measured behaviour. It shares no logic
//! with the planner, and reads operations as the journal stores them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::catalog::{Operation, Snapshot};
use crate::model::{
    Address, Device, Interface, Key, LinkLayer, Port, RdmaMtu, Seen, SoftwareType, SysctlName,
    Topology,
};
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
    /// The IPv6 sysctls, which exist only with an MTU of 1280 or more.
    sysctls: BTreeMap<String, u32>,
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

fn new_sysctls(mtu: u32) -> BTreeMap<String, u32> {
    [("disable_ipv6".to_owned(), 0), ("hop_limit".to_owned(), 64), ("mtu".to_owned(), mtu)].into()
}

fn refuse_if(condition: bool, error: &'static str) -> Outcome {
    if condition { Err(error) } else { Ok(()) }
}

impl Kernel {
    pub fn new() -> Self {
        let links = NAMES.map(|name| {
            (
                name,
                Link {
                    mtu: 1500,
                    up: false,
                    addresses: BTreeSet::new(),
                    sysctls: new_sysctls(1500),
                },
            )
        });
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
        let sysctls = &mut self.link(name).sysctls;
        match () {
            () if mtu < 1280 => sysctls.clear(),
            () if sysctls.is_empty() => *sysctls = new_sysctls(mtu),
            () => _ = sysctls.insert("mtu".to_owned(), mtu),
        }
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
            let link = self.link(name);
            if let (true, Some(mtu)) = (up, link.sysctls.get_mut("mtu")) {
                *mtu = link.mtu;
            }
            for (vlan, ..) in LAYOUT.into_iter().filter(|row| row.1 == "vlan" && row.2 == name) {
                self.set_up(vlan, up)?;
            }
        }
        Ok(())
    }

    pub fn add_address(&mut self, name: &str, address: &str) -> Outcome {
        refuse_if(
            address.contains(':') && self.links[name].sysctls.get("disable_ipv6") != Some(&0),
            "EACCES",
        )?;
        self.link(name).addresses.insert(address.to_owned());
        Ok(())
    }

    pub fn set_sysctl(&mut self, name: &str, leaf: &str, value: u32) -> Outcome {
        let link = self.link(name);
        refuse_if(leaf == "mtu" && !(1280..=link.mtu).contains(&value), "EINVAL")?;
        *link.sysctls.get_mut(leaf).ok_or("ENOENT")? = value;
        link.addresses
            .retain(|address| (leaf, value) != ("disable_ipv6", 1) || !address.contains(':'));
        Ok(())
    }

    /// The operations that would put back what a key has now.
    pub fn record(&self, key: &Key) -> Vec<Operation> {
        let Some(link) = key.resource().and_then(|own| self.links.get(own.name.as_str())) else {
            return Vec::new();
        };
        let name = key.resource().unwrap().name;
        let interface = |verb: &str, fields: Value| json!({"interface": {verb: fields}});
        let sysctls = link
            .sysctls
            .iter()
            .map(|(leaf, value)| (format!("net/ipv6/conf/{name}/{leaf}"), value));
        let is_asked = |path: &str| match key {
            Key::Sysctl(own) => own.path().ends_with(path),
            Key::Sysctls(_, version) => path.contains(version.family()),
            _ => false,
        };
        let values: Vec<_> = match key {
            Key::Mtu(_) => vec![interface("set_link", json!({"name": name, "mtu": link.mtu}))],
            Key::State(_) => vec![interface("set_link", json!({"name": name, "up": link.up}))],
            Key::Addresses(_) => {
                let add = |own| json!({"name": name, "address": {"network": own, "configured": true}});
                link.addresses.iter().map(|own| interface("add_address", add(own))).collect()
            }
            _ => sysctls
                .filter(|(path, _)| is_asked(path))
                .map(|(path, value)| json!({"system": {"set_sysctl": {"name": path, "value": value.to_string()}}}))
                .collect(),
        };
        values.into_iter().map(|own| serde_json::from_value(own).unwrap()).collect()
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
            "add_address" => self.add_address(text("/name"), text("/address/network")),
            "set_sysctl" => {
                let (name, leaf) = sysctl(text("/name"));
                self.set_sysctl(&name, &leaf, text("/value").parse().unwrap())
            }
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
            "add_address" => self.links[text("/name")].addresses.contains(text("/address/network")),
            "delete_address" => !self.links[text("/name")].addresses.contains(text("/network")),
            "set_sysctl" => {
                let (name, leaf) = sysctl(text("/name"));
                self.links[name.as_str()]
                    .sysctls
                    .get(&leaf)
                    .is_none_or(|own| own.to_string() == text("/value"))
            }
            "rename" => self.devices.contains_key(text("/to")),
            _ => is_bound() == (verb != "delete"),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let (mut snapshot, mut topology) = (Snapshot::default(), Topology::default());
        for (name, kind, parent, master) in LAYOUT {
            let link = &self.links[name];
            let address = |text: &String| Address::new(text.parse().unwrap());
            let interface = Interface {
                kind: Some(kind.to_owned()).filter(|kind| !kind.is_empty()),
                parent: parent.parse().ok(),
                master: master.parse().ok(),
                up: Seen::Is(link.up),
                mtu: Seen::Is(link.mtu),
                addresses: Seen::Is(link.addresses.iter().map(address).collect()),
                ..Interface::default()
            };
            for leaf in ["disable_ipv6", "hop_limit", "mtu"] {
                let value =
                    link.sysctls.get(leaf).map_or(Seen::Absent, |own| Seen::Is(own.to_string()));
                snapshot.system.sysctls.values.insert(SysctlName::ipv6(name, leaf), value);
            }
            topology.interfaces.insert(name.parse().unwrap(), interface);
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
            topology.devices.insert(name.parse().unwrap(), device);
        }
        for name in SoftwareType::Rxe.implied_modules() {
            let presence = if self.modules.contains(name.as_str()) {
                Seen::Is(Presence::Loaded)
            } else {
                Seen::Absent
            };
            snapshot.modules.modules.insert(name, Module { presence, ..Module::default() });
        }
        Snapshot { topology: topology.into(), ..snapshot }
    }
}

fn sysctl(name: &str) -> (String, String) {
    let name: SysctlName = name.parse().unwrap();
    (name.interface().unwrap().to_string(), name.split().1.to_owned())
}

/// The variant's name and its fields.
fn parts(operation: &Operation) -> (String, Value) {
    let only = |value: &Value| value.as_object().unwrap().clone().into_iter().next().unwrap();
    only(&only(&serde_json::to_value(operation).unwrap()).1)
}
