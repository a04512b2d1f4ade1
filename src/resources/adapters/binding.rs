//! Giving a function its driver back, where an interrupted step has left it without. No plan asks for this.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::model::{
    AdapterPart, Failure, Item, Key, Lifetime, Operation, PciAddress, Verification,
};
use crate::sys::pci::{self, driver};
use crate::sys::{Host, udev};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bind {
    address: PciAddress,
    driver: String,
}

pub fn record(host: &Host, address: &PciAddress) -> Option<Bind> {
    Some(Bind { address: address.clone(), driver: driver::kernels_own(host, address)? })
}

impl Display for Bind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "bind {} to {}", self.address, self.driver)
    }
}

impl Operation<Host> for Bind {
    /// Another driver is someone's choice.
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let is_settled =
            driver::of(host, &self.address).is_some() || !host.exists(pci::entry(&self.address));
        Ok(Verification::reached_if(is_settled, || "it has no driver".to_owned()))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        driver::bind(host, &self.address, &self.driver).map(|()| udev::settle(host))
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn item(&self) -> Option<Item> {
        Some(Key::Adapter(self.address.clone(), AdapterPart::Driver).into())
    }
}
