//! GIDs by kind, as their indexes move.

use std::fmt::{self, Display};
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Gid, LinkLayer, Port, is_link_local};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum GidKind {
    /// RoCE v2, from an IPv4 address outside 169.254.0.0/16.
    RoceV2Ipv4,
    /// RoCE v2, from an IPv6 address that is not link-local.
    RoceV2Ipv6,
    /// RoCE v2, link-local.
    RoceV2LinkLocal,
    /// RoCE v2, from any address that is not link-local.
    RoceV2,
    /// RoCE v1, from an IPv4 address outside 169.254.0.0/16.
    RoceV1Ipv4,
    /// RoCE v1, from an IPv6 address that is not link-local.
    RoceV1Ipv6,
    /// RoCE v1, of any address.
    RoceV1,
    /// Any GID of an InfiniBand port.
    #[serde(alias = "ib")]
    Infiniband,
}

impl GidKind {
    /// None when it hangs on a type or a link layer that could not be read.
    pub fn fits(self, gid: &Gid, port: &Port) -> Option<bool> {
        let address = gid.address.to_canonical();
        let is_link_local = is_link_local(address);
        let (is_ipv4, is_ipv6) =
            (address.is_ipv4() && !is_link_local, address.is_ipv6() && !is_link_local);
        let (version, has_address) = match self {
            Self::RoceV2Ipv4 => ("v2", is_ipv4),
            Self::RoceV2Ipv6 => ("v2", is_ipv6),
            Self::RoceV2LinkLocal => ("v2", is_link_local),
            Self::RoceV2 => ("v2", !is_link_local),
            Self::RoceV1Ipv4 => ("v1", is_ipv4),
            Self::RoceV1Ipv6 => ("v1", is_ipv6),
            Self::RoceV1 => ("v1", true),
            Self::Infiniband => return Some(*port.link_layer.get()? == LinkLayer::Infiniband),
        };
        // InfiniBand's own GIDs have the type `IB/RoCE v1` too.
        if !has_address || port.link_layer.get().is_some_and(|own| *own != LinkLayer::Ethernet) {
            return Some(false);
        }
        Some(gid.gid_type.as_ref()?.to_ascii_lowercase().contains(version))
    }

    pub fn hint(self, port: &Port) -> String {
        let netdev = port.netdev.as_deref().unwrap_or("the port's interface");
        let address = match (self, port.link_layer.get()) {
            (Self::Infiniband, Some(LinkLayer::Ethernet)) => {
                return "the port runs Ethernet; expect a RoCE GID".to_owned();
            }
            (Self::Infiniband, _) | (_, Some(LinkLayer::Infiniband)) => {
                return "an InfiniBand port has only the GIDs that its subnet manager gives it"
                    .to_owned();
            }
            (Self::RoceV1 | Self::RoceV1Ipv4 | Self::RoceV1Ipv6, _) => {
                "an address; only some adapters do RoCE v1, and rxe does not"
            }
            (Self::RoceV2Ipv4, _) => "an IPv4 address under `interfaces`",
            (Self::RoceV2Ipv6, _) => "an IPv6 address under `interfaces`",
            (Self::RoceV2 | Self::RoceV2LinkLocal, _) => "an address under `interfaces`",
        };
        format!("bring {netdev} up and give it {address}")
    }
}

impl Display for GidKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::RoceV2Ipv4 => "roce-v2-ipv4",
            Self::RoceV2Ipv6 => "roce-v2-ipv6",
            Self::RoceV2LinkLocal => "roce-v2-link-local",
            Self::RoceV2 => "roce-v2",
            Self::RoceV1Ipv4 => "roce-v1-ipv4",
            Self::RoceV1Ipv6 => "roce-v1-ipv6",
            Self::RoceV1 => "roce-v1",
            Self::Infiniband => "infiniband",
        })
    }
}

/// `RoCE v2 link-local`. It leaves out the address, so that hosts with one fault say one thing.
pub fn describe(gid: &Gid) -> String {
    let family = match gid.address.to_canonical() {
        IpAddr::V4(address) if address.is_link_local() => "IPv4 link-local",
        IpAddr::V4(_) => "IPv4",
        IpAddr::V6(address) if address.is_unicast_link_local() => "link-local",
        IpAddr::V6(_) => "IPv6",
    };
    gid.gid_type.as_ref().map_or(family.to_owned(), |name| format!("{name} {family}"))
}
