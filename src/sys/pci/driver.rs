//! Binding PCI functions to their drivers.

use std::time::Duration;

use super::entry;
use crate::model::{Failure, PciAddress, is_vfio};
use crate::sys::{Host, clock, udev};

/// Some drivers register their interface only after `bind` has returned.
const APPEARANCE: Duration = Duration::from_secs(15);

pub fn of(host: &Host, address: &str) -> Option<String> {
    host.link_name(entry(address).join("driver"))
}

/// vfio is none: it does not let go of a function while a virtual machine has it.
pub fn kernels_own(host: &Host, address: &str) -> Option<String> {
    of(host, address).filter(|own| !is_vfio(own))
}

pub fn bind(host: &Host, address: &PciAddress, driver: &str) -> Result<(), Failure> {
    host.set_attribute(format!("/sys/bus/pci/drivers/{driver}/bind"), address)
}

pub fn unbind(host: &Host, address: &PciAddress) -> Result<(), Failure> {
    host.set_attribute(entry(address).join("driver/unbind"), address)
}

/// Makes a change while these functions have no driver, and binds them again whatever comes of it.
pub fn while_unbound<'a>(
    host: &Host,
    addresses: &'a [PciAddress],
    change: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut unbound = Vec::new();
    let release = |address: &'a PciAddress| {
        let Some(driver) = kernels_own(host, address) else { return Ok(()) };
        let classes = ["net", "infiniband"].map(|class| entry(address).join(class));
        let classes = Vec::from_iter(classes.into_iter().filter(|own| host.exists(own)));
        unbind(host, address)?;
        unbound.push((address, driver, classes));
        Ok::<_, Failure>(())
    };
    let mut outcome = addresses.iter().try_for_each(release).and_then(|()| change());
    for (address, driver, classes) in &unbound {
        let bound = bind(host, address, driver);
        clock::wait_while(APPEARANCE, || {
            bound.is_ok() && !classes.iter().all(|own| host.exists(own))
        });
        outcome = outcome.and(bound);
    }
    if !unbound.is_empty() {
        udev::settle(host);
    }
    outcome
}
