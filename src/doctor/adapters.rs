//! Adapters of one model, which should run one firmware.

use std::collections::BTreeMap;

use super::Problem;
use crate::catalog::Snapshot;
use crate::model::{Code, Device, Finding, Seen, text};

/// A name that adapters share when one firmware suits them all. None for a software device.
pub fn adapter_model(name: &str, device: &Device) -> Option<String> {
    if device.software != Seen::Absent {
        return None;
    }
    let stem = || name.split('_').next().unwrap_or(name).to_owned();
    let driver = device.driver.clone().unwrap_or_else(stem);
    // Without a board's id: mlx5 serves many generations, each with its own major number.
    let generation = || Some(format!("{}.x", device.firmware.get()?.split('.').next()?));
    let variant = match &device.board {
        None if driver.starts_with("mlx5") => generation(),
        board => board.clone(),
    };
    Some(variant.map_or(driver.clone(), |variant| format!("{driver} {variant}")))
}

pub fn examine(snapshot: &Snapshot) -> Vec<Problem> {
    let mut models: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for (name, device) in &snapshot.topology.devices {
        if let Some((model, firmware)) = adapter_model(name, device).zip(device.firmware.get()) {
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
