//! Names for the parts of a host's state that a step can change.

use std::fmt::{self, Display};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{
    AdapterPart, DeviceName, InterfaceName, IpVersion, Kind, ModuleName, NamespaceName, PciAddress,
    ResourceId, SysctlName,
};

/// What a setting belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Target {
    Interface(InterfaceName),
    Device(DeviceName),
    Port(DeviceName, u32),
}

impl Target {
    pub fn resource(&self) -> ResourceId {
        match self {
            Self::Interface(name) => Kind::Interface.id(name),
            Self::Device(name) | Self::Port(name, _) => Kind::Device.id(name),
        }
    }

    pub fn interface(&self) -> Option<&InterfaceName> {
        if let Self::Interface(name) = self { Some(name) } else { None }
    }

    pub fn device(&self) -> Option<&DeviceName> {
        match self {
            Self::Interface(_) => None,
            Self::Device(name) | Self::Port(name, _) => Some(name),
        }
    }

    /// The same part of another device.
    pub fn on_device(&self, name: &DeviceName) -> Self {
        match self {
            Self::Interface(_) => self.clone(),
            Self::Device(_) => Self::Device(name.clone()),
            Self::Port(_, port) => Self::Port(name.clone(), *port),
        }
    }
}

impl Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interface(name) => name.fmt(formatter),
            Self::Device(name) => name.fmt(formatter),
            Self::Port(name, port) => write!(formatter, "{name} port {port}"),
        }
    }
}

/// `interface/eth0`, `device/rxe0` or `device/rxe0/1`.
impl From<Target> for String {
    fn from(target: Target) -> Self {
        match target {
            Target::Port(_, port) => format!("{}/{port}", target.resource()),
            _ => target.resource().to_string(),
        }
    }
}

impl TryFrom<String> for Target {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split('/').collect::<Vec<_>>()[..] {
            ["interface", name] => name.parse().map(Self::Interface),
            ["device", name] => name.parse().map(Self::Device),
            ["device", name, port] => {
                let port = port.parse().map_err(|_| format!("{port:?} is not a port number"))?;
                Ok(Self::Port(name.parse()?, port))
            }
            _ => Err(format!("{text:?} is not an interface, a device or a port")),
        }
    }
}

/// A part of the host's state that is read as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// That the interface exists, with its MAC address and its master.
    Link(InterfaceName),
    /// The number of virtual functions.
    Functions(InterfaceName),
    /// What a physical function keeps for one of them.
    Vf(InterfaceName, u16),
    /// The same for all.
    Vfs(InterfaceName),
    Adapter(PciAddress, AdapterPart),
    /// A key of another network namespace.
    Inside(NamespaceName, Box<Key>),
    /// That a hardware device exists.
    Device(DeviceName),
    Mtu(InterfaceName),
    Sysctl(SysctlName),
    /// All of an interface's sysctls for one version of IP.
    Sysctls(InterfaceName, IpVersion),
    Parameter(ModuleName, String),
    NetnsMode,
    Setting(Target, String),
    /// All settings of an interface, or of a device and its ports.
    Settings(Target),
    /// All settings that the kernel keeps in this module.
    SettingsIn(ModuleName),
    State(InterfaceName),
    Addresses(InterfaceName),
    /// One of them.
    Address(InterfaceName, IpNet),
    /// The routes through an interface, and those that have one of its addresses as their source.
    Routes(InterfaceName),
    /// The permanent and proxy entries.
    Neighbours(InterfaceName),
    /// The routes of one table to one destination. It only orders steps, as does the next.
    Table(u32, IpNet),
    /// The rules for one source.
    Rules(IpNet),
}

impl Key {
    /// The one setting on which sysctls and flows bear.
    pub fn features(name: &InterfaceName) -> Self {
        Self::Setting(Target::Interface(name.clone()), "features".to_owned())
    }

    pub fn inside(self, namespace: &NamespaceName) -> Self {
        Self::Inside(namespace.clone(), self.into())
    }

    /// The interface or device that it belongs to.
    pub fn resource(&self) -> Option<ResourceId> {
        match self {
            Self::Link(name)
            | Self::Functions(name)
            | Self::Vf(name, _)
            | Self::Vfs(name)
            | Self::Mtu(name)
            | Self::Sysctls(name, _)
            | Self::State(name)
            | Self::Addresses(name)
            | Self::Address(name, _)
            | Self::Routes(name)
            | Self::Neighbours(name) => Some(Kind::Interface.id(name)),
            Self::Sysctl(name) => name.interface().map(|name| Kind::Interface.id(name)),
            Self::Device(name) => Some(Kind::Device.id(name)),
            Self::Setting(target, _) | Self::Settings(target) => Some(target.resource()),
            Self::Inside(namespace, key) => Some(key.resource()?.inside(namespace)),
            Self::Adapter(..)
            | Self::Parameter(..)
            | Self::NetnsMode
            | Self::SettingsIn(_)
            | Self::Table(..)
            | Self::Rules(_) => None,
        }
    }

    /// An undo restores in this order, as each rank needs those before it.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Adapter(_, AdapterPart::Driver) => 0,
            Self::Adapter(_, AdapterPart::NoDriver | AdapterPart::VfParameters(_)) => 2,
            Self::Adapter(..) => 1,
            Self::Link(_) | Self::Functions(_) | Self::Vf(..) | Self::Vfs(_) | Self::Device(_) => 2,
            Self::Mtu(_) => 3,
            // Linux overwrites an interface's IPv6 MTU when its link comes up.
            Self::Sysctl(name) if name.is_ipv6_mtu() => 7,
            Self::Sysctl(_) | Self::Sysctls(..) | Self::Parameter(..) | Self::NetnsMode => 4,
            Self::Setting(..) | Self::Settings(_) | Self::SettingsIn(_) => 5,
            Self::State(_) => 6,
            Self::Addresses(_) | Self::Address(..) => 8,
            Self::Routes(_) | Self::Neighbours(_) | Self::Table(..) | Self::Rules(_) => 9,
            Self::Inside(_, key) => key.rank(),
        }
    }
}

/// One value under a key, such as one address of an interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub key: Key,
    /// Empty where the key has one value.
    pub name: String,
}

impl Item {
    pub fn new(key: Key, name: impl Display) -> Self {
        Self { key, name: name.to_string() }
    }

    pub fn hardware_address(of: InterfaceName) -> Self {
        Self::new(Key::Link(of), "address")
    }

    /// The addresses that the kernel derives.
    pub fn link_local(of: InterfaceName) -> Self {
        Self::new(Key::Addresses(of), "link-local")
    }
}

impl From<Key> for Item {
    fn from(key: Key) -> Self {
        Self { key, name: String::new() }
    }
}
