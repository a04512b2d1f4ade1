//! The section as it is written.

mod matching;

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::matching::WrittenMatch;
use crate::model::{DeviceName, KeyPath};
use crate::resources::common::reference::NameOrReference;
use crate::sys::steering::{Direction, Offload, Rule, Verdict};

/// Packet steering rules, by the name of each flow.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(rename = "Flows")]
pub struct Spec(pub(super) BTreeMap<String, Flow>);

impl Spec {
    /// The flows that should exist.
    pub(super) fn present(&self) -> impl Iterator<Item = (&str, &Flow)> {
        let present = self.0.iter().filter(|(_, flow)| flow.state == State::Present);
        present.map(|(name, flow)| (name.as_str(), flow))
    }
}

pub fn key(flow: &str) -> KeyPath {
    KeyPath::new("flows").join(flow)
}

/// The rules for one direction of an interface or a device.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flow {
    /// Whether the flow should exist. The default is `present`.
    pub state: State,
    /// What runs the rules. The default is `tc`.
    pub backend: Backend,
    /// For `tc`: a name, an alternative name or `{ref: label}`, or a list of those.
    pub interface: Vec<NameOrReference<String>>,
    /// For `mlx5-dr`: the RDMA device, by its final name.
    pub device: Option<DeviceName>,
    /// Which packets the rules see. The default is `rx`.
    pub direction: Direction,
    /// For `tc`: where the rules run. The default is `auto`.
    pub offload: Option<Offload>,
    /// Groups of rules, by name.
    pub matchers: BTreeMap<String, Matcher>,
}

impl Flow {
    /// Every matcher, in the order in which a packet meets them.
    pub fn ordered(&self) -> Vec<(&str, &Matcher)> {
        let mut matchers: Vec<_> =
            self.matchers.iter().map(|(name, matcher)| (name.as_str(), matcher)).collect();
        matchers.sort_by_key(|(_, matcher)| matcher.slot());
        matchers
    }

    /// Its first and last priority in table 0.
    pub fn span(&self) -> Option<(u16, u16)> {
        let slots = self.matchers.values().map(Matcher::slot);
        let priorities = slots.filter(|slot| slot.0 == 0).map(|slot| slot.1);
        priorities.clone().min().zip(priorities.max())
    }

    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        self.ordered().into_iter().flat_map(|(_, matcher)| matcher.placed_rules())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "FlowState")]
pub enum State {
    /// It has exactly these rules.
    #[default]
    Present,
    /// Its rules are removed.
    Absent,
    /// Cancels an inherited entry.
    Ignore,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "FlowBackend")]
pub enum Backend {
    /// The kernel's flower classifier.
    #[default]
    Tc,
    /// The direct rules of libmlx5, which `rdmactl watch` holds.
    Mlx5Dr,
}

impl Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Tc => "tc",
            Self::Mlx5Dr => "mlx5-dr",
        })
    }
}

/// Rules that share a priority and a mask.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "FlowMatcher")]
pub struct Matcher {
    /// Packets enter at table 0, the default, and reach the others by `goto`.
    pub table: u16,
    /// From 1; the lower wins. Required, and unique within a table.
    pub priority: Option<u16>,
    /// The expected number of rules, for `mlx5-dr` to size its hash table by.
    pub size_hint: Option<u32>,
    /// All match the same fields under the same masks.
    pub rules: Vec<WrittenRule>,
}

impl Matcher {
    pub fn slot(&self) -> (u32, u16) {
        (self.table.into(), self.priority.unwrap_or(0))
    }

    pub fn placed_rules(&self) -> impl Iterator<Item = Rule> {
        let (table, priority) = self.slot();
        self.rules.iter().map(move |rule| Rule {
            table,
            priority,
            matching: rule.matching.0.clone(),
            verdict: rule.verdicts().next().unwrap_or(Verdict::Pass),
            tag: rule.tag,
        })
    }
}

/// What to do with the packets that match.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "FlowRule")]
pub struct WrittenRule {
    /// All the fields given must hold; `{}` matches every packet.
    #[serde(rename = "match")]
    pub matching: WrittenMatch,
    /// Passes or drops the packet. Give one of `action`, `goto` and `vport`.
    pub action: Option<Action>,
    /// Goes on in this higher table.
    pub goto: Option<u16>,
    /// For `mlx5-dr` and `fdb`: sends the packet to this port; 65535 is the wire.
    pub vport: Option<u16>,
    /// For `mlx5-dr` and `rx`: gives the packet this 24-bit flow tag. Alone, it also passes it.
    pub tag: Option<u32>,
}

impl WrittenRule {
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        let action = self.action.map(|action| match action {
            Action::Pass => Verdict::Pass,
            Action::Drop => Verdict::Drop,
        });
        let goto = self.goto.map(|table| Verdict::Goto(table.into()));
        action.into_iter().chain(goto).chain(self.vport.map(Verdict::Vport))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "FlowAction")]
pub enum Action {
    /// Lets the packet go on; no later rule sees it.
    Pass,
    /// Discards the packet.
    Drop,
}

/// A spec from YAML in which every match value is quoted or is no number.
#[cfg(test)]
pub fn example(yaml: &str) -> Spec {
    serde_yaml::from_str(yaml).unwrap()
}
