//! The rules of `source-routing`: one for each address of the interface.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::{Operations, Planner, SourceTable};
use crate::model::{
    Code, Declared, Finding, InterfaceName, IpVersion, RT_TABLE_MAIN, Rule, RuleList,
};
use crate::resources::interfaces::routing::RouteOrRule;

pub(super) type Rules = Vec<(InterfaceName, Declared<WantedRule>)>;

#[derive(Clone, Copy)]
pub(super) struct WantedRule(pub IpAddr, pub SourceTable);

impl WantedRule {
    fn is_for_its_address(&self, rule: &Rule) -> bool {
        rule.is_plain() && rule.from == self.0.into()
    }

    fn for_its_address<'a>(&self, all: &'a RuleList) -> impl Iterator<Item = &'a Rule> {
        let rules = all.for_source(IpVersion::of(self.0), Some(self.0));
        rules.into_iter().filter(|own| self.is_for_its_address(own))
    }

    pub fn is_met(&self, all: &RuleList) -> bool {
        self.for_its_address(all).any(|own| self.is_met_by(own, all))
    }

    /// Whoever added it. It must come before the rule that leads all traffic to the main table.
    fn is_met_by(&self, rule: &Rule, all: &RuleList) -> bool {
        let is_main = |own: &&Rule| {
            own.is_plain()
                && own.table == RT_TABLE_MAIN
                && own.from.prefix_len() == 0
                && own.from.contains(&self.0)
        };
        self.is_for_its_address(rule)
            && rule.table == self.1.table
            && self.1.priority.is_none_or(|own| own == rule.priority)
            && all
                .beside(rule)
                .into_iter()
                .rfind(is_main)
                .is_none_or(|main| rule.priority < main.priority)
    }
}

impl<Op: Operations> Planner<'_, Op> {
    pub(super) fn wanted_rules(&self) -> Rules {
        let mut rules = Rules::new();
        for (name, own) in self.wanted.iter().filter(|(_, own)| !own.is_incomplete) {
            let Some(source) = &own.source_routing else { continue };
            let rule = |address| source.clone().map(|table| WantedRule(address, table));
            rules.extend(
                self.final_addresses(name).map(|own| (name.clone(), rule(own.network.addr()))),
            );
        }
        rules
    }

    pub(super) fn remove_rules(&mut self, wanted: &Rules) {
        let present = self.draft.planned.routing().map(|own| own.rules.clone()).unwrap_or_default();
        let ours = present.all().into_iter();
        let ours =
            Vec::from_iter(ours.filter_map(|own| Some((own, self.records.interface_of(own)?))));
        if ours.is_empty() {
            return;
        }
        let mut holders = BTreeMap::new();
        for (name, own) in &self.draft.planned.topology().interfaces {
            for address in own.known_addresses() {
                holders.entry(address.network.addr()).or_insert_with(|| name.clone());
            }
        }
        let mut by_address = BTreeMap::<_, Vec<_>>::new();
        wanted.iter().for_each(|(_, own)| by_address.entry(own.value.0).or_default().push(own));
        for (rule, recorded) in ours {
            let name = holders.get(&rule.from.addr()).cloned().unwrap_or(recorded);
            let wanted = by_address.get(&rule.from.addr()).map_or(&[][..], Vec::as_slice);
            if !self.is_incomplete(&name)
                && !wanted.iter().any(|own| own.value.is_met_by(rule, &present))
            {
                let successor = wanted.iter().find(|own| own.value.is_for_its_address(rule));
                self.remove(&name, RouteOrRule::Rule(*rule), successor.map(|own| &own.key));
            }
        }
    }

    pub(super) fn add_rule(&mut self, name: &InterfaceName, wanted: &Declared<WantedRule>) {
        let (WantedRule(address, source), Some(routing)) =
            (wanted.value, self.draft.planned.routing())
        else {
            return;
        };
        let first = wanted.value.for_its_address(&routing.rules).next();
        match first {
            Some(first) if wanted.value.is_met_by(first, &routing.rules) => {}
            Some(first) if first.table != source.table => {
                let message = format!(
                    "traffic from {address} cannot use table {}, as there is a rule {first}",
                    source.table
                );
                let finding = Finding::blocker(Code::RouteCollision, message)
                    .hint("declare that table, or remove the rule; `ip rule` lists it");
                self.add_finding(name, &wanted.key, finding);
            }
            _ if wanted.value.is_met(&routing.rules) => {}
            _ => {
                let rule = Rule::from_address(
                    address,
                    source.table,
                    source.priority.unwrap_or(SourceTable::DEFAULT_PRIORITY),
                );
                self.add(name, RouteOrRule::Rule(rule), wanted);
            }
        }
    }
}
