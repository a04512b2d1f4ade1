//! Finding the objects that a step changed, whatever they are called now.

use std::collections::BTreeSet;

use super::Transaction;
use super::stored::Undoable;
use crate::model::{Failure, Kind, Moves, Object, ResourceId};

/// What has become of the objects that were recorded for one step.
#[derive(Default)]
pub(super) struct ObjectMap {
    moves: Moves,
    backwards: Moves,
    /// By the names that they had.
    gone: BTreeSet<ResourceId>,
    /// The objects that someone else has made under those names.
    pub replacements: Vec<Object>,
}

impl ObjectMap {
    /// The operation for the objects as they are now, or the one among them that is gone.
    pub fn follow<Op: Undoable<Host>, Host>(&self, operation: &Op) -> Result<Op, ResourceId> {
        if let Some(gone) = operation.objects().into_iter().find(|own| self.gone.contains(own)) {
            return Err(gone);
        }
        let mut followed = operation.clone();
        followed.follow(&self.moves);
        Ok(followed)
    }

    /// A value that was read just now, under the names that the step's other values have.
    pub fn as_recorded<Op: Undoable<Host>, Host>(&self, value: &Op) -> Op {
        let mut recorded = value.clone();
        recorded.follow(&self.backwards);
        recorded
    }

    pub fn is_gone(&self, resource: &ResourceId) -> bool {
        self.gone.contains(resource)
    }
}

impl<Op: Undoable<Host>, Host> Transaction<'_, Op, Host> {
    /// An object that rdmactl itself made again, in an undo or a repair, counts as the same.
    pub(super) fn object_map(&self, step: usize) -> Result<ObjectMap, Failure> {
        let (mut found, mut all) = (ObjectMap::default(), None);
        let recorded = self.record.recorded.get(&step).map_or(&[][..], |own| &own.objects);
        // Format 1 knows an interface only by its name.
        if let (Some(step), []) = (self.record.steps.get(step), recorded) {
            let named = step.undo.iter().chain([&step.operation]).flat_map(Op::objects);
            for interface in named.filter(|own| own.kind == Kind::Interface) {
                if Op::identify(self.host, &interface)?.is_none() {
                    found.gone.insert(interface);
                }
            }
        }
        for then in recorded {
            let named = Op::identify(self.host, &then.resource)?;
            if named.as_ref() == Some(then) {
                continue;
            }
            let all: &Vec<Object> = match &mut all {
                Some(all) => all,
                None => all.insert(Op::all_objects(self.host, recorded)?),
            };
            let remade = named.as_ref().filter(|named| self.ownership.has_made(named));
            match all.iter().find(|now| now.is(then)).or(remade) {
                Some(now) => {
                    found.moves.insert(then, now);
                    found.backwards.insert(now, then);
                }
                None => {
                    found.gone.insert(then.resource.clone());
                    found.replacements.extend(named);
                }
            }
        }
        Ok(found)
    }
}
