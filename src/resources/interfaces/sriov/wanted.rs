//! What a config wants of virtual functions, against what they have.

use std::collections::BTreeMap;

use super::Observed;
use super::settings::{Settings, hides_unset_mac};
use super::switchdev::needs_legacy_mode;
use crate::model::{Code, Declared, Finding, Interface, InterfaceName, Kind, Seen};
use crate::sys::netlink::vf::{LinkState, Value};

/// By one interface of each physical function.
pub type Wanted = BTreeMap<InterfaceName, WantedFunctions>;

#[derive(Debug, Default)]
pub struct WantedFunctions {
    pub count: Option<Declared<u16>>,
    /// By number, and by field.
    pub values: BTreeMap<u16, BTreeMap<&'static str, Option<Declared<Value>>>>,
    /// What the plan leaves the physical function with, where the config says.
    pub is_switchdev: Option<bool>,
    pub is_up: Option<bool>,
}

/// A value to set, and the one that is there.
pub type Difference = (Declared<Value>, Option<Value>);

impl WantedFunctions {
    /// By the number of each virtual function that has any.
    pub fn differences(
        &self,
        name: &InterfaceName,
        interface: &Interface,
        observed: &Observed,
    ) -> Result<BTreeMap<u16, Vec<Difference>>, Finding> {
        let enabled = observed.sriov.get(name).and_then(Seen::get).map(|own| own.enabled);
        let are_new = self.count.as_ref().is_some_and(|own| Some(own.value) != enabled);
        let (unobserved, mut all) = (Seen::default(), BTreeMap::<_, Vec<_>>::new());
        for (&number, wanted) in self
            .values
            .iter()
            .flat_map(|(number, own)| own.values().flatten().map(move |own| (number, own)))
        {
            let (value, key) = (wanted.value, || wanted.key.clone());
            let unknown = |reason: &str| {
                Finding::unobserved(
                    format!("the {} of VF {number} of {name}", value.field()),
                    reason,
                )
                .at(key())
            };
            let settings =
                observed.settings.get(name).unwrap_or(&unobserved).known().map_err(unknown)?;
            let noted = settings.noted.get(&number).filter(|_| !are_new);
            let mut found = noted.and_then(|own| value.among(own));
            // Only the id is declared.
            let value = match (value, found) {
                (
                    Value::Vlan { id: id @ 1.., .. },
                    Some(Value::Vlan { priority, protocol, .. }),
                ) => Value::Vlan { id, priority, protocol },
                _ => value,
            };
            if found == Some(value) && value.is_set_address() && self.takes_addresses(interface) {
                match settings.in_use.get(&number) {
                    Some(Seen::Unknown(reason)) => return Err(unknown(reason)),
                    used => found = used.and_then(|own| value.among(own.get()?)).or(found),
                }
            }
            let is_lacking = noted.is_some() && found.is_none();
            if let Some((why, hint)) =
                self.objection(value, interface, settings, (found, is_lacking))
            {
                let message =
                    format!("VF {number} of {name} cannot have `{}`, as {why}", value.field());
                return Err(Finding::blocker(Code::SettingUnsupported, message)
                    .at(key())
                    .hint(hint));
            }
            if found != Some(value) {
                all.entry(number).or_default().push((wanted.clone().map(|_| value), found));
            }
        }
        Ok(all)
    }

    /// The virtual functions of igb and ixgbe ask for their address, and get no answer from a link that is down.
    pub(super) fn takes_addresses(&self, interface: &Interface) -> bool {
        !matches!(interface.driver.as_deref(), Some("igb" | "ixgbe"))
            || self.is_up.or(interface.up.get().copied()) == Some(true)
    }

    /// The cause, and the fix.
    fn objection(
        &self,
        value: Value,
        interface: &Interface,
        settings: &Settings,
        (found, is_lacking): (Option<Value>, bool),
    ) -> Option<(String, &'static str)> {
        let (driver, is_infiniband) =
            (interface.driver.as_deref().unwrap_or("its driver"), interface.is_infiniband());
        let is_guid = matches!(value, Value::NodeGuid(_) | Value::PortGuid(_));
        const FOR_LEGACY: &str = "remove it, or declare `eswitch: legacy` under `adapters`";
        let is_switchdev = self.is_switchdev.unwrap_or(settings.is_switchdev);
        let stays = found == Some(value) && settings.is_switchdev;
        let is_refused = needs_legacy_mode(&value) && value != Value::vlan(0) && !stays;
        let (why, hint) = match value {
            _ if is_guid && !is_infiniband => {
                ("it is Ethernet".to_owned(), "declare `mac`, from which mlx5 makes the GUID")
            }
            Value::Mac(_) if is_infiniband => ("it is InfiniBand".to_owned(), "declare `guid`"),
            Value::Mac([0, 0, 0, 0, 0, 0]) if hides_unset_mac(Some(driver)) => (
                format!("{driver} does not show that no address is set"),
                "declare an address, or remove it",
            ),
            Value::Vlan { .. } | Value::SpoofCheck(_) | Value::Trust(_) if is_infiniband => {
                ("it is InfiniBand".to_owned(), "keep only `guid` and `link-state`")
            }
            _ if driver == "mlx5_core" && is_switchdev && is_refused => {
                ("mlx5 has no such setting in switchdev mode".to_owned(), FOR_LEGACY)
            }
            Value::Trust(_)
                if driver == "ice"
                    && is_switchdev
                    && found != Some(value)
                    && (found.is_some() || value == Value::Trust(true)) =>
            {
                ("ice has no such setting in switchdev mode".to_owned(), FOR_LEGACY)
            }
            Value::LinkState(LinkState::Enable | LinkState::Disable) if driver == "igb" => {
                (format!("{driver} lacks it"), "remove it")
            }
            _ if is_lacking => (format!("{driver} lacks it"), "remove it"),
            _ => return None,
        };
        Some((why, hint))
    }

    /// The blocker for an address that two virtual functions are to have.
    pub fn duplicate(wanted: &Wanted) -> Option<Finding> {
        let mut holders = BTreeMap::new();
        let mut all = wanted.iter().flat_map(|(name, own)| {
            own.values.iter().flat_map(move |(number, own)| {
                own.values().flatten().map(move |own| (name, number, own))
            })
        });
        all.find_map(|(name, number, own)| {
            let holder = own.value.is_set_address().then(|| format!("VF {number} of {name}"))?;
            let (other, key) = holders.insert(own.value, (holder.clone(), &own.key))?;
            let message =
                format!("{other} and {holder} are both to have the address {}", own.value);
            let finding = Finding::blocker(Code::Conflict, message).on(Kind::Interface.id(name));
            Some(
                finding
                    .at(own.key.clone())
                    .at(key.clone())
                    .hint("give each its own; `{index}` tells the interfaces of one entry apart"),
            )
        })
    }
}
