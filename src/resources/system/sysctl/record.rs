//! Reading sysctls as the operations that would put them back.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::model::{Failure, InterfaceName, IpVersion, Seen, SysctlName};
use crate::resources::system::Operation;
use crate::sys::netlink::Socket;
use crate::sys::netlink::link::{self, Link};
use crate::sys::{Host, clock};

/// It cannot be read until it is set, and `addr_gen_mode` may need it.
const SECRET: &str = "stable_secret";
/// The kernel has other names for the first two, and logs each use.
const PASSED_OVER: [&str; 3] = ["base_reachable_time", "retrans_time", SECRET];

pub fn record(host: &Host, name: &SysctlName) -> Result<Option<Operation>, Failure> {
    await_link(host, name);
    match host.attribute(name.path()) {
        Seen::Unknown(reason) => Err(Failure::new(reason)),
        found => Ok(found.ok().map(|value| Operation::SetSysctl { name: name.clone(), value })),
    }
}

/// All that can be written, of one interface and one version of IP.
pub fn record_interface(
    host: &Host,
    interface: &InterfaceName,
    version: IpVersion,
) -> Result<Vec<Operation>, Failure> {
    let secret = (version == IpVersion::V6).then(|| SysctlName::ipv6(interface, SECRET));
    let mut values = Vec::from_iter(secret.and_then(|name| record(host, &name).ok()?));
    for table in ["conf", "neigh"] {
        let folder = format!("/proc/sys/net/{}/{table}/{interface}", version.family());
        let leaves = match host.list(&folder) {
            Seen::Unknown(reason) => return Err(Failure::new(reason)),
            leaves => leaves.ok().unwrap_or_default(),
        };
        for leaf in leaves.iter().filter(|leaf| !PASSED_OVER.contains(&leaf.as_str())) {
            let path = format!("{folder}/{leaf}");
            if host.metadata(&path).get().is_some_and(|own| own.mode() & 0o600 == 0o600) {
                values.extend(record(host, &path.parse().map_err(Failure::new)?)?);
            }
        }
    }
    Ok(values)
}

/// The kernel overwrites an interface's IPv6 MTU a moment after its link gets a carrier. That
/// carrier may still be on its way up from a link under it.
pub fn await_link(host: &Host, name: &SysctlName) {
    const LIMIT: Duration = Duration::from_secs(4);
    let (true, Some(interface)) = (name.is_ipv6_mtu(), name.interface()) else { return };
    clock::wait_while(LIMIT, || {
        host.route(|socket| is_about_to_start(socket, &interface)).unwrap_or_default()
    });
}

fn is_about_to_start(socket: &mut Socket, name: &InterfaceName) -> Result<bool, Failure> {
    let lacks_carrier =
        |own: &Link| own.interface.up.get() == Some(&true) && own.interface.carrier == Some(false);
    let link = link::require(socket, name)?;
    if !lacks_carrier(&link) {
        return Ok(link.is_starting);
    }
    let (mut others, mut waiting) = (link::list(socket)?, Vec::new());
    waiting.extend(others.extract_if(.., |own| own.index == link.index));
    while let Some(upper) = waiting.pop() {
        if upper.is_starting {
            return Ok(true);
        }
        let lower = upper.lower.filter(|_| upper.lower_namespace.is_none());
        let is_under = |own: &mut Link| Some(own.index) == lower || own.master == Some(upper.index);
        if lacks_carrier(&upper) {
            waiting.extend(others.extract_if(.., is_under));
        }
    }
    Ok(false)
}

/// For an interface's IPv6 MTU, that of its link, which it cannot exceed.
pub fn link_mtu(host: &Host, name: &SysctlName) -> Option<u32> {
    let interface = name.interface().filter(|_| name.is_ipv6_mtu())?;
    host.route(|socket| link::get(socket, &interface)).ok()??.interface.mtu.ok()
}
