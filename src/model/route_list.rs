//! A host's routes, kept by destination so that no question searches them all.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{InterfaceName, PlainRoute, TableEntry};

/// The key of a route, and its place among those with that key.
type Place = ((IpNet, u32, u32), i64);

/// Routes with one key keep the kernel's order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<TableEntry>", into = "Vec<TableEntry>")]
pub struct RouteList {
    entries: BTreeMap<Place, TableEntry>,
    added: i64,
}

impl RouteList {
    pub fn iter(&self) -> impl Iterator<Item = &TableEntry> {
        self.entries.values()
    }

    /// The first takes the traffic.
    pub fn with_key_of(&self, route: &PlainRoute) -> impl Iterator<Item = &TableEntry> {
        self.between(route.key(), route.key())
    }

    pub fn has(&self, interface: &str, route: &PlainRoute) -> bool {
        self.with_key_of(route).any(|own| own.serves_as(interface, route))
    }

    /// The routes of a table that hold all of this network, the best first.
    pub fn covering(&self, table: u32, network: IpNet) -> impl Iterator<Item = &TableEntry> {
        std::iter::successors(Some(network.trunc()), IpNet::supernet)
            .flat_map(move |to| self.between((to, table, 0), (to, table, u32::MAX)))
    }

    /// The routes of any table to this network, or to a part of it.
    pub fn within(&self, network: IpNet) -> impl Iterator<Item = &TableEntry> {
        let last: IpAddr = network.broadcast();
        self.between((network.trunc(), 0, 0), (last.into(), u32::MAX, u32::MAX))
    }

    fn between(
        &self,
        first: (IpNet, u32, u32),
        last: (IpNet, u32, u32),
    ) -> impl Iterator<Item = &TableEntry> + use<'_> {
        self.entries.range((first, i64::MIN)..=(last, i64::MAX)).map(|(_, own)| own)
    }

    /// Behind all with its key.
    pub fn append(&mut self, entry: TableEntry) {
        self.added += 1;
        self.entries.insert((entry.route.key(), self.added), entry);
    }

    /// Before all with its key.
    pub fn prepend(&mut self, entry: TableEntry) {
        self.added += 1;
        self.entries.insert((entry.route.key(), -self.added), entry);
    }

    pub fn remove(&mut self, interface: &str, route: &PlainRoute) {
        let alike = self.entries.range((route.key(), i64::MIN)..=(route.key(), i64::MAX));
        let places = alike.filter(|(_, own)| own.serves_as(interface, route));
        for place in Vec::from_iter(places.map(|(place, _)| *place)) {
            self.entries.remove(&place);
        }
    }

    pub fn retain(&mut self, stays: impl Fn(&TableEntry) -> bool) {
        self.entries.retain(|_, own| stays(own));
    }

    pub fn interfaces_mut(&mut self) -> impl Iterator<Item = &mut InterfaceName> {
        self.entries.values_mut().flat_map(|own| &mut own.interface)
    }
}

impl PartialEq for RouteList {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl FromIterator<TableEntry> for RouteList {
    fn from_iter<I: IntoIterator<Item = TableEntry>>(entries: I) -> Self {
        let mut list = Self::default();
        entries.into_iter().for_each(|own| list.append(own));
        list
    }
}

impl From<Vec<TableEntry>> for RouteList {
    fn from(entries: Vec<TableEntry>) -> Self {
        Self::from_iter(entries)
    }
}

impl From<RouteList> for Vec<TableEntry> {
    fn from(list: RouteList) -> Self {
        list.entries.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::RouteForm;

    /// Few enough that they nest and repeat.
    fn network() -> impl Strategy<Value = IpNet> {
        let all = ["0.0.0.0/0", "10.0.0.0/8", "10.0.0.0/24", "10.0.0.255/32", "10.0.1.0/24"];
        let all = all.into_iter().chain(["255.255.255.255/32", "::/0", "fd00::/64", "fd00::1/128"]);
        prop::sample::select(Vec::from_iter(all.map(|own| own.parse::<IpNet>().unwrap())))
    }

    fn entry() -> impl Strategy<Value = TableEntry> {
        (network(), 0..2u32, 0..2u32, any::<u8>()).prop_map(|(to, table, metric, protocol)| {
            let route = PlainRoute { to, via: None, table, metric };
            TableEntry { route, interface: None, protocol, form: RouteForm::Plain, source: None }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_answers_as_a_search_of_all_routes_does(
            all in prop::collection::vec(entry(), 0..30),
            to in network(),
        ) {
            let list = RouteList::from(all.clone());
            let mut covering = all.clone();
            covering.retain(|own| own.route.table == 1 && own.route.to.contains(&to));
            covering.sort_by_key(|own| (u8::MAX - own.route.to.prefix_len(), own.route.metric));
            prop_assert!(list.covering(1, to).eq(&covering));
            let mut within = all;
            within.retain(|own| to.contains(&own.route.to));
            within.sort_by_key(|own| own.route.key());
            prop_assert!(list.within(to).eq(&within));
        }
    }
}
