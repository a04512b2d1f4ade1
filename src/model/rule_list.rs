//! A host's routing rules. `source-routing` makes one for each address, so they are kept by that.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{IpVersion, Rule};

/// The one source address that a rule is for, if it has one.
type Source = (IpVersion, Option<IpAddr>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Rule>", into = "Vec<Rule>")]
pub struct RuleList {
    /// With the number of rules that were added before each.
    entries: BTreeMap<(Source, usize), Rule>,
    added: usize,
    tables: BTreeSet<u32>,
}

impl RuleList {
    /// In the kernel's order.
    pub fn all(&self) -> Vec<&Rule> {
        in_order(self.entries.iter())
    }

    /// In the kernel's order, without those that are for just another address.
    pub fn for_source(&self, version: IpVersion, from: Option<IpAddr>) -> Vec<&Rule> {
        let own = from.into_iter().flat_map(|own| self.of((version, Some(own))));
        in_order(self.of((version, None)).chain(own))
    }

    /// The same, for the source of a rule.
    pub fn beside(&self, rule: &Rule) -> Vec<&Rule> {
        let (version, from) = source(rule);
        self.for_source(version, from)
    }

    pub fn has_any(&self, version: IpVersion) -> bool {
        let mut later = self.entries.range(((version, None), 0)..);
        later.next().is_some_and(|(_, own)| own.version() == version)
    }

    /// Whether a rule names this table, or one did that has been removed.
    pub fn may_look_up(&self, table: u32) -> bool {
        self.tables.contains(&table)
    }

    /// Behind all others of its priority, as the kernel does.
    pub fn add(&mut self, rule: Rule) {
        self.entries.insert((source(&rule), self.added), rule);
        self.tables.insert(rule.table);
        self.added += 1;
    }

    pub fn remove(&mut self, rule: &Rule) {
        let alike = self.of(source(rule)).filter(|(_, own)| *own == rule);
        for place in Vec::from_iter(alike.map(|(place, _)| *place)) {
            self.entries.remove(&place);
        }
    }

    fn of(&self, source: Source) -> impl Iterator<Item = (&(Source, usize), &Rule)> {
        self.entries.range((source, 0)..=(source, usize::MAX))
    }
}

fn source(rule: &Rule) -> Source {
    let is_for_one = !rule.is_inverted && rule.from == rule.from.addr().into();
    (rule.version(), is_for_one.then(|| rule.from.addr()))
}

fn in_order<'a>(entries: impl Iterator<Item = (&'a (Source, usize), &'a Rule)>) -> Vec<&'a Rule> {
    let mut all = Vec::from_iter(entries);
    all.sort_by_key(|((_, added), rule)| (rule.version(), rule.priority, *added));
    all.into_iter().map(|(_, rule)| rule).collect()
}

impl PartialEq for RuleList {
    fn eq(&self, other: &Self) -> bool {
        self.all() == other.all()
    }
}

impl From<Vec<Rule>> for RuleList {
    fn from(rules: Vec<Rule>) -> Self {
        let mut list = Self::default();
        rules.into_iter().for_each(|own| list.add(own));
        list
    }
}

impl From<RuleList> for Vec<Rule> {
    fn from(list: RuleList) -> Self {
        list.all().into_iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_meets_its_own_rules_and_the_general_ones_in_the_kernels_order() {
        let [own, other] = ["10.0.0.1", "10.0.0.2"].map(|own| own.parse::<IpAddr>().unwrap());
        let rule = |from, table, priority| Rule::from_address(from, table, priority);
        let list = RuleList::from(vec![
            Rule { from: "10.0.0.0/8".parse().unwrap(), ..rule(own, 1, 100) },
            rule(own, 2, 100),
            Rule { is_inverted: true, ..rule(other, 3, 100) },
            rule(other, 4, 50),
            rule(own, 5, 50),
        ]);
        let tables = |rules: Vec<&Rule>| Vec::from_iter(rules.iter().map(|own| own.table));
        assert_eq!(tables(list.all()), [4, 5, 1, 2, 3]);
        assert_eq!(tables(list.for_source(IpVersion::V4, Some(own))), [5, 1, 2, 3]);
        assert_eq!(tables(list.for_source(IpVersion::V4, None)), [1, 3]);
        assert_eq!(IpVersion::ALL.map(|own| list.has_any(own)), [true, false]);
    }
}
