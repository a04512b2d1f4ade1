//! What is expected of the adapter behind a device: its PCIe link, place, board and driver.

use super::ExpectationChecker;
use super::health_spec::{DriverVersion, Lanes, Pcie, Speed};
use super::spec::AdapterExpect;
use crate::model::{Code, Device, DeviceName, Distance, Finding, KeyPath, Pattern, Platform, Seen};
use crate::resources::common::comparison::{Comparison, Count};

const INVENTED: &str = "in a virtual machine, that may not be the real layout";

impl ExpectationChecker<'_> {
    /// `key` is that of the `expect`.
    pub fn adapter(
        &mut self,
        name: &DeviceName,
        device: &Device,
        expect: AdapterExpect<'_>,
        key: &KeyPath,
    ) {
        let subject = Subject { name, device, platform: self.context.platform };
        let findings = [
            ("pcie", expect.pcie.and_then(|wanted| subject.pcie(wanted))),
            ("numa", expect.numa.and_then(|wanted| subject.numa(wanted))),
            ("board", expect.board.and_then(|wanted| subject.board(wanted))),
            ("driver-version", expect.driver_version.and_then(|wanted| subject.driver(wanted))),
            ("gpudirect", expect.gpudirect.then(|| subject.gpudirect()).flatten()),
            ("gpu-distance", expect.gpu_distance.and_then(|wanted| subject.gpu_distance(wanted))),
        ];
        for (field, finding) in findings {
            let Some(finding) = finding else { continue };
            let follows_modules = matches!(field, "driver-version" | "gpudirect");
            let awaited = if follows_modules { self.driver_change() } else { None };
            self.fail(name, key.join(field), finding, awaited);
        }
    }
}

struct Subject<'a> {
    name: &'a DeviceName,
    device: &'a Device,
    platform: &'a Platform,
}

impl Subject<'_> {
    fn unknown(&self, what: &str, reason: &str) -> Option<Finding> {
        let reason =
            if self.device.timed_out.is_some() { "the adapter did not answer" } else { reason };
        Some(Finding::unknown_health(format!("the {what} of {}", self.name), reason))
    }

    fn pcie(&self, wanted: &Pcie) -> Option<Finding> {
        let path = match self.device.pcie.known() {
            Ok(path) => path,
            Err(reason) => return self.unknown("PCIe link", reason),
        };
        let message = match wanted {
            Pcie::Full => {
                let links = path.links();
                let short = links.iter().find_map(|own| own.describe_shortfall(path));
                let Some(short) = short else {
                    return self
                        .unknown("PCIe link", links.iter().find_map(|own| own.shortfall().err())?);
                };
                if self.platform.is_virtual {
                    return self.unknown("PCIe link", &format!("{short}, but {INVENTED}"));
                }
                format!("{}: {short}; wanted full", self.name)
            }
            Pcie::Link { speed, width } => {
                let found = match path.function.current.known() {
                    Ok(found) => found,
                    Err(reason) => return self.unknown("PCIe link", reason),
                };
                let speed = speed.as_ref().filter(|own| !own.allows(&Speed(found.speed)));
                let width = width.as_ref().filter(|own| !own.allows(&Lanes(found.width)));
                let wanted = match (speed, width) {
                    (None, None) => return None,
                    (Some(speed), None) => format!("a speed of {speed}"),
                    (None, Some(width)) => format!("a width of {width}"),
                    (Some(speed), Some(width)) => {
                        format!("a speed of {speed} and a width of {width}")
                    }
                };
                format!("the PCIe link of {} runs at {found}; wanted {wanted}", self.name)
            }
        };
        let hint = "reseat the card, and look at its riser and at the slot's settings in the BIOS";
        Some(Finding::unmet(Code::PcieUnmet, message).hint(hint))
    }

    fn numa(&self, wanted: &Count) -> Option<Finding> {
        let found = match self.device.numa.known() {
            Ok(&found) => Some(found).filter(|&found| !wanted.allows(&(found as usize)))?,
            Err(reason) => return self.unknown("NUMA node", reason),
        };
        let message = format!("{} is on NUMA node {found}; wanted {wanted}", self.name);
        let hint = "look at its slot, and at the BIOS's setting for nodes per socket";
        Some(Finding::unmet(Code::NumaUnmet, message).hint(hint))
    }

    fn board(&self, wanted: &Pattern) -> Option<Finding> {
        let Some(found) = &self.device.board else {
            return self.unknown("board", "the host does not report it");
        };
        let message = format!("{} is a board {found}; wanted {wanted}", self.name);
        let hint = "another model was fitted, or another device now has this name";
        (!wanted.matches(found)).then(|| Finding::unmet(Code::BoardUnmet, message).hint(hint))
    }

    fn driver(&self, wanted: &Comparison<DriverVersion>) -> Option<Finding> {
        let version = self.device.driver_version.clone().parse(DriverVersion::reported);
        let found = match version.known() {
            Ok(version) => self.device.driver_version.get().filter(|_| !wanted.allows(version))?,
            Err(reason) => return self.unknown("driver's version", reason),
        };
        let message = format!("the driver of {} has version {found}; wanted {wanted}", self.name);
        let hint =
            "install it and reboot; a driver that came with the kernel has the kernel's release";
        Some(Finding::unmet(Code::DriverVersionUnmet, message).hint(hint))
    }

    fn gpudirect(&self) -> Option<Finding> {
        let (cause, hint) = match &self.platform.gpudirect {
            _ if self.device.software.get().is_some() => {
                ("it is a software device", "expect it only of adapters")
            }
            Seen::Is(_) => return None,
            Seen::Unknown(reason) => return self.unknown("GPUDirect support", reason),
            Seen::Absent => self.platform.why_no_gpudirect(),
        };
        let message = format!("{} cannot register a GPU's memory: {cause}", self.name);
        Some(Finding::unmet(Code::GpudirectUnmet, message).hint(hint))
    }

    fn gpu_distance(&self, wanted: Distance) -> Option<Finding> {
        let name = self.name;
        let found = match self.platform.gpu_distance(self.device) {
            Seen::Is(found) if found <= wanted => return None,
            Seen::Unknown(reason) => return self.unknown("nearest GPU", &reason),
            _ if self.platform.gpus.get().is_some_and(Vec::is_empty) => {
                "the host has no GPU".to_owned()
            }
            _ if self.platform.is_virtual => {
                return self.unknown(
                    "nearest GPU",
                    &format!("it shares no {wanted} with one, but {INVENTED}"),
                );
            }
            Seen::Is(Distance::Numa) => format!("{name} shares only a NUMA node with a GPU"),
            Seen::Is(_) => format!("{name} shares only a root complex with a GPU"),
            Seen::Absent => format!("{name} has no GPU on its NUMA node"),
        };
        let finding = Finding::unmet(Code::GpuDistanceUnmet, format!("{found}; wanted {wanted}"));
        Some(finding.hint("`rdmactl topology` shows where each is"))
    }
}
