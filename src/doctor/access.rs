//! Whether programs can reach the devices.

use serde_json::json;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{Code, Finding, Kind, Seen, text};
use crate::probe::PROVIDER_HINT;

/// Each module that programs need, and what they lack without it.
const USERSPACE_MODULES: [(&str, &str); 2] = [
    ("ib_uverbs", "no program can open an RDMA device"),
    ("rdma_ucm", "programs that connect with librdmacm fail"),
];

/// Ethernet drivers whose adapters are bought for RDMA, with the module that adds it.
const RDMA_DRIVERS: [(&str, &str); 2] = [("mlx5_core", "mlx5_ib"), ("mlx4_core", "mlx4_ib")];

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let topology = &snapshot.topology;
    let unloaded = |name: &str| {
        snapshot.modules.modules.get(name).filter(|module| module.presence == Seen::Absent)
    };
    let load = |module: &str, finding: Finding| {
        let finding = finding.on(Kind::Module.id(module)).hint(format!("load {module}"));
        Problem::with_fix(finding, json!({"modules": [module]}))
    };
    let mut problems = Vec::new();
    for (driver, module) in RDMA_DRIVERS {
        let driven =
            topology.interfaces.iter().filter(|(_, own)| own.driver.as_deref() == Some(driver));
        let names: Vec<_> = driven.map(|(name, _)| name).collect();
        if !names.is_empty() && unloaded(module).is_some_and(|module| module.file.get().is_some()) {
            let message =
                format!("{module} is not loaded, so there is no RDMA on {}", text::list(names));
            problems.push(load(module, Finding::warning(Code::DriverNotLoaded, message)));
        }
    }
    for (module, loss) in USERSPACE_MODULES {
        if !topology.devices.is_empty() && unloaded(module).is_some() {
            let message = format!("{module} is not loaded, so {loss}");
            problems.push(load(module, Finding::warning(Code::ModuleNotLoaded, message)));
        }
    }

    let unlisted = topology.devices.iter().filter(|(_, device)| device.in_verbs == Seen::Is(false));
    let names: Vec<_> = unlisted.map(|(name, _)| name).collect();
    if let Some(first) = names.first() {
        let message = format!(
            "libibverbs does not list {}: the user-space provider is missing",
            text::list(&names)
        );
        let hint = format!("{PROVIDER_HINT}; a container also needs /dev/infiniband");
        let finding = Finding::warning(Code::ProviderMissing, message).on(Kind::Device.id(first));
        problems.push(finding.hint(hint).into());
    }
    problems
}
