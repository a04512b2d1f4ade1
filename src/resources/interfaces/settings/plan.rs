//! Planning coalescing and virtual functions.

use std::collections::BTreeMap;

use super::{Functions, Observed, Operation};
use crate::model::{
    Code, Context, Draft, Fact, Finding, Interface, InterfaceName, Kind, Removed, Seen, Step,
    Topology, Verb, text,
};
use crate::resources::common::declared::Declared;
use crate::resources::interfaces;
use crate::sys::netlink::ethtool::{self, Coalescing};

type Fields = BTreeMap<&'static str, Option<Declared<u32>>>;

#[derive(Debug, Default)]
pub struct Wanted {
    pub coalescing: BTreeMap<InterfaceName, Fields>,
    /// By one interface of each physical function.
    pub functions: BTreeMap<InterfaceName, Declared<u16>>,
}

impl Functions {
    /// The interfaces and the hardware devices of these virtual functions.
    pub fn casualties(&self, topology: &Topology) -> Removed {
        let is_own =
            |pci: &Option<String>| pci.as_ref().is_some_and(|pci| self.drivers.contains_key(pci));
        let interfaces = topology.interfaces.iter().filter(|(_, interface)| is_own(&interface.pci));
        let devices = topology.devices.iter().filter(|(_, device)| is_own(&device.pci));
        Removed {
            interfaces: interfaces.map(|(name, _)| name.clone()).collect(),
            devices: devices.map(|(name, _)| name.clone()).collect(),
        }
    }

    pub fn can_have(&self, count: u16) -> bool {
        self.most.is_none_or(|most| count <= most)
    }
}

pub fn plan<Op: From<Operation>>(
    wanted: &Wanted,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    for (name, count) in &wanted.functions {
        let found = observed.sriov.get(name).cloned().unwrap_or_default();
        match functions(name, count, &found, context.topology) {
            Ok(step) => draft.steps.extend(step),
            Err(finding) => {
                draft.add_finding(finding.on(Kind::Interface.id(name)).at(count.key.clone()))
            }
        }
    }
    for (name, fields) in &wanted.coalescing {
        coalescing(
            name,
            fields,
            &observed.coalescing.get(name).cloned().unwrap_or_default(),
            draft,
        );
    }
}

fn functions<Op: From<Operation>>(
    name: &InterfaceName,
    wanted: &Declared<u16>,
    found: &Seen<Functions>,
    topology: &Topology,
) -> Result<Option<Step<Op>>, Finding> {
    let count = wanted.value;
    let found = match found {
        Seen::Is(found) if found.enabled == count => return Ok(None),
        Seen::Is(found) if found.can_have(count) => found,
        Seen::Is(found) => {
            let most = found.most.unwrap_or_default();
            let message =
                format!("{name} cannot have {count} virtual functions; its most is {most}");
            return Err(Finding::blocker(Code::TooManyVfs, message)
                .hint("declare fewer, or raise the limit in the adapter's firmware and reboot"));
        }
        Seen::Absent if count == 0 => return Ok(None),
        Seen::Absent => {
            return Err(Finding::blocker(Code::SriovUnsupported, format!("{name} has no SR-IOV"))
                .hint("enable it in the BIOS and in the adapter's firmware, or pick another interface"));
        }
        Seen::Unknown(reason) => {
            let what = format!("the number of virtual functions of {name}");
            return Err(Finding::unobserved(what, reason));
        }
    };
    let set = |count| Operation::SetFunctions { name: name.clone(), count };
    let resource = Kind::Interface.id(name);
    let mut step = Step::new(Verb::Update, resource.clone(), set(count))
        .undo(set(found.enabled))
        .entry(&wanted.key)
        .change("sriov.vfs", found.enabled, count)
        .needs(Fact::cleared(resource.clone()))
        .destroys(&found.casualties(topology), topology);
    // A virtual function asks the physical one for its settings as it starts.
    step.needs.extend(["MTU", "state"].map(|stage| Fact::Done(resource.clone(), stage)));
    let interface = topology.interfaces.get(name);
    let driver = interface.and_then(super::virtual_function_driver);
    step.needs.extend(driver.map(|driver| Fact::Done(Kind::Module.id(driver), "loading")));
    if found.enabled > 0 {
        let present = text::count(found.enabled.into(), "virtual function");
        step.disruptions.push(format!("it destroys {present}, which others may be using"));
    }
    if interface.and_then(|interface| interface.driver.as_deref()) != Some("mlx5_core") {
        step.notes.push(format!("the driver may reset the link of {name}"));
        step.cuts_off.extend(topology.devices_on(name).map(|(device, _)| device.clone()));
    }
    Ok(Some(step))
}

fn coalescing<Op: From<Operation>>(
    name: &InterfaceName,
    fields: &Fields,
    found: &Seen<Coalescing>,
    draft: &mut Draft<Op>,
) {
    let resource = || Kind::Interface.id(name);
    let declared = || fields.iter().filter_map(|(&field, wanted)| Some((field, wanted.as_ref()?)));
    let Some((_, first)) = declared().next() else { return };
    let live = match found.known() {
        Ok(live) => live,
        Err(reason) => {
            let finding = Finding::unobserved(format!("the coalescing of {name}"), reason);
            return draft.add_finding(finding.on(resource()).at(first.key.clone()));
        }
    };
    let set = |values| Operation::SetCoalescing { name: name.clone(), values };
    let values = declared().filter(|(field, _)| live.contains_key(*field));
    let values = values.map(|(field, wanted)| (field.to_owned(), wanted.value)).collect();
    let mut step: Step<Op> =
        Step::new(Verb::Update, resource(), set(values)).undo(set(live.clone()));
    for (field, wanted) in declared() {
        let shown = |value: u32| match ethtool::is_switch(field) {
            true => serde_json::Value::from(value != 0),
            false => value.into(),
        };
        match live.get(field) {
            Some(&found) if found != wanted.value => {
                let field = format!("coalesce.{field}");
                step = step.entry(&wanted.key).change(&field, shown(found), shown(wanted.value));
            }
            // What a driver lacks is off.
            None if wanted.value != 0 => {
                let message = format!("the driver of {name} has no `{field}`");
                let finding = Finding::blocker(Code::CoalesceUnsupported, message)
                    .hint(format!("remove the field; the driver has {}", text::list(live.keys())));
                draft.add_finding(finding.on(resource()).at(wanted.key.clone()));
            }
            _ => {}
        }
    }
    if !step.changes.is_empty() {
        draft.step(step);
    }
}

/// What gives an interface its former settings once its driver has brought it back.
pub fn restoration<Op: From<Operation> + From<interfaces::Operation>>(
    name: &InterfaceName,
    interface: &Interface,
    observed: &Observed,
) -> Vec<Op> {
    let mtu = interface.mtu.get().map(|&mtu| interfaces::Operation::set_mtu(name, mtu));
    let state = interface.up.get().map(|&up| interfaces::Operation::set_up(name, up));
    let addresses = interface.addresses.get().into_iter().flatten();
    let addresses = addresses.filter(|address| address.configured).map(|address| {
        let (network, flags) = (address.network, address.flags);
        interfaces::Operation::AddAddress { name: name.clone(), network, flags }
    });
    let settings = mtu.into_iter().chain(state).chain(addresses).map(Op::from);
    let values = observed.coalescing.get(name).and_then(Seen::get).cloned();
    let coalescing = values.map(|values| Operation::SetCoalescing { name: name.clone(), values });
    let awaiting = std::iter::once(Operation::Await { name: name.clone() });
    awaiting.chain(coalescing).map(Op::from).chain(settings).collect()
}
