//! The network namespaces besides our own.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::statfs::{NSFS_MAGIC, fstatfs};

use super::Host;
use super::netlink::{Family, Socket};
use crate::model::{Failure, HostIdentity, NamespaceName, Seen, While};

/// That of the thread which opens it.
pub const OWN: &str = "/proc/thread-self/ns/net";
/// That of the main thread, which never leaves it.
pub const CALLERS: &str = "/proc/self/ns/net";
const NAMED: &str = "/run/netns";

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
        let cookies = File::open(&namespace.path)
            .map_err(Failure::from)
            .and_then(|own| inside(&own, || Ok(own_cookie())))
            .ok()
            .flatten()
            .zip(of.namespace_cookie);
        cookies.is_none_or(|(now, then)| now == then)
    })
}

/// Whether ours is not the one that the host booted with, which alone has this sysctl.
pub fn is_own_secondary(host: &Host) -> bool {
    host.is_live()
        && host.exists("/proc/sys/net/core")
        && !host.exists("/proc/sys/net/core/netdev_max_backlog")
}

/// Such as `net:[4026531840]`.
pub fn own_name(host: &Host) -> String {
    host.link_name(if host.is_live() { OWN } else { CALLERS }).unwrap_or_default()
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
    let ask = |own: Namespace| inside(&File::open(&own.path)?, || job(&own.holder));
    namespaces.flat_map(|own| ask(own).unwrap_or_default()).collect()
}

/// The same, for a job that needs each one's sysfs.
pub fn in_others_with_sysfs<T: Send>(host: &Host, job: impl Fn(&Host) -> Vec<T> + Sync) -> Vec<T> {
    in_others(host, |_| mount_own_sysfs().map(|()| job(&host.without_sockets())))
}

/// Those that `ip netns` lists.
pub fn named(host: &Host) -> Vec<NamespaceName> {
    let names = host.list(NAMED).ok().unwrap_or_default().into_iter().flat_map(|own| own.parse());
    names.filter(|name| open(host, name).get().is_some()).collect()
}

pub fn open(host: &Host, name: &NamespaceName) -> Seen<File> {
    // The file is there a moment before the namespace is mounted on it.
    let is_mounted = |own: &File| fstatfs(own).is_ok_and(|own| own.filesystem_type() == NSFS_MAGIC);
    Seen::from(host.require_live())
        .and_then(|()| host.open(format!("{NAMED}/{name}")))
        .and_then(|own| if is_mounted(&own) { Seen::Is(own) } else { Seen::Absent })
}

/// Runs a job on the host as `ip netns exec` shows it. None if there is no such namespace.
pub fn enter<T: Send>(
    host: &Host,
    name: &NamespaceName,
    job: impl FnOnce(&Host) -> Result<T, Failure> + Send,
) -> Result<Option<T>, Failure> {
    let file = match open(host, name) {
        Seen::Absent => return Ok(None),
        Seen::Unknown(reason) => return Err(Failure::new(reason)),
        Seen::Is(_) if !super::identity::is_root() => {
            return Err(Failure::new("only root can enter it"));
        }
        Seen::Is(file) => file,
    };
    let host = host.without_sockets();
    inside(&file, move || mount_own_sysfs().and_then(|()| job(&host))).map(Some)
}

/// Tells it from a later one of its name.
pub fn inode(host: &Host, name: &NamespaceName) -> Option<u64> {
    Some(open(host, name).ok()?.metadata().ok()?.ino())
}

/// sysfs shows the namespace of whoever mounted it. No other thread sees this mount.
fn mount_own_sysfs() -> Result<(), Failure> {
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(none, "/", none, MsFlags::MS_SLAVE | MsFlags::MS_REC, none))
        .and_then(|()| umount2("/sys", MntFlags::MNT_DETACH))
        .and_then(|()| mount(Some("sysfs"), "/sys", Some("sysfs"), MsFlags::empty(), none))
        .cannot("mount the namespace's sysfs")
}

/// A namespace belongs to a thread, so a short-lived one enters it.
fn inside<T: Send>(
    namespace: &File,
    job: impl FnOnce() -> Result<T, Failure> + Send,
) -> Result<T, Failure> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            setns(namespace, CloneFlags::CLONE_NEWNET).cannot("enter the network namespace")?;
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
    found.remove(&own_name(host));
    found
}
