//! Setting devlink parameters, and reloading the driver for them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{Parameter, read, start};
use crate::model::{
    AdapterPart, Cmode, Effect, Failure, Item, Key, Kind, Lifetime, Operation, PciAddress, Seen,
    Verification, While, text,
};
use crate::resources::adapters::written::Written;
use crate::sys::kernel_log::KernelLog;
use crate::sys::netlink::devlink::{Devlink, Value};
use crate::sys::pci::{self, driver, functions};
use crate::sys::{Host, udev};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetParameters {
    pub(super) address: PciAddress,
    pub(super) mode: Cmode,
    pub(super) values: BTreeMap<String, Value>,
    pub(super) goal: Goal,
    pub(super) is_of_vf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Goal {
    /// The kernel shows the values.
    Written,
    /// Nothing says that others are in force. That is enough for an undo.
    Live,
    /// They are known to be in force.
    KnownLive,
}

/// The live values come first, as putting them in force overwrites the pending ones.
pub fn record(host: &Host, address: &PciAddress, mode: Cmode) -> Seen<Vec<SetParameters>> {
    read(host, address).map(|mut all| {
        all.retain(|_, own| own.mode == mode);
        let is_of_vf = host.exists(pci::entry(address).join("physfn"));
        let set = |name: &String, value: &Value, goal| SetParameters {
            address: address.clone(),
            mode,
            values: [(name.clone(), value.clone())].into(),
            goal,
            is_of_vf,
        };
        let reloaded = all.iter().filter(|_| mode == Cmode::Driverinit);
        let live = reloaded
            .map(|(name, own)| set(name, own.live.as_ref().unwrap_or(&own.value), Goal::Live));
        live.chain(all.iter().map(|(name, own)| set(name, &own.value, Goal::Written))).collect()
    })
}

impl SetParameters {
    /// One reload serves them all.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_same =
            (&self.address, self.mode, self.goal) == (&next.address, next.mode, next.goal);
        if is_same {
            self.values.extend(next.values.clone());
        }
        is_same
    }

    /// Whether a value that it has written waits for a reboot.
    pub fn awaits_reboot(&self, host: &Host) -> bool {
        let all = read(host, &self.address).ok().unwrap_or_default();
        self.values.keys().any(|name| all.get(name).is_some_and(|own| own.awaits_reboot))
    }

    fn key(&self) -> Key {
        let part = if self.is_of_vf { AdapterPart::VfParameters } else { AdapterPart::Parameters };
        Key::Adapter(self.address.clone(), part(self.mode))
    }

    fn turns_off(&self, name: &str) -> bool {
        self.values.get(name) == Some(&Value::Flag(false))
    }

    fn reload(&self, host: &Host) -> Result<(), Failure> {
        let address = &self.address;
        // A reload takes their firmware away from under them.
        let vfs = functions::virtual_functions(host, address);
        driver::while_unbound(host, &vfs, || {
            Devlink::require(host, address)?.reload().cannot("reload it")
        })?;
        udev::settle(host);
        let mut devlink = Devlink::require(host, address)?;
        let live =
            devlink.parameters()?.into_iter().filter(|(_, (mode, _))| *mode == Cmode::Driverinit);
        Written::update(host, address, |own| {
            own.live = live.map(|(name, (_, value))| (name, value)).collect();
            own.start = start(host, address, &devlink);
        })
    }
}

impl Display for SetParameters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = text::list(self.values.iter().map(|(name, value)| format!("{name} {value}")));
        let verb = if self.goal == Goal::Written { "give" } else { "reload" };
        let with = if self.goal == Goal::Written { "" } else { "with " };
        write!(formatter, "{verb} {} {with}{values}", self.address)
    }
}

impl Operation<Host> for SetParameters {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        let all = read(host, &self.address);
        // They have gone with their driver, and there is nothing to put back.
        if all == Seen::Absent {
            return Ok(Verification::Reached);
        }
        let all = all.known().map_err(Failure::new)?;
        let difference = self.values.iter().find_map(|(name, wanted)| {
            let Some(Parameter { value, live, .. }) = all.get(name) else {
                return Some(format!("it has no {name}"));
            };
            match (self.goal, live) {
                (Goal::Live | Goal::KnownLive, Some(live)) => {
                    (live != wanted).then(|| format!("{name} is {live}"))
                }
                (Goal::KnownLive, None) => Some(format!(
                    "its driver has started again since, so the live {name} is not known"
                )),
                _ => (value != wanted).then(|| format!("{name} is {value}")),
            }
        });
        Ok(difference.map_or(Verification::Reached, Verification::Differs))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let (log, mut devlink) = (KernelLog::from_now(), Devlink::require(host, &self.address)?);
        let found = devlink.parameters()?;
        let present = |name: &String| found.get(name).map(|(_, value)| value);
        let mut values =
            Vec::from_iter(self.values.iter().filter(|(name, value)| present(name) != Some(value)));
        if self.mode == Cmode::Permanent {
            host.require_firmware_writes()?;
            let before = values
                .iter()
                .filter_map(|&(name, _)| Some((name.clone(), present(name)?.to_string())));
            Written::update(host, &self.address, |own| own.keep_first(before))?;
        }
        // ice takes RoCE only once iWARP is off.
        values.sort_by_key(|(_, value)| **value != Value::Flag(false));
        let mut change = || {
            for (name, value) in &values {
                devlink.set_parameter(name, self.mode, value).cannot(format_args!("set {name}"))?;
            }
            if self.goal == Goal::Written { Ok(()) } else { self.reload(host) }
        };
        change().map_err(|failure| log.explain(failure))
    }

    fn lifetime(&self) -> Lifetime {
        if self.mode == Cmode::Permanent { Lifetime::Permanent } else { Lifetime::Boot }
    }

    fn effects(&self) -> Vec<Effect> {
        let address = || self.address.clone();
        let mut effects = vec![Effect::Write(self.key())];
        let (withdraw, is_reload) =
            (|kind| Effect::Withdraw(kind, address(), None), self.goal != Goal::Written);
        let is_of_rdma =
            ["enable_rdma", "enable_roce", "enable_iwarp"].iter().any(|own| self.turns_off(own));
        if self.turns_off("enable_rdma") && is_reload || is_of_rdma && self.mode == Cmode::Runtime {
            effects.push(withdraw(Kind::Device));
        } else if is_of_rdma && is_reload {
            effects.push(Effect::LoseRoce(address()));
        }
        if is_reload {
            effects.extend(self.turns_off("enable_eth").then(|| withdraw(Kind::Interface)));
            effects.push(Effect::Reload(address()));
        }
        effects
    }

    fn item(&self) -> Option<Item> {
        let (key, name) = (self.key(), self.values.keys().next()?);
        Some(Item::new(
            key,
            format_args!("{}{name}", if self.goal == Goal::Written { "" } else { "live " }),
        ))
    }
}
