//! Planning sysctls, some of which overwrite others.

use std::collections::BTreeMap;

use super::Observed;
use super::observe::{Obstacle, followers};
use crate::model::{
    Code, Context, Draft, Fact, Finding, InterfaceName, Kind, Step, SysctlName, Topology, Verb,
};
use crate::resources::common::declared::Declared;
use crate::resources::common::value::{self, KernelValue};
use crate::resources::system::Operation;

/// Once one has this value, only a reboot takes it back.
const ONE_WAY: [(&str, &str); 4] = [
    ("kernel.modules_disabled", "1"),
    ("kernel.kexec_load_disabled", "1"),
    ("kernel.unprivileged_bpf_disabled", "1"),
    ("kernel.yama.ptrace_scope", "3"),
];

#[derive(Debug, Default)]
pub struct Wanted {
    pub values: BTreeMap<SysctlName, Declared<KernelValue>>,
    /// An action of the plan may bring new interfaces, and their sysctls with them.
    pub awaits_interfaces: bool,
}

pub fn plan<Op: From<Operation>>(
    wanted: &Wanted,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let loading = draft.steps.iter().filter(|step| step.resource.kind == Kind::Module);
    let loading = loading.filter(|step| step.verb == Verb::Create);
    let loading = loading.map(|step| (step.resource.name.clone(), step.reason.is_none())).collect();
    let mut planner = Planner {
        wanted,
        observed,
        topology: context.topology,
        loading,
        overwritten: BTreeMap::new(),
    };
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
        match planner.step(name, declared) {
            Ok(step) => draft.steps.extend(step),
            Err(finding) => {
                draft.add_finding(finding.on(Kind::System.id(name)).at(declared.key.clone()))
            }
        }
    }
}

/// What gives an interface that is back the values that were observed of it.
pub fn restoration(
    interface: &InterfaceName,
    observed: &Observed,
) -> impl Iterator<Item = Operation> {
    let own =
        observed.values.iter().filter(|(name, _)| name.interface().as_ref() == Some(interface));
    own.filter_map(|(name, former)| {
        Some(Operation::SetSysctl { name: name.clone(), value: former.get()?.clone() })
    })
}

struct Planner<'a> {
    wanted: &'a Wanted,
    observed: &'a Observed,
    topology: &'a Topology,
    /// The modules that the plan loads, each with whether the config names it.
    loading: Vec<(String, bool)>,
    /// The sysctls that the steps so far overwrite, each with the one that does.
    overwritten: BTreeMap<SysctlName, &'a SysctlName>,
}

impl<'a> Planner<'a> {
    fn step<Op: From<Operation>>(
        &mut self,
        name: &'a SysctlName,
        declared: &Declared<KernelValue>,
    ) -> Result<Option<Step<Op>>, Finding> {
        if let Some(obstacle) = self.observed.obstacles.get(name) {
            return Err(self.refusal(name, obstacle));
        }
        let Some(found) = self.observed.values.get(name) else {
            return Err(Finding::unobserved(name, "the snapshot does not cover it")
                .hint("take the snapshot with `rdmactl snapshot -f CONFIG`"));
        };
        let live = found.known().map_err(|reason| Finding::unobserved(name, reason))?;
        let leader = self.overwritten.get(name).copied().filter(|leader| {
            let is_alike = leader.setting().split().1 == name.split().1;
            !is_alike
                || self.wanted.values.get(leader).is_none_or(|own| own.value != declared.value)
        });
        if declared.value.is(live) && leader.is_none() {
            return Ok(None);
        }
        let value = declared.value.like(live);
        let set = |name: &SysctlName, value: &str| Operation::SetSysctl {
            name: name.clone(),
            value: value.to_owned(),
        };
        let written = |name| Fact::Done(Kind::System.id(name), "writing");
        let mut step = Step::new(Verb::Update, Kind::System.id(name), set(name, value.as_str()))
            .undo(set(name, live))
            .entry(&declared.key)
            .change("value", value::shown(live), value::shown(value.as_str()))
            .reason(leader.map(|leader| format!("writing {leader} overwrites it")))
            .provides(written(name));
        step.needs.extend(leader.map(written));
        for follower in followers(name, self.topology) {
            let former = self.observed.values.get(&follower).and_then(|former| former.get());
            step.undo.extend(former.map(|former| set(&follower, former).into()));
            self.overwritten.insert(follower, name);
        }
        if step.undo.len() > 1 {
            step.notes.push("the kernel may copy it to each interface".to_owned());
        }
        // The kernel sets an interface's IPv6 MTU together with its own.
        if let Some(interface) = name.interface().filter(|_| name.split().1 == "mtu") {
            step.needs.push(Fact::Done(Kind::Interface.id(interface), "MTU"));
        }
        step.disruptions.extend(self.disruption(name, &value));
        Ok(Some(step))
    }

    fn disruption(&self, name: &SysctlName, value: &KernelValue) -> Option<String> {
        if ONE_WAY.iter().any(|&(own, last)| name.to_string() == own && value.is(last)) {
            return Some("only a reboot takes it back".to_owned());
        }
        let parts =
            name.per_interface().filter(|parts| parts.leaf == "disable_ipv6" && !value.is("0"))?;
        let mut reached = self
            .topology
            .interfaces
            .iter()
            .filter(|(own, _)| parts.interface == "all" || parts.interface == own.as_str());
        let (loser, _) = reached.find(|(_, interface)| {
            interface.addresses.get().is_none_or(|addresses| {
                addresses.iter().any(|address| match address.network.addr() {
                    std::net::IpAddr::V6(ip) => !ip.is_unicast_link_local() && !ip.is_loopback(),
                    std::net::IpAddr::V4(_) => false,
                })
            })
        })?;
        Some(format!("{loser} loses its IPv6 addresses, which cannot be undone"))
    }

    fn refusal(&self, name: &SysctlName, obstacle: &Obstacle) -> Finding {
        let unsettable = |why: &str, hint: &str| {
            Finding::blocker(Code::SysctlUnsettable, format!("{name} {why}")).hint(hint)
        };
        let missing = |hint: String| {
            Finding::blocker(Code::SysctlMissing, format!("this kernel has no sysctl {name}"))
                .hint(hint)
        };
        let spelled = name.to_string();
        let provider = self.loading.iter().find(|(module, is_named)| {
            name.per_interface().is_none() && (*is_named || spelled.contains(module))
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
            (Obstacle::NoFolder, Some(interface), _) if self.wanted.awaits_interfaces => {
                Finding::deferred(
                    Code::Deferred,
                    format!("{name} is planned once {interface} exists"),
                )
            }
            (Obstacle::NoFolder, Some(interface), _)
                if self.topology.interface(&interface).is_none() =>
            {
                Finding::blocker(
                    Code::InterfaceMissing,
                    format!("there is no interface {interface}"),
                )
                .hint("name the interface as `ip link` shows it")
            }
            (.., Some((module, _))) => Finding::deferred(
                Code::Deferred,
                format!("{name} is planned after loading {module}"),
            ),
            _ => {
                missing("see `sysctl -a`; if a module provides it, declare that module".to_owned())
            }
        }
    }
}
