//! Proving with real traffic that RDMA works, and that moderation bounds completion events.

use crate::model::{DeviceName, Finding, Topology};
use crate::sys::Host;

/// A quick probe of one port, for `expect: {traffic: true}`.
pub fn traffic(_: &Host, _: &Topology, device: &DeviceName, port: u32) -> Option<Finding> {
    Some(Finding::unobserved(format_args!("traffic on {device}:{port}"), "it is not probed yet"))
}
