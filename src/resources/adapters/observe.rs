//! Reading PCI functions.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::acs::{self, Bridge};
use super::devlink::{self, Parameters};
use super::firmware::{self, Card};
use super::{AdapterSpec, Eswitch, eswitch};
use crate::model::{PciAddress, Seen, Topology};
use crate::sys::Host;
use crate::sys::pci::{self, config};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub(super) functions: BTreeMap<PciAddress, Function>,
    pub(super) bridges: BTreeMap<PciAddress, Bridge>,
    /// By the address of each card's first function.
    pub(super) cards: BTreeMap<PciAddress, Card>,
    pub(super) is_locked_down: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Function {
    pub read_request: Seen<u16>,
    pub bridges: Seen<Vec<PciAddress>>,
    /// It has an IOMMU group, so the kernel has turned ACS on above it.
    pub has_iommu: bool,
    pub eswitch: Seen<Eswitch>,
    pub parameters: Seen<Parameters>,
}

/// What to read of one function.
#[derive(Clone, Default)]
pub struct Needs {
    pcie: bool,
    devlink: bool,
    /// The keys that the config names.
    firmware: Option<BTreeSet<String>>,
}

impl Needs {
    pub fn all(has_firmware: bool) -> Self {
        Self { pcie: true, devlink: true, firmware: has_firmware.then(BTreeSet::new) }
    }

    pub fn add(&mut self, entry: &AdapterSpec) {
        self.pcie |= entry.max_read_request.is_some() || entry.acs_redirect.is_some();
        self.devlink |= entry.eswitch.is_some() || !entry.devlink.is_empty();
        for name in entry.firmware.keys() {
            self.firmware.get_or_insert_default().insert(name.to_string());
        }
    }
}

impl Observed {
    pub fn read(host: &Host, topology: &Topology, needs: BTreeMap<PciAddress, Needs>) -> Self {
        let (mut observed, mut keys) = (Self::default(), BTreeMap::<_, BTreeSet<_>>::new());
        for (address, needs) in needs {
            let (mut own, folder) = (Function::default(), pci::entry(&address));
            if needs.pcie {
                own.read_request = config::read_request(host, &folder);
                own.bridges = Seen::Is(pci::functions::bridges_above(host, &address));
                own.has_iommu = host.link_target(folder.join("iommu_group")).is_some();
            }
            if let Some(timeout) = topology.timeout_at(&address) {
                (own.eswitch, own.parameters) =
                    (Seen::Unknown(timeout.clone()), Seen::Unknown(timeout));
            } else if needs.devlink {
                (own.eswitch, own.parameters) =
                    (eswitch::read(host, &address), devlink::read(host, &address));
            }
            if let Some(names) = needs
                .firmware
                .filter(|_| topology.adapter(&address).is_some_and(|own| own.vf.is_none()))
            {
                keys.entry(firmware::first_of_card(topology, &address)).or_default().extend(names);
            }
            observed.functions.insert(address, own);
        }
        let bridges = BTreeSet::from_iter(
            observed.functions.values().flat_map(|own| own.bridges.get()).flatten(),
        );
        observed.bridges = acs::read(host, &bridges);
        observed.is_locked_down = !observed.functions.is_empty() && config::is_locked_down(host);
        let card = |(address, keys): (PciAddress, _)| {
            let card = topology
                .timeout_at(&address)
                .map_or_else(|| Card::read(host, &address, &keys), Card::Unknown);
            (address, card)
        };
        observed.cards = keys.into_iter().map(card).collect();
        observed
    }

    pub fn knows_eswitch(&self, address: &str) -> bool {
        self.functions.get(address).is_some_and(|own| !matches!(own.eswitch, Seen::Unknown(_)))
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }
}
