//! The hardware behind a sysfs class entry.

use std::time::{Duration, Instant};

use super::Host;

/// Its driver and PCI address, where it has them.
pub fn hardware(host: &Host, entry: &str) -> (Option<String>, Option<String>) {
    let device = format!("{entry}/device");
    // A cut-down tree may keep `device` as a plain folder, or as a link to nowhere.
    // On a live host the entry's own link holds the whole path, and costs one call.
    let paths = match host.is_live() {
        true => [host.link_target(entry), None],
        false => [host.canonical(&device), host.link_target(&device)],
    };
    if paths
        .iter()
        .flatten()
        .any(|path| path.to_str().is_some_and(|path| path.contains("/devices/virtual/")))
    {
        return (None, None);
    }
    let mut parts =
        paths.iter().flatten().flat_map(|path| path.iter().rev()).filter_map(|part| part.to_str());
    let events = || host.attribute(format!("{device}/uevent")).ok().unwrap_or_default();
    let event =
        |key: &str| events().lines().find_map(|line| line.strip_prefix(key).map(str::to_owned));
    let driver = host.link_name(format!("{device}/driver")).or_else(|| event("DRIVER="));
    (
        driver,
        parts
            .find(|part| is_pci_address(part))
            .map(str::to_owned)
            .or_else(|| event("PCI_SLOT_NAME=")),
    )
}

fn is_pci_address(name: &str) -> bool {
    let parts: Vec<_> = name.split([':', '.']).collect();
    matches!(parts.as_slice(), [domain, bus, slot, function]
        if domain.len() >= 4 && [bus.len(), slot.len(), function.len()] == [2, 2, 1])
        && parts.iter().all(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Waits for a driver to show `name` in a class, such as `net`. If the PCI function's only entry
/// there has another name, this gives that.
pub fn await_entry(host: &Host, pci: Option<&str>, class: &str, name: &str) -> Option<String> {
    const LIMIT: Duration = Duration::from_secs(15);
    let began = Instant::now();
    while !host.exists(format!("/sys/class/{class}/{name}")) && began.elapsed() < LIMIT {
        let own = |entry: &String| {
            hardware(host, &format!("/sys/class/{class}/{entry}")).1.as_deref() == pci
        };
        let mut entries = host.list(format!("/sys/class/{class}")).ok().unwrap_or_default();
        entries.retain(|entry| pci.is_some() && own(entry));
        if entries.len() == 1 {
            return entries.pop().filter(|other| other != name);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    None
}
