//! Building the tree, with each scalar's text and place.

use crate::model::Code;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::drop_duplicates;
use super::survey::Shape;
use crate::config::limits;
use crate::config::node::{Entry, Node, Problem, Span, Value};

pub struct Builder<'a> {
    text: &'a str,
    file: usize,
    /// What is left of the survey. Without one, it gives up where it would need one.
    pub shapes: Option<&'a [Shape]>,
    /// Stands in for the place of a scalar with escapes, which is no slice of the input.
    last: Span,
    /// Where the last scalar ended, if that is known.
    cursor: Option<usize>,
    depth: usize,
    nodes: usize,
    pub problems: Vec<Problem>,
}

impl<'a> Builder<'a> {
    pub fn new(text: &'a str, file: usize, shapes: Option<&'a [Shape]>) -> Self {
        let last = Span::new(file, 0, 0);
        Self { text, file, shapes, last, cursor: None, depth: 0, nodes: 0, problems: Vec::new() }
    }

    fn take_shape(&mut self) -> Option<Shape> {
        Some(self.shapes.as_mut()?.split_off_first().copied().unwrap_or(Shape::End))
    }

    /// Takes a number or a boolean if the next word of the input is its usual spelling.
    fn as_typed<E: de::Error>(&mut self, usual: &str) -> Result<Node, E> {
        let mut rest = self.cursor.and_then(|cursor| self.text.get(cursor..)).unwrap_or_default();
        loop {
            rest =
                rest.trim_start_matches([' ', '\t', '\n', ':', ',', '[', ']', '{', '}', '"', '\'']);
            match rest.as_bytes() {
                [b'#', ..] => rest = rest.split_once('\n').map_or("", |(_, rest)| rest),
                [b'-', b' ' | b'\n', ..] => rest = &rest[1..],
                _ => break,
            }
        }
        match rest.split_at_checked(usual.len()) {
            Some((word, after))
                if word == usual
                    && after.bytes().next().is_none_or(|next| b" \t\n:,]}".contains(&next)) =>
            {
                self.visit_str(word)
            }
            _ => Err(E::custom("a survey is needed")),
        }
    }

    /// Reports duplicates, and replaces `<<` by what it brings in.
    fn resolve_merge_keys(&mut self, mut entries: Vec<Entry>) -> Vec<Entry> {
        let merges: Vec<_> = entries.extract_if(.., |entry| &*entry.key == "<<").collect();
        for merge in merges {
            let sources = match merge.node.value {
                Value::List(items) => items,
                _ => vec![merge.node],
            };
            for source in sources {
                match source.value {
                    Value::Map(brought) => entries.extend(
                        brought.into_iter().map(|entry| Entry { inherited: true, ..entry }),
                    ),
                    _ => self.problems.push(
                        Problem::new(Code::InvalidValue, merge.span, "`<<` takes maps")
                            .hint("write `<<: *anchor`"),
                    ),
                }
            }
        }
        drop_duplicates(&mut entries, &mut self.problems);
        entries.shrink_to_fit();
        entries
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1);
        let node = match self.take_shape() {
            Some(Shape::Scalar) => deserializer.deserialize_str(&mut *self),
            Some(Shape::Null) => deserializer
                .deserialize_str(&mut *self)
                .map(|node| Node { value: Value::Null, ..node }),
            None if self.depth > limits::NESTING || self.nodes > limits::NODES => {
                Err(de::Error::custom("a survey is needed"))
            }
            _ => deserializer.deserialize_any(&mut *self),
        };
        self.depth -= 1;
        node
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        let offset = text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        self.cursor = (offset <= self.text.len()).then(|| offset + text.len());
        if self.cursor.is_some() && !text.is_empty() {
            self.last = Span::new(self.file, offset, text.len());
        }
        Ok(Node { value: Value::Text(text.into()), span: self.last })
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        self.as_typed(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, boolean: bool) -> Result<Node, E> {
        self.as_typed(if boolean { "true" } else { "false" })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.take_shape();
        items.shrink_to_fit();
        let span = items.first().map_or(self.last, |item| item.span);
        Ok(Node { value: Value::List(items), span })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            let text = match key.value {
                Value::Text(text) => text,
                Value::Null => "null".into(),
                _ => return Err(de::Error::custom("a key cannot be a list or a map")),
            };
            let node = access.next_value_seed(&mut *self)?;
            entries.push(Entry {
                key: text,
                span: key.span,
                node,
                inherited: false,
                unsets: false,
            });
        }
        self.take_shape();
        let span = entries.first().map_or(self.last, |entry| entry.span);
        Ok(Node { value: Value::Map(self.resolve_merge_keys(entries)), span })
    }
}
