//! A network interface as observed. Snapshots store these, so fields may only be added.

use std::fmt::{self, Display};

use nix::libc::ARPHRD_INFINIBAND;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, InterfaceName, ModuleName, Seen};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub index: Option<u32>,
    pub alternative_names: Vec<String>,
    /// Such as `vlan`, `veth` or `bond`; none for a physical one.
    pub kind: Option<String>,
    /// `ARPHRD_*`: 1 is Ethernet, 32 InfiniBand, 772 loopback.
    pub link_type: Option<u16>,
    /// Administratively up.
    pub up: Seen<bool>,
    pub carrier: Option<bool>,
    pub mtu: Seen<u32>,
    pub min_mtu: Option<u32>,
    pub max_mtu: Option<u32>,
    /// The permanent address where there is one.
    pub mac: Option<String>,
    /// The interface under a VLAN, macvlan or the like.
    pub parent: Option<InterfaceName>,
    /// The other end of a veth, or the interface that a tunnel is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<InterfaceName>,
    /// The bond or bridge that it is a member of.
    pub master: Option<InterfaceName>,
    pub driver: Option<String>,
    /// The module of that driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleName>,
    pub pci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipoib_mode: Option<IpoibMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<Tag>,
    /// It has IPv6 with an MTU too small for it, as an ipvlan does until its link next comes up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stale_ipv6: bool,
    /// Its IPv6 MTU is above its own, as an ipvlan's is once its parent's has been lowered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stale_ipv6_mtu: bool,
    /// Its name is like eth0 or ib0, and is not the one that the kernel gave it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_chosen_name: bool,
    /// It is a tunnel whose outer packets are IPv6.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_over_ipv6: bool,
    /// It has no IPv6 with an MTU that is large enough for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lacks_ipv6: bool,
    /// None if it is down or gets no such address, or once a plan has noted the awaited one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_local: Option<LinkLocal>,
    /// It is a VLAN that is down, and has missed a change of the MAC address that it follows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_stale_mac: bool,
    pub addresses: Seen<Vec<Address>>,
}

/// The IPv6 address that the kernel derives for a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkLocal {
    /// It comes with the first carrier.
    Awaited,
    /// Another comes only after IPv6 has stopped, even if someone deletes this one.
    Given,
}

/// Marks an interface or a device that shows the PCI address of a function, and is not that
/// function's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A port of the embedded switch, by its `phys_port_name`, such as `pf0vf1`.
    #[strum(to_string = "a representor")]
    Representor(String),
    /// By its `sfnum`.
    #[strum(to_string = "a subfunction")]
    Subfunction(u32),
    /// It serves only subnet management, and programs cannot open it.
    #[strum(to_string = "an SMI device")]
    Smi,
}

impl Role {
    /// The number of the virtual function that it represents.
    pub fn vf(&self) -> Option<usize> {
        let Self::Representor(port) = self else { return None };
        port.strip_prefix("pf")?.split_once("vf")?.1.parse().ok()
    }

    /// Whether it comes and goes with one of this host's virtual functions.
    pub fn represents_a_vf(&self) -> bool {
        self.vf().is_some()
    }
}

/// The bit of a partition key that makes a port a full member.
pub const PKEY_FULL_MEMBER: u16 = 0x8000;

/// What tells a VLAN or an IPoIB partition from the others on its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tag {
    VlanId(u16),
    /// Of 802.1ad.
    ServiceVlanId(u16),
    Pkey(u16),
}

impl Tag {
    pub fn kind(self) -> &'static str {
        if matches!(self, Self::Pkey(_)) { "ipoib" } else { "vlan" }
    }
}

/// A VLAN or an IPoIB partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sublink {
    pub parent: InterfaceName,
    pub tag: Tag,
}

impl Display for Sublink {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parent = &self.parent;
        match self.tag {
            Tag::VlanId(id) => write!(formatter, "VLAN {id} on {parent}"),
            Tag::ServiceVlanId(id) => write!(formatter, "802.1ad VLAN {id} on {parent}"),
            Tag::Pkey(key) => write!(formatter, "partition {key:#06x} on {parent}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum IpoibMode {
    Datagram,
    Connected,
}

impl Interface {
    pub fn address(&self) -> Option<super::PciAddress> {
        self.pci.as_ref()?.parse().ok()
    }

    /// The kinds that are added to a parent. Of IPoIB, only a partition is.
    pub const STACKED: [&str; 6] = ["vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "ipoib"];

    /// It always has its parent's MTU, and the kernel tells nobody when that changes.
    pub fn is_ipvlan(&self) -> bool {
        self.is("ipvlan") || self.is("ipvtap")
    }

    /// Whether the kernel or udev names interfaces so.
    pub fn is_usual_name(name: &str) -> bool {
        const STEMS: [&str; 14] = [
            "eth", "em", "end", "eni", "eno", "enp", "enP", "ens", "ib", "ibo", "ibp", "ibP",
            "ibs", "p",
        ];
        let stem = name.split_once(|own: char| own.is_ascii_digit()).map(|(stem, _)| stem);
        stem.is_some_and(|stem| STEMS.contains(&stem))
    }

    /// Whether the kernel takes this kind up and down with its parent.
    pub fn follows_parent(kind: &str) -> bool {
        matches!(kind, "vlan" | "ipoib")
    }

    /// The parent, if it cannot exceed that one's MTU. An IPoIB partition can.
    pub fn mtu_parent(&self) -> Option<&InterfaceName> {
        self.parent.as_ref().filter(|_| !self.is("ipoib"))
    }

    /// For a kind that wraps its packets: the interface that carries them, and the least that it adds.
    pub fn encapsulation(&self) -> Option<(&InterfaceName, u32)> {
        self.link.as_ref().zip(self.outer_headers())
    }

    pub fn outer_headers(&self) -> Option<u32> {
        match self.kind.as_deref()? {
            "macsec" => Some(32),
            "vxlan" if self.is_over_ipv6 => Some(70),
            "vxlan" => Some(50),
            _ => None,
        }
    }

    pub fn sublink(&self) -> Option<Sublink> {
        Some(Sublink { parent: self.parent.clone()?, tag: self.tag? })
    }

    pub fn awaits_link_local(&self) -> bool {
        self.link_local == Some(LinkLocal::Awaited)
    }

    /// Whether it is a VLAN or an IPoIB partition, even if its tag is not known.
    pub fn is_sublink(&self) -> bool {
        self.is("vlan") || (self.is("ipoib") && self.parent.is_some())
    }

    /// The first byte of an IPoIB address tells. mlx5's enhanced IPoIB cannot.
    pub fn can_be_connected(&self) -> bool {
        self.mac.as_ref().is_none_or(|mac| mac.as_str() >= "80")
    }

    pub fn is_infiniband(&self) -> bool {
        self.link_type == Some(ARPHRD_INFINIBAND)
    }

    pub fn is_representor(&self) -> bool {
        matches!(self.role, Some(Role::Representor(_)))
    }

    pub fn is_bond(&self) -> bool {
        self.is("bond") || self.is("team")
    }

    /// Those that were observed.
    pub fn known_addresses(&self) -> &[Address] {
        self.addresses.get().map_or(&[], Vec::as_slice)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// The kind, or `physical` or `loopback` for those that have none.
    pub fn kind_name(&self) -> Option<&str> {
        let is_physical = self.driver.is_some() || self.pci.is_some();
        let plain = if self.link_type == Some(772) {
            Some("loopback")
        } else {
            is_physical.then_some("physical")
        };
        self.kind.as_deref().or(plain)
    }
}
