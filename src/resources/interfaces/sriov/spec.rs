//! An interface's `sriov`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Code, Declared, Finding, KeyPath, scalar, text};
use crate::resources::common::indexed::{Indexed, Typed};
use crate::sys::netlink::vf::{LinkState, Value};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sriov {
    /// How many virtual functions are enabled.
    pub vfs: Option<u16>,
    /// What all of them have, unless `functions` says otherwise.
    pub each: Option<Box<VfSpec>>,
    /// Single ones, by their number from 0.
    pub functions: BTreeMap<u16, VfSpec>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct VfSpec {
    /// On Ethernet. Its driver is bound again to take it.
    mac: Option<Indexed<Mac>>,
    /// On InfiniBand, its node and port GUID. Its driver is bound again to take it.
    guid: Option<Indexed<Guid>>,
    /// The VLAN that the adapter puts all its traffic in, or 0 for none.
    vlan_id: Option<Indexed<VlanId>>,
    /// Whether it may change its own address and receive others' traffic.
    trust: Option<bool>,
    /// Whether the adapter drops what it sends from another address.
    spoof_check: Option<bool>,
    link_state: Option<LinkState>,
}

#[derive(Clone, Copy, Debug)]
struct Mac([u8; 6]);

#[derive(Clone, Copy, Debug)]
struct Guid(u64);

#[derive(Clone, Copy, Debug)]
struct VlanId(u32);

/// With the separators of any tool.
fn hexadecimal(typed: &str, length: usize) -> Option<u64> {
    let digits = typed.trim().to_ascii_lowercase();
    let digits = digits.trim_start_matches("0x").replace([':', '-', '.'], "");
    let is_whole = digits.len() == length && digits.bytes().all(|own| own.is_ascii_hexdigit());
    u64::from_str_radix(&digits, 16).ok().filter(|_| is_whole)
}

impl TryFrom<String> for Mac {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let shown = text::shorten(&typed);
        match hexadecimal(&typed, 12).map(u64::to_be_bytes) {
            Some([_, _, first, ..]) if first & 1 != 0 => Err(format!(
                "{shown:?} is a multicast address; make its first byte even, such as 02"
            )),
            Some([_, _, address @ ..]) => Ok(Self(address)),
            None => Err(format!("{shown:?} is not a MAC address; write it like 02:00:00:00:01:00")),
        }
    }
}

impl TryFrom<String> for Guid {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let refusal = || {
            format!("{:?} is not a GUID; write it like 0200:0000:0000:0100", text::shorten(&typed))
        };
        hexadecimal(&typed, 16).filter(|&own| own != u64::MAX).map(Self).ok_or_else(refusal)
    }
}

impl TryFrom<String> for VlanId {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let id = scalar::integer(&typed).ok().and_then(|id| id.try_into().ok());
        let refusal = || {
            format!("{:?} is not a VLAN id; use 1 to 4094, or 0 for none", text::shorten(&typed))
        };
        id.filter(|&id| id <= 4094).map(Self).ok_or_else(refusal)
    }
}

impl Sriov {
    pub fn has_settings(&self) -> bool {
        self.each.is_some() || !self.functions.is_empty()
    }

    pub fn has_index(&self) -> bool {
        self.each.as_deref().into_iter().chain(self.functions.values()).any(VfSpec::has_index)
    }

    /// What it declares for one virtual function. `key` is its own.
    pub fn values(
        &self,
        number: u16,
        index: Option<usize>,
        key: &KeyPath,
    ) -> Result<Vec<Declared<Value>>, Finding> {
        let each = self.each.as_deref().map(|own| (own, key.join("each")));
        let own = self.functions.get(&number).map(|own| (own, key.join("functions").join(number)));
        let mut values = BTreeMap::new();
        for (spec, key) in each.into_iter().chain(own) {
            for value in spec.values(index).map_err(|finding| finding.at(key.clone()))? {
                let field =
                    if matches!(value, Value::PortGuid(_)) { "guid" } else { value.field() };
                values.insert(value.field(), Declared::new(value, key.join(field)));
            }
        }
        Ok(values.into_values().collect())
    }

    pub fn validate(&self, key: &KeyPath) -> Vec<Finding> {
        let mut errors = Vec::new();
        for (field, is_given) in self
            .each
            .iter()
            .flat_map(|own| [("mac", own.mac.is_some()), ("guid", own.guid.is_some())])
        {
            let finding = Finding::error(
                Code::InvalidEntry,
                format!("only one virtual function can have this `{field}`"),
            );
            let hint = format!("give each its own, like `functions: {{0: {{{field}: ...}}}}`");
            errors.extend(is_given.then(|| finding.at(key.join("each").join(field)).hint(hint)));
        }
        for (number, vfs) in self
            .functions
            .keys()
            .filter_map(|&own| Some((own, self.vfs.filter(|&vfs| own >= vfs)?)))
        {
            let finding =
                Finding::error(Code::InvalidValue, format!("there is no VF {number} among {vfs}"));
            let hint = format!(
                "VFs are numbered from 0; declare `vfs: {}`, or remove it",
                u32::from(number) + 1
            );
            errors.push(finding.at(key.join("functions").join(number)).hint(hint));
        }
        errors
    }
}

impl VfSpec {
    fn has_index(&self) -> bool {
        self.mac.as_ref().is_some_and(Indexed::has_index)
            || self.guid.as_ref().is_some_and(Indexed::has_index)
            || self.vlan_id.as_ref().is_some_and(Indexed::has_index)
    }

    fn values(&self, index: Option<usize>) -> Result<Vec<Value>, Finding> {
        fn at<T: Typed>(
            field: &Option<Indexed<T>>,
            index: Option<usize>,
        ) -> Result<Option<T>, Finding> {
            field.as_ref().and_then(|own| own.at(index)).transpose()
        }
        let guid = at(&self.guid, index)?;
        let values = [
            at(&self.mac, index)?.map(|own| Value::Mac(own.0)),
            guid.map(|own| Value::NodeGuid(own.0)),
            guid.map(|own| Value::PortGuid(own.0)),
            at(&self.vlan_id, index)?.map(|own| Value::vlan(own.0)),
            self.trust.map(Value::Trust),
            self.spoof_check.map(Value::SpoofCheck),
            self.link_state.map(Value::LinkState),
        ];
        Ok(values.into_iter().flatten().collect())
    }
}
