//! Whether a kernel can run flower at all, and an interface in hardware.

use std::cell::LazyCell;

use crate::model::{Failure, InterfaceName};
use crate::sys::Host;
use crate::sys::module_index::ModuleIndex;
use crate::sys::netlink::features;

/// The modules that filters need and that the running kernel is known to lack. The kernel loads
/// the others itself, when the first filter is added.
pub fn missing_modules(host: &Host, release: &str) -> Vec<String> {
    let index = LazyCell::new(|| ModuleIndex::read(host, release));
    ["sch_ingress", "cls_flower", "act_gact"]
        .into_iter()
        .filter(|module| !host.exists(format!("/sys/module/{module}")) && index.lacks(module))
        .map(str::to_owned)
        .collect()
}

/// Whether ethtool's `hw-tc-offload` is on.
pub fn offloads(host: &Host, interface: &InterfaceName) -> Result<bool, Failure> {
    let all = features::list(host, interface);
    Ok(all
        .known()
        .map_err(Failure::new)?
        .iter()
        .any(|own| own.name == "hw-tc-offload" && own.is_active))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_module_is_missing_only_if_the_indexes_say_so() {
        let root = tempfile::tempdir().unwrap();
        let modules = root.path().join("lib/modules/6.1");
        fs::create_dir_all(root.path().join("sys/module/act_gact")).unwrap();
        fs::create_dir_all(&modules).unwrap();
        let host = Host::captured(root.path()).unwrap();
        assert!(missing_modules(&host, "6.1").is_empty());

        fs::write(modules.join("modules.builtin"), "kernel/net/sched/sch_ingress.ko\n").unwrap();
        fs::write(modules.join("modules.dep"), "kernel/net/sched/cls_u32.ko.xz:\n").unwrap();
        assert_eq!(missing_modules(&host, "6.1"), ["cls_flower"]);
    }
}
