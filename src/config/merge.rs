//! Merging documents that are in canonical spelling.

use std::collections::HashMap;

use super::node::{Node, Value};

/// Maps merge by key. Anything else, `null` and `match` too, replaces what was there.
pub fn all<'a>(documents: impl Iterator<Item = &'a Node>) -> Node {
    let layers: Vec<_> = documents.collect();
    match layers.is_empty() {
        true => Node { value: Value::Map(Vec::new()), ..Node::default() },
        false => merge(&layers, 0),
    }
}

fn merge(layers: &[&Node], depth: usize) -> Node {
    let is_map = |node: &&Node| matches!(node.value, Value::Map(_));
    let maps = layers.rsplit(|node| !is_map(node)).next().unwrap_or_default();
    let [.., _, last] = maps else {
        return layers.last().map(|&node| node.clone()).unwrap_or_default();
    };

    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<_>> = Vec::new();
    for entry in maps.iter().flat_map(|map| map.entries()) {
        let position = *positions.entry(&entry.key).or_insert(groups.len());
        match groups.get_mut(position) {
            // Directly under a section, `match` is a name that the user chose.
            Some(group) if &*entry.key == "match" && depth > 1 => *group = vec![entry],
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    let null = Node::default();
    let entries = groups.iter().filter_map(|group| {
        let nodes: Vec<_> = group
            .iter()
            .enumerate()
            .map(|(layer, entry)| if entry.unsets && layer > 0 { &null } else { &entry.node })
            .collect();
        let last = group.last()?;
        Some(super::node::Entry {
            key: last.key.clone(),
            span: last.span,
            node: merge(&nodes, depth + 1),
            inherited: false,
            unsets: false,
        })
    });
    Node { value: Value::Map(entries.collect()), span: last.span }
}
