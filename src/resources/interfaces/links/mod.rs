//! Which links there are, and what they are called: renames, VLANs and IPoIB partitions.
//!
//! These changes are settled first. All else is then planned for the host as they leave it.

mod operation;
pub mod restart;

use std::collections::BTreeMap;

pub use self::operation::Operation;
use crate::model::{
    Declared, Draft, Effect, HostIdentity, InterfaceName, Key, KeyPath, Kind, Moves, Owner, Step,
    Sublink, Topology, Verb,
};

/// From it on, Linux renames a link that is up.
const LIVE_RENAME: (u32, u32) = (6, 2);

/// Renames come first, so the others go by final names.
#[derive(Debug, Default)]
pub struct Changes {
    /// From the present name to the final one.
    pub renames: BTreeMap<InterfaceName, Declared<InterfaceName>>,
    /// Each comes before its parent.
    pub deletions: Vec<Deletion>,
    /// Each comes after its parent.
    pub creations: Vec<(InterfaceName, Declared<Sublink>)>,
}

#[derive(Debug)]
pub struct Deletion {
    pub name: InterfaceName,
    pub link: Sublink,
    pub owner: Option<Owner>,
    /// None when pruning.
    pub key: Option<KeyPath>,
    pub reason: Option<String>,
}

/// One step on the way from a present name to a final one.
struct Rename {
    present: InterfaceName,
    from: InterfaceName,
    to: InterfaceName,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.renames.is_empty() && self.deletions.is_empty() && self.creations.is_empty()
    }

    pub fn final_names(&self) -> Moves {
        Moves::of_names(self.renames.iter().map(|(from, to)| (from, &to.value)))
    }

    pub fn present_names(&self) -> Moves {
        Moves::of_names(self.renames.iter().map(|(from, to)| (&to.value, from)))
    }

    /// For a host whose interfaces have their final names.
    pub fn effects(&self) -> Vec<Effect> {
        let deletions = self.deletions.iter().map(|own| Effect::DeleteLink(own.name.clone()));
        let creations = self.creations.iter();
        deletions
            .chain(creations.map(|(name, own)| Effect::AddLink(name.clone(), own.value.clone())))
            .collect()
    }

    /// Each waits for its name to be free. Where they form a ring, one goes by way of a spare name.
    fn renames_in_order(&self, present: &Topology) -> Vec<Rename> {
        let is_free = |name: &InterfaceName| {
            present.interface(name).is_none() && self.renames.values().all(|own| own.value != *name)
        };
        let mut spares =
            (0..).filter_map(|number| format!("rdmactl{number}").parse().ok()).filter(is_free);
        let mut waiting: BTreeMap<_, _> =
            self.renames.iter().map(|(from, to)| (from.clone(), (from, &to.value))).collect();
        let mut ordered = Vec::new();
        while let Some(first) = waiting.keys().next().cloned() {
            let ready = waiting.iter().find(|(_, (_, to))| !waiting.contains_key(*to));
            let from = ready.map_or(first, |(from, _)| from.clone());
            let Some((present, to)) = waiting.remove(&from) else { break };
            let spare = if waiting.contains_key(to) { spares.next() } else { None };
            waiting.extend(spare.clone().map(|spare| (spare, (present, to))));
            ordered.push(Rename {
                present: present.clone(),
                from,
                to: spare.unwrap_or(to.clone()),
            });
        }
        ordered
    }
}

/// The renames and the deletions. The draft's host has had them already, so their steps only
/// order. `present` is the host before them.
pub fn plan<Op: From<Operation>>(
    changes: &Changes,
    present: &Topology,
    identity: &HostIdentity,
    draft: &mut Draft<Op>,
) {
    let while_down = identity.kernel_version().is_none_or(|own| own < LIVE_RENAME);
    for Rename { present: first, from, to } in changes.renames_in_order(present) {
        let Some(wanted) = changes.renames.get(&first) else { continue };
        let index = present.interfaces.get(&first).and_then(|own| own.index).unwrap_or_default();
        let rename = |from: &InterfaceName, to: &InterfaceName| Operation::Rename {
            from: from.clone(),
            to: to.clone(),
            index,
            while_down,
        };
        let is_swap = to != wanted.value;
        let step = Step::new(Verb::Update, Kind::Interface.id(&wanted.value), rename(&from, &to))
            .undo(rename(&to, &from))
            .entry(&wanted.key)
            .change("name", &from, &to)
            .reason(is_swap.then(|| "names are swapped".to_owned()));
        let effects = [from, to].map(|name| Effect::Write(Key::Link(name))).into();
        draft.step(Step { effects, transient: is_swap, ..step });
    }
    for Deletion { name, link, owner, key, reason } in &changes.deletions {
        let operation = Operation::Delete { name: name.clone(), link: link.clone() };
        let mut step = Step::new(Verb::Delete, Kind::Interface.id(name), operation)
            .summary(link.to_string())
            .change("type", link.tag.kind(), ())
            .change("parent", &link.parent, ())
            .reason(reason.clone());
        step.undo
            .extend(owner.clone().map(|owner| Operation::Own { name: name.clone(), owner }.into()));
        step.entry = key.as_ref().map(KeyPath::entry);
        // What is made on its parent may need its tag.
        step.effects = [name, &link.parent].map(|own| Effect::Write(Key::Link(own.clone()))).into();
        step.transient = changes.creations.iter().any(|(new, _)| new == name);
        draft.step(step);
    }
}
