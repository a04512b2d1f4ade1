//! A rule in its place, and how two sets of rules differ.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Match;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
    /// Those present that nothing wanted is paired with.
    pub surplus: Vec<Present>,
}

impl<Present, Wanted> Pairing<Present, Wanted> {
    /// What is present and gives no rule is surplus.
    pub fn new<'a>(
        present: impl IntoIterator<Item = (Option<&'a Rule>, Present)>,
        wanted: impl IntoIterator<Item = (&'a Rule, Wanted)>,
    ) -> Self {
        let key = |rule: &'a Rule| (rule.slot(), &rule.matching);
        let mut present: Vec<_> =
            present.into_iter().map(|(rule, item)| (rule.map(key), Some(item))).collect();
        present.sort_by_key(|(key, _)| key.map(|(slot, _)| slot));
        // Rules that have not changed are mostly in the same order, which spares the index.
        let mut places = None;
        let mut next = 0;
        let pair = |(rule, item)| {
            let wanted = Some(key(rule));
            if present.get(next).is_none_or(|(key, _)| *key != wanted) {
                let places = places.get_or_insert_with(|| {
                    let keys = present.iter().map(|(key, _)| *key);
                    keys.zip(0..present.len()).rev().collect::<HashMap<_, _>>()
                });
                let Some(&place) = places.get(&wanted) else { return (None, item) };
                next = place;
            }
            let partner = present.get_mut(next).and_then(|(_, item)| item.take());
            next += 1;
            (partner, item)
        };
        let wanted = wanted.into_iter().map(pair).collect();
        Self { wanted, surplus: present.into_iter().filter_map(|(_, item)| item).collect() }
    }
}
