//! Giving a function back its driver, or its lack of one. No plan asks for this.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::model::{
    AdapterPart, Failure, Item, Key, Lifetime, Operation, PciAddress, Verification, is_vfio,
};
use crate::sys::pci::{self, driver};
use crate::sys::{Host, udev};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bind {
    address: PciAddress,
    driver: Option<String>,
}

pub fn record(host: &Host, address: &PciAddress) -> Option<Bind> {
    let driver = driver::of(host, address);
    // A physical function with no driver only waits for its module, which an undo may be about to load.
    let is_kept = match &driver {
        Some(driver) => !is_vfio(driver),
        None => host.exists(pci::entry(address).join("physfn")),
    };
    is_kept.then(|| Bind { address: address.clone(), driver })
}

impl Display for Bind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.driver {
            Some(driver) => write!(formatter, "bind {} to {driver}", self.address),
            None => write!(formatter, "unbind {}", self.address),
        }
    }
}

impl Operation<Host> for Bind {
    /// Another driver is someone's choice, and so is vfio.
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(match (&self.driver, driver::of(host, &self.address)) {
            (Some(_), None) if host.exists(pci::entry(&self.address)) => {
                Verification::Differs("it has no driver".to_owned())
            }
            (None, Some(found)) if !is_vfio(&found) => {
                Verification::Differs(format!("it is bound to {found}"))
            }
            _ => Verification::Reached,
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match &self.driver {
            Some(name) => driver::bind(host, &self.address, name).map(|()| udev::settle(host)),
            None => driver::unbind(host, &self.address),
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn item(&self) -> Option<Item> {
        let part = if self.driver.is_some() { AdapterPart::Driver } else { AdapterPart::NoDriver };
        Some(Key::Adapter(self.address.clone(), part).into())
    }
}
