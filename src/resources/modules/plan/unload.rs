//! Unloading a module, and what goes with it.

use super::{Planner, UNLOADING};
use crate::model::{
    Code, Draft, Fact, Finding, Interface, Kind, ModuleName, Removed, Seen, Slot, SoftwareType,
    Step, Topology, Verb, text,
};
use crate::resources::modules::{Module, Operation};

/// RDMA drivers whose devices hang on a function that a driver of another family has.
const FOREIGN_FAMILIES: [(&str, &str); 6] = [
    ("irdma", "ice"),
    ("irdma", "i40e"),
    ("qedr", "qede"),
    ("ocrdma", "be2net"),
    ("iw_cxgb4", "cxgb4"),
    ("hns_roce_hw_v2", "hns3"),
];

/// The interfaces and the hardware devices that go when a module does.
pub fn driven_by(name: &ModuleName, topology: &Topology) -> Removed {
    let drives_device = |driver: &str| {
        let family = name.strip_suffix("_ib").or(name.strip_suffix("_re"));
        driver == name.as_str()
            || family.is_some_and(|family| driver.split('_').next() == Some(family))
            || FOREIGN_FAMILIES.contains(&(name.as_str(), driver))
    };
    let drives_interface = |interface: &Interface| {
        let kind = interface.kind.as_deref().map(|kind| match kind {
            "vlan" => "8021q",
            "bond" => "bonding",
            "ipoib" => "ib_ipoib",
            other => other,
        });
        let is_mlx4 = **name == *"mlx4_en" && interface.driver.as_deref() == Some("mlx4_core");
        is_mlx4 || [interface.driver.as_deref(), kind].contains(&Some(name))
    };
    let devices = topology.devices.iter().filter(|(_, device)| {
        device.software == Seen::Absent
            && (*name == ModuleName::ib_core()
                || device.driver.as_deref().is_some_and(drives_device))
    });
    let interfaces =
        topology.interfaces.iter().filter(|(_, interface)| drives_interface(interface));
    Removed {
        interfaces: interfaces.map(|(name, _)| name.clone()).collect(),
        devices: devices.map(|(name, _)| name.clone()).collect(),
    }
}

impl Module {
    /// Whether processes or mounts hold it, and not only other modules.
    pub(super) fn is_held(&self) -> bool {
        self.references.is_some_and(|count| count > self.holders.len())
    }
}

impl Planner<'_> {
    pub(super) fn unload<Op: From<Operation>>(&self, module: &Module, draft: &mut Draft<Op>) {
        let (name, topology) = (self.name, self.context.topology);
        let mut step = self.unloading(Verb::Delete, module).change("state", "present", "absent");
        let software = SoftwareType::ALL.into_iter().find(|software| software.module() == *name);
        let own = topology
            .devices
            .iter()
            .filter(|(_, device)| software.is_some() && device.software.get() == software.as_ref());
        step.needs.extend(own.map(|(device, _)| Fact::Free(Slot::Name(device.clone()))));

        let staying: Vec<_> =
            module.holders.iter().filter(|holder| self.declared_absent(holder).is_none()).collect();
        if !staying.is_empty() {
            let finding = Finding::blocker(
                Code::ModuleInUse,
                format!("{name} cannot be unloaded while it is used by {}", text::list(staying)),
            );
            draft.add_finding(self.place(finding.hint("declare those modules absent too")));
        } else if software.is_none() && module.is_held() {
            step.cuts_off = topology.devices.keys().cloned().collect();
            let finding = Finding::blocker(
                Code::ModuleInUse,
                format!("{name} cannot be unloaded while processes or mounts hold it"),
            );
            draft.add_finding(self.place(
                finding.hint("stop what uses it; the plan names the users of RDMA devices"),
            ));
        }
        draft.step(step);
    }

    /// Undoing it gives the module the parameters that it has now.
    pub(super) fn unloading<Op: From<Operation>>(&self, verb: Verb, module: &Module) -> Step<Op> {
        let (name, topology) = (self.name, self.context.topology);
        let (parameters, kept) = module.live_values().into_iter().partition(|(parameter, _)| {
            module.given.contains_key(parameter) || self.declared().any(|(own, _)| own == parameter)
        });
        let owner = Some(self.context.owner.clone());
        let mut step = self
            .step(verb, Operation::Unload { name: name.clone() })
            .undo(Operation::Load { name: name.clone(), parameters, kept, owner })
            .summary("unload")
            .needs(Fact::Loaded(name.clone()))
            .needs(Fact::cleared(Kind::Module.id(name)))
            .removes(Fact::Loaded(name.clone()))
            .provides(Fact::Done(Kind::Module.id(name), UNLOADING));
        let holders = module.holders.iter();
        step.needs.extend(holders.map(|holder| Fact::Done(Kind::Module.id(holder), UNLOADING)));
        step.destroys(&driven_by(name, topology), topology)
    }
}
