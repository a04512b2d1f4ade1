//! The sum of all kinds' operations.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Inside;
use crate::model::{self, Claim, Effect, Failure, Item, Lifetime, Moves, ResourceId, Verification};
use crate::resources::common::block::BlockOperation;
use crate::resources::common::file::FileOperation;
use crate::resources::interfaces::links::restart::keeping_state;
use crate::resources::interfaces::sriov::{SetFunctions, SetVf};
use crate::resources::{
    adapters, devices, flows, interfaces, libfabric, modules, persist, system, ucx,
};
use crate::settings;
use crate::sys::Host;

macro_rules! operations {
    ($($variant:ident($type:ty)),* $(,)?) => {
        /// Journals store this, so a variant keeps its name.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Operation {
            $($variant($type)),*
        }

        $(impl From<$type> for Operation {
            fn from(operation: $type) -> Self {
                Self::$variant(operation)
            }
        })*

        impl Operation {
            fn inner(&self) -> &dyn model::Operation<Host> {
                match self {
                    $(Self::$variant(operation) => operation),*
                }
            }

            fn inner_mut(&mut self) -> &mut dyn model::Operation<Host> {
                match self {
                    $(Self::$variant(operation) => operation),*
                }
            }
        }
    };
}

operations! {
    Module(modules::Operation),
    Interface(interfaces::Operation),
    Restore(interfaces::Restore),
    Link(interfaces::links::Operation),
    Routing(interfaces::RoutingChange),
    Functions(SetFunctions),
    Vf(SetVf),
    Bind(adapters::Bind),
    ReadRequest(adapters::SetReadRequest),
    Redirect(adapters::SetRedirect),
    Eswitch(adapters::SetEswitch),
    Parameters(adapters::SetParameters),
    Firmware(adapters::SetFirmware),
    Device(devices::Operation),
    Move(devices::Move),
    Inside(Inside),
    Set(settings::Set),
    System(system::Operation),
    Flow(flows::Operation),
    Libfabric(libfabric::Operation),
    Ucx(ucx::Operation),
    Block(BlockOperation),
    Persist(persist::Operation),
    File(FileOperation),
}

impl Operation {
    /// Whether it writes what an adapter keeps across boots.
    pub fn writes_firmware(&self) -> bool {
        matches!(self, Self::Firmware(_) | Self::Parameters(_))
            && self.inner().lifetime() == Lifetime::Permanent
    }

    /// Whether what it has written there waits for a reboot.
    pub fn awaits_reboot(&self, host: &Host) -> bool {
        match self {
            Self::Firmware(own) => own.awaits_reboot(host),
            Self::Parameters(own) => own.awaits_reboot(host),
            _ => false,
        }
    }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner().fmt(formatter)
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        self.inner().verify(host)
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::Set(set) => match set.restarted_link() {
                Some(name) => {
                    keeping_state(host, name, || set.run(host).map(|()| Moves::default()))
                }
                None => set.run(host),
            },
            _ => self.inner().run(host),
        }
    }

    fn lifetime(&self) -> Lifetime {
        self.inner().lifetime()
    }

    fn settle_time(&self) -> Duration {
        self.inner().settle_time()
    }

    fn effects(&self) -> Vec<Effect> {
        self.inner().effects()
    }

    fn item(&self) -> Option<Item> {
        self.inner().item()
    }

    fn objects(&self) -> Vec<ResourceId> {
        self.inner().objects()
    }

    fn creates(&self) -> Option<ResourceId> {
        self.inner().creates()
    }

    fn follow(&mut self, moves: &Moves) {
        self.inner_mut().follow(moves)
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        self.inner().claim(host)
    }
}
