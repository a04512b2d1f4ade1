//! Setting the number of virtual functions.

use std::fmt::{self, Display};
use std::time::Duration;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::observe::{function_folder, functions};
use crate::model::{
    Effect, Failure, InterfaceName, Item, Key, Kind, Lifetime, Moves, Operation, ResourceId, Seen,
    Verification,
};
use crate::sys::kernel_log::KernelLog;
use crate::sys::{Host, udev};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetFunctions {
    pub name: InterfaceName,
    pub count: u16,
}

pub fn record(host: &Host, name: &InterfaceName) -> Result<Option<SetFunctions>, Failure> {
    match functions(host, name) {
        Seen::Unknown(reason) => Err(Failure::new(reason)),
        found => Ok(found.ok().map(|own| SetFunctions { name: name.clone(), count: own.enabled })),
    }
}

impl Display for SetFunctions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "set the number of VFs of {} to {}", self.name, self.count)
    }
}

impl Operation<Host> for SetFunctions {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let enabled = functions(host, &self.name).known().map_err(Failure::new)?.enabled;
        Ok(Verification::reached_if(enabled == self.count, || format!("it has {enabled}")))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let log = KernelLog::from_now();
        let folder = function_folder(host, &self.name)
            .ok_or_else(|| Failure::new(format!("{} no longer exists", self.name)))?;
        let write =
            |count: u16| host.set_attribute(format!("{folder}/sriov_numvfs"), &count.to_string());
        // The kernel changes the number only by way of zero.
        let written = match write(self.count) {
            Err(failure) if failure.is(Errno::EBUSY) => write(0).and_then(|()| write(self.count)),
            written => written,
        };
        written.map_err(|failure| {
            log.explain(failure)
                .hint("SR-IOV must be enabled in the BIOS and in the adapter's firmware")
        })?;
        udev::settle(host);
        Ok(())
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn settle_time(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Functions(self.name.clone(), self.count)]
    }

    fn item(&self) -> Option<Item> {
        Some(Key::Functions(self.name.clone()).into())
    }

    fn objects(&self) -> Vec<ResourceId> {
        vec![Kind::Interface.id(&self.name)]
    }

    fn follow(&mut self, moves: &Moves) {
        moves.interface(&mut self.name);
    }
}
