//! The maximum read request size.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::Subject;
use crate::model::{
    AdapterPart, Declared, Effect, Failure, Finding, Item, Key, Kind, Lifetime, Operation,
    PciAddress, Seen, Step, Verb, Verification,
};
use crate::sys::Host;
use crate::sys::pci::{self, config};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetReadRequest {
    address: PciAddress,
    bytes: u16,
}

pub(super) fn plan<Op: From<SetReadRequest>>(
    subject: &Subject<'_>,
    wanted: &Declared<u16>,
) -> Result<Option<Step<Op>>, Finding> {
    let found = *subject.known(&subject.found.read_request, "read request size")?;
    if found == wanted.value {
        return Ok(None);
    }
    subject.require_pcie_writes()?;
    let operation = SetReadRequest { address: subject.address.clone(), bytes: wanted.value };
    let step = Step::new(Verb::Update, Kind::Adapter.id(subject.address), operation);
    Ok(Some(step.change("max-read-request", found, wanted.value)))
}

pub fn record(host: &Host, address: &PciAddress) -> Seen<SetReadRequest> {
    config::read_request(host, &pci::entry(address))
        .map(|bytes| SetReadRequest { address: address.clone(), bytes })
}

impl Display for SetReadRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "set the read request size of {} to {}", self.address, self.bytes)
    }
}

impl Operation<Host> for SetReadRequest {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let found = record(host, &self.address).known().map_err(Failure::new)?.bytes;
        Ok(Verification::reached_if(found == self.bytes, || format!("it is {found}")))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        config::set_read_request(host, &pci::entry(&self.address), self.bytes)
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::from_iter(self.item().map(|own| Effect::Write(own.key)))
    }

    fn item(&self) -> Option<Item> {
        Some(Key::Adapter(self.address.clone(), AdapterPart::ReadRequest).into())
    }
}
