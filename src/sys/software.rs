//! Telling software RDMA devices from hardware, in sysfs.

use super::Host;
use crate::model::{InterfaceName, Seen, SoftwareType};

/// What a device is, and the interface that sysfs names for it, in whatever namespace that is.
/// Linux 6.1 and older name none for siw.
pub fn identify(host: &Host, name: &str) -> Seen<(SoftwareType, Option<InterfaceName>)> {
    let read = |file: &str| host.attribute(format!("/sys/class/infiniband/{name}/{file}"));
    match read("parent") {
        Seen::Absent
            if read("node_desc").get().is_some_and(|text| text.starts_with("Software iWARP")) =>
        {
            let netdev = read("ports/1/gid_attrs/ndevs/0").ok().and_then(|name| name.parse().ok());
            Seen::Is((SoftwareType::Siw, netdev))
        }
        Seen::Absent => Seen::Absent,
        parent => Seen::Is((SoftwareType::Rxe, parent.ok().and_then(|name| name.parse().ok()))),
    }
}

pub fn type_of(host: &Host, name: &str) -> Option<SoftwareType> {
    identify(host, name).ok().map(|(software, _)| software)
}
