//! Deleting an RDMA device without the risk of hanging.
//!
//! While a process holds the device, the kernel keeps the deleting thread beyond the reach of
//! `kill -9`. So that thread is a child's, which can be left behind.

use std::process::Stdio;
use std::time::Duration;

use super::Host;
use super::host::lock;
use super::messages::{self, MESSAGE_LIMIT, Unanswered};
use super::netlink::rdma;
use super::worker::{self, Worker};
use crate::model::{DeviceName, Failure, While};

const NAME: &str = "delete-devices";
const LIMIT: Duration = Duration::from_secs(10);

/// If `name` is this worker's, deletes each device whose index it is sent, and ends the process.
pub fn serve(name: &str) {
    if name == NAME {
        worker::serve(|stream| {
            let host = Host::live();
            loop {
                let index = messages::receive(stream, MESSAGE_LIMIT)?;
                let outcome = host.rdma().and_then(|mut socket| rdma::delete(&mut socket, index));
                messages::send(stream, &outcome)?;
            }
        });
    }
}

/// `users` are named if they block it. They must be found first, as netlink forgets the device
/// at once.
pub fn delete(host: &Host, name: &DeviceName, users: Option<&str>) -> Result<(), Failure> {
    // Gone from netlink, a device may linger in sysfs; the caller's read-back finds out.
    let Some(device) = host.rdma_device(name)? else { return Ok(()) };
    host.forget_rdma_device(name);
    let mut slot = lock(&host.deleter);
    slot.take_if(|worker| !worker.is_running());
    let worker = match &mut *slot {
        Some(worker) => worker,
        None => slot.insert(Worker::start(NAME, Stdio::null()).cannot("start a process")?),
    };
    log::debug!("send RDMA_NLDEV_CMD_DELLINK from a child process");
    worker.ask(&device.index, LIMIT).map_err(|error| match error {
        Unanswered::Hung(_) => {
            let users = users.unwrap_or("a process that opened it at the last moment");
            Failure::new(format!("after {} s it is still blocked by {users}", LIMIT.as_secs()))
                .hint("the kernel finishes the deletion once they close the device; stop them, then apply again")
        }
        other => other.into(),
    })?
}
