//! The addresses that one interface is to have.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;

use ipnet::IpNet;

use crate::model::Declared;

/// In the order of their declaration.
#[derive(Clone, Debug, Default)]
pub struct AddressList {
    all: Vec<Declared<IpNet>>,
    positions: BTreeMap<(IpAddr, Option<u8>), u32>,
}

impl AddressList {
    pub fn push(&mut self, address: Declared<IpNet>) {
        self.positions.insert(identity(address.value), self.all.len() as u32);
        self.all.push(address);
    }

    /// The one that the kernel would take for the same.
    pub fn in_place_of(&self, network: IpNet) -> Option<&Declared<IpNet>> {
        self.all.get(*self.positions.get(&identity(network))? as usize)
    }
}

/// IPv6 knows an address by itself, and IPv4 together with its prefix.
fn identity(network: IpNet) -> (IpAddr, Option<u8>) {
    (network.addr(), network.addr().is_ipv4().then_some(network.prefix_len()))
}

impl Deref for AddressList {
    type Target = [Declared<IpNet>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}
