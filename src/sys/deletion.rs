//! Deleting an RDMA device without the risk of hanging.
//!
//! While a process holds the device, the kernel keeps the deleting thread beyond the reach of
//! `kill -9`. So that thread is a child's, which can be left behind.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Host;
use super::child::{self, ChildError, Task};
use super::netlink::rdma;
use crate::model::{DeviceName, Failure};

const LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Deletion(DeviceName);

impl Task for Deletion {
    const NAME: &'static str = "delete-device";
    type Reply = Result<(), Failure>;

    fn perform(self) -> Self::Reply {
        let host = Host::live();
        // Gone from netlink, a device may linger in sysfs; the caller's read-back finds out.
        let device = host.rdma_device(&self.0)?;
        device.map_or(Ok(()), |device| rdma::delete(&mut host.rdma()?, device.index))
    }
}

/// `users` are named if they block it. They must be found first, as netlink forgets the device
/// at once.
pub fn delete(device: &DeviceName, users: Option<&str>) -> Result<(), Failure> {
    match child::run(&Deletion(device.clone()), LIMIT) {
        Ok(answer) => answer.reply,
        Err(ChildError::Hung { .. }) => {
            let users = users.unwrap_or("a process that opened it at the last moment");
            Err(Failure::new(format!("after {} s it is still blocked by {users}", LIMIT.as_secs()))
                .hint("the kernel finishes the deletion once they close the device; stop them, then apply again"))
        }
        Err(error) => Err(error.into()),
    }
}
