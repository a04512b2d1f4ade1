//! A card's firmware settings. What is written takes effect at the next boot.

mod operation;
mod plan;
mod value;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::operation::{SetFirmware, record};
pub use self::plan::AfterReboot;
pub(super) use self::plan::plan;
pub use self::value::{Name, Value};
use super::written::Written;
use crate::model::{Failure, PciAddress, Topology};
use crate::sys::mstconfig::{self, Table};
use crate::sys::{Host, identity};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Card {
    Read {
        table: Table,
        /// The keys that were asked for by name, and why each was not given.
        refused: BTreeMap<String, Failure>,
    },
    Failed(Failure),
    Unknown(String),
}

impl Card {
    pub fn read(host: &Host, address: &PciAddress, keys: &BTreeSet<String>) -> Self {
        match host.require_live() {
            Err(failure) => return Self::Unknown(failure.message),
            Ok(()) if !identity::is_root() => {
                return Self::Unknown("only root can read them".to_owned());
            }
            Ok(()) => {}
        }
        let (mut table, mut refused) = match query(host, address, &[]) {
            Ok(table) => (table, BTreeMap::new()),
            Err(failure) => return Self::Failed(failure),
        };
        // The items of arrays are listed only on request.
        for key in Vec::from_iter(keys.iter().filter(|own| !table.contains_key(*own))) {
            match query(host, address, &[key]) {
                Ok(more) => table.extend(more),
                Err(failure) => _ = refused.insert(key.clone(), failure),
            }
        }
        Self::Read { table, refused }
    }
}

/// Old firmware does not tell the current values, so those from before our first write stand in.
fn query(host: &Host, address: &PciAddress, keys: &[&str]) -> Result<Table, Failure> {
    let (mut table, mut at_boot) =
        (mstconfig::query(host, address, keys)?, Written::read(host, address).at_boot);
    table
        .iter_mut()
        .for_each(|(key, row)| row.current = row.current.take().or(at_boot.remove(key)));
    Ok(table)
}

/// A card's functions share one set of settings.
pub fn first_of_card(topology: &Topology, address: &PciAddress) -> PciAddress {
    let mut all = topology.known_adapters();
    all.find(|(own, adapter)| own.card() == address.card() && adapter.vf.is_none())
        .map_or(address, |own| own.0)
        .clone()
}
