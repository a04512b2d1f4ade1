//! Adapters of one model, which should run one firmware.

use std::collections::BTreeMap;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{Code, Finding, text};

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let mut models: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for (name, device) in &snapshot.topology.devices {
        if let Some((model, firmware)) = device.model(name).zip(device.firmware.get()) {
            models.entry(model).or_default().entry(firmware).or_default().push(name);
        }
    }
    models.retain(|_, versions| versions.len() > 1);
    let problems = models.into_iter().map(|(model, versions)| {
        let camps =
            versions.iter().map(|(version, names)| format!("{version} on {}", text::list(names)));
        let camps = camps.collect::<Vec<_>>().join("; ");
        let message = format!("the {model} adapters run different firmware: {camps}");
        let hint =
            "install one version with the vendor's tool; it runs after a reset of the adapter";
        Finding::warning(Code::FirmwareMixed, message).hint(hint).into()
    });
    problems.collect()
}
