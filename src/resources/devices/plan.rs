//! Steps for the devices that are to go, come or change their name.

use std::collections::BTreeMap;

use super::observe::may_miss_mtu;
use super::{Binding, DeviceSpec, Operation, expect, warnings};
use crate::model::Declared;
use crate::model::{
    Code, Context, DeviceName, Draft, Fact, Finding, Key, KeyPath, Kind, Owner, PortState, RdmaMtu,
    ResourceId, Seen, Slot, Stage, Step, Verb,
};

#[derive(Debug, Default)]
pub struct Wanted<'a> {
    /// By present name.
    pub deletions: BTreeMap<DeviceName, Deletion>,
    /// From the present name to the final one.
    pub renames: BTreeMap<DeviceName, Declared<DeviceName>>,
    pub creations: BTreeMap<DeviceName, Declared<Binding>>,
    /// The entries for devices that are to be present.
    pub entries: Vec<Entry<'a>>,
}

#[derive(Debug)]
pub struct Deletion {
    pub device: Binding,
    pub owner: Option<Owner>,
    /// None when pruning.
    pub key: Option<KeyPath>,
    pub reason: Option<String>,
    /// The resources whose change would destroy it, and so waits for this.
    pub clears: Vec<ResourceId>,
    /// Its name afterwards, if it only makes way for its driver to be loaded again.
    pub returns_as: Option<DeviceName>,
}

/// A config entry and the devices that it stands for.
#[derive(Debug)]
pub struct Entry<'a> {
    pub key: KeyPath,
    pub spec: &'a DeviceSpec,
    /// From the final name to the present one. A device that the plan creates has none.
    pub devices: BTreeMap<DeviceName, Option<DeviceName>>,
}

pub fn plan<Op: From<Operation>>(wanted: &Wanted<'_>, context: Context<'_>, draft: &mut Draft<Op>) {
    for deletion in wanted.deletions.values() {
        draft.step(delete(deletion));
    }
    rename(&wanted.renames, context, draft);
    for creation in wanted.creations.values() {
        draft.step(create(creation, context));
    }
    for deletion in wanted.deletions.values() {
        draft.add_steps(bring_back(deletion, context));
    }
    for entry in &wanted.entries {
        check_mtus(entry, wanted, context, draft);
        expect::check(entry, context, draft);
        warnings::of_namespace(entry, context, draft);
    }
}

fn slots(device: &Binding) -> [Fact; 2] {
    [Slot::Name(device.name.clone()), Slot::Interface(device.netdev.clone(), device.software)]
        .map(Fact::Free)
}

fn delete<Op: From<Operation>>(deletion: &Deletion) -> Step<Op> {
    let Deletion { device, owner, key, reason, clears, .. } = deletion;
    let resource = Kind::Device.id(&device.name);
    let mut step =
        Step::new(Verb::Delete, resource.clone(), Operation::Delete { device: device.clone() })
            .undo(Operation::Restore { device: device.clone(), owner: owner.clone() })
            .summary(format!("{} on {}", device.software, device.netdev))
            .change("type", device.software, ())
            .change("netdev", &device.netdev, ())
            .reason(reason.clone())
            .removes(Fact::Exists(resource));
    step.entry = key.as_ref().map(KeyPath::entry);
    step.provides.extend(slots(device));
    step.provides.extend(clears.iter().cloned().map(|own| Fact::Finished(own, Stage::Clearing)));
    step.transient = !clears.is_empty();
    step
}

/// The device stays whose it was.
fn bring_back<Op: From<Operation>>(deletion: &Deletion, context: Context<'_>) -> Option<Step<Op>> {
    let device = Binding { name: deletion.returns_as.clone()?, ..deletion.device.clone() };
    let creation = Declared {
        value: device.clone(),
        key: deletion.key.clone()?,
        reason: deletion.reason.clone(),
    };
    let operation = Operation::Restore { device, owner: deletion.owner.clone() }.into();
    let mut step = Step { operation, ..create(&creation, context) };
    // Its driver stays, or is among those that it waits for.
    step.needs.retain(|own| !matches!(own, Fact::Loaded(_)));
    step.needs.extend(
        deletion.clears.iter().map(|module| Fact::Finished(module.clone(), Stage::Loading)),
    );
    Some(step)
}

fn create<Op: From<Operation>>(creation: &Declared<Binding>, context: Context<'_>) -> Step<Op> {
    let device = &creation.value;
    let resource = Kind::Device.id(&device.name);
    let operation = Operation::Create { device: device.clone(), owner: context.owner.clone() };
    let mut step = Step::new(Verb::Create, resource.clone(), operation)
        .undo(Operation::Delete { device: device.clone() })
        .entry(&creation.key)
        .summary(format!("{} on {}", device.software, device.netdev))
        .change("type", (), device.software)
        .change("netdev", (), &device.netdev)
        .reason(creation.reason.clone())
        .needs(Fact::Loaded(device.software.module()))
        .provides(Fact::Exists(resource));
    // Its port is born with the right MTU and state, so nothing sees it half made.
    step.after.extend([Key::Mtu, Key::State].map(|key| key(device.netdev.clone())));
    step.needs.extend(slots(device));
    step.removes.extend(slots(device));
    step
}

/// Where renames form a ring, one device goes by way of a temporary name.
fn rename<Op: From<Operation>>(
    renames: &BTreeMap<DeviceName, Declared<DeviceName>>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let is_free = |name: &DeviceName| {
        !context.topology.devices.contains_key(name) && !context.final_devices.contains(name)
    };
    let mut temporaries = (0..)
        .filter_map(|number| DeviceName::chosen(&format!("rdmactl_swap{number}")).ok())
        .filter(is_free);
    for (from, wanted) in renames {
        let to = &wanted.value;
        let step = |from: &DeviceName, next: &DeviceName| {
            Step::new(
                Verb::Update,
                Kind::Device.id(to),
                Operation::Rename { from: from.clone(), to: next.clone() },
            )
            .undo(Operation::Rename { from: next.clone(), to: from.clone() })
            .entry(&wanted.key)
            .change("name", from, next)
            .needs(Fact::Exists(Kind::Device.id(from)))
            .needs(Fact::Free(Slot::Name(next.clone())))
            .removes(Fact::Exists(Kind::Device.id(from)))
            .removes(Fact::Free(Slot::Name(next.clone())))
            .provides(Fact::Exists(Kind::Device.id(next)))
            .provides(Fact::Free(Slot::Name(from.clone())))
        };
        let chain =
            std::iter::successors(Some(to), |name| renames.get(*name).map(|next| &next.value));
        let leads_a_ring = chain.take(renames.len()).find(|name| *name <= from) == Some(from);
        match if leads_a_ring { temporaries.next() } else { None } {
            Some(temporary) => {
                draft.step(Step {
                    transient: true,
                    ..step(from, &temporary).reason("names are swapped".to_owned())
                });
                draft.step(step(&temporary, to));
            }
            None => draft.step(step(from, to)),
        }
    }
}

/// The interface's MTU is planned elsewhere. This catches a port that it does not carry as far.
fn check_mtus<Op>(
    entry: &Entry<'_>,
    wanted: &Wanted<'_>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    for (name, present) in &entry.devices {
        let Some(device) =
            present.as_ref().and_then(|present| context.topology.devices.get(present))
        else {
            continue;
        };
        // That has been reported, and explains whatever else is unknown of it.
        if matches!(device.parent, Seen::Unknown(_)) {
            continue;
        }
        for (&number, port) in &device.ports {
            let Some((least, key)) = entry.spec.least_mtu(&entry.key, number) else { continue };
            let netdev = port.own_netdev().filter(|_| port.is_ethernet());
            // Without a link, InfiniBand has negotiated no MTU.
            let is_unwired = port.is_infiniband() && port.is(PortState::Down) && port.lid.is_none();
            if is_unwired
                && !entry.spec.ports.contains_key(&number)
                && device.ports.values().any(|own| !own.is(PortState::Down))
            {
                continue;
            }
            let is_kept = !wanted.creations.contains_key(name);
            let ipvlan =
                netdev.filter(|_| is_kept && may_miss_mtu(device, &context.topology.interfaces));
            if let Some((ipvlan, &found)) =
                ipvlan.zip(port.active_mtu.get().filter(|own| **own < least))
                && let Some((_, changed)) = draft.planned.last_change(&Key::Mtu(ipvlan.clone()))
                && *changed != Kind::Interface.id(ipvlan)
            {
                let message = format!(
                    "{name} would keep its RDMA MTU of {found}, as the kernel does not tell it when the ipvlan {ipvlan} gets the MTU of {}",
                    changed.name
                );
                let finding = Finding::blocker(Code::MtuUnmet, message)
                    .hint(format!("delete {name}, and create it again after that MTU is raised"));
                draft.add_finding(finding.on(Kind::Device.id(name)).at(key));
                continue;
            }
            let netdev_mtu = netdev
                .and_then(|netdev| context.topology.interfaces.get(netdev))
                .map(|interface| interface.mtu.get());
            let is_planned = netdev_mtu.is_some_and(|mtu| {
                mtu.is_none_or(|&mtu| RdmaMtu::carried_by(mtu, device.overhead()) < least)
            });
            if is_planned
                || netdev.is_some_and(|netdev| {
                    draft.planned.change_near(netdev, &[Key::Mtu, Key::State]).is_some()
                })
            {
                continue;
            }
            let finding = match port.active_mtu.known() {
                Ok(&found) if found >= least => continue,
                Ok(found) => Finding::unmet(
                    Code::MtuUnmet,
                    format!(
                        "{name} port {number} has an RDMA MTU of {found}; wanted at least {least}"
                    ),
                )
                .hint(match netdev {
                    Some(netdev) if ipvlan.is_some() => {
                        format!("{name} was not told of the new MTU of the ipvlan {netdev}; delete it, and create it again")
                    }
                    Some(netdev) => {
                        format!("the MTU of {netdev} is large enough, so the adapter is the limit")
                    }
                    None => "on InfiniBand the subnet manager sets it".to_owned(),
                }),
                Err(reason) => {
                    Finding::unobserved(format!("the RDMA MTU of {name} port {number}"), reason)
                }
            };
            draft.add_finding(finding.on(Kind::Device.id(name)).at(key));
        }
    }
}
