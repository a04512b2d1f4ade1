//! Which modules to load and unload, and what stands in the way.

use std::collections::BTreeMap;

use super::observe::{ROCE_PORT, is_inbox};
use super::{Module, Observed, Operation, Presence};
use crate::model::{
    Context, Draft, Fact, Finding, HostIdentity, Kind, ModuleName, Seen, Slot, SoftwareType, Step,
    Verb, text,
};
use crate::resources::common::declared::Declared;

/// Whether each module is to be present.
pub type Wanted = BTreeMap<ModuleName, Declared<bool>>;

pub fn plan<Op: From<Operation>>(
    wanted: &Wanted,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    // A driver comes before the modules that it implies.
    let mut in_order: Vec<_> = wanted.iter().collect();
    in_order.sort_by_key(|(name, _)| {
        SoftwareType::ALL.iter().all(|software| software.module() != **name)
    });
    for (name, present) in in_order {
        let planner = Planner { name, present, wanted, observed, context };
        let Some(module) = observed.modules.get(name) else {
            let finding = Finding::unobserved(
                format!("the state of the module {name}"),
                "the snapshot does not cover it",
            );
            draft.find(
                planner.place(finding.hint("take the snapshot with `rdmactl snapshot -f CONFIG`")),
            );
            continue;
        };
        match (present.value, &module.presence) {
            (_, Seen::Unknown(reason)) => {
                draft.find(
                    planner.place(Finding::unobserved(
                        format!("the state of the module {name}"),
                        reason,
                    )),
                );
            }
            (true, Seen::Absent) => planner.load(module, draft),
            (false, Seen::Is(Presence::Loaded)) => planner.unload(module, draft),
            (false, Seen::Is(Presence::BuiltIn)) => {
                let finding = Finding::blocker(
                    "module-built-in",
                    format!("{name} is built into this kernel, so it cannot be unloaded"),
                );
                draft.find(planner.place(
                    finding.hint("remove the entry, or boot a kernel that has it as a module"),
                ));
            }
            (true, Seen::Is(_)) | (false, Seen::Absent) => {}
        }
    }
}

struct Planner<'a> {
    name: &'a ModuleName,
    present: &'a Declared<bool>,
    wanted: &'a Wanted,
    observed: &'a Observed,
    context: Context<'a>,
}

impl Planner<'_> {
    fn place(&self, mut finding: Finding) -> Finding {
        finding.keys.insert(0, self.present.key.clone());
        finding.on(Kind::Module.id(self.name))
    }

    fn step<Op: From<Operation>>(&self, verb: Verb, operation: Operation) -> Step<Op> {
        Step::new(verb, Kind::Module.id(self.name), operation)
            .entry(&self.present.key)
            .reason(self.present.reason.clone())
    }

    fn declared_absent(&self, name: &ModuleName) -> Option<&Declared<bool>> {
        self.wanted.get(name).filter(|present| !present.value)
    }

    /// It has no undo: another process may rely on the module from the moment that it is there.
    fn load<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        if let Some(finding) = self.obstacle_to_loading(module) {
            return draft.find(self.place(finding));
        }
        let step = self.step(Verb::Create, Operation::Load { name: self.name.clone() });
        draft.step(
            step.summary("load")
                .change("state", "absent", "present")
                .provides(Fact::Loaded(self.name.clone())),
        );
    }

    fn obstacle_to_loading(&self, module: &Module) -> Option<Finding> {
        let (name, identity) = (self.name, self.context.identity);
        if let Some(reason) = &self.observed.loading_barred {
            let finding =
                Finding::blocker("modules-barred", format!("{name} cannot be loaded: {reason}"));
            return Some(finding.hint("see to that first, or load the module by other means"));
        }
        if module.file == Seen::Absent {
            let why = self
                .present
                .reason
                .as_ref()
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default();
            let finding = Finding::blocker(
                "module-missing",
                format!("the running kernel, {}, has no module {name}{why}", identity.kernel),
            );
            return Some(finding.hint(match &module.nearest {
                Some(nearest)
                    if self.present.reason.is_none() && *name != SoftwareType::Siw.module() =>
                {
                    format!("did you mean {nearest}? If not, {}", where_to_get(name, identity))
                }
                _ => where_to_get(name, identity),
            }));
        }
        if let Some((dependency, absent)) =
            module.dependencies.iter().find_map(|other| Some((other, self.declared_absent(other)?)))
        {
            let finding = Finding::blocker(
                "conflict",
                format!("{name} depends on {dependency}, which is declared absent"),
            );
            return Some(finding.at(absent.key.clone()).hint("remove one of the two entries"));
        }
        let rests_on_core = module.dependencies.iter().any(|dependency| **dependency == *"ib_core")
            || SoftwareType::ALL.iter().any(|software| software.module() == *name);
        if let Some(sign) = &self.observed.vendor_stack
            && rests_on_core
            && module.file.get().is_none_or(|path| is_inbox(path))
        {
            let message = format!(
                "the kernel's own {name} cannot load on a vendor's RDMA stack (OFED): {sign}"
            );
            return Some(Finding::blocker("vendor-stack", message).hint(format!(
                "the kernel would refuse its symbols with EINVAL; use the vendor's build of {name} if there is one, or remove the vendor's stack"
            )));
        }
        (self.observed.roce_port_taken && *name == SoftwareType::Rxe.module()).then(|| {
            Finding::blocker(
                "roce-port-taken",
                format!("{name} needs UDP port {ROCE_PORT}, which is bound already"),
            )
            .hint(format!("find the holder with `ss -ulpn sport = {ROCE_PORT}`, and stop it"))
        })
    }

    fn unload<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        let (name, topology) = (self.name, self.context.topology);
        let mut step = self.step(Verb::Delete, Operation::Unload { name: name.clone() });
        step = step
            .undo(Operation::Load { name: name.clone() })
            .summary("unload")
            .change("state", "present", "absent");
        step = step.needs(Fact::Loaded(name.clone())).removes(Fact::Loaded(name.clone()));
        for holder in &module.holders {
            step = step.needs(Fact::Done(Kind::Module.id(holder), "unloading"));
        }
        step = step.provides(Fact::Done(Kind::Module.id(name), "unloading"));

        let family = name.split('_').next().unwrap_or(name);
        let software = SoftwareType::ALL.into_iter().find(|software| software.module() == *name);
        for (device_name, device) in &topology.devices {
            if software.is_some() && device.software.get() == software.as_ref() {
                step = step.needs(Fact::Free(Slot::Name(device_name.clone())));
            } else if device
                .driver
                .as_ref()
                .is_some_and(|driver| driver.split('_').next() == Some(family))
            {
                step.cuts_off.push(device_name.clone());
                step = step.disruptive(format!("it removes the hardware device {device_name}, whose settings cannot be restored"));
            }
        }
        let driven = |interface: &crate::model::Interface| {
            let kind = interface.kind.as_deref().map(|kind| match kind {
                "vlan" => "8021q",
                "bond" => "bonding",
                "ipoib" => "ib_ipoib",
                other => other,
            });
            [interface.driver.as_deref(), kind].contains(&Some(name))
        };
        let interfaces: Vec<_> = topology
            .interfaces
            .iter()
            .filter(|(_, interface)| driven(interface))
            .map(|(name, _)| name)
            .collect();
        if !interfaces.is_empty() {
            step.cuts_off.extend(
                interfaces
                    .iter()
                    .flat_map(|name| topology.devices_on(name))
                    .map(|(name, _)| name.clone()),
            );
            step = step.disruptive(format!(
                "it removes {}, which cannot be undone",
                text::list(interfaces)
            ));
        }

        let staying: Vec<_> =
            module.holders.iter().filter(|holder| self.declared_absent(holder).is_none()).collect();
        if !staying.is_empty() {
            let finding = Finding::blocker(
                "module-in-use",
                format!("{name} cannot be unloaded while it is used by {}", text::list(staying)),
            );
            draft.find(self.place(finding.hint("declare those modules absent too")));
        } else if software.is_none()
            && module.references.is_some_and(|count| count > module.holders.len())
        {
            step.cuts_off = topology.devices.keys().cloned().collect();
            let finding = Finding::blocker(
                "module-in-use",
                format!("{name} cannot be unloaded while processes or mounts hold it"),
            );
            draft.find(self.place(
                finding.hint("stop what uses it; the plan names the users of RDMA devices"),
            ));
        }
        draft.step(step);
    }
}

fn where_to_get(name: &ModuleName, identity: &HostIdentity) -> String {
    let kernel = &identity.kernel;
    let package =
        identity.distribution.iter().find_map(|distribution| match distribution.as_str() {
            "ubuntu" => Some(format!("install linux-modules-extra-{kernel}")),
            "debian" if kernel.contains("cloud") => {
                Some("install and boot the generic linux-image package".to_owned())
            }
            "debian" => Some(format!(
                "linux-image-{kernel} holds all of Debian's modules, so another kernel is needed"
            )),
            "rhel" | "fedora" | "centos" | "amzn" => {
                Some(format!("install kernel-modules-extra-{kernel}"))
            }
            "suse" | "sles" | "opensuse" => {
                Some("install kernel-default and kernel-default-extra".to_owned())
            }
            _ => None,
        });
    let package = package
        .unwrap_or_else(|| "install the distribution's package of extra kernel modules".to_owned());
    match name.as_str() {
        "rdma_rxe" => format!("{package}; the kernel must be built with CONFIG_RDMA_RXE"),
        "siw" => {
            format!("{package}; the kernel must be built with CONFIG_RDMA_SIW, or use `type: rxe`")
        }
        _ => package,
    }
}
