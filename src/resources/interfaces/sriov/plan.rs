//! Planning the number of virtual functions.

use std::collections::BTreeMap;

use super::{Observed, SetFunctions, virtual_function_driver};
use crate::model::{
    Code, Declared, Draft, Fact, Finding, Functions, InterfaceName, Key, Kind, Seen, Stage, Step,
    Verb,
};

/// By one interface of each physical function.
pub type Wanted = BTreeMap<InterfaceName, Declared<u16>>;

pub fn plan<Op: From<SetFunctions>>(wanted: &Wanted, observed: &Observed, draft: &mut Draft<Op>) {
    for (name, count) in wanted {
        let resource = Kind::Interface.id(name);
        let enabled =
            match enabled(name, count.value, observed.sriov.get(name).cloned().unwrap_or_default())
            {
                Ok(enabled) if enabled == count.value => continue,
                Ok(enabled) => enabled,
                Err(finding) => {
                    draft.add_finding(finding.on(resource).at(count.key.clone()));
                    continue;
                }
            };
        let operation = SetFunctions { name: name.clone(), count: count.value };
        // A virtual function asks the physical one for its settings as it starts.
        let mut step = Step::new(Verb::Update, resource.clone(), operation)
            .entry(&count.key)
            .change("sriov.vfs", enabled, count.value)
            .needs(Fact::Finished(resource, Stage::Clearing))
            .after(Key::Mtu(name.clone()))
            .after(Key::State(name.clone()));
        let driver = draft.planned.interface(name).and_then(virtual_function_driver);
        step.needs.extend(driver.map(|own| Fact::Finished(Kind::Module.id(own), Stage::Loading)));
        draft.step(step);
    }
}

/// How many are enabled now, if the interface can have `count`.
fn enabled(name: &InterfaceName, count: u16, found: Seen<Functions>) -> Result<u16, Finding> {
    match found {
        Seen::Is(found) if found.enabled == count || found.can_have(count) => Ok(found.enabled),
        Seen::Is(found) => {
            let most = found.most.unwrap_or_default();
            let message =
                format!("{name} cannot have {count} virtual functions; its most is {most}");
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
