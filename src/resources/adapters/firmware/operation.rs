//! Writing firmware settings.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{query, value};
use crate::model::{
    AdapterPart, Effect, Failure, Item, Key, Lifetime, Operation, PciAddress, Verification, text,
};
use crate::resources::adapters::written::Written;
use crate::sys::Host;
use crate::sys::mstconfig::{self, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetFirmware {
    pub(super) address: PciAddress,
    /// As `mstconfig set` takes them.
    pub(super) values: BTreeMap<String, String>,
}

pub fn record(
    host: &Host,
    address: &PciAddress,
    names: &[String],
) -> Result<Vec<SetFirmware>, Failure> {
    let table = query(host, address, &Vec::from_iter(names.iter().map(String::as_str)))?;
    let values =
        table.into_iter().map(|(name, row)| [(name, value::argument(&row.next_boot))].into());
    Ok(values.map(|values| SetFirmware { address: address.clone(), values }).collect())
}

impl SetFirmware {
    /// mstconfig checks the settings together.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_same = self.address == next.address;
        if is_same {
            self.values.extend(next.values.clone());
        }
        is_same
    }

    /// Whether a value that it has written is not the one in force.
    pub fn awaits_reboot(&self, host: &Host) -> bool {
        let table = self.query(host).unwrap_or_default();
        table.values().any(|row| row.current.as_ref().is_some_and(|own| *own != row.next_boot))
    }

    fn query(&self, host: &Host) -> Result<Table, Failure> {
        query(host, &self.address, &Vec::from_iter(self.values.keys().map(String::as_str)))
    }

    /// Each key that differs, with its value at the next boot.
    fn differences(&self, host: &Host) -> Result<BTreeMap<String, String>, Failure> {
        let all = self.query(host)?.into_iter().map(|(name, row)| (name, row.next_boot));
        Ok(all
            .filter(|(name, shown)| self.values.get(name).is_some_and(|own| !value::is(own, shown)))
            .collect())
    }

    fn key(&self, count: usize) -> Key {
        Key::Adapter(
            self.address.clone(),
            AdapterPart::Firmware(self.values.keys().take(count).cloned().collect()),
        )
    }
}

impl Display for SetFirmware {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = text::list(self.values.iter().map(|(name, value)| format!("{name}={value}")));
        write!(formatter, "write {values} to the firmware of {}", self.address)
    }
}

impl Operation<Host> for SetFirmware {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let found = self.differences(host)?;
        let list = || text::list(found.iter().map(|(name, shown)| format!("{name} is {shown}")));
        Ok(Verification::reached_if(found.is_empty(), || format!("at the next boot {}", list())))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let (before, mut values) = (self.differences(host)?, self.values.clone());
        values.retain(|name, _| before.contains_key(name));
        if values.is_empty() {
            return Ok(());
        }
        Written::update(host, &self.address, |own| own.keep_first(before))?;
        mstconfig::set(host, &self.address, &values)
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Permanent
    }

    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn effects(&self) -> Vec<Effect> {
        let changes_type = self.values.keys().any(|own| own.starts_with("LINK_TYPE"));
        let link_type = changes_type.then(|| Effect::LinkType(self.address.clone()));
        [Effect::Write(self.key(usize::MAX))].into_iter().chain(link_type).collect()
    }

    fn item(&self) -> Option<Item> {
        Some(self.key(1).into())
    }
}
