//! The settings that more than one section can declare: sysctls and the namespace mode.

use std::collections::BTreeMap;

use super::Resolver;
use crate::catalog::{Spec, needs};
use crate::model::Declared;
use crate::model::{Code, Finding, InterfaceName, KeyPath, Kind, ModuleName, SysctlName};
use crate::resources::common::value::KernelValue;
use crate::resources::modules::{NETNS_MODE, State};
use crate::resources::system::NetnsMode;

impl Resolver<'_, '_> {
    /// The mode is a parameter of ib_core too, which is how it is given at load and at boot.
    pub(super) fn resolve_netns_mode(&mut self) {
        let Some(mode) = needs::netns_mode(self.spec) else { return };
        let implied = Declared::implied(true, mode.key.clone(), "`netns-mode` needs it".to_owned());
        self.desired.modules.entry(ModuleName::ib_core()).or_insert(implied);
        let value = mode.clone().map(|mode| KernelValue::flag(mode == NetnsMode::Shared));
        let parameters = self.desired.parameters.declared.entry(ModuleName::ib_core()).or_default();
        parameters.insert(NETNS_MODE.to_owned(), value);
        self.desired.system.netns_mode = Some(mode);
    }

    pub(super) fn resolve_sysctls(&mut self) {
        let mut settings: BTreeMap<SysctlName, (SysctlName, Option<_>)> = BTreeMap::new();
        for (name, declared) in needs::sysctls(self.spec, &self.selecting) {
            let mut reloads = self.desired.parameters.reloads.keys();
            if let Some(module) =
                reloads.find(|module| name.path().contains(&format!("/{module}/")))
            {
                let message = format!("{name} is planned after loading {module} again");
                let finding = Finding::deferred(Code::Deferred, message).at(declared.key);
                self.draft.add_finding(finding.on(Kind::System.id(&name)));
            } else if let Some(own) =
                name.interface().filter(|own| !self.stays(Kind::Interface, own))
            {
                let (resource, awaited) =
                    (Kind::System.id(&name), (Kind::Interface, Some(own.as_str())));
                // An entry under `interfaces` has been dealt with as a whole.
                if declared.key.keys().next() == Some("system") {
                    self.nothing_matches(declared.key, resource, awaited, None, |resolver| {
                        resolver.missing_interface(&own)
                    });
                }
            } else {
                let (name, slot) = settings.entry(name.setting()).or_insert((name, None));
                self.draft.findings.extend(declared.claim(slot, "value", Kind::System.id(name)));
            }
        }
        let sysctls = &mut self.desired.system.sysctls;
        sysctls.values =
            settings.into_values().filter_map(|(name, slot)| Some((name, slot?))).collect();
        sysctls.named_modules = self.spec.modules.keys().cloned().collect();
    }
}

/// The conflicts among these settings that hold on any host.
pub fn validate(spec: &Spec) -> Vec<Finding> {
    // Comparing so many would take too much memory, and no plan will use them.
    if spec.too_large_to_plan().is_some() {
        return Vec::new();
    }
    let mut sysctls: Vec<_> = spec.system.iter().flat_map(|system| system.sysctls()).collect();
    for (label, key, entry) in spec.interface_entries().filter(|(.., entry)| entry.is_by_key()) {
        if let (Ok(name), Some(own)) = (label.parse::<InterfaceName>(), &entry.sysctl) {
            sysctls.extend(own.of(&name, &key));
        }
    }
    let mut seen = BTreeMap::new();
    let conflicts = sysctls.into_iter().filter_map(|(name, declared)| {
        let other = seen.insert(name.setting(), declared.clone())?;
        // Within one entry, the interface's own check has said so.
        let is_told = other.key.entry() == declared.key.entry()
            && name.interface().is_some()
            && declared.key.keys().next() == Some("interfaces");
        if is_told { None } else { declared.spelled_twice(&other, name) }
    });
    conflicts.chain(netns_errors(spec)).collect()
}

fn netns_errors(spec: &Spec) -> Option<Finding> {
    let (module, entry) = spec.modules.get_key_value("ib_core")?;
    let mut parameters = entry.declared_parameters(module);
    if let Some((_, declared)) =
        parameters.find(|(name, declared)| name == NETNS_MODE && declared.value.as_flag().is_none())
    {
        let finding = Finding::error(Code::InvalidValue, format!("{NETNS_MODE} is a switch"));
        return Some(finding.at(declared.key).hint("write 1 for shared, or 0 for exclusive"));
    }
    let mode = needs::netns_mode(spec)?;
    if entry.is(State::Absent) {
        let message = "`netns-mode` needs the module ib_core, which is declared absent";
        let finding = Finding::error(Code::Conflict, message).hint("remove one of the two");
        return Some(finding.at(mode.key).at(KeyPath::new("modules").join(module)));
    }
    mode.spelled_twice(&needs::netns_parameter(spec)?, "the netns mode")
}
