//! The IPv6 link-local addresses that the kernel gives to an interface.
//!
//! It derives one whenever IPv6 starts, from the MAC address and the `addr_gen_mode` of that
//! moment. That need not be what the interface had before.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::model::{Address, Failure, InterfaceName, Verification, text};
use crate::sys::netlink::link::{self, AddrGenMode, Link};
use crate::sys::netlink::{Socket, address};
use crate::sys::{Host, clock};

const CARRIER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkLocal {
    addresses: Vec<Address>,
    /// IPv6 had started on the link.
    is_ready: bool,
    is_running: bool,
    /// Absent where IPv6 was off. A step that changes it has changed which addresses the link is to have.
    mode: Option<AddrGenMode>,
}

impl LinkLocal {
    /// `addresses` are all that the link has.
    pub fn of(link: &Link, addresses: &[Address]) -> Self {
        Self {
            addresses: addresses
                .iter()
                .filter(|own| own.is_automatic_link_local())
                .cloned()
                .collect(),
            is_ready: link.ipv6.is_some_and(|own| own.is_ready),
            is_running: link.is_running,
            mode: link.ipv6.map(|own| own.addr_gen_mode),
        }
    }

    pub fn networks(&self) -> BTreeSet<IpNet> {
        self.addresses.iter().map(|own| own.network).collect()
    }

    pub fn verify(&self, socket: &mut Socket, link: &Link) -> Result<Verification, Failure> {
        let (missing, surplus) = self.differences(socket, link)?;
        let list = |all: Vec<Address>| text::list(all.iter().map(|own| own.network));
        Ok(match () {
            () if !missing.is_empty() => {
                Verification::Differs(format!("it lacks {}", list(missing)))
            }
            () if !surplus.is_empty() => Verification::Differs(format!("it has {}", list(surplus))),
            () if self.awaits_another(link) => Verification::Limited(
                "it has no carrier yet, and gets another link-local address with it".to_owned(),
            ),
            () => Verification::Reached,
        })
    }

    pub fn restore(
        &self,
        host: &Host,
        socket: &mut Socket,
        name: &InterfaceName,
    ) -> Result<(), Failure> {
        if !host.carrier_timed_out.load(Relaxed) {
            clock::wait_while(CARRIER, || {
                link::require(socket, name).is_ok_and(|link| self.awaits_another(&link))
            });
        }
        let link = link::require(socket, name)?;
        host.carrier_timed_out.fetch_or(self.awaits_another(&link), Relaxed);
        let (missing, surplus) = self.differences(socket, &link)?;
        // In this order, the route to fe80::/64 stays.
        missing.iter().try_for_each(|own| address::add(socket, link.index, own))?;
        surplus.iter().try_for_each(|own| address::delete(socket, link.index, own))
    }

    /// What the link lacks, and what it has besides.
    fn differences(
        &self,
        socket: &mut Socket,
        link: &Link,
    ) -> Result<(Vec<Address>, Vec<Address>), Failure> {
        if !self.applies_to(link) {
            return Ok(Default::default());
        }
        let (mut missing, mut present) = (self.addresses.clone(), address::of_link(socket, link)?);
        missing.retain(|own| !present.iter().any(|other| other.network == own.network));
        let wanted = self.networks();
        present.retain(|own| own.is_automatic_link_local() && !wanted.contains(&own.network));
        Ok((missing, present))
    }

    /// Not once IPv6 has stopped. Nor if it has started since, and was to make an address: the
    /// kernel would not make it a second time.
    fn applies_to(&self, link: &Link) -> bool {
        link.ipv6.is_some_and(|now| match self.is_ready {
            true => link.interface.up.get() == Some(&true),
            false => {
                !now.is_ready
                    || [self.mode, Some(now.addr_gen_mode)] == [Some(AddrGenMode::None); 2]
            }
        })
    }

    /// Whether the link's carrier is yet to return, and will bring an address that it did not have.
    fn awaits_another(&self, link: &Link) -> bool {
        let is_starting = self.is_running && self.applies_to(link) && !link.is_running;
        let Some(ipv6) = link.ipv6.filter(|own| is_starting && !own.is_ready) else { return false };
        let mac = link.address.as_deref().and_then(|own| own.try_into().ok());
        match (ipv6.addr_gen_mode, mac) {
            (AddrGenMode::None, _) => false,
            (AddrGenMode::Eui64, Some(mac)) if !link.interface.is_ipvlan() => {
                !self.addresses.iter().any(|own| own.network.addr() == eui64(mac))
            }
            // The others follow from a GUID, a secret or an ipvlan's number, which seldom change.
            _ => self.addresses.is_empty(),
        }
    }
}

/// RFC 4291, appendix A.
fn eui64([a, b, c, d, e, f]: [u8; 6]) -> Ipv6Addr {
    [0xfe, 0x80, 0, 0, 0, 0, 0, 0, a ^ 2, b, c, 0xff, 0xfe, d, e, f].into()
}
