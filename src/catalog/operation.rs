//! The sum of all kinds' operations.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{self, Claim, Failure, Verification};
use crate::resources::common::file::FileOperation;
use crate::resources::{
    devices, flows, interfaces, libfabric, modules, persist, system, ucx, urma,
};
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
        }
    };
}

operations! {
    Module(modules::Operation),
    Interface(interfaces::Operation),
    Device(devices::Operation),
    InterfaceSetting(interfaces::settings::Operation),
    DeviceSetting(devices::settings::Operation),
    System(system::Operation),
    Flow(flows::Operation),
    Libfabric(libfabric::Operation),
    Ucx(ucx::Operation),
    Urma(urma::Operation),
    Persist(persist::Operation),
    File(FileOperation),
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
        self.inner().run(host)
    }

    fn settle_time(&self) -> Duration {
        self.inner().settle_time()
    }

    fn disruption(&self, host: &Host) -> Option<String> {
        self.inner().disruption(host)
    }

    fn outlives_boot(&self) -> bool {
        self.inner().outlives_boot()
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        self.inner().claim(host)
    }
}
