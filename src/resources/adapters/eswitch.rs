//! The mode of the embedded switch.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::Eswitch;
use super::plan::Subject;
use crate::model::{
    AdapterPart, Code, Declared, Effect, Failure, Finding, Item, Key, Kind, Lifetime, Operation,
    PciAddress, Seen, Step, Verb, Verification,
};
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::devlink::Devlink;
use crate::sys::pci::{self, driver, functions};
use crate::sys::{Host, udev};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetEswitch {
    address: PciAddress,
    mode: Eswitch,
}

pub fn read(host: &Host, address: &PciAddress) -> Seen<Eswitch> {
    Devlink::open(host, address).and_then(|mut own| own.is_switchdev()).map(Eswitch::switchdev_if)
}

pub(super) fn plan<Op: From<SetEswitch>>(
    subject: &Subject<'_>,
    wanted: &Declared<Eswitch>,
) -> Result<Option<Step<Op>>, Finding> {
    let Subject { address, adapter, topology, .. } = *subject;
    let found = match &subject.found.eswitch {
        // One without an eswitch, such as an InfiniBand port, behaves so.
        Seen::Absent if wanted.value == Eswitch::Legacy && adapter.driver.is_some() => {
            return Ok(None);
        }
        found => *subject.known(found, "eswitch")?,
    };
    if found == wanted.value {
        return Ok(None);
    }
    let mut bonds =
        topology.interfaces_at(address, &None).filter_map(|(name, _)| topology.bond_of(name));
    if let Some(bond) = bonds.next() {
        let message =
            format!("the eswitch mode of {address} cannot change while it is a member of {bond}");
        return Err(Finding::blocker(Code::SettingUnsupported, message)
            .hint("set the mode before the bond is made"));
    }
    let operation = SetEswitch { address: address.clone(), mode: wanted.value };
    let step = Step::new(Verb::Update, Kind::Adapter.id(address), operation);
    Ok(Some(step.change("eswitch", found, wanted.value)))
}

pub fn record(host: &Host, address: &PciAddress) -> Seen<SetEswitch> {
    read(host, address).map(|mode| SetEswitch { address: address.clone(), mode })
}

impl Display for SetEswitch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "put the eswitch of {} in {} mode", self.address, self.mode)
    }
}

impl Operation<Host> for SetEswitch {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let found = *read(host, &self.address).known().map_err(Failure::new)?;
        Ok(Verification::reached_if(found == self.mode, || format!("it is in {found} mode")))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let (log, address) = (KernelLog::from_now(), &self.address);
        let set =
            || Devlink::require(host, address)?.set_switchdev(self.mode == Eswitch::Switchdev);
        let outcome = match driver::of(host, address).as_deref() {
            // Their number and their settings are put back afterwards.
            Some("ice") => host
                .set_attribute(pci::entry(address).join("sriov_numvfs"), "0")
                .and_then(|()| set()),
            Some("bnxt_en") => set(),
            _ => driver::while_unbound(host, &functions::virtual_functions(host, address), set),
        };
        udev::settle(host);
        outcome.map_err(|failure| log.explain(failure))
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn effects(&self) -> Vec<Effect> {
        let key = Key::Adapter(self.address.clone(), AdapterPart::Eswitch);
        vec![
            Effect::Write(key),
            Effect::Eswitch(self.address.clone(), self.mode == Eswitch::Switchdev),
        ]
    }

    fn item(&self) -> Option<Item> {
        Some(Key::Adapter(self.address.clone(), AdapterPart::Eswitch).into())
    }
}
