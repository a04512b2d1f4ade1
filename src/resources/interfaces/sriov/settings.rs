//! Reading and setting what a physical function keeps for each of its virtual ones.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::switchdev;
use crate::model::{
    Effect, Failure, InterfaceName, Item, Key, Kind, Lifetime, Moves, Operation, PciAddress,
    ResourceId, Seen, Verification, While,
};
use crate::sys::bus::{self, NET};
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::vf::{self, Functions, Value, describe};
use crate::sys::{Host, pci};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// As the physical function has them.
    pub noted: Functions,
    /// The addresses that each goes by, if one is noted for it. Absent without a driver of the kernel's.
    pub in_use: BTreeMap<u16, Seen<Vec<Value>>>,
    pub is_switchdev: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetVf {
    pub name: InterfaceName,
    pub number: u16,
    pub values: Vec<Value>,
    /// The virtual function itself must show its address.
    pub is_in_use: bool,
}

/// Where no address is set for a virtual function, these report the one that it has.
pub fn hides_unset_mac(driver: Option<&str>) -> bool {
    matches!(driver, Some("ice" | "i40e" | "bnxt_en"))
}

impl Settings {
    pub fn first_trusted(&self) -> Option<u16> {
        self.noted
            .iter()
            .find(|(_, own)| own.contains(&Value::Trust(true)))
            .map(|(number, _)| *number)
    }

    pub fn read(host: &Host, name: &InterfaceName, address: &PciAddress) -> Result<Self, Failure> {
        let noted = host.route(|socket| vf::get(socket, name))?;
        let has_address = |number: &u16| {
            noted.get(number).is_some_and(|own| own.iter().any(Value::is_set_address))
        };
        let functions = (0..).zip(pci::functions::virtual_functions(host, address));
        let (numbers, addresses): (Vec<u16>, Vec<_>) =
            functions.filter(|(number, _)| has_address(number)).unzip();
        let in_use = numbers.into_iter().zip(pci::addresses::in_use(host, &addresses)).collect();
        Ok(Self { noted, in_use, is_switchdev: switchdev::is_on(host, address) })
    }
}

/// Of one virtual function, or else of all.
pub fn record(host: &Host, name: &InterfaceName, only: Option<u16>) -> Result<Vec<SetVf>, Failure> {
    if !host.exists(format!("{NET}/{name}/device/virtfn0")) {
        return Ok(Vec::new());
    }
    let mut noted = host.route(|socket| vf::get(socket, name))?;
    noted.retain(|number, _| only.is_none_or(|own| own == *number));
    let each = |(number, values): (u16, Vec<Value>)| {
        values.into_iter().map(move |own| SetVf {
            name: name.clone(),
            number,
            values: vec![own],
            is_in_use: false,
        })
    };
    Ok(noted.into_iter().flat_map(each).collect())
}

impl SetVf {
    /// One rebind serves both GUIDs.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_same = (&self.name, self.number) == (&next.name, next.number);
        if is_same {
            self.values.extend(&next.values);
        }
        is_same
    }

    fn address(&self, host: &Host) -> Result<PciAddress, Failure> {
        let parent = bus::hardware(host, &format!("{NET}/{}", self.name)).pci.unwrap_or_default();
        let address =
            pci::functions::virtual_functions(host, &parent).into_iter().nth(self.number.into());
        address.ok_or_else(|| Failure::new(format!("{} has no VF {}", self.name, self.number)))
    }

    /// Takes out the differences that the driver does not let anyone set now.
    fn take_refused(&self, host: &Host, all: &mut Vec<(Value, String)>) -> Vec<(Value, String)> {
        let is_of_legacy_mode = |(value, _): &(Value, String)| switchdev::needs_legacy_mode(value);
        if !all.iter().any(is_of_legacy_mode) || !switchdev::is_mlx5_uplink(host, &self.name) {
            return Vec::new();
        }
        all.extract_if(.., |own| is_of_legacy_mode(own)).collect()
    }

    /// Each value that is not in place, with what is there instead.
    fn differences(&self, host: &Host) -> Result<Vec<(Value, String)>, Failure> {
        // One that is gone has nothing to put back.
        let Some(noted) = host.route(|socket| vf::get(socket, &self.name))?.remove(&self.number)
        else {
            return Ok(Vec::new());
        };
        let in_use = match self.is_in_use && self.values.iter().any(Value::is_set_address) {
            true => pci::addresses::in_use(host, &[self.address(host)?]).pop().unwrap_or_default(),
            false => Seen::Absent,
        };
        if let Seen::Unknown(reason) = in_use {
            return Err(Failure::new(reason));
        }
        let is_hidden = || {
            let parent = bus::hardware(host, &format!("{NET}/{}", self.name)).driver;
            hides_unset_mac(parent.as_deref())
                && self.address(host).is_ok_and(|own| pci::driver::of(host, &own).is_some())
        };
        let difference = |value: &Value| {
            let used =
                in_use.get().and_then(|own| value.among(own)).filter(|_| value.is_set_address());
            let found = match (value.among(&noted), used) {
                (None, _) => format!("{} shows no {} for it", self.name, value.field()),
                _ if *value == Value::Mac([0; 6]) && is_hidden() => return None,
                (Some(own), _) if own != *value => format!("its {} is {own}", own.field()),
                (_, Some(own)) if own != *value => {
                    format!("the VF itself has the {} {own}", own.field())
                }
                _ => return None,
            };
            Some((*value, found))
        };
        Ok(self.values.iter().filter_map(difference).collect())
    }
}

impl Display for SetVf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "give VF {} of {} {}", self.number, self.name, describe(&self.values))
    }
}

impl Operation<Host> for SetVf {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let mut all = self.differences(host)?;
        let refused = self.take_refused(host, &mut all);
        Ok(match (all.into_iter().next(), refused.into_iter().next()) {
            (Some((_, found)), _) => Verification::Differs(found),
            (None, Some((_, found))) => Verification::Limited(found),
            (None, None) => Verification::Reached,
        })
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let (log, address, mut differences) =
            (KernelLog::from_now(), self.address(host)?, self.differences(host)?);
        let refused = self.take_refused(host, &mut differences);
        let write = || {
            differences.iter().try_for_each(|&(value, _)| {
                let written = host.route(|socket| vf::set(socket, &self.name, self.number, value));
                written.cannot(format_args!("set its {}", value.field()))
            })
        };
        // In this order, a crash cannot leave an address that is noted and not in use.
        let rebound = Vec::from_iter(
            differences.iter().any(|(value, _)| value.is_address()).then_some(address),
        );
        pci::driver::while_unbound(host, &rebound, write)
            .map_err(|failure| log.explain(failure))?;
        if refused.is_empty() {
            return Ok(());
        }
        let values = describe(refused.iter().map(|(own, _)| own));
        Err(Failure::new(format!("mlx5 sets {values} only in legacy mode")))
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Namespace
    }

    fn effects(&self) -> Vec<Effect> {
        let (name, number) = (self.name.clone(), self.number);
        let sets_mac = self.values.iter().any(|own| matches!(own, Value::Mac(_)));
        let effect = match self.values.iter().any(Value::is_address) {
            true => Effect::RebindVf { name, number, sets_mac },
            false => Effect::CutOffVf(name, number),
        };
        vec![Effect::Write(Key::Vf(self.name.clone(), number)), effect]
    }

    fn item(&self) -> Option<Item> {
        Some(Item::new(Key::Vf(self.name.clone(), self.number), self.values.first()?.field()))
    }

    fn objects(&self) -> Vec<ResourceId> {
        vec![Kind::Interface.id(&self.name)]
    }

    fn follow(&mut self, moves: &Moves) {
        moves.interface(&mut self.name);
    }
}
