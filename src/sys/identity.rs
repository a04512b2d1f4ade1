//! Which host this is, and who is asking.

use super::Host;
use crate::model::HostIdentity;

pub fn observe(host: &Host) -> HostIdentity {
    host.identity.get_or_init(|| read(host)).clone()
}

fn read(host: &Host) -> HostIdentity {
    let read = |path| host.attribute(path).ok().filter(|text| !text.is_empty());
    let only_release = || {
        let releases = host.list("/lib/modules").ok()?;
        <[String; 1]>::try_from(releases).ok().map(|[release]| release)
    };
    let release =
        read("/etc/os-release").or_else(|| read("/usr/lib/os-release")).unwrap_or_default();
    let words = |key: &str| {
        let value = release.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
        value.trim_matches(['"', '\'']).split_whitespace().map(str::to_owned).collect::<Vec<_>>()
    };
    HostIdentity {
        hostname: read("/proc/sys/kernel/hostname")
            .or_else(|| read("/etc/hostname"))
            .unwrap_or_default(),
        machine_id: read("/etc/machine-id").unwrap_or_default(),
        boot_id: read("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        network_namespace: super::namespaces::own_name(host),
        namespace_cookie: host.is_live().then(super::namespaces::own_cookie).flatten(),
        kernel: read("/proc/sys/kernel/osrelease").or_else(only_release).unwrap_or_default(),
        distribution: [words("ID="), words("ID_LIKE=")].concat(),
        product: read("/sys/class/dmi/id/product_name").or(host.is_live().then(String::new)),
    }
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
