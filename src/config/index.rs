//! Following a key path through a tree, without a search through each large map or list.

use std::cell::RefCell;
use std::collections::HashMap;

use super::node::{Node, Span, Value};
use crate::model::KeyPath;

/// A decoded tree, which no longer changes.
pub struct Indexed {
    pub root: Node,
    /// By the address of their children: a map's positions in key order, and those of a list's set items.
    positions: RefCell<HashMap<usize, Vec<u32>>>,
}

impl Indexed {
    pub fn new(root: Node) -> Self {
        Self { root, positions: RefCell::default() }
    }

    /// The place of a scalar, or of the key of anything larger. Where the path leads to nothing,
    /// that of its longest part that exists.
    pub fn span_of(&self, path: &KeyPath) -> Option<Span> {
        let mut found = None;
        let mut node = &self.root;
        for key in path.keys() {
            let Some((key_span, child)) = self.child(node, key) else { break };
            let is_scalar =
                matches!(child.value, Value::Text(_) | Value::Boolean(_) | Value::Number(_));
            found = Some(if is_scalar { child.span } else { key_span });
            node = child;
        }
        found
    }

    pub fn is_damaged_at(&self, path: &KeyPath) -> bool {
        path.keys()
            .try_fold(&self.root, |node, key| Some(self.child(node, key)?.1))
            .is_some_and(Node::is_damaged)
    }

    fn child<'a>(&self, node: &'a Node, key: &str) -> Option<(Span, &'a Node)> {
        const FEW: usize = 16;
        let mut positions = self.positions.borrow_mut();
        match &node.value {
            Value::Map(entries) if entries.len() <= FEW => entries
                .iter()
                .find(|entry| &*entry.key == key)
                .map(|entry| (entry.span, &entry.node)),
            Value::Map(entries) => {
                let key_at = |position: &u32| &*entries[*position as usize].key;
                let sorted = positions.entry(entries.as_ptr().addr()).or_insert_with(|| {
                    let mut sorted = Vec::from_iter(0..entries.len() as u32);
                    sorted.sort_by_key(key_at);
                    sorted
                });
                let position = sorted.get(sorted.partition_point(|own| key_at(own) < key))?;
                let entry = entries.get(*position as usize).filter(|entry| &*entry.key == key)?;
                Some((entry.span, &entry.node))
            }
            Value::List(items) => {
                let set = positions.entry(items.as_ptr().addr()).or_insert_with(|| {
                    (0..)
                        .zip(items)
                        .filter(|(_, item)| !item.is_unset())
                        .map(|(position, _)| position)
                        .collect()
                });
                let item = items.get(*set.get(key.parse::<usize>().ok()?)? as usize)?;
                Some((item.span, item))
            }
            _ => None,
        }
    }
}
