//! A vendor's RDMA stack (OFED), which replaces the kernel's own modules.

use std::time::Duration;

use super::observe::is_inbox;
use super::{Module, Presence};
use crate::model::{ModuleName, Seen, needs_ib_core};
use crate::sys::module_index::ModuleIndex;
use crate::sys::{Host, process};

/// What shows that there is one.
pub fn stack(host: &Host, index: &ModuleIndex) -> Option<String> {
    match index.file("ib_core").map(|file| file.path) {
        Some(path) if !is_inbox(path) => Some(format!("ib_core comes from {path}")),
        _ => host.exists("/sys/module/mlx_compat").then(|| "mlx_compat is loaded".to_owned()),
    }
}

/// Whether the stack has a module of this name that loads and does nothing. Such a one uses no
/// symbol of ib_core. The index is slow to read, and modinfo is asked only if `is_declared`.
pub fn is_dummy<'a>(
    host: &Host,
    (name, module): (&ModuleName, &Module),
    index: impl Fn() -> &'a ModuleIndex,
    is_declared: bool,
) -> bool {
    let is_loaded = module.presence == Seen::Is(Presence::Loaded);
    let is_foreign = || match module.file.get() {
        Some(path) => !is_inbox(path),
        None => {
            is_loaded
                && host
                    .attribute(format!("/sys/module/{name}/taint"))
                    .get()
                    .is_some_and(|own| own.contains('O'))
        }
    };
    let may_be = (needs_ib_core(name) && (is_loaded || is_foreign()))
        || (is_declared && host.is_live() && is_foreign());
    if !may_be || host.exists(format!("/sys/module/ib_core/holders/{name}")) {
        return false;
    }
    let index = index();
    let file = index.file(name);
    if stack(host, index).is_none()
        || file.as_ref().is_some_and(|own| own.dependencies().contains(&ModuleName::ib_core()))
    {
        return false;
    }
    match file {
        Some(file) if needs_ib_core(name) => !is_inbox(file.path),
        None if needs_ib_core(name) => host.exists("/sys/module/ib_core/holders"),
        _ => process::run("modinfo", &["-F", "description", "--", name], Duration::from_secs(20))
            .is_ok_and(|description| description.trim_end().ends_with("dummy kernel module")),
    }
}
