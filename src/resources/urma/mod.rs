//! The `urma` section: checks of UnifiedBus's library, providers and devices. It changes nothing.

mod library;
mod observe;
mod plan;
mod spec;
mod sysfs;

pub use observe::{Observed, observe};
pub use plan::plan;
use serde_json::{Map, Value, json};
pub use spec::{Spec, validate};

/// The providers and devices that work, if the library does.
pub fn export(observed: &Observed) -> Option<Value> {
    let report = observed.library.get().filter(|report| report.init_failure.is_none())?;
    let providers = observed.providers.iter().filter(|(_, provider)| {
        provider.executable && !report.broken_providers.contains_key(&provider.path)
    });
    let devices = observed.devices.get().into_iter().flatten().filter_map(|(name, device)| {
        report.devices.get(name).filter(|listed| listed.query_failure.is_none())?;
        Some((name.clone(), json!({"expect": {"eids": device.eids.get()?.len()}})))
    });
    let (providers, devices): (Vec<_>, Map<_, _>) =
        (providers.map(|(name, _)| name).collect(), devices.collect());
    Some(json!({"providers": providers, "devices": devices}))
}
