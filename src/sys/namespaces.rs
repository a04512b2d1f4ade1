//! The network namespaces besides our own.

use std::collections::BTreeMap;
use std::fs::File;

use nix::sched::{CloneFlags, setns};

use super::Host;
use super::netlink::{Family, Socket};
use crate::model::{Failure, HostIdentity};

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

/// What a job finds in each other namespace, given what holds it. Only root can enter one.
pub fn in_others<T: Send>(
    host: &Host,
    job: impl Fn(&str) -> Result<Vec<T>, Failure> + Sync,
) -> Vec<T> {
    let namespaces = find(host).into_values();
    namespaces.flat_map(|own| inside(&own, || job(&own.holder)).unwrap_or_default()).collect()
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
