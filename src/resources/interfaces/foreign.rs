//! Reading the links of other network namespaces, which our links and modules may carry.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;

use super::connections;
use crate::model::{DeviceName, Failure, ForeignLink, InterfaceName};
use crate::sys::netlink::link::{self, Link};
use crate::sys::netlink::{address, rdma};
use crate::sys::{Host, bus, namespaces};

/// `name_of` names our interfaces by index. The `silent` devices did not answer.
pub fn observe(
    host: &Host,
    silent: &[&DeviceName],
    name_of: impl Fn(u32) -> Option<InterfaceName> + Sync,
) -> Vec<ForeignLink> {
    let Ok(ours) = File::open(namespaces::OWN) else { return Vec::new() };
    namespaces::in_others(host, |holder| of_this_namespace(holder, &ours, silent, &name_of))
}

fn of_this_namespace(
    holder: &str,
    ours: &File,
    silent: &[&DeviceName],
    name_of: impl Fn(u32) -> Option<InterfaceName>,
) -> Result<Vec<ForeignLink>, Failure> {
    // Its sockets are made in the namespace that this thread has entered.
    let host = Host::live();
    let links = host.route(link::list)?;
    let ours = host.route(|socket| link::namespace_id(socket, ours.as_raw_fd() as u32))?;
    let addresses = host.route(address::list)?;
    let connections = connections::observe(&host, &addresses);
    let bindings = LazyCell::new(|| {
        host.rdma().and_then(|mut socket| rdma::bindings(&mut socket, silent)).unwrap_or_default()
    });
    let describe = |link: &Link| {
        let kind = link.interface.kind.clone();
        let driver = kind.is_none().then(|| bus::driver_of_interface(&link.name)).flatten();
        let lower = link.lower.filter(|_| link.lower_namespace == Some(ours)).and_then(&name_of);
        let above = with_uppers(&links, link.index);
        let own =
            addresses.iter().filter(|(index, own)| above.contains(index) && !own.is_built_in());
        let carried = connections.iter().filter(|own| !own.interfaces.is_disjoint(&above));
        let up = link.interface.up.get() == Some(&true);
        // A tunnel module gives each namespace an idle interface of its own.
        (lower.is_some() || driver.is_some() || (kind.is_some() && up)).then(|| ForeignLink {
            name: link.name.clone(),
            namespace: holder.to_owned(),
            lower,
            kind,
            driver,
            mtu: link.interface.mtu.get().copied().unwrap_or_default(),
            up,
            awaits_link_local: link.interface.awaits_link_local(),
            addresses: own.map(|(_, own)| own.network.addr()).collect(),
            peers: carried.map(|own| own.remote).collect(),
            devices: bindings
                .iter()
                .filter(|(own, _)| *own == link.name)
                .map(|(_, device)| device.clone())
                .collect(),
        })
    };
    Ok(links.iter().filter_map(describe).collect())
}

/// A link, and all in its namespace whose traffic it carries.
fn with_uppers(links: &[Link], index: u32) -> BTreeSet<u32> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![index]);
    while let Some(index) = waiting.pop() {
        if found.insert(index) {
            waiting.extend(links.iter().filter_map(|link| match link.lower_namespace {
                _ if link.index == index => link.master,
                None if link.lower == Some(index) => Some(link.index),
                _ => None,
            }));
        }
    }
    found
}
