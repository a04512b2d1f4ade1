//! A reading of a host's counters, from which later ones count.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Aer, CounterKind, Counters, Device, DeviceName, HostIdentity, PciFunction, Platform, Rise,
    Role, Topology, is_saturated,
};

type Values = BTreeMap<String, u64>;

/// Stored by `counters --save`, so fields may only be added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedCounters {
    pub host: HostIdentity,
    /// The number of the kernel log's last record.
    pub log_sequence: Option<u64>,
    pub devices: BTreeMap<DeviceName, SavedDevice>,
    /// By PCI address.
    pub aer: BTreeMap<String, Aer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedDevice {
    pub instance: Option<u64>,
    pub pci: Option<String>,
    pub role: Option<Role>,
    pub is_physical: bool,
    pub ports: BTreeMap<u32, Values>,
    /// The ports that had a link.
    #[serde(default)]
    pub linked: BTreeSet<u32>,
}

/// What one port's counters count from.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// The driver's load.
    Zero,
    Saved {
        values: Option<&'a Values>,
        is_same_device: bool,
    },
}

pub struct Rises<'a> {
    /// Each counter that has risen: its kind, and its name with the amount.
    pub risen: Vec<(CounterKind, String)>,
    /// The name of one that may have, and why that cannot be told.
    pub doubt: Option<(&'a str, &'a str)>,
}

impl SavedCounters {
    pub fn new(host: &HostIdentity, topology: &Topology, platform: &Platform) -> Self {
        let paths = topology.devices.values().filter_map(|device| device.pcie.get());
        let functions = paths.flat_map(|path| path.functions());
        let devices = topology.devices.iter();
        Self {
            host: host.clone(),
            log_sequence: platform.log.get().and_then(|log| log.last_sequence),
            devices: devices.map(|(name, own)| (name.clone(), SavedDevice::new(own))).collect(),
            aer: functions.filter_map(|own| Some((own.address.clone(), own.aer?))).collect(),
        }
    }

    pub fn had_link(&self, name: &DeviceName, device: &Device, port: u32) -> bool {
        self.device(name, device).is_some_and(|own| own.linked.contains(&port))
    }

    /// A device keeps its counters when it is renamed.
    fn device(&self, name: &DeviceName, device: &Device) -> Option<&SavedDevice> {
        let all = || self.devices.values();
        all()
            .find(|own| own.instance.is_some() && own.instance == device.instance)
            .or_else(|| all().find(|own| own.is_at_address_of(device)))
            .or_else(|| self.devices.get(name).filter(|own| own.pci == device.pci))
    }
}

impl SavedDevice {
    fn new(device: &Device) -> Self {
        let ports = device.ports.iter().map(|(&number, port)| {
            let all = port.counters.get().into_iter().flatten();
            (number, all.filter_map(|(name, own)| Some((name.clone(), *own.get()?))).collect())
        });
        Self {
            instance: device.instance,
            pci: device.pci.clone(),
            role: device.role.clone(),
            is_physical: device.is_physical(),
            ports: ports.collect(),
            linked: device
                .ports
                .iter()
                .filter(|(_, own)| own.has_link())
                .map(|(&number, _)| number)
                .collect(),
        }
    }

    fn is_at_address_of(&self, device: &Device) -> bool {
        self.pci.is_some() && (&self.pci, &self.role) == (&device.pci, &device.role)
    }
}

impl<'a> Baseline<'a> {
    pub fn of(
        since: Option<&'a SavedCounters>,
        name: &DeviceName,
        device: &Device,
        port: u32,
    ) -> Self {
        let Some(since) = since else { return Self::Zero };
        let saved = since.device(name, device);
        Self::Saved {
            values: saved.and_then(|own| own.ports.get(&port)),
            is_same_device: saved.is_some_and(|own| own.instance == device.instance),
        }
    }

    pub fn is_saved(self) -> bool {
        matches!(self, Self::Saved { .. })
    }

    /// Of the counters that `picks` picks.
    pub fn rises(self, counters: &'a Counters, picks: impl Fn(&str) -> bool) -> Rises<'a> {
        let (mut risen, mut doubts) = (Vec::new(), Vec::new());
        for (name, value) in counters.iter().filter(|(name, _)| picks(name)) {
            match value.known().map(|&value| self.rise(name, value)) {
                Ok(rise) if rise.by > 0 => {
                    risen.push((CounterKind::of(name), format!("{name} {rise}")))
                }
                Ok(rise) => doubts.extend(rise.doubt.map(|reason| (name.as_str(), reason))),
                Err(reason) => doubts.push((name, reason)),
            }
        }
        if let Self::Saved { values: Some(saved), .. } = self {
            let gone = saved.keys().filter(|name| picks(name) && !counters.contains_key(*name));
            doubts.extend(gone.map(|name| (name.as_str(), "the device no longer reports it")));
        }
        Rises { risen, doubt: doubts.first().copied() }
    }

    pub fn rise(self, name: &str, now: u64) -> Rise {
        let stuck = is_saturated(name, now).then_some("it is stuck at its maximum");
        let Self::Saved { values, is_same_device } = self else {
            return Rise { by: now, doubt: stuck };
        };
        let Some(&before) = values.and_then(|values| values.get(name)) else {
            return Rise { by: 0, doubt: Some("the saved reading does not hold it") };
        };
        let replaced = (!is_same_device).then_some("its driver has re-created the device");
        match now.checked_sub(before) {
            Some(by) => Rise { by, doubt: stuck.or(replaced) },
            None => Rise { by: now, doubt: Some("it was reset after the saved reading") },
        }
    }
}

impl PciFunction {
    /// Its errors since the reading, or without one since the boot.
    pub fn aer_since(&self, since: Option<&SavedCounters>) -> Option<Aer> {
        match since {
            Some(since) => Some(self.aer?.since(*since.aer.get(&self.address)?)),
            None => self.aer,
        }
    }
}
