//! The hardware behind a sysfs class entry.

use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::libc;

use super::{Host, pci};
use crate::model::{ModuleName, Role};

#[derive(Default)]
pub struct Hardware {
    pub driver: Option<String>,
    pub module: Option<ModuleName>,
    pub pci: Option<String>,
    /// That function's folder under `/sys/devices`.
    pub pci_folder: Option<PathBuf>,
    pub role: Option<Role>,
}

pub fn hardware(host: &Host, entry: &str) -> Hardware {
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
        return Hardware::default();
    }
    let parts = || {
        paths.iter().flatten().flat_map(|path| path.iter().rev()).filter_map(|part| part.to_str())
    };
    let events = || host.attribute(format!("{device}/uevent")).ok().unwrap_or_default();
    let event =
        |key: &str| events().lines().find_map(|line| line.strip_prefix(key).map(str::to_owned));
    let subfunction = || {
        parts().find(|part| part.contains(".sf."))?;
        Some(Role::Subfunction(host.attribute(format!("{device}/sfnum")).ok()?.parse().ok()?))
    };
    let representor = || {
        let port =
            entry.starts_with(NET).then(|| host.attribute(format!("{entry}/phys_port_name")));
        port?.ok().filter(|port| is_representor(port)).map(Role::Representor)
    };
    Hardware {
        driver: host.link_name(format!("{device}/driver")).or_else(|| event("DRIVER=")),
        module: module_of(host, &device),
        pci: parts()
            .find(|part| pci::is_address(part))
            .map(str::to_owned)
            .or_else(|| event("PCI_SLOT_NAME=")),
        pci_folder: paths.iter().flatten().find_map(|path| pci::folder_in(path)),
        role: subfunction().or_else(representor),
    }
}

pub const NET: &str = "/sys/class/net";

pub fn is_virtual_function(host: &Host, interface: &str) -> bool {
    host.link_target(format!("{NET}/{interface}/device/physfn")).is_some()
}

/// For an interface of this thread's namespace, which sysfs may not show.
pub fn driver_of_interface(name: &str) -> Option<String> {
    const ETHTOOL_GDRVINFO: u32 = 3;
    // `struct ethtool_drvinfo`: the command, the driver's name in 32 bytes, and the rest.
    let mut info = [0u8; 196];
    info[..4].copy_from_slice(&ETHTOOL_GDRVINFO.to_ne_bytes());
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as _);
    let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_data: info.as_mut_ptr().cast() };
    let (mut request, socket) = (libc::ifreq { ifr_name, ifr_ifru }, UnixDatagram::unbound().ok()?);
    // SAFETY: the request and the buffer that it points to outlive the call, and have the kernel's sizes.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut request) };
    let driver = CStr::from_bytes_until_nul(&info[4..36]).ok().filter(|_| status == 0)?;
    Some(driver.to_str().ok()?.to_owned())
}

/// The modules that drive the auxiliary devices through which a function offers RDMA, such as
/// `ice.roce.0`.
pub fn rdma_modules(host: &Host, entry: &str) -> Vec<ModuleName> {
    let children = host.list(format!("{entry}/device")).ok().unwrap_or_default();
    let is_rdma = |part: &str| matches!(part, "rdma" | "rdma-rep" | "roce" | "iwarp" | "ib");
    let own = children.iter().filter(|child| child.split('.').skip(1).any(is_rdma));
    own.filter_map(|child| module_of(host, &format!("{entry}/device/{child}"))).collect()
}

fn module_of(host: &Host, device: &str) -> Option<ModuleName> {
    host.link_name(format!("{device}/driver/module"))?.parse().ok()
}

/// `pf0`, `pf0vf1` or `pf0sf8`, perhaps after a controller's `c1`. The uplink has `p0`.
fn is_representor(port: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let local = port.strip_prefix('c').map_or(port, |rest| rest.trim_start_matches(is_digit));
    local.strip_prefix("pf").is_some_and(|rest| rest.starts_with(is_digit))
}

/// The entries of a class, such as `net`, that belong to this PCI function and have this role.
pub fn entries_of(host: &Host, (pci, role): (&str, &Option<Role>), class: &str) -> Vec<String> {
    let mut entries = host.list(class).ok().unwrap_or_default();
    entries.retain(|entry| {
        let found = hardware(host, &format!("{class}/{entry}"));
        (found.pci.as_deref(), &found.role) == (Some(pci), role)
    });
    entries
}

/// Whether the class has this name, and no other PCI function has taken it.
pub fn has_entry(host: &Host, pci: &Option<String>, class: &str, name: &str) -> bool {
    let entry = format!("{class}/{name}");
    host.exists(&entry) && (pci.is_none() || hardware(host, &entry).pci == *pci)
}

/// Waits for a driver to show `name` in a class. If the function's only entry of that role there has
/// another name, this gives the renames that correct it.
pub fn await_entry(
    host: &Host,
    (pci, role): (&Option<String>, &Option<Role>),
    class: &str,
    name: &str,
) -> Vec<[String; 2]> {
    const LIMIT: Duration = Duration::from_secs(15);
    const TEMPORARY: &str = "rdmactl_swap";
    let began = Instant::now();
    while !has_entry(host, pci, class, name) && began.elapsed() < LIMIT {
        let entries = pci.as_ref().map(|pci| entries_of(host, (pci, role), class));
        if let Some([other]) = entries.as_deref().filter(|own| own.iter().all(|own| own != name)) {
            // Drivers hand out the first free name, so another new function may have this one's.
            let renames = match host.exists(format!("{class}/{name}")) {
                true => vec![[name, TEMPORARY], [other, name], [TEMPORARY, other]],
                false => vec![[other, name]],
            };
            return renames.into_iter().map(|own| own.map(str::to_owned)).collect();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    #[test]
    fn tells_representors_from_uplinks() {
        for port in ["pf0", "pf0vf1", "pf1sf88", "c1pf0", "c12pf0vf3"] {
            assert!(super::is_representor(port), "{port}");
        }
        for port in ["p0", "p1s2", "", "pf", "cpu", "c1p0"] {
            assert!(!super::is_representor(port), "{port}");
        }
    }
}
