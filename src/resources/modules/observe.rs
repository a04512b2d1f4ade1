//! Reading /sys/module and the running kernel's module index.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::drop_in::DropIn;
use super::parameters::Parameter;
use crate::model::{HostIdentity, ModuleName, Seen, SoftwareType, text};
use crate::sys::{Host, process, sockets};

pub const ROCE_PORT: u16 = 4791;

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
    /// The parameters that modprobe.d gives to it.
    pub configured: BTreeMap<String, String>,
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
    let mut names = names.clone();
    let index = std::cell::LazyCell::new(|| Index::read(host, &identity.kernel));
    if everything {
        let in_sysfs = host.list("/sys/module").ok().unwrap_or_default();
        let paths = index
            .dependencies
            .get()
            .into_iter()
            .flat_map(|text| text.lines())
            .chain(index.built_in.lines());
        let related =
            paths.filter_map(|line| line.split(':').next()).filter(|path| is_rdma_related(path));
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
            index.describe(&name, &mut module);
        }
        observed.modules.insert(name, module);
    }

    let unloaded: BTreeSet<_> =
        observed.modules.keys().filter(|name| !observed.is_present(name)).collect();
    if !unloaded.is_empty() {
        observed.roce_port_taken = unloaded.contains(&SoftwareType::Rxe.module())
            && sockets::udp_port_is_bound(host, ROCE_PORT);
        observed.vendor_stack = vendor_stack(host, &index);
        observed.loading_barred = loading_barred(host, &index, &identity.kernel);
    }
    observed
}

/// Before modules are taken out: whether they could be loaded again.
pub fn observe_way_back<'a>(
    host: &Host,
    names: impl IntoIterator<Item = &'a ModuleName>,
    kernel: &str,
    observed: &mut Observed,
) {
    let index = Index::read(host, kernel);
    observed.loading_barred = loading_barred(host, &index, kernel);
    for name in names {
        if let Some(module) = observed.modules.get_mut(name) {
            module.is_lost = index.dependencies.get().is_some() && index.line(name).is_none();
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

fn vendor_stack(host: &Host, index: &Index) -> Option<String> {
    match index.line("ib_core").map(|(path, _)| path) {
        Some(path) if !is_inbox(path) => Some(format!("ib_core comes from {path}")),
        _ => host.exists("/sys/module/mlx_compat").then(|| "mlx_compat is loaded".to_owned()),
    }
}

fn loading_barred(host: &Host, index: &Index, kernel: &str) -> Option<String> {
    if host.attribute("/proc/sys/kernel/modules_disabled").get().is_some_and(|value| value == "1") {
        return Some("kernel.modules_disabled is set until the next boot".to_owned());
    }
    match () {
        () if !host.is_live() => None,
        () if index.dependencies == Seen::Absent => Some(format!(
            "/lib/modules/{kernel} has no modules.dep (in a container, mount the host's; after a kernel upgrade, reboot)"
        )),
        () => process::find("modprobe")
            .is_none()
            .then(|| "modprobe is not installed (the kmod package)".to_owned()),
    }
}

/// modules.dep and modules.builtin.
struct Index {
    dependencies: Seen<String>,
    built_in: String,
}

impl Index {
    fn read(host: &Host, kernel: &str) -> Self {
        let read = |file| {
            let folders = [
                "/lib/modules",
                "/usr/lib/modules",
                "/run/booted-system/kernel-modules/lib/modules",
            ];
            let mut texts =
                folders.into_iter().map(|folder| host.text(format!("{folder}/{kernel}/{file}")));
            texts.find(|text| *text != Seen::Absent).unwrap_or(Seen::Absent)
        };
        Self {
            dependencies: read("modules.dep"),
            built_in: read("modules.builtin").ok().unwrap_or_default(),
        }
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.dependencies
            .get()
            .into_iter()
            .flat_map(|text| text.lines())
            .filter_map(|line| line.split_once(':'))
    }

    fn line(&self, name: &str) -> Option<(&str, &str)> {
        self.lines().find(|(path, _)| is_file_of(path, name))
    }

    fn describe(&self, name: &ModuleName, module: &mut Module) {
        if self.built_in.lines().any(|path| is_file_of(path, name)) {
            module.presence = Seen::Is(Presence::BuiltIn);
        } else if let Some((path, dependencies)) = self.line(name) {
            module.file = Seen::Is(path.to_owned());
            module.dependencies = dependencies.split_whitespace().filter_map(name_of).collect();
        } else if self.dependencies.get().is_some() {
            module.file = Seen::Absent;
            let alike = self
                .lines()
                .map(|(path, _)| stem(path))
                .filter(|other| strsim::osa_distance(name, other) <= 2);
            module.nearest = text::nearest(name, alike).map(str::to_owned);
        }
    }
}

fn stem(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.split_once('.').map_or(file, |(stem, _)| stem)
}

fn is_file_of(path: &str, name: &str) -> bool {
    let stem = stem(path);
    stem.len() == name.len() && stem.replace('-', "_") == name
}

fn name_of(path: &str) -> Option<ModuleName> {
    stem(path).parse().ok()
}
