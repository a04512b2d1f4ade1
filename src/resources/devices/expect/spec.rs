//! The `expect` keys, and which of them hold for one port.

use schemars::JsonSchema;
use serde::Deserialize;

use super::DeviceSpec;
use super::gid::GidKind;
use super::quantities::{Firmware, Period, Rate};
use crate::model::Declared;
use crate::model::{Code, Finding, KeyPath, LinkLayer, Port, PortState, RdmaMtu};
use crate::resources::common::comparison::{Comparison, Count};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// How many devices the entry stands for, such as 8 or ">=2".
    pub count: Option<Count>,
    /// How many active ports those devices have in all.
    pub active_ports: Option<Count>,
    /// Each device's firmware: "28.39" is any 28.39.x; also ">=28.39, <29".
    pub firmware: Option<Comparison<Firmware>>,
    /// The completion-queue moderation that each device must be able to do.
    pub cq_moderation: Option<Moderation>,
    /// The state of each port.
    pub state: Option<PortState>,
    /// The rate of each port in Gb/s, such as 400 or ">=200".
    pub rate: Option<Comparison<Rate>>,
    /// The link layer of each port.
    pub link_layer: Option<LinkLayer>,
    /// The exact RDMA MTU of each port.
    pub mtu: Option<RdmaMtu>,
    /// The kinds of GID that each port must have, at any index.
    pub gid: Option<Vec<GidKind>>,
    /// Whether `apply` and `check --probe` end by sending real traffic through each port.
    pub traffic: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PortExpect {
    /// The port's state.
    pub state: Option<PortState>,
    /// Its rate in Gb/s, such as 400 or ">=200".
    pub rate: Option<Comparison<Rate>>,
    /// Its link layer.
    pub link_layer: Option<LinkLayer>,
    /// Its exact RDMA MTU.
    pub mtu: Option<RdmaMtu>,
    /// The kinds of GID that it must have, at any index.
    pub gid: Option<Vec<GidKind>>,
    /// Whether `apply` and `check --probe` end by sending real traffic through it.
    pub traffic: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "CqModeration")]
pub struct Moderation {
    /// How long the device must be able to hold back an event, such as 1000us.
    pub period: Option<Period>,
    /// How many completions it must be able to gather into one event.
    pub count: Option<u16>,
}

/// What is expected of one port: its own keys, or else the device's.
pub struct PortWishes<'a> {
    pub state: Option<Declared<&'a PortState>>,
    pub rate: Option<Declared<&'a Comparison<Rate>>>,
    pub link_layer: Option<Declared<&'a LinkLayer>>,
    pub mtu: Option<Declared<&'a RdmaMtu>>,
    pub gid: Option<Declared<&'a Vec<GidKind>>>,
    pub traffic: Option<Declared<&'a bool>>,
}

impl<'a> PortWishes<'a> {
    /// A port that is meant to be down inherits nothing that takes a link. Nor does one that is
    /// down where `active-ports` alone says how many may be.
    pub fn new(spec: &'a DeviceSpec, key: &KeyPath, number: u32, port: &Port) -> Self {
        let own = spec.ports.get(&number).and_then(|port| port.expect.as_ref());
        macro_rules! pick {
            ($field:ident, $name:literal, $inherited:expr) => {{
                let of_port = own.and_then(|expect| expect.$field.as_ref());
                let of_device = $inherited.and_then(|expect| expect.$field.as_ref());
                of_port.or(of_device).map(|value| {
                    let owner = of_port.map_or(key.clone(), |_| key.join("ports").join(number));
                    Declared::new(value, owner.join("expect").join($name))
                })
            }};
        }
        let common = spec.expect.as_ref();
        let state = pick!(state, "state", common);
        let is_spare = match &state {
            Some(state) => *state.value == PortState::Down,
            None => {
                common.is_some_and(|expect| expect.active_ports.is_some())
                    && port.state.get() == Some(&PortState::Down)
            }
        };
        let linked = if is_spare { None } else { common };
        Self {
            state,
            link_layer: pick!(link_layer, "link-layer", common),
            rate: pick!(rate, "rate", linked),
            mtu: pick!(mtu, "mtu", linked),
            gid: pick!(gid, "gid", linked),
            traffic: pick!(traffic, "traffic", linked),
        }
    }

    pub fn any(&self) -> bool {
        let Self { state, rate, link_layer, mtu, gid, traffic } = self;
        state.is_some()
            || rate.is_some()
            || link_layer.is_some()
            || mtu.is_some()
            || gid.is_some()
            || traffic.as_ref().is_some_and(|traffic| *traffic.value)
    }
}

/// Refuses what no host could meet.
pub fn validate(key: &KeyPath, spec: &DeviceSpec) -> Vec<Finding> {
    const MOST_DEVICES: usize = 1 << 16;
    let mut errors = Vec::new();
    if let Some(count) = spec.expect.as_ref().and_then(|expect| expect.count.as_ref())
        && !(1..=MOST_DEVICES).any(|number| count.allows(&number))
        && !(count.allows(&0) && spec.optional == Some(true))
    {
        let message = format!("no number of matching devices can be {count}");
        errors.push(
            Finding::error(Code::InvalidValue, message)
                .at(key.join("expect").join("count"))
                .hint("an entry that matches nothing is a blocker, unless it has `optional: true`"),
        );
    }
    // Stands for the ports that have no keys of their own.
    let other = (0..).find(|number| !spec.ports.contains_key(number));
    for number in spec.ports.keys().copied().chain(other) {
        let wishes = PortWishes::new(spec, key, number, &Port::default());
        if let (Some(exact), Some((least, least_key))) = (wishes.mtu, spec.least_mtu(key, number))
            && *exact.value < least
        {
            let message =
                format!("the RDMA MTU cannot be both {} and at least {least}", exact.value);
            let finding = Finding::error(Code::Conflict, message).at(exact.key).at(least_key);
            let finding = finding.hint("`mtu` is the least, and `expect.mtu` the exact value");
            if !errors.contains(&finding) {
                errors.push(finding);
            }
        }
    }
    errors
}
