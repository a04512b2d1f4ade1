//! The steps for each PCI function, in the order that its driver needs.

use std::collections::BTreeMap;

use super::firmware::{self, Name, SetFirmware};
use super::observe::Function;
use super::{
    AdapterSpec, Bind, Eswitch, Observed, SetEswitch, SetParameters, SetReadRequest, SetRedirect,
};
use super::{acs, binding, devlink, eswitch, read_request};
use crate::model::{
    Adapter, AdapterPart, Code, Declared, Failure, Finding, KeyPath, Kind, PciAddress, Seen, Step,
    Topology,
};
use crate::resources::common::value::KernelValue;
use crate::sys::Host;

pub trait Operations:
    From<Bind>
    + From<SetEswitch>
    + From<SetFirmware>
    + From<SetParameters>
    + From<SetReadRequest>
    + From<SetRedirect>
{
}

impl<Op> Operations for Op where
    Op: From<Bind>
        + From<SetEswitch>
        + From<SetFirmware>
        + From<SetParameters>
        + From<SetReadRequest>
        + From<SetRedirect>
{
}

pub(super) type Slots<K, V> = BTreeMap<K, Option<Declared<V>>>;

/// What the entries that match them want of some functions.
#[derive(Debug, Default)]
pub struct Wanted {
    functions: BTreeMap<PciAddress, WantedFunction>,
    /// By the address of each card's first function.
    cards: BTreeMap<PciAddress, Slots<Name, firmware::Value>>,
}

#[derive(Debug, Default)]
struct WantedFunction {
    read_request: Option<Declared<u16>>,
    redirect: Option<Declared<bool>>,
    eswitch: Option<Declared<Eswitch>>,
    parameters: Slots<String, KernelValue>,
    has_firmware: bool,
}

#[derive(Debug)]
pub struct Changes<Op> {
    /// Those that come before any change of virtual functions.
    pub first: Vec<Step<Op>>,
    pub last: Vec<Step<Op>>,
    pub findings: Vec<Finding>,
}

impl<Op> Default for Changes<Op> {
    fn default() -> Self {
        Self { first: Vec::new(), last: Vec::new(), findings: Vec::new() }
    }
}

/// The function that a planner is asked about.
pub(super) struct Subject<'a> {
    pub address: &'a PciAddress,
    pub adapter: &'a Adapter,
    pub found: &'a Function,
    pub observed: &'a Observed,
    pub topology: &'a Topology,
}

impl Wanted {
    /// Gives the conflicts with other entries. Without its driver, only what needs none is wanted.
    pub fn declare(
        &mut self,
        (address, topology): (&PciAddress, &Topology),
        (key, entry): (&KeyPath, &AdapterSpec),
        has_driver: bool,
    ) -> Vec<Finding> {
        let (own, resource) =
            (self.functions.entry(address.clone()).or_default(), || Kind::Adapter.id(address));
        let mut conflicts = Vec::new();
        macro_rules! claim {
            ($values:expr, $field:literal, $slot:expr) => {
                if let Some(value) = $values {
                    conflicts.extend(Declared::new(value, key.join($field)).claim(
                        $slot,
                        $field,
                        resource(),
                    ));
                }
            };
        }
        claim!(entry.acs_redirect, "acs-redirect", &mut own.redirect);
        let is_physical = topology.adapter(address).is_some_and(|own| own.vf.is_none());
        claim!(
            entry.max_read_request.filter(|_| is_physical),
            "max-read-request",
            &mut own.read_request
        );
        claim!(entry.eswitch.filter(|_| is_physical && has_driver), "eswitch", &mut own.eswitch);
        if has_driver {
            for (name, value) in &entry.devlink {
                let slot = own
                    .parameters
                    .entry(name.trim().to_ascii_lowercase().replace('-', "_"))
                    .or_default();
                conflicts.extend(
                    Declared::new(value.clone(), key.join("devlink").join(name)).claim(
                        slot,
                        name,
                        resource(),
                    ),
                );
            }
        }
        let card = firmware::first_of_card(topology, address);
        if is_physical {
            for (name, value) in &entry.firmware {
                let declared =
                    Declared::new(value.clone(), key.join("firmware").join(name.as_typed()));
                let slot =
                    self.cards.entry(card.clone()).or_default().entry(name.clone()).or_default();
                own.has_firmware = true;
                let conflict = declared.claim(slot, &name.to_string(), resource());
                conflicts.extend(conflict.map(|own| {
                    own.hint("a card's ports share one set of firmware settings; make them agree")
                }));
            }
        }
        conflicts
    }

    pub fn eswitch(&self, address: &str) -> Option<Eswitch> {
        Some(self.functions.get(address)?.eswitch.as_ref()?.value)
    }

    /// What the declared firmware settings change at the next boot.
    pub fn after_reboot(&self, observed: &Observed) -> Vec<firmware::AfterReboot> {
        let cards = self
            .cards
            .iter()
            .filter_map(|(address, own)| Some((address, own, observed.cards.get(address)?)));
        cards.map(|(address, own, card)| firmware::AfterReboot::of(address, own, card)).collect()
    }

    pub fn plan<Op: Operations>(
        &self,
        observed: &Observed,
        topology: &Topology,
        changes: &mut Changes<Op>,
    ) {
        let (unobserved, mut bridges) = (Function::default(), Slots::new());
        for (address, wanted) in &self.functions {
            let Some(adapter) = topology.adapter(address) else { continue };
            let found = observed.functions.get(address).unwrap_or(&unobserved);
            let subject = Subject { address, adapter, found, observed, topology };
            let mut own = Changes::default();
            own.add(wanted.read_request.as_ref(), |size| read_request::plan(&subject, size));
            own.add(wanted.redirect.as_ref(), |on| acs::plan(&subject, on, &mut bridges));
            // Drivers take more parameters in legacy mode.
            let mode = |mode| wanted.eswitch.as_ref().filter(|own| own.value == mode);
            own.add(mode(Eswitch::Legacy), |mode| eswitch::plan(&subject, mode));
            let stays_in_switchdev =
                found.eswitch == Seen::Is(Eswitch::Switchdev) && mode(Eswitch::Legacy).is_none();
            devlink::plan(&subject, &wanted.parameters, stays_in_switchdev, &mut own);
            let before = own.first.len();
            own.add(mode(Eswitch::Switchdev), |mode| eswitch::plan(&subject, mode));
            // ice changes its mode only without virtual functions, and the others want them made first.
            if !adapter.is_driven_by("ice") {
                own.last = own.first.split_off(before);
            }
            let physical = adapter.vf.as_ref().map_or(address, |vf| &vf.parent);
            let in_turn = |step: Step<Op>| step.in_turn_on(Some(physical.clone()));
            changes.first.extend(own.first.into_iter().map(in_turn));
            changes.last.extend(own.last.into_iter().map(in_turn));
            changes
                .findings
                .extend(own.findings.into_iter().map(|own| own.on(Kind::Adapter.id(address))));
        }
        for (card, wanted) in &self.cards {
            let mut all = self.functions.iter();
            if let Some((first, _)) =
                all.find(|(own, its)| its.has_firmware && own.card() == card.card())
            {
                firmware::plan((first, card), wanted, observed.cards.get(card), changes);
            }
        }
    }

    /// The other functions with which it shares a field, as they have one card or one bridge.
    /// The first of them all has the steps.
    pub fn sharing<'a>(
        &'a self,
        address: &PciAddress,
        observed: &Observed,
    ) -> Vec<(&'a PciAddress, &'static str)> {
        let root_port =
            |address: &PciAddress| observed.functions.get(address)?.bridges.get()?.first();
        let (Some(own), mut shared) = (self.functions.get(address), Vec::new()) else {
            return Vec::new();
        };
        for (other, theirs) in self.functions.iter().filter(|(other, _)| *other != address) {
            if own.has_firmware && theirs.has_firmware && other.card() == address.card() {
                shared.push((other, "firmware"));
            }
            if own.redirect.is_some()
                && theirs.redirect.is_some()
                && root_port(other) == root_port(address)
            {
                shared.push((other, "acs-redirect"));
            }
        }
        shared
    }
}

impl<Op> Changes<Op> {
    fn add<T, Steps: IntoIterator<Item = Step<Op>>>(
        &mut self,
        wanted: Option<&Declared<T>>,
        plan: impl FnOnce(&Declared<T>) -> Result<Steps, Finding>,
    ) {
        let Some(wanted) = wanted else { return };
        match plan(wanted) {
            Ok(steps) => self.first.extend(steps.into_iter().map(|own| own.entry(&wanted.key))),
            Err(mut finding) => {
                finding.keys.insert(0, wanted.key.clone());
                self.findings.push(finding);
            }
        }
    }
}

impl Subject<'_> {
    /// `what` is like "eswitch".
    pub fn known<'a, T>(&self, seen: &'a Seen<T>, what: &str) -> Result<&'a T, Finding> {
        let address = self.address;
        match (seen, &self.adapter.driver) {
            (Seen::Is(value), _) => Ok(value),
            (Seen::Unknown(reason), _) => {
                Err(Finding::unobserved(format!("the {what} of {address}"), reason))
            }
            (Seen::Absent, driver) => {
                let driver = driver
                    .as_ref()
                    .map_or("without a driver".to_owned(), |own| format!("under {own}"));
                let finding = Finding::blocker(
                    Code::SettingUnsupported,
                    format!("{address} has no {what} {driver}"),
                );
                Err(finding.hint(
                    "load its driver, or narrow the `match` so that it leaves this function out",
                ))
            }
        }
    }

    pub fn require_pcie_writes(&self) -> Result<(), Finding> {
        let message = "the kernel is locked down, and lets nobody write PCI configuration space";
        let refusal = Finding::blocker(Code::PcieLockedDown, message);
        match self.observed.is_locked_down {
            true => Err(refusal.hint(
                "set it in the BIOS or on the kernel's command line, or boot without Secure Boot",
            )),
            false => Ok(()),
        }
    }
}

/// The operations that would put a part of a function back as it is now.
pub fn record<Op: Operations>(
    host: &Host,
    address: &PciAddress,
    part: &AdapterPart,
) -> Result<Vec<Op>, Failure> {
    fn all<Op>(found: Seen<impl IntoIterator<Item = impl Into<Op>>>) -> Result<Vec<Op>, Failure> {
        match found {
            Seen::Unknown(reason) => Err(Failure::new(reason)),
            found => Ok(found.ok().into_iter().flatten().map(Into::into).collect()),
        }
    }
    match part {
        AdapterPart::ReadRequest => all(read_request::record(host, address).map(Some)),
        AdapterPart::Acs => all(acs::record(host, address).map(Some)),
        AdapterPart::Eswitch => all(eswitch::record(host, address).map(Some)),
        AdapterPart::Parameters(mode) | AdapterPart::VfParameters(mode) => {
            all(devlink::record(host, address, *mode))
        }
        AdapterPart::Firmware(names) => all(Seen::Is(firmware::record(host, address, names)?)),
        AdapterPart::Driver | AdapterPart::NoDriver => {
            all(Seen::Is(binding::record(host, address)))
        }
    }
}
