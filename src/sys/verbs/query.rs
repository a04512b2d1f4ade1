//! What only verbs can tell of devices, read without sending anything.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::device::Device;
use super::environment::Environment;
use super::library::{Library, Listed};
use crate::model::{DeviceName, Failure, ModerationLimits, RdmaMtu, Seen, While};
use crate::sys::{Host, child};

/// What only verbs can tell of a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub active_mtus: BTreeMap<u32, Seen<RdmaMtu>>,
    /// Absent when the device cannot moderate.
    pub cq_moderation: Seen<ModerationLimits>,
}

/// A device that libibverbs does not list is absent; one that it cannot open is unknown.
pub fn query(
    host: &Host,
    devices: &[DeviceName],
) -> Result<BTreeMap<DeviceName, Seen<Report>>, Failure> {
    if devices.is_empty() {
        return Ok(BTreeMap::new());
    }
    // Opening a hardware device takes several firmware commands.
    let limit = Duration::from_secs(10 + devices.len() as u64 / 5);
    Environment::prepare(host)?.run(Query(devices.to_vec()), limit).cannot("ask libibverbs")?
}

#[derive(Serialize, Deserialize)]
pub struct Query(Vec<DeviceName>);

impl child::Task for Query {
    const NAME: &'static str = "verbs-query";
    type Reply = Result<BTreeMap<DeviceName, Seen<Report>>, Failure>;

    fn perform(self) -> Self::Reply {
        let library = Library::load()?;
        let listed = library.devices()?;
        let reports = self.0.into_iter().map(|name| {
            let report = listed.get(name.as_str()).map(|&device| report(library, device, &name));
            (name, report.map_or(Seen::Absent, Seen::from))
        });
        Ok(reports.collect())
    }
}

/// Closes the device again, so that any number of them fit the limit on open files.
fn report(library: &'static Library, listed: Listed, name: &str) -> Result<Report, Failure> {
    let device = Device::open(library, listed).cannot(format_args!("open {name}"))?;
    let attributes = device.attributes().cannot(format_args!("query {name}"))?;
    let mtu = |number| {
        let mtu = device.port(number).and_then(|port| port.mtu());
        (u32::from(number), mtu.cannot(format_args!("query port {number} of {name}")).into())
    };
    Ok(Report {
        active_mtus: (1..=attributes.orig_attr.phys_port_cnt).map(mtu).collect(),
        cq_moderation: attributes.moderation_limits().map_or(Seen::Absent, Seen::Is),
    })
}
