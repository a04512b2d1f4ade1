//! Comparing the `urma` section with the host.

use std::collections::BTreeMap;

use super::spec::{Expect, key};
use super::sysfs::Device;
use super::{Observed, Spec, library};
use crate::model::{Code, Context, Draft, Finding, KeyPath, Kind, PortState, Severity, text};
use crate::resources::common::comparison::Count;

pub fn plan<Op>(
    spec: Option<&Spec>,
    observed: &Observed,
    _context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let Some(spec) = spec else { return };
    let mut findings = check(spec, observed);
    // Loading a module can bring devices.
    let waits = |finding: &Finding| {
        finding.severity == Severity::Unmet
            && finding.code.as_str().starts_with("urma-")
            && !finding.code.as_str().starts_with("urma-provider-")
    };
    if draft.planned.changes_any(&[Kind::Module]) && findings.iter().any(waits) {
        findings.retain(|finding| !waits(finding));
        let finding =
            Finding::deferred(Code::UrmaDeferred, "URMA is checked once the modules are loaded");
        findings.push(finding.on(Kind::Urma.id("library")).at(KeyPath::new("urma")));
    }
    draft.findings.extend(findings);
}

fn check(spec: &Spec, observed: &Observed) -> Vec<Finding> {
    let mut findings = Vec::new();
    let report = library::check(spec, observed, &mut findings);
    let wants_devices = spec.devices().next().is_some();
    if !observed.missing_modules.is_empty() {
        let missing = text::list(&observed.missing_modules);
        let message =
            format!("programs can reach no URMA device, as the kernel has not loaded {missing}");
        let mut finding =
            Finding::unmet(Code::UrmaModuleMissing, message).on(Kind::Urma.id("modules"));
        if !wants_devices {
            finding.severity = Severity::Warning;
        }
        let hint = "declare ubcore, uburma and the device's driver, such as udma, under `modules`";
        findings.push(finding.at(KeyPath::new("urma")).hint(hint));
    }
    let devices = match observed.devices.known() {
        Ok(devices) => devices,
        Err(reason) => {
            let finding =
                Finding::unobserved("the list of URMA devices", reason).at(key("devices"));
            findings.extend(wants_devices.then_some(finding));
            return findings;
        }
    };

    for (name, wanted) in spec.devices() {
        let key = key("devices").join(name);
        let found = match (devices.get(name), &wanted.expect) {
            (None, _) => vec![absent(name, devices).at(key)],
            (Some(device), Some(expect)) => expectations(name, device, expect, &key.join("expect")),
            (Some(_), None) => Vec::new(),
        };
        findings.extend(found.into_iter().map(|finding| finding.on(Kind::Urma.id(name))));
    }
    for (name, device) in devices {
        let is_declared = spec.declares(name);
        let finding = report
            .and_then(|report| library::unreachable(name, device, is_declared, observed, report));
        let key = if is_declared { key("devices").join(name) } else { KeyPath::new("urma") };
        findings.extend(finding.map(|finding| finding.on(Kind::Urma.id(name)).at(key)));
    }
    findings
}

fn absent(name: &str, devices: &BTreeMap<String, Device>) -> Finding {
    let message =
        format!("there is no URMA device {name}; the host has {}", text::list(devices.keys()));
    let guess = text::nearest(name, devices.keys().map(String::as_str));
    let hint = guess.map_or("load its driver, such as udma".to_owned(), |guess| {
        format!("did you mean {guess}?")
    });
    Finding::unmet(Code::UrmaDeviceMissing, message).hint(hint)
}

fn expectations(name: &str, device: &Device, expect: &Expect, key: &KeyPath) -> Vec<Finding> {
    let unmet = |message: String| Finding::unmet(Code::UrmaExpectation, message);
    let mut findings = Vec::new();
    if let Some(wanted) = expect.state {
        let ports = device.ports.iter().filter_map(|(number, port)| match port.state.known() {
            Ok(state) if *state == wanted => None,
            Ok(state) => Some(unmet(format!("port {number} of {name} is {state}, not {wanted}"))),
            Err(reason) => Some(Finding::unobserved(
                format_args!("the state of port {number} of {name}"),
                reason,
            )),
        });
        let portless = device
            .ports
            .is_empty()
            .then(|| unmet(format!("{name} has no port that could be {wanted}")));
        findings.extend(ports.chain(portless).map(|finding| finding.at(key.join("state"))));
    }

    let mut count =
        |field: &str, noun: &str, wanted: &Option<Count>, found: Result<usize, &str>| {
            let finding = wanted.as_ref().and_then(|wanted| match found {
                Ok(found) if wanted.allows(&found) => None,
                Ok(found) => Some(unmet(format!(
                    "{name} has {}, and {wanted} is wanted",
                    text::count(found, noun)
                ))),
                Err(reason) => Some(Finding::unobserved(
                    format_args!("the number of {noun}s of {name}"),
                    reason,
                )),
            });
            findings.extend(finding.map(|finding| finding.at(key.join(field))));
        };
    let states = device.ports.values().map(|port| port.state.known());
    let active = states.map(|state| Ok(usize::from(*state? == PortState::Active))).sum();
    count("active-ports", "active port", &expect.active_ports, active);
    count("eids", "EID", &expect.eids, device.eids.known().map(BTreeMap::len));
    findings
}
