//! Reading /sys/module and the running kernel's module index.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::drop_in::DropIn;
use super::options::Written;
use super::parameters::Parameter;
use super::vendor;
use crate::model::{HostIdentity, ModuleName, Seen, SoftwareType, text};
use crate::sys::module_index::{ModuleIndex, name_of, stem};
use crate::sys::{Host, process, sockets};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub modules: BTreeMap<ModuleName, Module>,
    /// What shows that a vendor's RDMA stack has replaced the kernel's.
    pub vendor_stack: Option<String>,
    /// Why no module can be loaded.
    pub loading_barred: Option<String>,
    /// Something else has the UDP port that rdma_rxe binds when it loads.
    pub roce_port_taken: bool,
    /// The owner's file in modprobe.d.
    pub drop_in: Option<DropIn>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// Absent when it is not in the kernel now.
    pub presence: Seen<Presence>,
    /// Of one that is not loaded: its path under the kernel's module folder.
    pub file: Seen<String>,
    /// What loading it loads too.
    pub dependencies: Vec<ModuleName>,
    /// Of one that is not installed: the nearest name that is.
    pub nearest: Option<String>,
    /// The loaded modules that depend on it.
    pub holders: Vec<ModuleName>,
    /// Holders and other users.
    pub references: Option<usize>,
    /// Those that sysfs shows. None when they were not read.
    pub parameters: Option<BTreeMap<String, Parameter>>,
    /// The type of each parameter that it takes. Asked only where sysfs cannot tell.
    pub accepted: Option<BTreeMap<String, String>>,
    /// Parameters that sysfs hides, and that rdmactl gave to it when it loaded it.
    pub given: BTreeMap<String, String>,
    /// It is loaded, but its file is gone, so it could not be loaded again.
    pub is_lost: bool,
    /// The parameters that modprobe.d and the kernel's command line give to it.
    pub configured: BTreeMap<String, String>,
    /// The file that gives each of those, or /proc/cmdline.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub configured_by: BTreeMap<String, String>,
    /// When each of those was written, where that is certain.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub written: BTreeMap<String, Written>,
    /// A vendor's RDMA stack has put an empty module in its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_dummy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Loaded,
    BuiltIn,
}

impl Module {
    pub fn is_built_in(&self) -> bool {
        self.presence == Seen::Is(Presence::BuiltIn)
    }
}

impl Observed {
    pub fn is_present(&self, name: &str) -> bool {
        self.modules.get(name).is_some_and(|module| module.presence.get().is_some())
    }
}

/// `names` says of each module whether it may be unloaded, which takes a closer look.
pub fn observe(
    host: &Host,
    names: &BTreeMap<ModuleName, bool>,
    everything: bool,
    identity: &HostIdentity,
) -> Observed {
    let mut observed = Observed::default();
    let (declared, mut names) = (names, names.clone());
    let index = std::cell::LazyCell::new(|| ModuleIndex::read(host, &identity.kernel));
    if everything {
        let in_sysfs = host.list("/sys/module").ok().unwrap_or_default();
        let related = index.paths().filter(|path| is_rdma_related(path));
        let all =
            in_sysfs.iter().filter_map(|name| name.parse().ok()).chain(related.filter_map(name_of));
        names.extend(
            all.chain(SoftwareType::ALL.map(SoftwareType::module)).map(|name| (name, true)),
        );
    }
    for (name, closely) in names {
        let mut module = Module { presence: presence(host, &name), ..Module::default() };
        if module.presence == Seen::Is(Presence::Loaded) && closely {
            (module.holders, module.references) = (holders(host, &name), references(host, &name));
        } else if module.presence.get().is_none() {
            describe(&index, &name, &mut module);
        }
        module.is_dummy =
            vendor::is_dummy(host, (&name, &module), || &index, declared.contains_key(&name));
        observed.modules.insert(name, module);
    }
    // Each search goes through thousands of names.
    const SUGGESTIONS: usize = 100;
    let missing = observed.modules.iter_mut().filter(|(_, module)| module.file == Seen::Absent);
    for (name, module) in missing.take(SUGGESTIONS) {
        let alike = index
            .files()
            .map(|file| stem(file.path))
            .filter(|other| strsim::osa_distance(name, other) <= 2);
        module.nearest = text::nearest(name, alike).map(str::to_owned);
    }

    let unloaded: BTreeSet<_> =
        observed.modules.keys().filter(|name| !observed.is_present(name)).collect();
    if !unloaded.is_empty() {
        observed.roce_port_taken = unloaded.contains(&SoftwareType::Rxe.module())
            && sockets::udp_port_is_bound(host, sockets::ROCE_PORT);
        observed.vendor_stack = vendor::stack(host, &index);
        observed.loading_barred = loading_barred(host, &index, &identity.kernel);
    }
    observed
}

/// Before modules are taken out: whether they could be loaded again.
pub fn observe_reloadable<'a>(
    host: &Host,
    names: impl IntoIterator<Item = &'a ModuleName>,
    kernel: &str,
    observed: &mut Observed,
) {
    let index = ModuleIndex::read(host, kernel);
    observed.loading_barred = loading_barred(host, &index, kernel);
    for name in names {
        if let Some(module) = observed.modules.get_mut(name) {
            module.is_lost = index.is_readable() && index.file(name).is_none();
        }
    }
}

pub fn presence(host: &Host, name: &ModuleName) -> Seen<Presence> {
    match host.attribute(format!("/sys/module/{name}/initstate")) {
        Seen::Is(state) if state == "going" || state == "coming" => Seen::Absent,
        Seen::Is(_) => Seen::Is(Presence::Loaded),
        Seen::Unknown(reason) => Seen::Unknown(reason),
        Seen::Absent if host.exists(format!("/sys/module/{name}")) => Seen::Is(Presence::BuiltIn),
        Seen::Absent if !host.exists("/sys/module") && host.exists("/sys/class/infiniband") => {
            Seen::Unknown("there is no /sys/module".to_owned())
        }
        Seen::Absent => Seen::Absent,
    }
}

pub fn holders(host: &Host, name: &ModuleName) -> Vec<ModuleName> {
    let names = host.list(format!("/sys/module/{name}/holders")).ok().unwrap_or_default();
    names.iter().filter_map(|holder| holder.parse().ok()).collect()
}

pub fn references(host: &Host, name: &ModuleName) -> Option<usize> {
    host.attribute(format!("/sys/module/{name}/refcnt")).ok()?.parse().ok()
}

fn is_rdma_related(path: &str) -> bool {
    ["infiniband", "rdma", "mellanox", "peermem"].iter().any(|word| path.contains(word))
        || !is_inbox(path)
}

/// Whether a module's file came with the kernel.
pub fn is_inbox(path: &str) -> bool {
    path.starts_with("kernel/") || path.contains("/kernel/")
}

fn loading_barred(host: &Host, index: &ModuleIndex, kernel: &str) -> Option<String> {
    if host.attribute("/proc/sys/kernel/modules_disabled").get().is_some_and(|value| value == "1") {
        return Some("kernel.modules_disabled is set until the next boot".to_owned());
    }
    match () {
        () if !host.is_live() => None,
        () if index.is_absent() => Some(format!(
            "/lib/modules/{kernel} has no modules.dep (in a container, mount the host's; after a kernel upgrade, reboot)"
        )),
        () => process::find("modprobe")
            .is_none()
            .then(|| "modprobe is not installed (the kmod package)".to_owned()),
    }
}

fn describe(index: &ModuleIndex, name: &ModuleName, module: &mut Module) {
    if index.is_built_in(name) {
        module.presence = Seen::Is(Presence::BuiltIn);
    } else if let Some(file) = index.file(name) {
        module.file = Seen::Is(file.path.to_owned());
        module.dependencies = file.dependencies();
    } else if index.is_readable() {
        module.file = Seen::Absent;
    }
}
