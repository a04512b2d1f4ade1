//! URMA's devices, ports and EIDs as the kernel shows them.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{PortState, Seen};
use crate::sys::Host;

/// Older kernels have the attributes under the second.
const CLASSES: [&str; 2] = ["ubcore", "uburma"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// Such as `udma` or `ub_agg`.
    pub driver: Seen<String>,
    pub ports: BTreeMap<u32, Port>,
    /// Those that are set, by index.
    pub eids: Seen<BTreeMap<u32, Ipv6Addr>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Port {
    pub state: Seen<PortState>,
    /// Bytes.
    pub active_mtu: Seen<u32>,
    /// Gb/s.
    pub rate: Seen<f64>,
}

/// The modules that URMA needs and the kernel has not loaded.
pub fn missing_modules(host: &Host) -> Vec<String> {
    // A captured tree may hold one class and no list of modules.
    let can_tell = host.exists("/sys/module") || !CLASSES.iter().any(|name| has_class(host, name));
    let missing = CLASSES.into_iter().filter(|name| {
        can_tell && !has_class(host, name) && !host.exists(format!("/sys/module/{name}"))
    });
    missing.map(str::to_owned).collect()
}

fn has_class(host: &Host, name: &str) -> bool {
    host.exists(format!("/sys/class/{name}"))
}

pub fn devices(host: &Host) -> Seen<BTreeMap<String, Device>> {
    let mut devices = BTreeMap::new();
    for class in CLASSES {
        let class = Path::new("/sys/class").join(class);
        let names = match host.list(&class) {
            Seen::Unknown(reason) => return Seen::Unknown(reason),
            names => names.ok().unwrap_or_default(),
        };
        for name in names.into_iter().filter(|name| !CLASSES.contains(&name.as_str())) {
            let folder = class.join(&name);
            let is_bare = |device: &Device| device.driver == Seen::Absent;
            if let Seen::Is(entries) = host.list(&folder)
                && devices.get(&name).is_none_or(is_bare)
            {
                devices.insert(name, device(host, &folder, &entries));
            }
        }
    }
    Seen::Is(devices)
}

fn device(host: &Host, folder: &Path, entries: &[String]) -> Device {
    let ports =
        numbered(entries, "port").map(|(number, name)| (number, port(host, &folder.join(name))));
    Device {
        driver: host.attribute(folder.join("driver_name")),
        ports: ports.collect(),
        eids: eids(host, folder, entries),
    }
}

fn numbered<'a>(names: &'a [String], prefix: &'a str) -> impl Iterator<Item = (u32, &'a String)> {
    names.iter().filter_map(move |name| Some((name.strip_prefix(prefix)?.parse().ok()?, name)))
}

fn port(host: &Host, folder: &Path) -> Port {
    use PortState::{Active, ActiveDefer, Armed, Down, Init};
    const MTUS: [u32; 6] = [256, 512, 1024, 2048, 4096, 8192];
    const RATES: [f64; 13] =
        [0.1, 1.0, 2.5, 5.0, 10.0, 14.0, 25.0, 40.0, 50.0, 100.0, 200.0, 400.0, 800.0];
    /// Each attribute is a place in a list, from 1.
    fn choice<T: Copy>(text: Seen<String>, choices: &[T]) -> Seen<T> {
        text.parse(|text| choices.get(text.parse::<usize>().ok()?.checked_sub(1)?).copied())
    }
    Port {
        state: choice(
            host.attribute(folder.join("state")),
            &[Down, Init, Armed, Active, ActiveDefer],
        ),
        active_mtu: choice(host.attribute(folder.join("active_mtu")), &MTUS),
        rate: choice(host.attribute(folder.join("active_speed")), &RATES),
    }
}

/// They are in `eids/eid0`, or on older kernels in `eid0/eid`.
fn eids(host: &Host, folder: &Path, entries: &[String]) -> Seen<BTreeMap<u32, Ipv6Addr>> {
    let files: Vec<_> = match host.list(folder.join("eids")) {
        Seen::Is(names) => numbered(&names, "eid")
            .map(|(index, name)| (index, folder.join("eids").join(name)))
            .collect(),
        Seen::Absent => numbered(entries, "eid")
            .map(|(index, name)| (index, folder.join(name).join("eid")))
            .collect(),
        Seen::Unknown(reason) => return Seen::Unknown(reason),
    };
    let mut eids = BTreeMap::new();
    for (index, file) in files {
        match host.attribute(file).parse(|text| text.parse::<Ipv6Addr>().ok()) {
            // All zeros is an empty slot, or one of another network namespace.
            Seen::Is(eid) => eids.extend((!eid.is_unspecified()).then_some((index, eid))),
            Seen::Absent => {}
            Seen::Unknown(reason) => return Seen::Unknown(reason),
        }
    }
    Seen::Is(eids)
}
