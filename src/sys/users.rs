//! Who uses an RDMA device.
//!
//! RDMA netlink misses a process that only holds the descriptor, which blocks deletion all the
//! same, and /proc misses the kernel's own consumers. So both are asked.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::net::IpAddr;

use super::netlink::rdma::{self, Holder};
use super::{Host, identity, software};
use crate::model::{DeviceName, Failure, User, Users};

/// The local addresses of a device's users, where all are known.
pub type Addresses = BTreeMap<DeviceName, BTreeSet<IpAddr>>;

pub fn find(host: &Host, devices: &[DeviceName]) -> (Users, Addresses) {
    let mut users: Users = devices.iter().map(|device| (device.clone(), BTreeSet::new())).collect();
    let mut addresses = Addresses::new();
    match from_netlink(host, &mut users, &mut addresses) {
        Ok(()) => from_descriptors(host, devices, &mut users),
        Err(failure) => {
            let doubt = User::Unseen(failure.message);
            users.values_mut().for_each(|found| _ = found.insert(doubt.clone()));
        }
    }
    (users, addresses)
}

fn from_descriptors(host: &Host, devices: &[DeviceName], users: &mut Users) {
    let (holders, complete) =
        if no_node_is_open(host) { (BTreeMap::new(), true) } else { descriptor_holders(host) };
    let has_holder =
        |software| holders.keys().any(|own| software::type_of(host, own) == Some(software));
    for device in devices {
        let found = users.entry(device.clone()).or_default();
        found.extend(holders.get(device.as_str()).into_iter().flatten().map(|&pid| process(pid)));
        if !found.is_empty() {
            continue;
        }
        // An open descriptor may pin a software driver, whose count then betrays its holder.
        let pins = software::type_of(host, device).and_then(|software| {
            let count = host.attribute(format!("/sys/module/{}/refcnt", software.module()));
            Some((software, count.ok()? != "0"))
        });
        let doubt = match pins {
            Some((_, false)) if descriptors_always_pin(host) => continue,
            _ if !complete => "only root sees the descriptors of other users".to_owned(),
            Some((software, true)) if !has_holder(software) => {
                format!("{} is held by a process that /proc does not show", software.module())
            }
            _ => continue,
        };
        found.insert(User::Unseen(doubt));
    }
}

/// An open device node counts as a user of its module. That spares the search through /proc.
fn no_node_is_open(host: &Host) -> bool {
    [("ib_uverbs", "infiniband_verbs"), ("ib_umad", "infiniband_mad")].iter().all(
        |(module, class)| match host.attribute(format!("/sys/module/{module}/refcnt")).ok() {
            Some(count) => {
                let holders = host.list(format!("/sys/module/{module}/holders")).ok();
                holders.is_some_and(|own| count.parse() == Ok(own.len()))
            }
            None => host.exists("/sys/module") && !host.exists(format!("/sys/class/{class}")),
        },
    )
}

/// Later kernels can take rxe away from under its users, and no longer count them.
fn descriptors_always_pin(host: &Host) -> bool {
    identity::observe(host).kernel_version().is_some_and(|own| own <= (6, 12))
}

/// `pid 7 (rping), the kernel's nvme_rdma`, unless the device is idle.
pub fn describe(host: &Host, device: &DeviceName) -> Option<String> {
    let users = find(host, std::slice::from_ref(device)).0.remove(device)?;
    (!users.is_empty()).then(|| crate::model::text::list(users))
}

fn from_netlink(host: &Host, users: &mut Users, addresses: &mut Addresses) -> Result<(), Failure> {
    for (name, found) in users {
        let mut socket = host.rdma()?;
        let Some(device) = host.rdma_device_on(&mut socket, name)? else { continue };
        let resources = rdma::resources(&mut socket, device.index)?;
        addresses.extend(resources.addresses.map(|own| (name.clone(), own)));
        found.extend(resources.holders.into_iter().map(|holder| match holder {
            Holder::Process(pid) => process(pid),
            Holder::Kernel(module) => User::Kernel { module },
            Holder::Hidden => {
                User::Unseen("a process in another pid namespace holds resources".to_owned())
            }
        }));
    }
    Ok(())
}

fn process(pid: u32) -> User {
    let command = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    User::Process { pid, command: String::from_utf8_lossy(&command).trim_end().to_owned() }
}

/// The pids by device, and whether every process could be looked into.
fn descriptor_holders(host: &Host) -> (BTreeMap<String, Vec<u32>>, bool) {
    let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let pids = host.list("/proc").ok().unwrap_or_default();
    let mut complete = !pids.is_empty();
    for pid in pids.iter().filter_map(|name| name.parse().ok()) {
        let descriptors = match fs::read_dir(format!("/proc/{pid}/fd")) {
            Ok(descriptors) => descriptors,
            Err(error) => {
                complete &= error.kind() != ErrorKind::PermissionDenied;
                continue;
            }
        };
        // Only the link is read: following it could hang on a dead network file system.
        for target in
            descriptors.flatten().filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
        {
            let Some((_, node)) = target.to_str().and_then(|path| path.rsplit_once("/infiniband/"))
            else {
                continue;
            };
            let class =
                if node.starts_with("uverbs") { "infiniband_verbs" } else { "infiniband_mad" };
            if let Some(device) = host.attribute(format!("/sys/class/{class}/{node}/ibdev")).ok() {
                holders.entry(device).or_default().push(pid);
            }
        }
    }
    (holders, complete)
}
