//! The `adapters` section.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::firmware;
use crate::model::{Adapter, Code, Finding, Findings, KeyPath, Pattern, PciAddress, scalar, text};
use crate::resources::common::any_of::{AnyOf, allows};
use crate::resources::common::function::{FunctionKind, Parents, Related};
use crate::resources::common::pattern::{HardwarePattern, describe, holds};
use crate::resources::common::value::KernelValue;

/// By PCI address or, with `match`, by label.
pub type Spec = BTreeMap<String, AdapterSpec>;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AdapterSpec {
    /// Picks PCI functions by their properties; the entry's key is then only a label.
    #[serde(rename = "match")]
    pub selector: Option<Box<Selector>>,
    /// Whether it is fine for nothing to match.
    pub optional: Option<bool>,
    /// The most bytes that it reads from memory at once: 128, 256, 512, 1024, 2048 or 4096.
    pub max_read_request: Option<u16>,
    /// Whether the bridges above it send peers' traffic through the root complex.
    pub acs_redirect: Option<bool>,
    pub eswitch: Option<Eswitch>,
    /// Parameters by the names that `devlink dev param` shows.
    pub devlink: BTreeMap<String, KernelValue>,
    /// Settings by the names that `mstconfig query` shows. They are live after a reboot.
    pub firmware: BTreeMap<firmware::Name, firmware::Value>,
}

/// The mode of the embedded switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Eswitch {
    Legacy,
    Switchdev,
}

/// Conditions, all of which must hold. Of a list, any one must.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "AdapterMatch")]
pub struct Selector {
    /// Its PCI vendor id, such as 0x15b3.
    vendor: Option<AnyOf<PciId>>,
    /// Its PCI device id, such as 0x1021.
    device: Option<AnyOf<PciId>>,
    /// Such as 0000:3b:00.0, or a glob. Without it, only network adapters match.
    pci: Option<AnyOf<HardwarePattern>>,
    /// Such as mlx5_core, or a glob.
    driver: Option<AnyOf<Pattern>>,
    /// The kind of PCI function.
    function: Option<AnyOf<FunctionKind>>,
    /// The physical function of a virtual one: an interface's name, a PCI address or `{ref: label}`.
    pub parent: Parents,
    /// The number of a virtual function, from 0.
    pub vf: Option<AnyOf<u16>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline, extend("type" = ["string", "integer"]))]
struct PciId(u32);

impl TryFrom<String> for PciId {
    type Error = String;

    /// YAML tools rewrite 0x15b3 as 5555, and lspci shows it as 15b3.
    fn try_from(typed: String) -> Result<Self, String> {
        let id =
            scalar::integer(&typed).or_else(|_| scalar::integer(&format!("0x{}", typed.trim())));
        let refusal =
            || format!("{:?} is not a PCI id; write it like 0x15b3", text::shorten(&typed));
        id.ok()
            .and_then(|own| u16::try_from(own).ok())
            .map(|own| Self(own.into()))
            .ok_or_else(refusal)
    }
}

impl Display for PciId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#06x}", self.0)
    }
}

impl Eswitch {
    pub fn switchdev_if(on: bool) -> Self {
        if on { Self::Switchdev } else { Self::Legacy }
    }
}

impl Selector {
    pub fn matches(&self, address: &PciAddress, adapter: &Adapter, related: &Related) -> bool {
        let function =
            if adapter.vf.is_some() { FunctionKind::Virtual } else { FunctionKind::Physical };
        (adapter.is_network || self.pci.is_some())
            && allows(&self.vendor, |own| adapter.vendor == Some(own.0))
            && allows(&self.device, |own| adapter.device == Some(own.0))
            && allows(&self.pci, |own| own.matches(Some(address)))
            && holds(&self.driver, adapter.driver.as_deref())
            && allows(&self.function, |&own| own == function)
            && related.allows_function(Some(address))
    }

    /// Whether it can pick nothing but virtual functions.
    pub fn is_for_vfs(&self) -> bool {
        self.parent.is_some()
            || self.vf.is_some()
            || !allows(&self.function, |&own| own != FunctionKind::Virtual)
    }
}

impl Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vendor, device, pci, driver, function, parent, vf } = self;
        let fields = [
            describe("vendor", vendor),
            describe("device", device),
            describe("pci", pci),
            describe("driver", driver),
            describe("function", function),
            describe("parent", parent),
            describe("vf", vf),
        ];
        formatter.write_str(&Vec::from_iter(fields.into_iter().flatten()).join(", "))
    }
}

impl AdapterSpec {
    /// The first field that only a physical function has.
    pub fn physical_field(&self) -> Option<&'static str> {
        let fields = [
            ("max-read-request", self.max_read_request.is_some()),
            ("eswitch", self.eswitch.is_some()),
            ("firmware", !self.firmware.is_empty()),
        ];
        fields.into_iter().find_map(|(field, has)| has.then_some(field))
    }
}

pub fn validate(spec: &Spec) -> Vec<Finding> {
    let mut errors = Findings::default();
    for (label, entry) in spec {
        let key = KeyPath::new("adapters").join(label);
        errors.extend(match &entry.selector {
            None => label.parse::<PciAddress>().err().map(|_| {
                Finding::error(
                    Code::InvalidName,
                    format!("{:?} is not a PCI address", text::shorten(label)),
                )
                .at(key.clone())
                .hint("write it like 0000:3b:00.0, or add a `match`")
            }),
            Some(own) if own.to_string().is_empty() => Some(
                Finding::error(
                    Code::EmptyMatch,
                    format!("the `match` of {label} has no condition"),
                )
                .at(key.join("match"))
                .hint("to pick every network adapter, write `match: {function: physical}`"),
            ),
            Some(own) => entry.physical_field().filter(|_| own.is_for_vfs()).map(|field| {
                Finding::error(
                    Code::InvalidEntry,
                    format!("a virtual function has no `{field}` of its own"),
                )
                .at(key.join(field))
                .hint("declare it for the physical function")
            }),
        });
        if let Some(size) = entry
            .max_read_request
            .filter(|own| !own.is_power_of_two() || !(128..=4096).contains(own))
        {
            let finding =
                Finding::error(Code::InvalidValue, format!("{size} is not a read request size"));
            errors.push(
                finding
                    .at(key.join("max-read-request"))
                    .hint("use 128, 256, 512, 1024, 2048 or 4096"),
            );
        }
    }
    errors.into_vec()
}
