//! The network namespaces besides our own.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;

use nix::sched::{CloneFlags, setns};

use super::netlink::{Family, Socket, link, rdma};
use super::{Host, sockets};
use crate::model::{Failure, ForeignLink, HostIdentity, Interface, InterfaceName};

struct Namespace {
    /// What keeps it alive, such as `/run/netns/blue` or `pid 7 (sleep)`.
    holder: String,
    /// The file that opens it.
    path: String,
}

/// What keeps each one alive. One that only a descriptor holds is missed, and without root so are
/// other users'.
pub fn others(host: &Host) -> Vec<String> {
    find(host).into_values().map(|namespace| namespace.holder).collect()
}

/// Whether the namespace of this identity, which is not ours, is still alive.
pub fn exists(host: &Host, of: &HostIdentity) -> bool {
    find(host).get(&of.network_namespace).is_some_and(|namespace| {
        let cookies =
            inside(namespace, || Ok(own_cookie())).ok().flatten().zip(of.namespace_cookie);
        cookies.is_none_or(|(now, then)| now == then)
    })
}

/// Whether ours is not the one that the host booted with, which alone has this sysctl.
pub fn is_own_secondary(host: &Host) -> bool {
    host.is_live()
        && host.exists("/proc/sys/net/core")
        && !host.exists("/proc/sys/net/core/netdev_max_backlog")
}

pub fn own_cookie() -> Option<u64> {
    Socket::open(Family::Route).ok()?.namespace_cookie()
}

/// The links of other namespaces that depend on ours, which `name_of` names by index. Only root can
/// enter a namespace.
pub fn foreign_links(
    host: &Host,
    name_of: impl Fn(u32) -> Option<InterfaceName> + Sync,
) -> Vec<ForeignLink> {
    let Ok(own) = File::open("/proc/self/ns/net") else { return Vec::new() };
    let look = |namespace: &Namespace| {
        // Its sockets are made in the namespace that this thread has entered.
        let host = Host::live();
        let links = host.route(link::list)?;
        let ours = host.route(|socket| link::namespace_id(socket, own.as_raw_fd() as u32))?;
        let related = links.into_iter().filter(|link| link.lower_namespace == Some(ours));
        let related = related.filter_map(|link| {
            let kind = link.interface.kind.clone()?;
            let depends = kind == "veth" || Interface::STACKED.contains(&kind.as_str());
            depends.then_some((name_of(link.lower?)?, kind, link))
        });
        let describe = |(lower, kind, link): (_, _, link::Link)| {
            let addresses =
                host.route(|socket| super::netlink::address::of_interface(socket, link.index))?;
            let addresses = addresses.iter().filter(|address| !address.is_built_in());
            let addresses: Vec<_> = addresses.map(|address| address.network.addr()).collect();
            let connections = sockets::connections(&host).into_iter();
            let own = connections.filter(|(local, _)| addresses.contains(&local.ip()));
            Ok(ForeignLink {
                namespace: namespace.holder.clone(),
                lower,
                kind,
                mtu: link.interface.mtu.ok().unwrap_or_default(),
                up: link.interface.up.ok().unwrap_or_default(),
                peers: own.map(|(_, remote)| remote).collect(),
                devices: host
                    .rdma()
                    .and_then(|mut socket| rdma::devices_on(&mut socket, &link.name))
                    .unwrap_or_default(),
                addresses,
                name: link.name,
            })
        };
        related.map(describe).collect::<Result<Vec<_>, Failure>>()
    };
    let namespaces = find(host).into_values();
    namespaces.flat_map(|own| inside(&own, || look(&own)).unwrap_or_default()).collect()
}

/// A namespace belongs to a thread, so a short-lived one enters it.
fn inside<T: Send>(
    namespace: &Namespace,
    job: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    let file = File::open(&namespace.path)?;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            setns(&file, CloneFlags::CLONE_NEWNET)?;
            job()
        })?;
        thread.join().unwrap_or_else(|_| Err(Failure::new("the thread that entered it died")))
    })
}

/// By the name that /proc gives to each, such as `net:[4026531840]`.
fn find(host: &Host) -> BTreeMap<String, Namespace> {
    let mut found = BTreeMap::new();
    for mount in host.text("/proc/self/mountinfo").get().into_iter().flat_map(|text| text.lines()) {
        let mut fields = mount.split(' ').skip(3);
        if let (Some(name), Some(path)) = (fields.next(), fields.next())
            && name.starts_with("net:[")
        {
            let namespace = || Namespace { holder: path.to_owned(), path: path.to_owned() };
            found.entry(name.to_owned()).or_insert_with(namespace);
        }
    }
    let names = host.list("/proc").ok().unwrap_or_default();
    for pid in names.iter().filter_map(|name| name.parse::<u32>().ok()) {
        let path = format!("/proc/{pid}/ns/net");
        if let Some(name) = host.link_name(&path) {
            found.entry(name).or_insert_with(|| {
                let command = host.attribute(format!("/proc/{pid}/comm")).ok().unwrap_or_default();
                Namespace { holder: format!("pid {pid} ({command})"), path }
            });
        }
    }
    found.remove(&host.link_name("/proc/self/ns/net").unwrap_or_default());
    found
}
