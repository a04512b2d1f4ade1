//! What is expected of an entry's devices together, and of each.

use super::ExpectationChecker;
use super::quantities::Firmware;
use super::spec::Moderation;
use crate::model::{Code, Device, DeviceName, Finding, Key, KeyPath, PortState, Seen, text};
use crate::resources::common::comparison::{Comparison, Count};

impl ExpectationChecker<'_> {
    fn key(&self, field: &str) -> KeyPath {
        self.entry.key.join("expect").join(field)
    }

    pub fn totals(&mut self) {
        let entry = self.entry;
        let Some(expect) = &entry.spec.expect else { return };
        let label = entry.key.keys().last().unwrap_or_default();
        let found = entry.devices.len();
        if let Some(wanted) = expect.count.as_ref().filter(|wanted| !wanted.allows(&found)) {
            let message = format!(
                "{label} matches {} ({}); wanted {wanted}",
                text::count(found, "device"),
                text::list(entry.devices.keys())
            );
            let finding = Finding::unmet(Code::CountUnmet, message)
                .hint("if there are too many, narrow `match`; if too few, `lspci` and `dmesg` show an adapter that failed");
            self.fail(label, self.key("count"), finding, self.driver_change());
        }
        if let Some(wanted) = &expect.active_ports {
            self.active_ports(label, wanted);
        }
    }

    fn active_ports(&mut self, label: &str, wanted: &Count) {
        let (mut active, mut idle, mut unknown) = (0, Vec::new(), Vec::new());
        let (mut ports, mut created) = (Vec::new(), None);
        for (name, present) in &self.entry.devices {
            let Some(device) =
                present.as_ref().and_then(|name| self.context.topology.devices.get(name))
            else {
                created = Some(name);
                continue;
            };
            if device.ports.is_empty() {
                unknown.push(format!("{name} lists no ports"));
            }
            for (number, port) in &device.ports {
                ports.push(port);
                match port.state.known() {
                    Ok(PortState::Active) => active += 1,
                    Ok(state) => idle.push(format!("{name} port {number} is {state}")),
                    Err(reason) => unknown.push(format!("for {name} port {number}, {reason}")),
                }
            }
        }
        let possible = active..=active + unknown.len();
        let allowed = possible.clone().filter(|number| wanted.allows(number)).count();
        let finding = match unknown.first() {
            _ if allowed == possible.count() => return,
            Some(reason) if allowed > 0 => {
                Finding::unobserved(format!("the number of active ports of {label}"), reason)
            }
            _ => {
                let others = (!idle.is_empty()).then(|| format!(" ({})", text::list(&idle)));
                let found = text::count(active, "active port") + &others.unwrap_or_default();
                Finding::unmet(
                    Code::ActivePortsUnmet,
                    format!("{label} has {found}; wanted {wanted}"),
                )
                .hint("`rdmactl status` shows each port")
            }
        };
        let awaited = created
            .and_then(|name| self.creation(name))
            .or_else(|| ports.iter().find_map(|port| self.link_change(port, &[Key::State])));
        self.fail(label, self.key("active-ports"), finding, awaited);
    }

    pub fn future_device(&mut self, name: &DeviceName) {
        let message = format!("what is expected of {name} is checked once it exists");
        let finding = Finding::deferred(Code::ExpectationDeferred, message);
        self.fail(name, self.entry.key.join("expect"), finding, None);
    }

    pub fn device(&mut self, name: &DeviceName, device: &Device) {
        if let Some(expect) = &self.entry.spec.expect {
            let old = expect.firmware.as_ref().and_then(|wanted| firmware(name, device, wanted));
            if let Some(finding) = old {
                self.fail(name, self.key("firmware"), finding, None);
            }
            let wanted = expect.cq_moderation.as_ref();
            if let Some(finding) = wanted.and_then(|wanted| moderation(name, device, wanted)) {
                let is_unknown = matches!(device.cq_moderation, Seen::Unknown(_));
                let awaited = if is_unknown { self.verbs_change() } else { None };
                self.fail(name, self.key("cq-moderation"), finding, awaited);
            }
            self.adapter(name, device, expect.of_adapter(), &self.entry.key.join("expect"));
        }
        self.ports(name, device);
    }
}

fn firmware(name: &str, device: &Device, wanted: &Comparison<Firmware>) -> Option<Finding> {
    let version = device.firmware.clone().parse(Firmware::reported);
    match version.known().and_then(|version| Ok((version, device.firmware.known()?))) {
        Ok((version, _)) if wanted.allows(version) => None,
        Ok((_, found)) => Some(
            Finding::unmet(
                Code::FirmwareUnmet,
                format!("{name} has firmware {found}; wanted {wanted}"),
            )
            .hint("install it with the vendor's tool; it runs after a reset of the adapter"),
        ),
        Err(reason) => Some(Finding::unobserved(format!("the firmware of {name}"), reason)),
    }
}

fn moderation(name: &str, device: &Device, wanted: &Moderation) -> Option<Finding> {
    let (period, count) = (wanted.period.map(|period| period.0), wanted.count);
    let found = match &device.cq_moderation {
        Seen::Unknown(reason) => {
            return Some(Finding::unobserved(format!("the CQ moderation of {name}"), reason));
        }
        Seen::Is(most) if period <= Some(most.period_microseconds) && count <= Some(most.count) => {
            return None;
        }
        Seen::Is(most) => format!(
            "moderates completion queues up to a period of {}us and a count of {}",
            most.period_microseconds, most.count
        ),
        Seen::Absent => "cannot moderate completion queues".to_owned(),
    };
    let wanted = match (period, count) {
        (Some(period), Some(count)) => format!("a period of {period}us and a count of {count}"),
        (Some(period), None) => format!("a period of {period}us"),
        (None, Some(count)) => format!("a count of {count}"),
        (None, None) => "any moderation".to_owned(),
    };
    let finding =
        Finding::unmet(Code::CqModerationUnmet, format!("{name} {found}; wanted {wanted}"));
    Some(finding.hint("the adapter and its driver set these limits"))
}
