//! A rule in its place, and how two sets of rules differ.

use std::collections::HashMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Match;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "FlowDirection")]
pub enum Direction {
    /// Packets that arrive.
    #[default]
    Rx,
    /// Packets that leave.
    Tx,
    /// Packets that cross the device's embedded switch; mlx5-dr only.
    Fdb,
}

impl Display for Direction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Rx => "rx",
            Self::Tx => "tx",
            Self::Fdb => "fdb",
        })
    }
}

/// Each of these ends the search of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Drop,
    Goto(u32),
    Vport(u16),
}

impl Verdict {
    pub fn next_table(self) -> Option<u32> {
        match self {
            Self::Goto(table) => Some(table),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rule {
    pub table: u32,
    pub priority: u16,
    #[serde(rename = "match")]
    pub matching: Match,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<u32>,
}

impl Rule {
    /// Its matcher: the table, and the priority there.
    pub fn slot(&self) -> (u32, u16) {
        (self.table, self.priority)
    }

    /// Such as `drop` or `tag 7, goto 2`.
    pub fn actions(&self) -> String {
        let tag = self.tag.map(|tag| format!("tag {tag}, ")).unwrap_or_default();
        match self.verdict {
            Verdict::Pass => format!("{tag}pass"),
            Verdict::Drop => format!("{tag}drop"),
            Verdict::Goto(table) => format!("{tag}goto {table}"),
            Verdict::Vport(vport) => format!("{tag}vport {vport}"),
        }
    }
}

/// What a rule has matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
}

/// Present and wanted rules, paired where they have the same matcher and match.
pub struct Pairing<Present, Wanted> {
    /// In the order of the wanted ones.
    pub wanted: Vec<(Option<Present>, Wanted)>,
    /// Those present that nothing wanted is paired with, in their order.
    pub surplus: Vec<Present>,
}

impl<Present, Wanted> Pairing<Present, Wanted> {
    /// What is present and gives no rule is surplus.
    pub fn new<'a>(
        present: impl IntoIterator<Item = (Option<&'a Rule>, Present)>,
        wanted: impl IntoIterator<Item = (&'a Rule, Wanted)>,
    ) -> Self {
        let present: Vec<_> = present.into_iter().collect();
        let mut places = HashMap::with_capacity(present.len());
        let mut unpaired = Vec::with_capacity(present.len());
        for (place, (rule, item)) in present.into_iter().enumerate() {
            if let Some(rule) = rule {
                places.entry((rule.slot(), &rule.matching)).or_insert(place);
            }
            unpaired.push(Some(item));
        }
        let pair = |(rule, item): (&Rule, Wanted)| {
            let place = places.get(&(rule.slot(), &rule.matching));
            (place.and_then(|&place| unpaired.get_mut(place)?.take()), item)
        };
        let wanted = wanted.into_iter().map(pair).collect();
        Self { wanted, surplus: unpaired.into_iter().flatten().collect() }
    }
}
