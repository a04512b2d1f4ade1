//! Reading sysctls as the operations that would put them back.

use std::os::unix::fs::MetadataExt;

use crate::model::{Failure, InterfaceName, IpVersion, Seen, SysctlName};
use crate::resources::system::Operation;
use crate::sys::Host;
use crate::sys::netlink::{carrier, link};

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

/// A carrier that is on its way would overwrite an interface's IPv6 MTU.
pub fn await_link(host: &Host, name: &SysctlName) {
    if let Some(interface) = name.interface().filter(|_| name.is_ipv6_mtu()) {
        carrier::settle(host, &interface);
    }
}

/// For an interface's IPv6 MTU, that of its link, which it cannot exceed.
pub fn link_mtu(host: &Host, name: &SysctlName) -> Option<u32> {
    let interface = name.interface().filter(|_| name.is_ipv6_mtu())?;
    host.route(|socket| link::get(socket, &interface)).ok()??.interface.mtu.ok()
}
