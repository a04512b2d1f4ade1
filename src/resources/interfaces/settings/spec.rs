//! The fields `coalesce`, `sriov` and `sysctl`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Finding, InterfaceName, KeyPath, SysctlName};
use crate::resources::common::declared::Declared;
use crate::resources::common::value::KernelValue;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Coalesce {
    /// Microseconds to delay an interrupt after a packet arrives.
    rx_usecs: Option<u32>,
    /// The most packets to receive before an interrupt.
    rx_frames: Option<u32>,
    /// `rx-usecs` while an interrupt is being served.
    rx_usecs_irq: Option<u32>,
    /// `rx-frames` while an interrupt is being served.
    rx_frames_irq: Option<u32>,
    /// Microseconds to delay an interrupt after a packet is sent.
    tx_usecs: Option<u32>,
    /// The most packets to send before an interrupt.
    tx_frames: Option<u32>,
    /// `tx-usecs` while an interrupt is being served.
    tx_usecs_irq: Option<u32>,
    /// `tx-frames` while an interrupt is being served.
    tx_frames_irq: Option<u32>,
    /// Whether the driver adapts the receive values to the load.
    adaptive_rx: Option<bool>,
    /// Whether the driver adapts the send values to the load.
    adaptive_tx: Option<bool>,
    /// Whether each receive completion restarts the timer.
    cqe_mode_rx: Option<bool>,
    /// Whether each send completion restarts the timer.
    cqe_mode_tx: Option<bool>,
}

impl Coalesce {
    /// Those that are declared; a switch is 0 or 1.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        let fields = [
            ("rx-usecs", self.rx_usecs),
            ("rx-frames", self.rx_frames),
            ("rx-usecs-irq", self.rx_usecs_irq),
            ("rx-frames-irq", self.rx_frames_irq),
            ("tx-usecs", self.tx_usecs),
            ("tx-frames", self.tx_frames),
            ("tx-usecs-irq", self.tx_usecs_irq),
            ("tx-frames-irq", self.tx_frames_irq),
            ("adaptive-rx", self.adaptive_rx.map(u32::from)),
            ("adaptive-tx", self.adaptive_tx.map(u32::from)),
            ("cqe-mode-rx", self.cqe_mode_rx.map(u32::from)),
            ("cqe-mode-tx", self.cqe_mode_tx.map(u32::from)),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sriov {
    /// How many virtual functions are enabled.
    pub vfs: Option<u16>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "InterfaceSysctls")]
pub struct Sysctls {
    /// `net.ipv4.conf.<interface>.*`, by the last part of the name.
    pub ipv4: BTreeMap<String, KernelValue>,
    /// `net.ipv6.conf.<interface>.*`, by the last part of the name.
    pub ipv6: BTreeMap<String, KernelValue>,
}

impl Sysctls {
    /// `entry` is the key of the entry that has them.
    pub fn of(
        &self,
        interface: &InterfaceName,
        entry: &KeyPath,
    ) -> Vec<(SysctlName, Declared<KernelValue>)> {
        let named = self.named(interface, entry);
        named.filter_map(|(name, declared)| Some((name.ok()?, declared))).collect()
    }

    pub fn validate(&self, entry: &KeyPath) -> Vec<Finding> {
        let mut seen = BTreeMap::new();
        let errors = self.named("all", entry).filter_map(|(name, declared)| match name {
            Ok(name) => {
                let other = seen.insert(name.clone(), declared.clone())?;
                declared.spelled_twice(&other, name.split().1)
            }
            Err(refusal) => Some(Finding::refused_name(&refusal).at(declared.key)),
        });
        errors.collect()
    }

    fn named(
        &self,
        interface: &str,
        entry: &KeyPath,
    ) -> impl Iterator<Item = (Result<SysctlName, String>, Declared<KernelValue>)> {
        let families = [("ipv4", &self.ipv4), ("ipv6", &self.ipv6)];
        families.into_iter().flat_map(move |(family, values)| {
            values.iter().map(move |(typed, value)| {
                let leaf = typed.to_ascii_lowercase().replace('-', "_");
                let key = entry.join("sysctl").join(family).join(typed);
                (
                    SysctlName::of_interface(family, interface, &leaf),
                    Declared::new(value.clone(), key),
                )
            })
        })
    }
}
