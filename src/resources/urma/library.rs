//! Checking liburma, its providers, and whether it can reach each device.

use super::Spec;
use super::observe::{Observed, Provider, SONAMES};
use super::spec::key;
use super::sysfs::Device;
use crate::model::{Code, Finding, KeyPath, Kind, Severity, text};
use crate::sys::libraries::urma::Report;
use crate::sys::libraries::{LoadError, Probe};

/// Gives its report if it loads and initialises.
pub fn check<'a>(
    spec: &Spec,
    observed: &'a Observed,
    findings: &mut Vec<Finding>,
) -> Option<&'a Report> {
    let section = if spec.library.is_some() { key("library") } else { KeyPath::new("urma") };
    let located = |finding: Finding| finding.on(Kind::Urma.id("library")).at(section.clone());
    let path = spec.library.as_ref().or(observed.path.as_ref());
    let name = path.map_or_else(|| SONAMES.join(" or "), |path| path.display().to_string());
    // A snapshot may have loaded another copy than this config means.
    let is_the_same =
        spec.library.as_ref().map_or(!observed.by_path, |_| spec.library == observed.path);
    let report = if is_the_same {
        observed.library.or_finding(&name)
    } else {
        Err(Probe::<()>::default().or_finding(&name).err()?)
    };
    let report = report.map_err(|finding| findings.push(located(*finding))).ok()?;
    findings.extend(LoadError::printed(&name, report.printed.as_ref()).map(located));

    for (index, wanted) in spec.providers().into_iter().enumerate() {
        let key = if spec.providers.is_some() {
            key("providers").join(index)
        } else {
            KeyPath::new("urma")
        };
        let finding = match observed.provider(wanted) {
            Some(provider) => provider_fault(provider, report),
            None => {
                let message = format!(
                    "the provider {wanted} is not installed: {}",
                    searched(wanted, observed)
                );
                let hint = format!(
                    "install it, or name others under `providers`; installed: {}",
                    text::list(observed.providers.keys())
                );
                Some(Finding::unmet(Code::UrmaProviderMissing, message).hint(hint))
            }
        };
        findings.extend(
            finding.map(|finding| {
                finding.on(Kind::Urma.id(format_args!("provider/{wanted}"))).at(key)
            }),
        );
    }
    let Some(failure) = &report.init_failure else { return Some(report) };
    let folder =
        text::list(observed.provider_folders.iter().take(1).map(|folder| folder.display()));
    let finding =
        Finding::unmet(Code::UrmaInitFailed, format!("urma_init of {name} failed with {failure}"));
    findings.push(located(
        finding.hint(format!("it needs a provider in {folder} that is executable and loads")),
    ));
    None
}

fn searched(provider: &str, observed: &Observed) -> String {
    let folders: Vec<_> =
        observed.provider_folders.iter().map(|folder| folder.to_string_lossy()).collect();
    format!("there is no liburma_{provider}.so.0 or .so in {}", folders.join(" or "))
}

fn provider_fault(provider: &Provider, report: &Report) -> Option<Finding> {
    let path = provider.path.display();
    if provider.executable {
        return Some(report.broken_providers.get(&provider.path)?.finding(path));
    }
    let message = format!("{path} lacks its execute bit, so liburma skips it");
    Some(Finding::unmet(Code::UrmaProviderNotExecutable, message).hint(format!("chmod a+x {path}")))
}

/// Why programs cannot use a device that the kernel has. Only a warning if it is not declared.
pub fn unreachable(
    name: &str,
    device: &Device,
    is_declared: bool,
    observed: &Observed,
    report: &Report,
) -> Option<Finding> {
    let mut finding = if let Some(listed) = report.devices.get(name) {
        let message = format!(
            "liburma lists {name}, but cannot query it: {}",
            listed.query_failure.as_ref()?
        );
        let hint = format!(
            "/dev/uburma/{name} must exist and be open to this user; the module uburma makes it"
        );
        Finding::unmet(Code::UrmaDeviceUnusable, message).hint(hint)
    } else {
        let driver = device.driver.get().map_or("unknown", String::as_str);
        let (cause, hint) = match observed.provider(driver) {
            None => (
                "is not installed".to_owned(),
                format!("install it; {}", searched(driver, observed)),
            ),
            Some(provider) => match provider_fault(provider, report) {
                Some(fault) => {
                    (format!("does not work: {}", fault.message), fault.hint.unwrap_or_default())
                }
                None => (
                    "was not loaded, or failed to start".to_owned(),
                    format!(
                        "{} must lie in urma/ beside liburma; name it under `providers`",
                        provider.path.display()
                    ),
                ),
            },
        };
        let message = format!(
            "liburma does not list {name}, as the provider for its driver, {driver}, {cause}"
        );
        Finding::unmet(Code::UrmaDeviceWithoutProvider, message).hint(hint)
    };
    if !is_declared {
        finding.severity = Severity::Warning;
    }
    Some(finding)
}
