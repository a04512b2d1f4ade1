//! A host's routes, kept by destination so that no question searches them all.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{InterfaceName, Moves, PlainRoute, TableEntry};

/// The key of a route, and its place among those with that key.
type Place = ((IpNet, u32, u32), i64);

/// Routes with one key keep the kernel's order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<TableEntry>", into = "Vec<TableEntry>")]
pub struct RouteList {
    entries: BTreeMap<Place, TableEntry>,
    added: i64,
    /// How many routes each interface has to each network. None stands for a blackhole or the like.
    destinations: BTreeMap<(Option<InterfaceName>, IpNet), usize>,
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

    /// The routes of any table that take some or all of the traffic to this network.
    pub fn overlapping(&self, network: IpNet) -> impl Iterator<Item = &TableEntry> {
        overlaps(network)
            .flat_map(|(first, last)| self.between((first, 0, 0), (last, u32::MAX, u32::MAX)))
    }

    /// Where those of them lead that are on one interface, or on none.
    pub fn destinations_on(
        &self,
        interface: Option<&InterfaceName>,
        network: IpNet,
    ) -> impl Iterator<Item = IpNet> {
        overlaps(network)
            .flat_map(move |(first, last)| {
                self.destinations.range((interface.cloned(), first)..=(interface.cloned(), last))
            })
            .map(|((_, to), _)| *to)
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
        self.insert(entry, 1);
    }

    /// Before all with its key.
    pub fn prepend(&mut self, entry: TableEntry) {
        self.insert(entry, -1);
    }

    fn insert(&mut self, entry: TableEntry, direction: i64) {
        self.added += 1;
        *self.destinations.entry((entry.interface.clone(), entry.route.to)).or_default() += 1;
        self.entries.insert((entry.route.key(), direction * self.added), entry);
    }

    pub fn remove(&mut self, interface: &str, route: &PlainRoute) {
        let alike = self.entries.range((route.key(), i64::MIN)..=(route.key(), i64::MAX));
        let places = alike.filter(|(_, own)| own.serves_as(interface, route));
        self.remove_at(places.map(|(place, _)| *place).collect());
    }

    pub fn retain(&mut self, stays: impl Fn(&TableEntry) -> bool) {
        let places = self.entries.iter().filter(|(_, own)| !stays(own));
        self.remove_at(places.map(|(place, _)| *place).collect());
    }

    fn remove_at(&mut self, places: Vec<Place>) {
        for gone in places.iter().filter_map(|own| self.entries.remove(own)) {
            let key = (gone.interface, gone.route.to);
            let others = self.destinations.remove(&key).filter(|&count| count > 1);
            self.destinations.extend(others.map(|count| (key, count - 1)));
        }
    }

    /// Gives the interfaces their new names.
    pub fn follow(&mut self, moves: &Moves) {
        let mut all = Vec::from(std::mem::take(self));
        all.iter_mut().flat_map(|own| &mut own.interface).for_each(|own| moves.interface(own));
        *self = all.into();
    }
}

/// As ranges, from first to last: the parts of a network, and each larger one that holds it.
fn overlaps(network: IpNet) -> impl Iterator<Item = (IpNet, IpNet)> {
    let larger = std::iter::successors(network.supernet(), IpNet::supernet);
    larger.map(|own| (own, own)).chain([(network.trunc(), network.broadcast().into())])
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
    use std::collections::BTreeSet;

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
            let mut list = RouteList::from(all.clone());
            let mut covering = all.clone();
            covering.retain(|own| own.route.table == 1 && own.route.to.contains(&to));
            covering.sort_by_key(|own| (u8::MAX - own.route.to.prefix_len(), own.route.metric));
            prop_assert!(list.covering(1, to).eq(&covering));
            let mut all = all;
            all.retain(|own| own.protocol > 99);
            list.retain(|own| own.protocol > 99);
            all.retain(|own| to.contains(&own.route.to) || own.route.to.contains(&to));
            prop_assert_eq!(list.overlapping(to).count(), all.len());
            prop_assert_eq!(
                BTreeSet::from_iter(list.destinations_on(None, to)),
                BTreeSet::from_iter(all.iter().map(|own| own.route.to))
            );
        }
    }
}
