//! `status --libraries`: every libfabric and which one loads, UCX, and URMA.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::catalog::{libfabric, ucx, urma};
use crate::model::Seen;
use crate::model::text::{list, printable};

pub fn text(libfabric: &libfabric::Observed, ucx: &ucx::Observed, urma: &urma::Observed) -> String {
    let lines = [libfabric_lines(libfabric), ucx_lines(ucx), urma_lines(urma)].concat();
    lines.iter().flat_map(|line| [printable(line), "\n".into()]).collect()
}

fn libfabric_lines(observed: &libfabric::Observed) -> Vec<String> {
    let mut lines = vec![match observed.default.answer() {
        Ok(copy) => format!("libfabric: programs get {copy}"),
        Err(trouble) if observed.others.is_empty() => format!("libfabric {trouble}"),
        Err(trouble) => format!("libfabric: the default {trouble}"),
    }];
    for (index, copy) in observed.copies().enumerate() {
        if index == 0 && observed.default.get().is_some() {
            lines.push(format!("  because {}", copy.why_default()));
        } else {
            lines.push(format!("  also {copy}, {}", copy.origin));
        }
        lines.extend(copy_details(copy).iter().map(|detail| format!("    {detail}")));
    }
    if observed.selection.cache_is_stale && observed.default.get().is_some() {
        lines.push(
            "  the loader's cache is out of date: the next ldconfig can change the default"
                .to_owned(),
        );
    }
    for (variable, (path, _)) in &observed.overrides {
        lines.push(format!("  in this environment, {variable} gives {}", path.display()));
    }
    lines
}

fn copy_details(copy: &libfabric::Installation) -> Vec<String> {
    let Some(identity) = copy.identity.get() else { return Vec::new() };
    let mut details = vec![match copy.providers.answer() {
        Ok(providers) => {
            // Layers such as `tcp;ofi_rxm` repeat the domains of the provider under them.
            let cores = providers.usable.iter().filter(|(name, _)| !name.contains(';'));
            format!(
                "providers: {}",
                list(cores.map(|(name, domains)| format!("{name} ({})", list(domains))))
            )
        }
        Err(trouble) => format!("providers: unknown, as it {trouble}"),
    }];
    details.extend(copy.settings_file.iter().map(|file| format!("reads {}", file.display())));
    details.extend(identity.printed.iter().map(|words| format!("prints: {words}")));
    details
}

fn ucx_lines(observed: &ucx::Observed) -> Vec<String> {
    let report = match observed.library.answer() {
        Ok(report) => report,
        Err(trouble) => return vec![format!("UCX {trouble}")],
    };
    let mut lines = vec![format!("UCX: {} at {}", report.version, report.loaded_from.display())];
    lines.push(format!("  reads {}", list(report.files.iter().map(|file| file.display()))));
    lines.extend(report.printed.iter().map(|words| format!("  prints: {words}")));
    lines
}

fn urma_lines(observed: &urma::Observed) -> Vec<String> {
    let report = observed.library.get();
    let mut lines = vec![match observed.library.answer() {
        Ok(report) => format!("URMA: {}", report.loaded_from.display()),
        Err(trouble) => format!("URMA {trouble}"),
    }];
    let failure = report.and_then(|report| report.init_failure.as_ref());
    lines.extend(failure.map(|failure| format!("  urma_init failed with {failure}")));
    if report.is_some() && !observed.missing_modules.is_empty() {
        lines.push(format!("  modules not loaded: {}", list(&observed.missing_modules)));
    }
    for (name, provider) in &observed.providers {
        let fault = observed.provider_fault(provider).map(|fault| format!(", which {fault}"));
        lines.push(format!(
            "  provider {name}: {}{}",
            provider.path.display(),
            fault.unwrap_or_default()
        ));
    }
    for (name, device) in observed.devices.get().into_iter().flatten() {
        let eids = device.eids.clone().map(|eids| list(eids.values()));
        let fault =
            observed.device_fault(name).map(|fault| format!("; {fault}")).unwrap_or_default();
        lines.push(format!(
            "  device {name}: driver {}, EIDs {}{fault}",
            shown(&device.driver),
            shown(&eids)
        ));
        for (number, port) in &device.ports {
            let (state, mtu, rate) =
                (shown(&port.state), shown(&port.active_mtu), shown(&port.rate));
            lines.push(format!("    port {number}: {state}, MTU {mtu}, {rate} Gb/s"));
        }
    }
    lines
}

fn shown(value: &Seen<impl Display>) -> String {
    value.get().map_or("unknown".to_owned(), ToString::to_string)
}

/// Each library has `problem`, which is null when it works.
pub fn json(libfabric: &libfabric::Observed, ucx: &ucx::Observed, urma: &urma::Observed) -> Value {
    let report = ucx.library.get();
    json!({
        "libfabric": libfabric_json(libfabric),
        "ucx": {
            "problem": ucx.library.answer().err(),
            "version": report.map(|report| &report.version),
            "path": report.map(|report| report.loaded_from.to_string_lossy()),
            "settings_file": ucx.settings_file.as_ref().map(|file| file.to_string_lossy()),
        },
        "urma": urma_json(urma),
    })
}

fn libfabric_json(observed: &libfabric::Observed) -> Value {
    let default = observed.default.get();
    let copies = observed.copies().enumerate().map(|(index, copy)| {
        let loaded_from = copy.identity.get().map(|found| found.loaded_from.to_string_lossy());
        json!({
            "path": copy.path.to_string_lossy(),
            "default": index == 0 && default.is_some(),
            "origin": copy.origin.to_string(),
            "version": copy.version(),
            "loaded_from": loaded_from,
            "problem": copy.identity.answer().and(copy.providers.answer()).err(),
            "providers": copy.providers.get().map(|providers| &providers.usable),
            "settings_file": copy.settings_file.as_ref().map(|file| file.to_string_lossy()),
        })
    });
    let overrides =
        observed.overrides.iter().map(|(name, (path, _))| (name, path.to_string_lossy()));
    json!({
        "problem": observed.default.answer().and_then(|copy| copy.identity.answer()).err(),
        "version": observed.loaded_version(),
        "why": default.map(libfabric::Installation::why_default),
        "environment": Value::from_iter(overrides),
        "copies": Value::from_iter(copies),
    })
}

fn urma_json(observed: &urma::Observed) -> Value {
    let problem = match observed.library.answer() {
        Ok(report) => {
            report.init_failure.as_ref().map(|failure| format!("urma_init failed with {failure}"))
        }
        Err(trouble) => Some(trouble),
    };
    let providers = observed.providers.iter().map(|(name, provider)| {
        let problem = observed.provider_fault(provider);
        json!({"name": name, "path": provider.path.to_string_lossy(), "problem": problem})
    });
    let devices = observed.devices.get().into_iter().flatten().map(|(name, device)| {
        let ports = device.ports.iter().map(|(number, port)| {
            let (state, mtu, rate) = (port.state.get(), port.active_mtu.get(), port.rate.get());
            json!({"number": number, "state": state, "mtu": mtu, "rate": rate})
        });
        json!({
            "name": name,
            "driver": device.driver.get(),
            "eids": device.eids.get().map(|eids| Vec::from_iter(eids.values())),
            "ports": Value::from_iter(ports),
            "problem": observed.device_fault(name),
        })
    });
    json!({
        "problem": problem,
        "path": observed.path.as_ref().map(|path| path.to_string_lossy()),
        "missing_modules": observed.missing_modules,
        "providers": Value::from_iter(providers),
        "devices": Value::from_iter(devices),
    })
}
