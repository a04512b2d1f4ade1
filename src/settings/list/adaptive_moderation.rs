//! Dynamic interrupt moderation of the kernel's own completion queues.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, DeviceName, Failure, Finding, Seen};
use crate::settings::{Reading, Setting, Subject};
use crate::sys::Host;
use crate::sys::netlink::rdma;

/// Whether the kernel's own completion queues (NVMe-oF, iSER, NFS) adapt their interrupt rate.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct AdaptiveModeration(bool);

impl Setting for AdaptiveModeration {
    type Target = DeviceName;
    const KEY: &str = "adaptive-moderation";

    fn read(host: &Host, at: &DeviceName) -> Seen<Reading<Self>> {
        Seen::from(host.rdma_device(at)).and_then(|device| {
            let on = device.and_then(|device| device.adaptive_moderation);
            on.map_or(Seen::Absent, |on| Seen::Is(Self(on).into()))
        })
    }

    fn write(&self, host: &Host, at: &DeviceName) -> Result<(), Failure> {
        let device = host.rdma_device(at)?.ok_or_else(|| Failure::new("it no longer exists"))?;
        rdma::set_adaptive_moderation(&mut host.rdma()?, device.index, self.0)
    }

    fn initial(subject: Subject<'_>) -> Option<Self> {
        Some(Self(subject.device?.driver.as_ref().is_some_and(|driver| driver.starts_with("mlx5"))))
    }

    fn is_chosen(&self, subject: Subject<'_>) -> Option<bool> {
        (subject.device?.software != Seen::Absent).then_some(false)
    }

    fn check(&self, subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        let software = subject.device.and_then(|device| device.software.get()).filter(|_| self.0);
        Vec::from_iter(software.map(|software| {
            let message =
                format!("{} accepts adaptive moderation, but {software} ignores it", subject.target);
            let hint = "only hardware moderates completions; on a software device, set `coalesce` on its interface";
            ("", Finding::warning(Code::ModerationIgnored, message).hint(hint))
        }))
    }
}
