//! Expectations: what is checked and never changed.

mod adapter;
mod checker;
mod device;
mod export;
mod gid;
mod health_spec;
mod port;
mod port_health;
mod quantities;
mod spec;

pub use export::export;
pub use spec::{Expect, PortExpect, level, validate};

use self::checker::ExpectationChecker;
use self::spec::{AdapterExpect, PortWishes};
use super::{CounterDetail, Detail, DeviceSpec, Entry};
use crate::model::{Context, DeviceName, Draft, KeyPath, Topology};

/// What must be observed for this entry's expectations.
pub fn detail(spec: &DeviceSpec) -> Detail {
    let of_ports = spec.ports.values().filter_map(|port| Some(port.expect.as_ref()?.detail()));
    let own = spec.expect.as_ref().map(|expect| {
        Detail { verbs: expect.cq_moderation.is_some(), ..Detail::default() }.union(expect.detail())
    });
    of_ports.chain(own).fold(Detail::default(), Detail::union)
}

/// What each of the entry's `expect`s asks of the adapter.
pub fn of_adapter(spec: &DeviceSpec) -> impl Iterator<Item = AdapterExpect<'_>> {
    let of_ports = spec.ports.values().flat_map(|port| &port.expect).map(PortExpect::of_adapter);
    spec.expect.as_deref().into_iter().map(Expect::of_adapter).chain(of_ports)
}

/// Call it once the steps for modules, interfaces and devices are in the draft.
pub fn check<Op>(entry: &Entry<'_>, context: Context<'_>, draft: &mut Draft<Op>) {
    // An entry that matches nothing is a blocker already, or else deferred or optional.
    if entry.devices.is_empty() || !detail(entry.spec).attributes {
        return;
    }
    let mut checker =
        ExpectationChecker { entry, context, planned: &draft.planned, findings: Vec::new() };
    checker.totals();
    for (name, present) in &entry.devices {
        match present.as_ref().and_then(|present| context.topology.devices.get(present)) {
            Some(device) => checker.device(name, device),
            None => checker.future_device(name),
        }
    }
    let findings = checker.findings;
    draft.findings.extend(findings);
}

/// The ports that must move traffic, each with the key that says so.
pub fn traffic_ports(entry: &Entry<'_>, topology: &Topology) -> Vec<(DeviceName, u32, KeyPath)> {
    let present = entry.devices.values().flatten();
    let devices = present.filter_map(|name| topology.devices.get_key_value(name));
    let ports = devices.flat_map(|(name, device)| {
        device.ports.iter().filter_map(move |(&number, port)| {
            let traffic = PortWishes::new(entry.spec, &entry.key, number, port).traffic?;
            traffic.value.then(|| (name.clone(), number, traffic.key))
        })
    });
    ports.collect()
}
