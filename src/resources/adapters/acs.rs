//! Access Control Services of the bridges above a function.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::{Slots, Subject};
use crate::model::{
    AdapterPart, Code, Declared, Effect, Failure, Finding, Item, Key, Kind, Lifetime, Operation,
    PciAddress, Seen, Step, Verb, Verification, is_vfio, text,
};
use crate::sys::Host;
use crate::sys::pci::config::{self, Acs, PCI_ACS_CR, PCI_ACS_RR, REDIRECT};
use crate::sys::pci::{self, driver, functions};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bridge {
    pub acs: Seen<Acs>,
    /// Each function below it, with its driver.
    below: BTreeMap<PciAddress, Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetRedirect {
    bridge: PciAddress,
    /// Those of `REDIRECT` that are on.
    bits: u16,
    below: Vec<PciAddress>,
}

pub fn read(host: &Host, addresses: &BTreeSet<&PciAddress>) -> BTreeMap<PciAddress, Bridge> {
    let bridge = |&own: &&PciAddress| {
        (own.clone(), Bridge { acs: config::acs(host, &pci::entry(own)), ..Bridge::default() })
    };
    let mut bridges = BTreeMap::from_iter(addresses.iter().map(bridge));
    let all = if bridges.is_empty() { None } else { functions::addresses(host).ok() };
    for function in all.into_iter().flatten().flat_map(|own| own.parse::<PciAddress>()) {
        for above in functions::bridges_above(host, &function) {
            bridges.entry(above).and_modify(|own| {
                _ = own.below.insert(function.clone(), driver::of(host, &function))
            });
        }
    }
    bridges
}

/// `claimed` has the bridges that other functions have asked for.
pub(super) fn plan<Op: From<SetRedirect>>(
    subject: &Subject<'_>,
    wanted: &Declared<bool>,
    claimed: &mut Slots<PciAddress, bool>,
) -> Result<Vec<Step<Op>>, Finding> {
    let (mut steps, mut can_redirect) = (Vec::new(), false);
    let above = subject.known(&subject.found.bridges, "PCIe path")?;
    for (address, bridge) in
        above.iter().filter_map(|own| subject.observed.bridges.get_key_value(own))
    {
        let Acs { supported, enabled } = match &bridge.acs {
            Seen::Is(acs) => *acs,
            Seen::Absent => continue,
            Seen::Unknown(reason) => {
                return Err(Finding::unobserved(
                    format!("the ACS of the bridge {address}"),
                    reason,
                ));
            }
        };
        can_redirect |= supported & PCI_ACS_RR != 0;
        let slot = claimed.entry(address.clone()).or_default();
        let is_planned = slot.is_some();
        if let Some(mut conflict) = wanted.clone().claim(
            slot,
            "acs-redirect",
            Kind::Adapter.id(format_args!("the bridge {address}")),
        ) {
            conflict.keys.retain(|own| *own != wanted.key);
            return Err(conflict.hint("both functions are below it; make them agree"));
        }
        // The kernel leaves egress control off too.
        let bits = if wanted.value {
            enabled & REDIRECT | supported & (PCI_ACS_RR | PCI_ACS_CR)
        } else {
            0
        };
        if is_planned || bits == enabled & REDIRECT {
            continue;
        }
        subject.require_pcie_writes()?;
        if let Some(why) = bridge.objection(address, bits) {
            return Err(Finding::blocker(Code::IsolationNeeded, why)
                .hint("stop what uses it and unbind it from vfio, or leave `acs-redirect` out"));
        }
        let operation = SetRedirect {
            bridge: address.clone(),
            bits,
            below: bridge.below.keys().cloned().collect(),
        };
        let step = Step::new(Verb::Update, Kind::Adapter.id(subject.address), operation);
        let note = format!(
            "on the bridge {address}: ACS control {enabled:#06x} → {:#06x}",
            enabled & !REDIRECT | bits
        );
        steps.push(step.change("acs-redirect", !wanted.value, wanted.value).note(note));
    }
    if wanted.value && !can_redirect {
        let message = format!("no bridge above {} can redirect", subject.address);
        return Err(Finding::blocker(Code::SettingUnsupported, message)
            .hint("enable ACS in the BIOS, or leave it out"));
    }
    Ok(steps)
}

pub fn record(host: &Host, address: &PciAddress) -> Seen<SetRedirect> {
    let Bridge { acs, below } = Bridge::read(host, address);
    acs.map(|own| SetRedirect {
        bridge: address.clone(),
        bits: own.enabled & REDIRECT,
        below: below.into_keys().collect(),
    })
}

impl Bridge {
    fn read(host: &Host, address: &PciAddress) -> Self {
        read(host, &[address].into()).remove(address).unwrap_or_default()
    }

    /// A virtual machine could then write to its neighbours, past the IOMMU.
    fn objection(&self, address: &PciAddress, bits: u16) -> Option<String> {
        let lent = self.below.iter().filter(|(_, driver)| driver.as_deref().is_some_and(is_vfio));
        let lent = Vec::from_iter(lent.map(|(own, _)| own));
        let weakens = self.acs.get()?.enabled & REDIRECT & !bits != 0;
        (weakens && !lent.is_empty()).then(|| {
            format!("the bridge {address} isolates what is bound to vfio: {}", text::list(lent))
        })
    }
}

impl Display for SetRedirect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "turn ACS redirect {} on the bridge {}",
            if self.bits == 0 { "off" } else { "on" },
            self.bridge
        )
    }
}

impl Operation<Host> for SetRedirect {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let found =
            config::acs(host, &pci::entry(&self.bridge)).known().map_err(Failure::new)?.enabled;
        Ok(Verification::reached_if(found & REDIRECT == self.bits, || {
            format!("its ACS control is {found:#06x}")
        }))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match Bridge::read(host, &self.bridge).objection(&self.bridge, self.bits) {
            Some(why) => Err(Failure::new(why).hint("stop what uses it, and unbind it from vfio")),
            None => config::set_redirect(host, &pci::entry(&self.bridge), self.bits),
        }
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Boot
    }

    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    /// The root complex may refuse what it is now sent of a GPU's traffic.
    fn effects(&self) -> Vec<Effect> {
        let below = if self.bits == 0 { &[] } else { self.below.as_slice() };
        let cut_off = below.iter().cloned().map(Effect::CutOffFunction);
        self.item().map(|own| Effect::Write(own.key)).into_iter().chain(cut_off).collect()
    }

    fn item(&self) -> Option<Item> {
        Some(Key::Adapter(self.bridge.clone(), AdapterPart::Acs).into())
    }
}
