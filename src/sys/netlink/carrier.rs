//! Carriers that the kernel has yet to act on. It overwrites a link's IPv6 MTU when it does.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Socket;
use super::link::{self, Link};
use crate::model::{Failure, InterfaceName};
use crate::sys::{Host, clock};

/// The kernel may take a second for each link of a stack, such as a port, a bridge and two VLANs.
const LIMIT: Duration = Duration::from_secs(5);

/// Waits while a carrier is on its way to the link, from its own driver or from a link under it.
pub fn settle(host: &Host, name: &InterfaceName) {
    let look = |socket: &mut Socket| {
        let link = link::require(socket, name)?;
        is_pending(socket, &link, &mut BTreeSet::new())
    };
    clock::wait_while(LIMIT, || host.route(look).unwrap_or_default());
}

/// `seen` is needed as the ends of a veth name each other.
fn is_pending(socket: &mut Socket, link: &Link, seen: &mut BTreeSet<u32>) -> Result<bool, Failure> {
    if !lacks_carrier(link) || !seen.insert(link.index) {
        return Ok(link.is_starting);
    }
    let lowers = match (link.lower, link.lower_namespace) {
        (Some(lower), None) => vec![link::at_index(socket, lower)?],
        (None, _) if link.interface.kind.is_some() => link::members(socket, link.index)?,
        _ => Vec::new(),
    };
    for lower in &lowers {
        if is_pending(socket, lower, seen)? {
            return Ok(true);
        }
    }
    // The carrier may have moved up while the lower links were read.
    Ok(link::at_index(socket, link.index)?.is_starting)
}

fn lacks_carrier(link: &Link) -> bool {
    link.interface.up.get() == Some(&true) && link.interface.carrier == Some(false)
}
