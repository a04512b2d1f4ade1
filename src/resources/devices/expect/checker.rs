//! Whether a failed expectation stands, or waits for an action of the plan.

use super::Entry;
use crate::model::{
    Code, DeviceName, Finding, InterfaceName, KeyPath, Kind, Port, SoftwareType, Step, Topology,
};

/// No real stack of VLANs and bonds is deeper, and a captured tree may hold a ring.
const STACK_DEPTH: usize = 8;

pub struct ExpectationChecker<'a, Op> {
    pub entry: &'a Entry<'a>,
    pub topology: &'a Topology,
    pub steps: &'a [Step<Op>],
    pub findings: Vec<Finding>,
}

impl<'a, Op> ExpectationChecker<'a, Op> {
    /// Records a failure of the device or label `name`, unless `awaited` may yet mend it.
    pub fn fail(&mut self, name: &str, key: KeyPath, finding: Finding, awaited: Option<&Step<Op>>) {
        let finding = match awaited {
            None => finding,
            Some(step) => Finding::deferred(
                Code::ExpectationDeferred,
                format!(
                    "{}; it is checked again after the change to {}",
                    finding.message, step.resource
                ),
            ),
        };
        self.findings.push(finding.on(Kind::Device.id(name)).at(key));
    }

    /// An action after which any device may look different, or others may have come.
    pub fn driver_change(&self) -> Option<&'a Step<Op>> {
        let is_implied = |name: &str| {
            let implied = SoftwareType::ALL.map(SoftwareType::implied_modules);
            implied.iter().flatten().any(|module| module.as_str() == name)
        };
        self.steps.iter().find(|step| match step.resource.kind {
            Kind::Module => !is_implied(&step.resource.name),
            _ => step.changes.iter().any(|change| change.field.starts_with("sriov")),
        })
    }

    /// An action without which libibverbs may not answer.
    pub fn verbs_change(&self) -> Option<&'a Step<Op>> {
        self.steps.iter().find(|step| step.resource.kind == Kind::Module)
    }

    pub fn creation(&self, name: &DeviceName) -> Option<&'a Step<Op>> {
        let resource = Kind::Device.id(name);
        self.steps.iter().find(|step| step.resource == resource)
    }

    /// An action on one of these fields of the port's interface, or of one stacked with it.
    pub fn link_change(&self, port: &Port, fields: &[&str]) -> Option<&'a Step<Op>> {
        let reaches = |step: &&Step<Op>, netdev: &InterfaceName| {
            step.resource.kind == Kind::Interface
                && step.changes.iter().any(|change| fields.contains(&change.field.as_str()))
                && self.are_stacked(&step.resource.name, netdev)
        };
        let netdev = port.netdev.as_ref();
        netdev
            .and_then(|netdev| self.steps.iter().find(|step| reaches(step, netdev)))
            .or_else(|| self.driver_change())
    }

    /// Whether the two lead to a common interface, as a VLAN on a bond and a member of it do.
    fn are_stacked(&self, one: &str, other: &str) -> bool {
        self.chain(one).any(|name| self.chain(other).any(|common| common == name))
    }

    fn chain<'b>(&'b self, name: &'b str) -> impl Iterator<Item = &'b str> {
        let next = |name: &&str| {
            let interface = self.topology.interfaces.get(*name)?;
            interface.parent.as_deref().or(interface.master.as_deref())
        };
        std::iter::successors(Some(name), next).take(STACK_DEPTH)
    }
}
