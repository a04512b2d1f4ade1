//! What shows only when hosts are compared. It keeps a few words of each, not their snapshots.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::catalog::Snapshot;
use crate::doctor::{Subnet, memberships};
use crate::model::{Code, Finding, Kind, RdmaMtu, text};

#[derive(Default)]
pub struct FleetSummary {
    mtus: BTreeMap<Subnet, Tally<RdmaMtu>>,
    /// By adapter model.
    firmware: BTreeMap<String, Tally<String>>,
    libfabric: Tally<String>,
}

impl FleetSummary {
    /// `host` must differ from one call to the next.
    pub fn add(&mut self, host: &str, snapshot: &Snapshot) {
        for member in memberships(&snapshot.topology) {
            if let Some(&mtu) = member.port.active_mtu.get() {
                self.mtus.entry(member.subnet).or_default().add(mtu, host, Some(member.device));
            }
        }
        for (name, device) in &snapshot.topology.devices {
            if let Some((model, firmware)) = device.model(name).zip(device.firmware.get()) {
                self.firmware.entry(model).or_default().add(firmware.clone(), host, Some(name));
            }
        }
        if let Some(version) = snapshot.libfabric.loaded_version() {
            self.libfabric.add(version, host, None);
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mtus = self.mtus.iter().filter_map(|(subnet, tally)| {
            let message = format!("RDMA MTUs differ in {subnet}: {}", tally.split()?);
            Some(Finding::warning(Code::FleetMtuMismatch, message).hint(
                "the side with the smaller one drops larger packets; \
                 declare one `mtu` for these devices, or `expect.mtu` to fail the check",
            ))
        });
        let firmware = self.firmware.iter().filter_map(|(model, tally)| {
            let message = format!("the firmware of {model} adapters differs: {}", tally.split()?);
            let finding = Finding::warning(Code::FleetFirmwareOutlier, message);
            Some(finding.hint("install one version; `expect.firmware` makes it fail the check"))
        });
        let libfabric = self.libfabric.split().map(|split| {
            Finding::warning(Code::FleetLibfabricOutlier, format!("libfabric differs: {split}"))
                .on(Kind::Libfabric.id("default"))
                .hint("the ranks of a job need one version; declare `libfabric.version`")
        });
        mtus.chain(firmware).chain(libfabric).collect()
    }
}

/// For each value, the hosts that have it, each with the devices that do.
struct Tally<T>(BTreeMap<T, Vec<(String, Vec<String>)>>);

impl<T> Default for Tally<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Display> Tally<T> {
    fn add(&mut self, value: T, host: &str, device: Option<&str>) {
        let hosts = self.0.entry(value).or_default();
        if hosts.last().is_none_or(|(last, _)| last != host) {
            hosts.push((host.to_owned(), Vec::new()));
        }
        if let Some(((_, devices), device)) = hosts.last_mut().zip(device)
            && devices.last().is_none_or(|last| last != device)
        {
            devices.push(device.to_owned());
        }
    }

    /// `1024 on c (rxe0); 4096 on a, b`, the rarest value first. None unless hosts differ.
    fn split(&self) -> Option<String> {
        const NAMED_OF_MAJORITY: usize = 3;
        let mut hosts = self.0.values().flatten().map(|(host, _)| host);
        let first = hosts.next()?;
        if self.0.len() < 2 || hosts.all(|host| host == first) {
            return None;
        }
        let mut camps: Vec<_> = self.0.iter().collect();
        camps.sort_by_key(|(_, hosts)| hosts.len());
        let runner_up = camps.iter().nth_back(1).map_or(0, |(_, hosts)| hosts.len());
        let describe = |(value, hosts): &(&T, &Vec<(String, Vec<String>)>)| {
            let is_majority = hosts.len() > runner_up;
            if is_majority && hosts.len() > NAMED_OF_MAJORITY {
                return format!("{value} on {}", text::count(hosts.len(), "host"));
            }
            let place =
                |(host, devices): &(String, Vec<String>)| match devices.is_empty() || is_majority {
                    true => host.clone(),
                    false => format!("{host} ({})", text::list(devices)),
                };
            format!("{value} on {}", text::list(hosts.iter().map(place)))
        };
        Some(camps.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}
