//! What rdmactl has learnt of a function in this boot, and the host does not show.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Failure, PciAddress};
use crate::sys::Host;
use crate::sys::files::{self, FileState};
use crate::sys::netlink::devlink::Value;

const FOLDER: &str = "/run/rdmactl/adapters";
const FORMAT: u32 = 1;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Written {
    format: u32,
    /// The start of its driver that `live` is of.
    pub start: Start,
    /// The devlink parameters that our reload put in force.
    pub live: BTreeMap<String, Value>,
    /// Permanent parameters and firmware settings before we first wrote them.
    pub at_boot: BTreeMap<String, String>,
}

/// It changes with each reload, and with each bind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// The inode of the link to its driver.
    pub binding: u64,
    pub reload_counts: Vec<u8>,
}

impl Written {
    /// One that cannot be read knows nothing, which costs a reload at worst.
    pub fn read(host: &Host, address: &PciAddress) -> Self {
        host.text(path(address)).get().and_then(|own| Self::parse(own)).unwrap_or_default()
    }

    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|own: &Self| own.format == FORMAT)
    }

    pub fn keep_first(&mut self, values: impl IntoIterator<Item = (String, String)>) {
        values.into_iter().for_each(|(name, value)| _ = self.at_boot.entry(name).or_insert(value));
    }

    pub fn update(
        host: &Host,
        address: &PciAddress,
        change: impl FnOnce(&mut Self),
    ) -> Result<(), Failure> {
        let mut own = Self { format: FORMAT, ..Self::read(host, address) };
        change(&mut own);
        files::write(host, &path(address), &FileState::public(serde_json::to_string(&own)?))
    }
}

fn path(address: &PciAddress) -> PathBuf {
    format!("{FOLDER}/{address}.json").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let text = include_str!("../../../testdata/formats/adapter-1.json");
        let written = Written::parse(text).unwrap();
        assert_eq!(written.live["io_eq_size"], Value::U32(64));
        assert_eq!(serde_json::to_string(&written).unwrap(), text.trim());
    }
}
