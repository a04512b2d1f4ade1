//! Loading a module, and what stands in the way.

use super::Planner;
use crate::model::{
    Code, Draft, Fact, Finding, HostIdentity, Kind, ModuleName, Seen, SoftwareType, Stage, Step,
    Verb,
};
use crate::resources::common::value;
use crate::resources::modules::observe::is_inbox;
use crate::resources::modules::parameters::Values;
use crate::resources::modules::{Module, Operation};
use crate::sys::sockets::ROCE_PORT;

impl Planner<'_> {
    /// It has no undo: another process may rely on the module from the moment that it is there.
    pub(super) fn load<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        if let Some(finding) = self.obstacle_to_loading(module) {
            return draft.add_finding(self.place(finding));
        }
        let step = self.loading(Verb::Create, module, Values::new());
        let summary = format!("load{}", self.with_parameters(module));
        let mut step = step.summary(summary).change("state", "absent", "present");
        for (name, declared) in self.declared() {
            if module.accepted.as_ref().is_some_and(|accepted| !accepted.contains_key(name)) {
                draft.add_finding(self.unknown_parameter(module, name, declared));
            }
            let after = value::shown(declared.value.as_str());
            step = step.change(&format!("parameters.{name}"), (), after);
        }
        draft.step(step);
    }

    /// modprobe loads a module's dependencies without their parameters, so those go first.
    pub(super) fn loading<Op: From<Operation>>(
        &self,
        verb: Verb,
        module: &Module,
        kept: Values,
    ) -> Step<Op> {
        let loaded = |name| Fact::Finished(Kind::Module.id(name), Stage::Loading);
        let operation = Operation::Load {
            name: self.name.clone(),
            parameters: self.values(module),
            kept,
            owner: Some(self.context.owner.clone()),
        };
        let mut step = self.step(verb, operation);
        step.provides.extend([Fact::Loaded(self.name.clone()), loaded(self.name)]);
        let held = self.parameters.reloads.keys().filter(|other| {
            self.observed.modules.get(*other).is_some_and(|other| other.holders.contains(self.name))
        });
        step.needs.extend(module.dependencies.iter().chain(held).map(loaded));

        // A driver may also ask for ib_core, or udev may on its behalf.
        let core = self.observed.modules.get_key_value("ib_core");
        let waiting = core.filter(|(name, core)| {
            self.parameters.declared.contains_key(*name)
                && !core.dependencies.contains(self.name)
                && verb == Verb::Create
        });
        step.needs.extend(waiting.map(|(name, _)| loaded(name)));
        step
    }

    /// ` with a=1 b=2`, or nothing.
    pub(super) fn with_parameters(&self, module: &Module) -> String {
        match self.values(module) {
            values if values.is_empty() => String::new(),
            values => format!(" with {}", Operation::arguments(&values).join(" ")),
        }
    }

    fn obstacle_to_loading(&self, module: &Module) -> Option<Finding> {
        let (name, identity) = (self.name, self.context.identity);
        if let Some(reason) = &self.observed.loading_barred {
            let finding =
                Finding::blocker(Code::ModulesBarred, format!("{name} cannot be loaded: {reason}"));
            return Some(finding.hint("fix that first, or load the module yourself"));
        }
        if module.file == Seen::Absent {
            let why = self
                .present
                .reason
                .as_ref()
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default();
            let finding = Finding::blocker(
                Code::ModuleMissing,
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
                Code::Conflict,
                format!("{name} depends on {dependency}, which is declared absent"),
            );
            return Some(finding.at(absent.key.clone()).hint("remove one of the two entries"));
        }
        let needs_core = module.dependencies.iter().any(|dependency| **dependency == *"ib_core")
            || SoftwareType::ALL.iter().any(|software| software.module() == *name);
        if let Some(sign) = &self.observed.vendor_stack
            && needs_core
            && module.file.get().is_none_or(|path| is_inbox(path))
        {
            let message = format!(
                "the kernel's own {name} cannot load on a vendor's RDMA stack (OFED): {sign}"
            );
            return Some(Finding::blocker(Code::VendorStack, message).hint(format!(
                "the kernel would refuse its symbols with EINVAL; use the vendor's build of {name} if there is one, or remove the vendor's stack"
            )));
        }
        (self.observed.roce_port_taken && *name == SoftwareType::Rxe.module()).then(|| {
            Finding::blocker(
                Code::RocePortTaken,
                format!("{name} needs UDP port {ROCE_PORT}, which is bound already"),
            )
            .hint(format!("find the holder with `ss -ulpn sport = {ROCE_PORT}`, and stop it"))
        })
    }
}

fn where_to_get(name: &ModuleName, identity: &HostIdentity) -> String {
    let source = match name.as_str() {
        "nvidia_peermem" | "nvidia_fs" | "nvidia" | "nvidia_uvm" => Some("the GPU driver"),
        "nv_peer_mem" | "gdrdrv" | "knem" | "xpmem" => {
            Some("its own package, which is built for each kernel")
        }
        "mlx_compat" => Some("NVIDIA's OFED"),
        _ => None,
    };
    if let Some(source) = source {
        return format!("{name} is not installed for this kernel; it comes with {source}");
    }
    let kernel = &identity.kernel;
    let package =
        identity.distribution.iter().find_map(|distribution| match distribution.as_str() {
            "ubuntu" => Some(format!("install linux-modules-extra-{kernel}")),
            "debian" if kernel.contains("cloud") => {
                Some("install and boot the generic linux-image package".to_owned())
            }
            "debian" => Some(format!(
                "linux-image-{kernel} does not have it; boot a kernel that does, or install the vendor's package (DKMS)"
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
