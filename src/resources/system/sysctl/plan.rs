//! Planning sysctls, which other sysctls, an MTU or a link coming up may overwrite.

use std::collections::BTreeMap;

use super::Observed;
use super::observe::Obstacle;
use crate::model::{
    Code, Declared, Draft, Finding, InterfaceName, IpVersion, Kind, ModuleName, Planned, Seen,
    Step, SysctlName, Verb,
};
use crate::resources::common::value::{self, KernelValue};
use crate::resources::system::Operation;

#[derive(Debug, Default)]
pub struct Wanted {
    pub values: BTreeMap<SysctlName, Declared<KernelValue>>,
    /// The modules that the config names. Any of them may bring a sysctl that is missing.
    pub named_modules: Vec<ModuleName>,
}

pub fn plan<Op: From<Operation>>(wanted: &Wanted, observed: &Observed, draft: &mut Draft<Op>) {
    // `all` reaches `default`, and both reach single interfaces.
    let mut in_order: Vec<_> = wanted.values.iter().collect();
    in_order.sort_by_key(|(name, _)| match name.per_interface() {
        Some(parts) => {
            (parts.interface != "all", parts.interface != "default", parts.leaf != "forwarding")
        }
        None => (true, true, true),
    });
    for (name, declared) in in_order {
        if let Some(interface) = name.interface() {
            draft.relies(Kind::Interface.id(interface), Kind::System.id(name));
        }
        match (Planner { wanted, observed, planned: &draft.planned, name }).step(declared) {
            Ok(step) => draft.add_steps(step),
            Err(finding) => {
                draft.add_finding(finding.on(Kind::System.id(name)).at(declared.key.clone()))
            }
        }
    }
}

/// Whether `disable_ipv6` is certain to be off for an interface, as far as it was observed.
pub fn has_ipv6(interface: &InterfaceName, observed: &Observed, planned: &Planned) -> bool {
    let [own, default] = [interface, "default"].map(|name| SysctlName::ipv6(name, "disable_ipv6"));
    let is_off = |value: &String| value::same(value, "0");
    let was_off = |name| observed.values.get(name).and_then(|own| own.get()).is_none_or(is_off);
    match planned.written(&own).map(|written| written.value) {
        None => was_off(&own),
        Some(Some(value)) => is_off(&value),
        // It gets the default, as that is before or after the plan writes it.
        Some(None) => {
            let planned_default = planned.written(&default).and_then(|written| written.value);
            was_off(&own) && was_off(&default) && planned_default.as_ref().is_none_or(is_off)
        }
    }
}

struct Planner<'a> {
    wanted: &'a Wanted,
    observed: &'a Observed,
    planned: &'a Planned,
    name: &'a SysctlName,
}

impl Planner<'_> {
    fn step<Op: From<Operation>>(
        &self,
        declared: &Declared<KernelValue>,
    ) -> Result<Option<Step<Op>>, Finding> {
        let name = self.name;
        if let Some(obstacle) = self.observed.obstacles.get(name) {
            return Err(self.refusal(obstacle));
        }
        self.check_mtu(&declared.value)?;
        let is_new = name.interface().is_some_and(|own| self.planned.creates(&own));
        let Some(found) = is_new.then_some(&Seen::Absent).or(self.observed.values.get(name)) else {
            return Err(Finding::unobserved(name, "the snapshot does not cover it")
                .hint("take the snapshot with `rdmactl snapshot -f CONFIG`"));
        };
        let written = self.planned.written(name);
        let live = match found.known() {
            Ok(live) => Some(live),
            Err(_) if written.is_some() && *found == Seen::Absent => None,
            Err(reason) => return Err(Finding::unobserved(name, reason)),
        };
        let overwritten =
            written.filter(|own| !own.value.as_ref().is_some_and(|value| declared.value.is(value)));
        if live.is_some_and(|live| declared.value.is(live)) && overwritten.is_none() {
            return Ok(None);
        }
        let value = live.map_or_else(|| declared.value.numeric(), |live| declared.value.like(live));
        let operation = Operation::SetSysctl { name: name.clone(), value: value.to_string() };
        let step = Step::new(Verb::Update, Kind::System.id(name), operation)
            .entry(&declared.key)
            .change("value", live.map(|live| value::shown(live)), value::shown(value.as_str()));
        let overwritten =
            overwritten.filter(|_| !is_new).map(|own| format!("{} overwrites it", own.cause));
        Ok(Some(step.reason(overwritten.or(declared.reason.clone()))))
    }

    /// An interface's sysctls exist only above a certain MTU, and its IPv6 MTU cannot exceed its own.
    fn check_mtu(&self, value: &KernelValue) -> Result<(), Finding> {
        let name = self.name;
        let Some((interface, version)) = name.interface().zip(name.version()) else {
            return Ok(());
        };
        let Some(mtu) = self.planned.mtu(&interface).map(|mtu| *mtu.start()) else { return Ok(()) };
        let least = version.least_mtu();
        if mtu < least {
            let message = format!(
                "{name} does not exist with an MTU of {mtu}, as {interface} then has no {version}"
            );
            return Err(Finding::blocker(Code::SysctlMissing, message)
                .hint(format!("declare an MTU of at least {least}, or remove the sysctl")));
        }
        if version == IpVersion::V6 && self.planned.awaits_ipv6(&interface) {
            let message = format!(
                "{name} will not exist, as the kernel does not start IPv6 when an ipvlan follows its parent's MTU"
            );
            return Err(Finding::blocker(Code::SysctlMissing, message)
                .hint(format!("raise the MTU first, and then take {interface} down and up")));
        }
        let allowed = IpVersion::V6.least_mtu()..=mtu;
        if name.is_ipv6_mtu() && !value.as_number().is_some_and(|own| allowed.contains(&own)) {
            let message = format!("{name} cannot be {value} while {interface} has an MTU of {mtu}");
            return Err(Finding::blocker(Code::MtuOutOfRange, message)
                .hint(format!("declare {least} to {mtu}")));
        }
        Ok(())
    }

    fn refusal(&self, obstacle: &Obstacle) -> Finding {
        let name = self.name;
        let unsettable = |why: &str, hint: &str| {
            Finding::blocker(Code::SysctlUnsettable, format!("{name} {why}")).hint(hint)
        };
        let missing = |hint: String| {
            Finding::blocker(Code::SysctlMissing, format!("this kernel has no sysctl {name}"))
                .hint(hint)
        };
        let spelled = name.to_string();
        let loaded = self.planned.changed().filter(|own| own.kind == Kind::Module);
        let provider =
            loaded.filter_map(|own| own.name.parse::<ModuleName>().ok()).find(|module| {
                let may_bring =
                    self.wanted.named_modules.contains(module) || spelled.contains(module.as_str());
                name.per_interface().is_none() && self.planned.loads(module) && may_bring
            });
        match (obstacle, name.interface(), provider) {
            (Obstacle::IsFolder, ..) => unsettable("is a folder", "name one of the files in it"),
            (Obstacle::ReadOnly, ..) => {
                unsettable("is read-only", "remove it, or run rdmactl in the host's own namespace")
            }
            (Obstacle::WriteOnly, ..) => unsettable("is a command, not a setting", "remove it"),
            (Obstacle::NoFile { nearest: Some(nearest) }, _, None) => {
                missing(format!("did you mean {nearest}?"))
            }
            (Obstacle::NoFolder, Some(interface), _)
                if self.planned.interface(&interface).is_none() =>
            {
                if self.planned.bringers(Kind::Interface, Some(&interface)).is_empty() {
                    let message = format!("there is no interface {interface}");
                    return Finding::blocker(Code::InterfaceMissing, message)
                        .hint("name the interface as `ip link` shows it");
                }
                Finding::deferred(
                    Code::Deferred,
                    format!("{name} is planned once {interface} exists"),
                )
            }
            (.., Some(module)) => Finding::deferred(
                Code::Deferred,
                format!("{name} is planned after loading {module}"),
            ),
            _ => {
                missing("see `sysctl -a`; if a module provides it, declare that module".to_owned())
            }
        }
    }
}
