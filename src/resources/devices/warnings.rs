//! Devices that are as declared, and yet cannot carry what they are meant to.

use super::{Entry, Wanted};
use crate::model::{
    Code, Context, DeviceName, Draft, Finding, InterfaceName, KeyPath, Kind, RdmaMtu, SoftwareType,
};

pub fn lacks_socket(name: &DeviceName) -> Finding {
    let message = format!(
        "{name} carries no traffic: this kernel's Soft-RoCE works only in the host's first network namespace"
    );
    Finding::warning(Code::RxeInNamespace, message)
        .on(Kind::Device.id(name))
        .hint("create the device on the host, or use a newer kernel")
}

pub(super) fn of_namespace<Op>(entry: &Entry<'_>, context: Context<'_>, draft: &mut Draft<Op>) {
    for (name, present) in &entry.devices {
        let device = present.as_ref().and_then(|present| context.topology.devices.get(present));
        if device.is_some_and(|device| device.lacks_socket) {
            draft.add_finding(lacks_socket(name).at(entry.key.clone()));
        }
    }
}

/// A RoCE port takes its MTU from its own interface, also for the connections over a VLAN.
/// `bytes` are the driver's overhead and the real headers.
pub fn small_vlan(
    device: &DeviceName,
    (netdev_mtu, [overhead, headers]): (u32, [u32; 2]),
    (vlan, mtu): (&InterfaceName, u32),
) -> Option<(Finding, u32)> {
    let rdma_mtu = RdmaMtu::carried_by(netdev_mtu, overhead);
    let needed = rdma_mtu.interface_mtu(headers).min(netdev_mtu);
    (mtu < needed).then(|| {
        let message = format!(
            "{vlan} has an MTU of {mtu}, too small for the RDMA MTU of {rdma_mtu} that {device} has under it"
        );
        let hint = format!("give {vlan} an MTU of at least {needed}, unless no RDMA traffic is to use it");
        (Finding::warning(Code::VlanMtuTooSmall, message).on(Kind::Interface.id(vlan)).hint(hint), needed)
    })
}

/// Looks at the VLANs on the devices that the config names, and at those whose MTU, or whose
/// parent's, it declares. `mtu_key` gives the key that does.
pub fn warn_of_small_vlans<Op>(
    wanted: &Wanted<'_>,
    mtu_key: impl Fn(&InterfaceName) -> Option<KeyPath>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let topology = context.topology;
    let vlans: Vec<_> = topology.interfaces.iter().filter(|(_, own)| own.is("vlan")).collect();
    if vlans.is_empty() {
        return;
    }
    let mut ports = Vec::new();
    for (name, device) in
        topology.devices.iter().filter(|(name, _)| !wanted.deletions.contains_key(*name))
    {
        let name = wanted.renames.get(name).map_or(name, |renamed| &renamed.value);
        let roce = device.ports.values().filter(|port| device.is_roce(port));
        ports.extend(roce.filter_map(|port| {
            Some((port.netdev.as_ref()?, name, [device.overhead(), device.headers()]))
        }));
    }
    let created = wanted.creations.values().map(|creation| &creation.value);
    let created = created.filter(|own| own.software == SoftwareType::Rxe);
    ports.extend(created.map(|own| (&own.netdev, &own.name, [own.software.overhead(); 2])));
    ports.sort_unstable();

    for (vlan, interface) in vlans {
        let Some(parent) = &interface.parent else { continue };
        let first = ports.partition_point(|(netdev, ..)| *netdev < parent);
        let Some(&(_, device, bytes)) = ports.get(first).filter(|(netdev, ..)| *netdev == parent)
        else {
            continue;
        };
        let mtu = |name| draft.planned.mtu_with_fixed_bridges(name);
        let small = mtu(parent)
            .zip(mtu(vlan))
            .and_then(|(below, own)| small_vlan(device, (below, bytes), (vlan, own)));
        let Some((finding, _)) = small else { continue };
        let of_device = || {
            Some(
                wanted.entries.iter().find(|entry| entry.devices.contains_key(device))?.key.clone(),
            )
        };
        if let Some(key) = mtu_key(vlan).or_else(|| mtu_key(parent)).or_else(of_device) {
            draft.add_finding(finding.at(key));
        }
    }
}

pub const RDMA_NDD: &str = "rdma-ndd.service";

/// It overwrites a description whenever a device comes, is renamed, or the host's name changes.
pub fn warn_of_rdma_ndd<Op>(wanted: &Wanted<'_>, is_running: bool, draft: &mut Draft<Op>) {
    let is_another = |entry: &&Entry<'_>| {
        entry.spec.description.as_ref().is_some_and(|own| !own.is_that_of_rdma_ndd())
    };
    if is_running && let Some(entry) = wanted.entries.iter().find(is_another) {
        let finding = Finding::warning(
            Code::ManagedElsewhere,
            "rdma-ndd runs, and overwrites each device's description",
        )
        .hint(
            "run `systemctl mask --now rdma-ndd`, or give it the same text in RDMA_NDD_ND_FORMAT",
        );
        draft.add_finding(finding.at(entry.key.join("description")));
    }
}
