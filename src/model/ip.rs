//! Addresses, routes and neighbours, with all that it takes to add them again. Snapshots and
//! journals store these, so fields may only be added.

use std::net::IpAddr;

use ipnet::IpNet;
use nix::libc::{RTA_DST, RTA_PRIORITY, RTA_TABLE};
use serde::{Deserialize, Serialize};

use super::PlainRoute;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum IpVersion {
    #[strum(serialize = "IPv4")]
    V4,
    #[strum(serialize = "IPv6")]
    V6,
}

impl IpVersion {
    pub const ALL: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv6() { Self::V6 } else { Self::V4 }
    }

    /// Below this MTU the kernel turns the protocol off, and forgets its addresses and sysctls.
    pub fn least_mtu(self) -> u32 {
        match self {
            Self::V4 => 68,
            Self::V6 => 1280,
        }
    }

    /// Its folder in /proc/sys/net.
    pub fn family(self) -> &'static str {
        match self {
            Self::V4 => "ipv4",
            Self::V6 => "ipv6",
        }
    }
}

/// Whether it reaches no further than the link. A host that gets no IPv4 address gives itself one.
pub fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Times are seconds of this boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub network: IpNet,
    /// It is static: someone set it, and it does not expire.
    pub configured: bool,
    /// Someone set it with a lifetime, as a DHCP client does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leased: bool,
    /// `IFA_F_*`.
    #[serde(default)]
    pub flags: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broadcast: Option<IpAddr>,
    /// The interface's name, unless someone chose another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<u32>,
    /// `RT_SCOPE_*`, unless it is global.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<u8>,
    /// `IFA_PROTO`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preferred_until: Option<u64>,
}

impl Address {
    pub fn new(network: IpNet) -> Self {
        Self { network, configured: true, ..Self::default() }
    }

    pub fn version(&self) -> IpVersion {
        IpVersion::of(self.network.addr())
    }

    /// Someone gave it to the interface. The kernel makes the others again by itself.
    pub fn is_assigned(&self) -> bool {
        self.configured || self.leased
    }

    /// Someone gave it, and peers can reach it.
    pub fn is_routable(&self) -> bool {
        self.is_assigned() && !is_link_local(self.network.addr())
    }

    /// The kernel's own link-local or loopback address, which every interface gets.
    pub fn is_built_in(&self) -> bool {
        let is_local = matches!(self.network.addr(),
            IpAddr::V6(ip) if ip.is_unicast_link_local() || ip.is_loopback());
        is_local && !self.is_assigned()
    }

    pub fn is_automatic_link_local(&self) -> bool {
        self.is_built_in() && is_link_local(self.network.addr())
    }

    /// IPv4 allows one address with several peers, which then tell them apart.
    pub fn ipv4_peer(&self) -> Option<IpAddr> {
        self.peer.filter(IpAddr::is_ipv4)
    }

    /// To the kernel, peers in one subnet make no difference.
    pub fn is(&self, network: IpNet, ipv4_peer: Option<IpAddr>) -> bool {
        self.network == network
            && (network.addr().is_ipv6() || self.subnet() == Self::subnet_of(network, ipv4_peer))
    }

    /// The others of its subnet, if it is the first IPv4 address there. The next takes its place.
    pub fn secondaries_of(
        all: &[Self],
        network: IpNet,
        ipv4_peer: Option<IpAddr>,
    ) -> impl Iterator<Item = &Self> {
        let subnet = Self::subnet_of(network, ipv4_peer);
        let mut alike = all.iter().filter(move |own| own.subnet() == subnet);
        let is_primary =
            network.addr().is_ipv4() && alike.next().is_some_and(|own| own.is(network, ipv4_peer));
        is_primary.then_some(alike).into_iter().flatten()
    }

    /// The addresses that it reaches with no gateway.
    pub fn subnet(&self) -> IpNet {
        Self::subnet_of(self.network, self.peer)
    }

    fn subnet_of(network: IpNet, peer: Option<IpAddr>) -> IpNet {
        let far = peer.and_then(|peer| IpNet::new(peer, network.prefix_len()).ok());
        far.unwrap_or(network).trunc()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Route {
    /// Like `0.0.0.0/0 via 192.0.2.254`.
    pub description: String,
    pub is_ipv6: bool,
    /// The kernel's own `struct rtmsg` and attributes, less what varies. It takes them back as
    /// it gave them.
    pub header: [u8; 12],
    pub attributes: Vec<(u16, Vec<u8>)>,
    pub hops: Vec<Hop>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<IpAddr>,
    /// In seconds of this boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub uses_nexthop: bool,
    /// It wins over others with its destination and metric only by coming before them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_first: bool,
    /// Why the kernel would not take it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irreversible: Option<String>,
}

impl Route {
    pub fn version(&self) -> IpVersion {
        if self.is_ipv6 { IpVersion::V6 } else { IpVersion::V4 }
    }

    pub fn attribute(&self, kind: u16) -> Option<&[u8]> {
        self.attributes.iter().find(|(own, _)| *own == kind).map(|(_, value)| value.as_slice())
    }

    pub fn destination(&self) -> Option<IpNet> {
        let bytes = self.attribute(RTA_DST).unwrap_or(&[0; 16]);
        let address = match self.is_ipv6 {
            true => IpAddr::from(*bytes.first_chunk::<16>()?),
            false => IpAddr::from(*bytes.first_chunk::<4>()?),
        };
        IpNet::new(address, self.header[1]).ok()
    }

    pub fn table(&self) -> u32 {
        self.number(RTA_TABLE).unwrap_or(self.header[4].into())
    }

    pub fn metric(&self) -> u32 {
        self.number(RTA_PRIORITY).unwrap_or_default()
    }

    /// The route by way of this hop, or else of its first.
    pub fn hop_on(&self, hop: Option<&Hop>) -> Option<PlainRoute> {
        let via = hop.or(self.hops.first()).and_then(|hop| hop.gateway);
        Some(PlainRoute {
            to: self.destination()?,
            via,
            table: self.table(),
            metric: self.metric(),
        })
    }

    fn number(&self, kind: u16) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.attribute(kind)?.first_chunk()?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hop {
    /// Of its interface.
    pub index: u32,
    pub gateway: Option<IpAddr>,
    /// The gateway need not be in a subnet of the interface.
    pub on_link: bool,
    /// Its interface is down.
    pub dead: bool,
    /// Its interface has no carrier.
    pub link_down: bool,
    /// No subnet holds its gateway any more, so the kernel would not take it again.
    pub unreachable: bool,
}

/// A permanent or a proxy entry of the neighbour table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Neighbour {
    pub address: IpAddr,
    pub link_address: Option<Vec<u8>>,
    /// `NTF_*`.
    pub flags: u8,
}
