//! Ordering the edits of an update so that, after each one, every packet gets either its old
//! verdict or its new one. The kernel has no transaction that spans two filters.
//!
//! **One table.** Add new rules from the first priority to the last, and then remove old ones from
//! the last to the first. At any time one set is whole and the other lacks only a tail, so the
//! first rule that a packet matches is also its first match in one of the two sets.
//!
//! **Several tables.** A table that no packet reaches can be edited freely, before or after. But if
//! two tables that stay in use both change, a packet could meet one old and the other new. Packets
//! are then sent through copies in spare chains while the originals are edited.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::sys::steering::{
    Edit, Filter, Installed, Mark, Pairing, Representable, Traffic, Verdict,
};

/// No declared table is as high.
const FIRST_SPARE_CHAIN: u32 = 1 << 16;

pub fn pair<'a>(
    present: impl IntoIterator<Item = &'a Installed>,
    wanted: &'a [Filter],
) -> Pairing<&'a Installed, &'a Filter> {
    Pairing::new(
        present.into_iter().map(|installed| (installed.keyed(), installed)),
        wanted.iter().map(|filter| (&filter.rule, filter)),
    )
}

/// `in_use` holds the chains that have anyone's filters.
pub fn phases(
    mark: Mark,
    present: &[Installed],
    wanted: &[Filter],
    in_use: &BTreeSet<u32>,
) -> Vec<Vec<Edit>> {
    let direct = Update::new(mark, present, wanted);
    let busy = direct.busy_tables();
    if busy.len() <= 1 {
        return direct.into_phases();
    }
    let filters = present.iter().map(|installed| &installed.filter).chain(wanted);
    let named =
        filters.flat_map(|filter| [Some(filter.rule.table), filter.rule.verdict.next_table()]);
    let taken: BTreeSet<u32> = named.flatten().chain(in_use.iter().copied()).collect();
    let spares = (FIRST_SPARE_CHAIN..).filter(|chain| !taken.contains(chain));

    let detour = detour(wanted, busy, spares);
    let out = Update::new(mark, present, &detour);
    let back = Update::new(mark, &out.result, wanted);
    [out.into_phases(), back.into_phases()].concat()
}

/// The wanted filters, with table 0 leading to copies of the busy tables and of those before them.
fn detour(
    wanted: &[Filter],
    busy: BTreeSet<u32>,
    spares: impl Iterator<Item = u32>,
) -> Vec<Filter> {
    let backward = jumps(wanted).into_iter().map(|(from, to)| (to, from)).collect();
    let copied = closure(busy, &backward).into_iter().filter(|&table| table != 0);
    let copies: BTreeMap<u32, u32> = copied.zip(spares).collect();
    let moved = |table| copies.get(&table).copied().unwrap_or(table);
    let mut filters = Vec::with_capacity(wanted.len());
    for filter in wanted {
        let table = filter.rule.table;
        if table != 0 {
            filters.push(filter.clone());
        }
        if table == 0 || copies.contains_key(&table) {
            let mut copy = filter.clone();
            copy.rule.table = moved(table);
            if let Verdict::Goto(next) = &mut copy.rule.verdict {
                *next = moved(*next);
            }
            filters.push(copy);
        }
    }
    filters
}

type Jumps = BTreeSet<(u32, u32)>;

fn jumps<'a>(filters: impl IntoIterator<Item = &'a Filter>) -> Jumps {
    let jump = |filter: &Filter| Some((filter.rule.table, filter.rule.verdict.next_table()?));
    filters.into_iter().filter_map(jump).collect()
}

/// These tables, and all that jumps lead to from them.
fn closure(mut tables: BTreeSet<u32>, jumps: &Jumps) -> BTreeSet<u32> {
    let mut waiting = Vec::from_iter(tables.iter().copied());
    while let Some(table) = waiting.pop() {
        let next = jumps.range((table, 0)..=(table, u32::MAX)).map(|&(_, next)| next);
        waiting.extend(next.filter(|&next| tables.insert(next)));
    }
    tables
}

struct Update {
    edits: Vec<Edit>,
    result: Vec<Installed>,
    reached_before: BTreeSet<u32>,
    reached_after: BTreeSet<u32>,
}

impl Update {
    fn new(mark: Mark, present: &[Installed], wanted: &[Filter]) -> Self {
        let Pairing { wanted: pairs, surplus } = pair(present, wanted);
        let before = || present.iter().map(|installed| &installed.filter);
        let mut handles = Handles::new(mark, before());
        let (mut edits, mut result) = (Vec::new(), Vec::with_capacity(wanted.len()));
        for (installed, wanted) in pairs {
            let handle = installed.map_or_else(|| handles.take(wanted), |kept| kept.filter.handle);
            let filter = Filter { handle, ..wanted.clone() };
            match installed {
                Some(installed) if installed.serves_as(wanted) => {}
                Some(_) => edits.push(Edit::Replace(filter.clone())),
                None => edits.push(Edit::Add(filter.clone())),
            }
            result.push(Installed {
                filter,
                mark: Some(mark),
                legibility: Representable::Whole,
                in_hardware: false,
                traffic: Traffic::default(),
            });
        }
        edits.extend(surplus.into_iter().map(|installed| Edit::Remove(installed.filter.clone())));
        Self {
            edits,
            result,
            reached_before: closure([0].into(), &jumps(before())),
            reached_after: closure([0].into(), &jumps(wanted)),
        }
    }

    /// The tables that change, and that packets reach both before and after.
    fn busy_tables(&self) -> BTreeSet<u32> {
        let changed: BTreeSet<_> = self.edits.iter().map(|edit| edit.filter().rule.table).collect();
        &(&changed & &self.reached_before) & &self.reached_after
    }

    /// Keeps every verdict only if at most one table is busy.
    fn into_phases(self) -> Vec<Vec<Edit>> {
        let (mut early, mut adding, mut removing, mut late) = (vec![], vec![], vec![], vec![]);
        for edit in self.edits {
            let table = edit.filter().rule.table;
            let phase = match edit {
                _ if !self.reached_before.contains(&table) => &mut early,
                _ if !self.reached_after.contains(&table) => &mut late,
                Edit::Remove(_) => &mut removing,
                Edit::Add(_) | Edit::Replace(_) => &mut adding,
            };
            phase.push(edit);
        }
        adding.sort_by_key(|edit| edit.filter().rule.priority);
        removing.sort_by_key(|edit| Reverse(edit.filter().rule.priority));
        vec![early, adding, removing, late]
    }
}

/// Chooses the handles of new filters. Each priority has its own.
struct Handles {
    mark: Mark,
    taken: HashSet<((u32, u16), u32)>,
    serials: BTreeMap<(u32, u16), u32>,
}

impl Handles {
    fn new<'a>(mark: Mark, present: impl Iterator<Item = &'a Filter>) -> Self {
        let taken = present.map(|filter| (filter.rule.slot(), filter.handle)).collect();
        Self { mark, taken, serials: BTreeMap::new() }
    }

    /// A filter that is put back gets its old handle if it can.
    fn take(&mut self, filter: &Filter) -> u32 {
        let slot = filter.rule.slot();
        let serial = self.serials.entry(slot).or_default();
        let mut handle = filter.handle;
        // If every handle is taken, the kernel says so.
        while (handle == 0 || !self.taken.insert((slot, handle))) && *serial < Mark::HANDLES {
            *serial += 1;
            handle = self.mark.handle(*serial);
        }
        handle
    }
}
