//! What devices need of modules and interfaces, where the config does not say otherwise.

use super::Resolver;
use super::validate::mtu_too_small;
use crate::model::Declared;
use crate::model::{DeviceName, InterfaceName, KeyPath, Kind, LinkLayer, RdmaMtu, Seen, Severity};
use crate::resources::devices::Entry;

impl Resolver<'_, '_> {
    pub(super) fn imply(&mut self) {
        let entries = std::mem::take(&mut self.desired.devices.entries);
        for entry in &entries {
            for (name, present) in &entry.devices {
                let created =
                    self.desired.devices.creations.get(name).map(|creation| creation.value.clone());
                let device = present
                    .as_ref()
                    .and_then(|present| self.snapshot.topology.devices.get(present));
                // Each Ethernet port's number, interface and overhead.
                let ports: Vec<_> = match (created, device) {
                    (Some(binding), _) => vec![(1, binding.netdev, binding.software.overhead())],
                    (None, Some(device)) => {
                        let ethernet = device
                            .ports
                            .iter()
                            .filter(|(_, port)| port.link_layer == Seen::Is(LinkLayer::Ethernet));
                        ethernet
                            .filter_map(|(&number, port)| {
                                Some((number, port.netdev.clone()?, device.overhead()))
                            })
                            .collect()
                    }
                    (None, None) => Vec::new(),
                };
                for (number, netdev, overhead) in ports {
                    self.imply_for_port(entry, name, &netdev);
                    if let Some((least, key)) = entry.spec.least_mtu(&entry.key, number) {
                        self.imply_mtu(name, &netdev, least, overhead, key);
                    }
                }
            }
        }
        self.desired.devices.entries = entries;
    }

    fn imply_for_port(&mut self, entry: &Entry<'_>, name: &DeviceName, netdev: &InterfaceName) {
        self.draft.relies(Kind::Device.id(name), Kind::Interface.id(netdev));
        let Some(software) = entry.spec.software else { return };
        let implied =
            |field| Declared::implied(true, entry.key.join(field), format!("{name} needs it"));
        for module in software.implied_modules() {
            self.draft.relies(Kind::Device.id(name), Kind::Module.id(&module));
            self.desired.modules.entry(module).or_insert_with(|| implied("type"));
        }
        self.desired
            .interfaces
            .entry(netdev.clone())
            .or_default()
            .up
            .get_or_insert_with(|| implied("netdev"));
    }

    fn imply_mtu(
        &mut self,
        name: &DeviceName,
        netdev: &InterfaceName,
        least: RdmaMtu,
        overhead: u32,
        key: KeyPath,
    ) {
        let wanted = self.desired.interfaces.entry(netdev.clone()).or_default();
        let needed = least.interface_mtu(overhead);
        if let Some(declared) = &wanted.mtu {
            let finding =
                mtu_too_small(Severity::Blocker, (name, least, overhead, key), netdev, declared);
            self.draft.findings.extend(finding.map(|finding| finding.on(Kind::Device.id(name))));
        } else if RdmaMtu::carried_by(0, overhead) < least
            && wanted.least_mtu.as_ref().is_none_or(|other| other.value < needed)
        {
            wanted.least_mtu = Some(Declared::implied(
                needed,
                key,
                format!("{name} needs it for an RDMA MTU of {least}"),
            ));
        }
    }
}
