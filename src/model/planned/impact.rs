//! What an operation costs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use crate::model::{DeviceName, InterfaceName, Key, Reach, text};

#[derive(Debug, Default)]
pub struct Impact {
    /// What the kernel changes besides.
    pub notes: Vec<String>,
    /// The users that it cuts off, or that cannot be ruled out.
    pub cut_off: Vec<String>,
    /// The far ends of the TCP connections among them.
    pub cut_peers: BTreeSet<SocketAddr>,
    /// The one of those from which rdmactl was started.
    pub cuts_caller: Option<SocketAddr>,
    /// What it takes away that someone may need.
    pub losses: Vec<String>,
    /// The routes that go with a link or an address.
    pub lost_routes: Vec<String>,
    /// What no undo brings back.
    pub irreversible: Vec<String>,
    /// Side effects that cut nobody off, and that an undo leaves. The plan and the undo both say so.
    pub stays_after_undo: Vec<String>,
    /// What its undo must warn of, as nobody can read it.
    pub undo_may_miss: Vec<String>,
    /// The keys that it bears on.
    pub changes: Vec<Key>,
    pub reach: Reach,
    /// The PCI functions that it takes from another network namespace.
    pub displaced: BTreeSet<String>,
    /// Whether the answer depends on addresses, routes and connections.
    pub needs_attachments: bool,
    /// The devices on whose users it depends.
    pub needs_users: BTreeSet<DeviceName>,
}

impl Impact {
    /// The operation changes this key, or may.
    pub(super) fn change(&mut self, key: Key) {
        self.changes.push(key.clone());
        self.reach.keys.push(key);
    }

    pub(super) fn append(&mut self, other: Self) {
        self.notes.extend(other.notes);
        self.cut_off.extend(other.cut_off);
        self.cut_peers.extend(other.cut_peers);
        self.losses.extend(other.losses);
        self.lost_routes.extend(other.lost_routes);
        self.irreversible.extend(other.irreversible);
        self.stays_after_undo.extend(other.stays_after_undo);
        self.undo_may_miss.extend(other.undo_may_miss);
        self.changes.extend(other.changes);
        self.reach.keys.extend(other.reach.keys);
        self.reach.removed.extend(other.reach.removed);
        self.reach.kept.extend(other.reach.kept);
        self.reach.given_up.extend(other.reach.given_up);
        self.displaced.extend(other.displaced);
        self.needs_attachments |= other.needs_attachments;
        self.needs_users.extend(other.needs_users);
    }

    /// Says each thing once, in the order in which it was found.
    pub(super) fn deduplicate(&mut self) {
        fn unique<T: Ord + Clone>(items: &mut Vec<T>) {
            let mut seen = BTreeSet::new();
            items.retain(|item| seen.insert(item.clone()));
        }
        [&mut self.notes, &mut self.cut_off, &mut self.losses, &mut self.irreversible]
            .into_iter()
            .for_each(unique);
        unique(&mut self.stays_after_undo);
        [&mut self.changes, &mut self.reach.keys, &mut self.reach.removed, &mut self.reach.kept]
            .into_iter()
            .for_each(unique);
    }
}

/// Things that interfaces lose, to be told in one sentence for each interface.
#[derive(Default)]
pub(super) struct ByInterface(BTreeMap<InterfaceName, Vec<String>>);

impl ByInterface {
    pub fn add(&mut self, name: &InterfaceName, what: impl ToString) {
        self.0.entry(name.clone()).or_default().push(what.to_string());
    }

    pub fn sentences(self, verb: &str) -> impl Iterator<Item = String> {
        self.0.into_iter().map(move |(name, lost)| format!("{name} {verb} {}", text::list(lost)))
    }
}
