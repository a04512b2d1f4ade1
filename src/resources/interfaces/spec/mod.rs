//! The `interfaces` section.

mod addresses;
mod routes;
mod selector;
mod validate;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::addresses::{AddressSpec, HostFrom, OtherAddresses};
pub use self::routes::{RouteSpec, SourceRouting};
pub use self::selector::Selector;
pub use self::validate::validate;
use super::sriov::Sriov;
use super::sysctls::Sysctls;
use crate::model::{
    InterfaceName, IpoibMode, PKEY_FULL_MEMBER, Pattern, placeholders, scalar, text,
};
use crate::resources::common::comparison::Count;
use crate::resources::common::indexed::Indexed;
use crate::resources::common::reference::NameOrReference;
use crate::settings::with_settings;

/// By interface name or, with `match` or `name`, by label.
pub type Spec = BTreeMap<String, Box<InterfaceSpec>>;

const PARENT: &str = "{parent}";

with_settings! {
    interface
    #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    pub struct InterfaceSpec {
        /// Picks interfaces by their properties; the entry's key is then only a label.
        #[serde(rename = "match")]
        pub selector: Option<Box<Selector>>,
        /// Whether it is fine for nothing to match.
        pub optional: Option<bool>,
        /// The interface's name, if not the key. With `match`, it renames. It may hold `{index}`,
        /// and with `type` also `{parent}`.
        pub name: Option<String>,
        /// Makes it a VLAN or an IPoIB partition, which is created if it is missing.
        #[serde(rename = "type")]
        pub link_type: Option<LinkType>,
        /// The interface under it: a name, a glob, or `{ref: label}`.
        pub parent: Option<NameOrReference<Pattern>>,
        /// A VLAN's id, from 1 to 4094.
        pub vlan_id: Option<Indexed<VlanId>>,
        /// A partition's key, such as 0x8001.
        pub pkey: Option<Pkey>,
        /// The mode of an IPoIB interface. The kernel moves the MTU with it.
        pub ipoib_mode: Option<IpoibMode>,
        /// The administrative state. `absent` deletes a VLAN or a partition.
        pub state: Option<State>,
        /// The interface's MTU, in bytes.
        pub mtu: Option<u32>,
        /// Addresses to add, such as 192.0.2.1/24.
        pub addresses: Vec<AddressSpec>,
        /// What becomes of its other static addresses. The default is `keep`.
        pub other_addresses: Option<OtherAddresses>,
        /// Routes through the interface.
        pub routes: Vec<RouteSpec>,
        /// Makes traffic from the interface's addresses leave by it.
        pub source_routing: Option<Box<SourceRouting>>,
        /// Virtual functions.
        pub sriov: Option<Box<Sriov>>,
        /// Sysctls of each interface that the entry stands for.
        pub sysctl: Option<Box<Sysctls>>,
        /// What is only checked.
        pub expect: Option<Box<Expect>>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "InterfaceState")]
pub enum State {
    Up,
    Down,
    Absent,
    /// Cancels an entry of an earlier file.
    Ignore,
}

impl From<bool> for State {
    fn from(up: bool) -> Self {
        if up { Self::Up } else { Self::Down }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LinkType {
    Vlan,
    Ipoib,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "InterfaceExpect")]
pub struct Expect {
    /// How many interfaces the entry stands for.
    pub count: Option<Count>,
}

#[derive(Clone, Copy, Debug)]
pub struct VlanId(pub u16);

impl TryFrom<String> for VlanId {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let id = scalar::integer(&typed).ok().and_then(|id| id.try_into().ok());
        let refusal = || format!("{:?} is not a VLAN id; use 1 to 4094", text::shorten(&typed));
        id.filter(|id| (1..=4094).contains(id)).map(Self).ok_or_else(refusal)
    }
}

/// With the bit for full membership, which the kernel always sets.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Pkey(pub u16);

impl TryFrom<String> for Pkey {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let shown = text::shorten(&typed);
        match scalar::integer(&typed).ok().and_then(|key| u16::try_from(key).ok()) {
            // Interfaces are named like ib0.8001, in hexadecimal.
            Some(8000..=9999) if !typed.contains(['x', 'X']) => {
                Err(format!("{shown:?} may be meant as hexadecimal; write 0x{}", shown.trim()))
            }
            Some(key) if key & !PKEY_FULL_MEMBER != 0 => Ok(Self(key | PKEY_FULL_MEMBER)),
            _ => Err(format!("{shown:?} is not a partition key; use 0x8001 to 0xffff")),
        }
    }
}

impl InterfaceSpec {
    pub fn is_ignored(&self) -> bool {
        self.state == Some(State::Ignore)
    }

    pub fn is_present(&self) -> bool {
        !matches!(self.state, Some(State::Ignore | State::Absent))
    }

    /// Whether its key is the name of its one interface.
    pub fn is_by_key(&self) -> bool {
        self.selector.is_none() && (self.name.is_none() || self.link_type.is_none())
    }

    pub fn renames(&self) -> bool {
        self.selector.is_some() && self.name.is_some()
    }

    pub fn has_routing(&self) -> bool {
        !self.routes.is_empty() || self.source_routing.is_some()
    }

    /// Whether planning it takes the interface's addresses.
    pub fn has_addressing(&self) -> bool {
        !self.addresses.is_empty() || self.other_addresses.is_some() || self.has_routing()
    }

    pub fn has_ipv6(&self) -> bool {
        self.addresses.iter().any(AddressSpec::is_ipv6)
            || self.routes.iter().any(RouteSpec::is_ipv6)
    }

    /// The first field that holds `{index}`.
    pub fn indexed_field(&self) -> Option<&'static str> {
        let fields = [
            ("name", self.name.as_deref().is_some_and(placeholders::has_index)),
            ("vlan-id", self.vlan_id.as_ref().is_some_and(Indexed::has_index)),
            ("sriov", self.sriov.as_deref().is_some_and(Sriov::has_index)),
            ("addresses", self.addresses.iter().any(AddressSpec::has_index)),
            ("routes", self.routes.iter().any(RouteSpec::has_index)),
            (
                "source-routing",
                self.source_routing.as_ref().is_some_and(|own| own.table.has_index()),
            ),
        ];
        fields.into_iter().find_map(|(field, has)| has.then_some(field))
    }

    /// Whether the name differs from one of its interfaces to the next.
    pub fn names_each(&self) -> bool {
        self.name.as_ref().is_some_and(|own| placeholders::has_index(own) || own.contains(PARENT))
    }

    /// The name that it gives. None if that needs an index, and there is none.
    pub fn name_at(
        &self,
        label: &str,
        parent: Option<&str>,
        index: Option<usize>,
    ) -> Option<Result<InterfaceName, String>> {
        let name = placeholders::with_any_index(self.name.as_deref().unwrap_or(label), index)?;
        Some(name.and_then(|name| {
            InterfaceName::chosen(&name.replace(PARENT, parent.unwrap_or(PARENT)))
        }))
    }
}
