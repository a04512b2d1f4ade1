//! The `interfaces` section.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sriov::Sriov;
use super::sysctls::Sysctls;
use crate::model::{Code, Finding, Interface, InterfaceName, KeyPath, Topology, text};
use crate::resources::common::pattern::{HardwarePattern, Pattern, all_hold, describe};
use crate::settings::with_settings;

/// By interface name or, with `match`, by label.
pub type Spec = BTreeMap<String, InterfaceSpec>;

with_settings! {
    interface
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub struct InterfaceSpec {
        /// Picks interfaces by their properties; the entry's key is then only a label.
        #[serde(rename = "match")]
        pub selector: Option<Selector>,
        /// Whether it is fine for nothing to match.
        pub optional: Option<bool>,
        /// The administrative state.
        pub state: Option<State>,
        /// The interface's MTU, in bytes.
        pub mtu: Option<u32>,
        /// Addresses to add, such as 192.0.2.1/24. Others stay.
        pub addresses: Vec<HostAddress>,
        /// Virtual functions.
        pub sriov: Option<Sriov>,
        /// Sysctls of each interface that the entry stands for.
        pub sysctl: Option<Sysctls>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "InterfaceState")]
pub enum State {
    Up,
    Down,
    /// Cancels an entry of an earlier file.
    Ignore,
}

impl From<bool> for State {
    fn from(up: bool) -> Self {
        if up { Self::Up } else { Self::Down }
    }
}

/// Globs, all of which must hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "InterfaceMatch")]
pub struct Selector {
    /// The name, or an alternative name.
    pub name: Option<Pattern>,
    /// The permanent address, where there is one.
    pub mac: Option<HardwarePattern>,
    /// Such as mlx5_core.
    pub driver: Option<Pattern>,
    /// Such as 0000:3b:00.0. By itself it passes over representors and subfunctions.
    pub pci: Option<HardwarePattern>,
    /// Such as vlan, bond, veth, physical or loopback.
    pub kind: Option<Pattern>,
}

impl Selector {
    pub fn matches(&self, name: &InterfaceName, interface: &Interface) -> bool {
        let mut names = std::iter::once(name.as_str())
            .chain(interface.alternative_names.iter().map(String::as_str));
        self.name.as_ref().is_none_or(|pattern| names.any(|name| pattern.matches(name)))
            && all_hold([
                (&self.driver, interface.driver.as_deref()),
                (&self.kind, interface.kind_name()),
            ])
            && self.mac.as_ref().is_none_or(|pattern| pattern.matches(interface.mac.as_deref()))
            && self.pci.as_ref().is_none_or(|pattern| {
                pattern.matches(interface.pci.as_deref())
                    && (interface.role.is_none() || self.singles_out(interface))
            })
    }

    /// Whether it asks for this one among those that share a PCI address.
    fn singles_out(&self, interface: &Interface) -> bool {
        let by_driver = !interface.is_representor()
            && self.driver.as_ref().is_some_and(|own| own.literal().is_some());
        self.name.is_some() || self.mac.is_some() || by_driver
    }
}

impl Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, mac, driver, pci, kind } = self;
        let fields = [
            describe("name", name),
            describe("mac", mac),
            describe("driver", driver),
            describe("pci", pci),
            describe("kind", kind),
        ];
        formatter.write_str(&fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// An address with its prefix length.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct HostAddress(pub IpNet);

impl TryFrom<String> for HostAddress {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let shown = text::shorten(&typed);
        let Some((address, prefix)) = typed.trim().split_once('/') else {
            return Err(format!(
                "{shown:?} is not an address with a prefix length; write it like 192.0.2.1/24"
            ));
        };
        let network = address
            .parse()
            .ok()
            .zip(prefix.parse().ok())
            .and_then(|(address, prefix)| IpNet::new(address, prefix).ok());
        match network {
            Some(network) if network.addr().is_unspecified() || network.addr().is_multicast() => {
                Err(format!("{shown:?} cannot be an interface's address; give a unicast address"))
            }
            Some(network) => Ok(Self(network)),
            None => Err(format!(
                "{shown:?} is not an address; write one a list item, like 192.0.2.1/24 or 2001:db8::1/64"
            )),
        }
    }
}

impl InterfaceSpec {
    pub fn is_ignored(&self) -> bool {
        self.state == Some(State::Ignore)
    }

    /// The interfaces that the entry with this key stands for.
    pub fn select<'a>(&self, label: &str, topology: &'a Topology) -> Vec<&'a InterfaceName> {
        let Some(selector) = &self.selector else {
            return topology.interface(label).map(|(name, _)| name).into_iter().collect();
        };
        let interfaces = topology.interfaces.iter();
        let matching = interfaces.filter(|(name, interface)| selector.matches(name, interface));
        matching.map(|(name, _)| name).collect()
    }
}

pub fn validate(spec: &Spec) -> Vec<Finding> {
    const MTUS: std::ops::RangeInclusive<u32> = 1..=i32::MAX as u32;
    let mut errors = Vec::new();
    for (label, entry) in spec.iter().filter(|(_, entry)| !entry.is_ignored()) {
        let key = || KeyPath::new("interfaces").join(label);
        // An alternative name may be long, so only its characters are checked.
        let refusal = label
            .chars()
            .take(if label.len() < 128 { 15 } else { 128 })
            .collect::<String>()
            .parse::<InterfaceName>()
            .err();
        match &entry.selector {
            Some(selector) if selector.to_string().is_empty() => errors.push(
                Finding::error(
                    Code::EmptyMatch,
                    format!("the `match` of {label} has no condition"),
                )
                .at(key().join("match"))
                .hint("to pick every interface, write `match: {name: \"*\"}`"),
            ),
            None if label.contains(['*', '?', '[', '{']) => errors.push(
                Finding::error(
                    Code::InvalidName,
                    format!("the key {label:?} is a name, and cannot be a glob"),
                )
                .at(key())
                .hint(format!("give the entry any label, and `match: {{name: {label:?}}}`")),
            ),
            None if label.is_ascii() || label.len() >= 128 => {
                errors.extend(refusal.map(|message| {
                    Finding::error(Code::InvalidName, message)
                        .at(key())
                        .hint("use the name that `ip link` shows, or add a `match`")
                }))
            }
            _ => {}
        }
        errors.extend(entry.sysctl.iter().flat_map(|sysctls| sysctls.validate(&key())));
        if let Some(mtu) = entry.mtu.filter(|mtu| !MTUS.contains(mtu)) {
            let finding = Finding::error(Code::InvalidValue, format!("{mtu} is not an MTU"))
                .at(key().join("mtu"));
            errors.push(finding.hint("give it in bytes, such as 1500 or 9000"));
        }
    }
    errors
}
