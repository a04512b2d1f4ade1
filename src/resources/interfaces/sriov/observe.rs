//! Reading virtual functions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::model::{Functions, Interface, InterfaceName, ModuleName, Moves, Seen, Topology};
use crate::sys::Host;
use crate::sys::bus::{self, NET};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// Absent where the hardware has no SR-IOV.
    pub sriov: BTreeMap<InterfaceName, Seen<Functions>>,
    /// Those among them that are virtual functions themselves.
    pub virtual_functions: BTreeSet<InterfaceName>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<InterfaceName, Seen<Settings>>,
}

impl Observed {
    pub fn follow(&mut self, moves: &Moves) {
        moves.keys(&mut self.sriov, Moves::interface);
        moves.keys(&mut self.settings, Moves::interface);
        moves.members(&mut self.virtual_functions);
    }

    /// Of those of these interfaces that can have virtual functions.
    pub fn add_settings<'a>(
        &mut self,
        host: &Host,
        topology: &Topology,
        names: impl Iterator<Item = &'a InterfaceName>,
    ) {
        for name in
            names.filter(|name| self.sriov.get(*name).is_some_and(|own| own.get().is_some()))
        {
            let Some(address) = topology.interfaces.get(name).and_then(Interface::address) else {
                continue;
            };
            let settings = topology
                .timeout_at(&address)
                .map_or_else(|| Settings::read(host, name, &address).into(), Seen::Unknown);
            self.settings.insert(name.clone(), settings);
        }
    }
}

pub fn observe<'a>(host: &Host, names: impl Iterator<Item = &'a InterfaceName>) -> Observed {
    let mut observed = Observed::default();
    for name in names {
        observed.sriov.insert(name.clone(), functions(host, name));
        if host.link_target(format!("{NET}/{name}/device/physfn")).is_some() {
            observed.virtual_functions.insert(name.clone());
        }
    }
    observed
}

/// The folder of an interface's PCI function. It is still there when the interface is not.
pub fn function_folder(host: &Host, name: &InterfaceName) -> Option<String> {
    Some(host.canonical(format!("{NET}/{name}/device"))?.to_string_lossy().into_owned())
}

pub fn functions(host: &Host, name: &InterfaceName) -> Seen<Functions> {
    let device = format!("{NET}/{name}/device");
    let count = host.attribute(format!("{device}/sriov_numvfs"));
    // A representor shows its physical function's.
    if count != Seen::Absent && bus::hardware(host, &format!("{NET}/{name}")).role.is_some() {
        return Seen::Absent;
    }
    count.parse(|text| text.parse().ok()).map(|enabled: u16| {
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
