//! Planning the number of virtual functions, and their settings.

use super::wanted::{Difference, Wanted};
use super::{Observed, SetFunctions, SetVf, virtual_function_driver};
use crate::model::{
    Code, Declared, Draft, Fact, Finding, Functions, Interface, InterfaceName, Key, Kind, Seen,
    Stage, Step, Verb,
};
use crate::sys::netlink::vf::Value;

pub fn plan<Op: From<SetFunctions> + From<SetVf>>(
    wanted: &Wanted,
    observed: &Observed,
    draft: &mut Draft<Op>,
) {
    for (name, wanted) in wanted {
        let interface = draft.planned.interface(name).cloned().unwrap_or_default();
        let steps = || {
            let count =
                wanted.count.as_ref().map(|own| count_step(name, &interface, own, observed));
            let mut steps = Vec::from_iter(count.transpose()?.flatten());
            for (number, differences) in wanted.differences(name, &interface, observed)? {
                let is_in_use = wanted.takes_addresses(&interface);
                steps.push(settings_step((name, number), &differences, observed, is_in_use));
            }
            Ok::<_, Finding>(steps)
        };
        match steps() {
            Ok(steps) => {
                draft.add_steps(steps.into_iter().map(|own| own.in_turn_on(interface.address())))
            }
            Err(finding) => draft.add_finding(finding.on(Kind::Interface.id(name))),
        }
    }
}

fn count_step<Op: From<SetFunctions>>(
    name: &InterfaceName,
    interface: &Interface,
    count: &Declared<u16>,
    observed: &Observed,
) -> Result<Option<Step<Op>>, Finding> {
    let found = observed.sriov.get(name).cloned().unwrap_or_default();
    let enabled = enabled(name, count.value, found).map_err(|own| own.at(count.key.clone()))?;
    // It reports success, and does nothing.
    if enabled != count.value
        && interface.driver.as_deref() == Some("bnxt_en")
        && interface.up == Seen::Is(false)
    {
        let finding = Finding::blocker(
            Code::InterfaceDown,
            format!("bnxt_en changes the VFs of {name} only while it is up"),
        );
        return Err(finding.at(count.key.clone()).hint("declare `state: up`"));
    }
    let (resource, operation) =
        (Kind::Interface.id(name), SetFunctions { name: name.clone(), count: count.value });
    // A virtual function asks the physical one for its settings as it starts.
    let mut step = Step::new(Verb::Update, resource.clone(), operation)
        .entry(&count.key)
        .change("sriov.vfs", enabled, count.value)
        .needs(Fact::Finished(resource, Stage::Clearing))
        .after(Key::Mtu(name.clone()))
        .after(Key::State(name.clone()));
    let driver = virtual_function_driver(interface);
    step.needs.extend(driver.map(|own| Fact::Finished(Kind::Module.id(own), Stage::Loading)));
    Ok((enabled != count.value).then_some(step))
}

fn settings_step<Op: From<SetVf>>(
    (name, number): (&InterfaceName, u16),
    differences: &[Difference],
    observed: &Observed,
    is_in_use: bool,
) -> Step<Op> {
    let values = differences.iter().map(|(own, _)| own.value).collect();
    let (resource, operation) =
        (Kind::Interface.id(name), SetVf { name: name.clone(), number, values, is_in_use });
    let mut step = Step::new(Verb::Update, resource.clone(), operation)
        .needs(Fact::Finished(resource.clone(), Stage::Clearing))
        .provides(Fact::Finished(resource, Stage::Loading))
        .after(Key::State(name.clone()));
    for (wanted, found) in differences {
        let field = format!("sriov.functions.{number}.{}", wanted.value.field());
        step = step.entry(&wanted.key).change(
            &field,
            found.map(Value::to_json),
            wanted.value.to_json(),
        );
    }
    let noted = observed.settings.get(name).and_then(|own| own.get()?.noted.get(&number));
    let is_noted =
        |found: Value| found.is_set_address() && noted.is_some_and(|own| own.contains(&found));
    if differences
        .iter()
        .filter_map(|own| own.1)
        .any(|found| found.is_address() && !is_noted(found))
    {
        let what = format!(
            "VF {number} of {name} may have another address than before, as {name} had not given it that one"
        );
        step.undo_may_miss.push(what);
    }
    step
}

/// How many are enabled now, if the interface can have `count`.
fn enabled(name: &InterfaceName, count: u16, found: Seen<Functions>) -> Result<u16, Finding> {
    match found {
        Seen::Is(found) if found.enabled == count || found.can_have(count) => Ok(found.enabled),
        Seen::Is(found) => {
            let most = found.most.unwrap_or_default();
            let message =
                format!("{name} cannot have {count} virtual functions; the maximum is {most}");
            Err(Finding::blocker(Code::TooManyVfs, message)
                .hint("declare fewer, or raise the limit in the adapter's firmware and reboot"))
        }
        Seen::Absent if count == 0 => Ok(0),
        Seen::Absent => {
            Err(Finding::blocker(Code::SriovUnsupported, format!("{name} has no SR-IOV")).hint(
                "enable it in the BIOS and in the adapter's firmware, or pick another interface",
            ))
        }
        Seen::Unknown(reason) => {
            Err(Finding::unobserved(format!("the number of virtual functions of {name}"), &reason))
        }
    }
}
