//! Reading coalescing and virtual functions.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::{Interface, InterfaceName, ModuleName, Observing, Seen};
use crate::resources::interfaces::{InterfaceSpec, Spec};
use crate::sys::Host;
use crate::sys::netlink::ethtool::{Coalescing, Ethtool};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// The fields that each driver supports.
    pub coalescing: BTreeMap<InterfaceName, Seen<Coalescing>>,
    /// Absent where the hardware has no SR-IOV.
    pub sriov: BTreeMap<InterfaceName, Seen<Functions>>,
    /// Those among them that are virtual functions themselves.
    pub virtual_functions: BTreeSet<InterfaceName>,
}

/// The virtual functions of one physical function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Functions {
    pub enabled: u16,
    pub most: Option<u16>,
    /// The PCI address of each, with its driver if it has one.
    pub drivers: BTreeMap<String, Option<String>>,
}

pub fn observe(host: &Host, spec: &Spec, observing: Observing<'_>) -> Observed {
    let topology = observing.topology;
    let having = |has: fn(&InterfaceSpec) -> bool| -> BTreeSet<&InterfaceName> {
        let entries = spec.iter().filter(|(_, entry)| !entry.is_ignored() && has(entry));
        let declared = entries.flat_map(|(label, entry)| entry.select(label, topology));
        declared.chain(topology.interfaces.keys().filter(|_| observing.everything)).collect()
    };
    let mut observed = Observed::default();
    let mut ethtool = LazyCell::new(|| host.require_live().and_then(|()| Ethtool::open()));
    for name in having(|entry| entry.coalesce.is_some()) {
        let found = ethtool.as_mut().map_err(|failure| failure.clone());
        let found = found.and_then(|ethtool| ethtool.coalescing(name));
        observed.coalescing.insert(name.clone(), found.into());
    }
    for name in having(|entry| entry.sriov.is_some()) {
        observed.sriov.insert(name.clone(), functions(host, name));
        if host.link_target(format!("/sys/class/net/{name}/device/physfn")).is_some() {
            observed.virtual_functions.insert(name.clone());
        }
    }
    observed
}

pub fn count_path(name: &InterfaceName) -> String {
    format!("/sys/class/net/{name}/device/sriov_numvfs")
}

pub fn functions(host: &Host, name: &InterfaceName) -> Seen<Functions> {
    let device = format!("/sys/class/net/{name}/device");
    host.attribute(count_path(name)).parse(|text| text.parse().ok()).map(|enabled: u16| {
        let drivers = (0..enabled).filter_map(|index| {
            let link = format!("{device}/virtfn{index}");
            Some((host.link_name(&link)?, host.link_name(format!("{link}/driver"))))
        });
        let most = host.attribute(format!("{device}/sriov_totalvfs")).ok();
        Functions {
            enabled,
            most: most.and_then(|text| text.parse().ok()),
            drivers: drivers.collect(),
        }
    })
}

/// The module that drives an interface's virtual functions, where that is not its own.
pub fn virtual_function_driver(interface: &Interface) -> Option<ModuleName> {
    Some(ModuleName::known(match interface.driver.as_deref()? {
        "igb" => "igbvf",
        "ixgbe" => "ixgbevf",
        "i40e" | "ice" => "iavf",
        _ => return None,
    }))
}

/// The fields of an interface's entry that are worth stating. Coalescing is not among them, as
/// nothing tells a chosen value from the driver's own.
pub fn export(observed: &Observed, name: &InterfaceName) -> Map<String, Value> {
    let functions = observed.sriov.get(name).and_then(Seen::get);
    let enabled = functions.map(|functions| functions.enabled).filter(|&enabled| enabled > 0);
    enabled.map(|vfs| ("sriov".to_owned(), json!({"vfs": vfs}))).into_iter().collect()
}
