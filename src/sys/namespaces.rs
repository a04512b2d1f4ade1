//! The network namespaces besides our own.

use std::collections::BTreeMap;

use super::Host;

/// What keeps each one alive, such as `/run/netns/blue` or `pid 7 (sleep)`. One that only a
/// descriptor holds is missed, and without root so are other users'.
pub fn others(host: &Host) -> Vec<String> {
    let mut holders = BTreeMap::new();
    for mount in host.text("/proc/self/mountinfo").get().into_iter().flat_map(|text| text.lines()) {
        let mut fields = mount.split(' ').skip(3);
        if let (Some(namespace), Some(path)) = (fields.next(), fields.next())
            && namespace.starts_with("net:[")
        {
            holders.entry(namespace.to_owned()).or_insert_with(|| path.to_owned());
        }
    }
    let names = host.list("/proc").ok().unwrap_or_default();
    for pid in names.iter().filter_map(|name| name.parse::<u32>().ok()) {
        if let Some(namespace) = host.link_name(format!("/proc/{pid}/ns/net")) {
            holders.entry(namespace).or_insert_with(|| {
                let command = host.attribute(format!("/proc/{pid}/comm")).ok();
                format!("pid {pid} ({})", command.unwrap_or_default())
            });
        }
    }
    holders.remove(&host.link_name("/proc/self/ns/net").unwrap_or_default());
    holders.into_values().collect()
}
