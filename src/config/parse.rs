//! YAML text to trees.
//!
//! serde_yaml is asked twice. Asked for "anything", it reveals the shape but turns `1.20` into
//! 1.2. Asked for a string wherever the first pass met a scalar, it gives the text as typed, as a
//! slice of the input, whose address is the scalar's place.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use super::input::SourceFile;
use super::limits;
use super::node::{Entry, Node, Problem, Span, Value};

/// None when the file cannot be parsed. Empty documents are left out.
pub fn documents(
    file: &SourceFile,
    index: usize,
    problems: &mut Vec<Problem>,
) -> Option<Vec<Node>> {
    if let Some((offset, limit)) = limits::exceeded_in(&file.text) {
        problems.push(too_large(Span::new(index, offset, 1), limit));
        return None;
    }
    let mut survey = Survey::default();
    let mut parse = || {
        for (number, document) in serde_yaml::Deserializer::from_str(&file.text).enumerate() {
            if number == limits::DOCUMENTS {
                return survey.refuse(format!("the file holds more than {number} documents"));
            }
            (&mut survey).deserialize(document)?;
        }
        let mut builder = Builder {
            text: &file.text,
            file: index,
            shapes: &survey.shapes,
            last: Span::new(index, 0, 0),
            problems,
        };
        let mut trees = Vec::new();
        for document in serde_yaml::Deserializer::from_str(&file.text) {
            match builder.shapes {
                [] => break,
                [Shape::Null, rest @ ..] => builder.shapes = rest,
                _ => trees.push((&mut builder).deserialize(document)?),
            }
        }
        Ok(trees)
    };
    let parsed: Result<_, serde_yaml::Error> = parse();
    parsed
        .map_err(|error| {
            let offset = error.location().map_or(0, |location| location.index());
            let span = Span::new(index, offset, 1);
            problems.push(match survey.limit_passed {
                Some(limit) => too_large(span, limit),
                None => syntax_error(file, offset, span, &error),
            });
        })
        .ok()
}

fn too_large(span: Span, limit: String) -> Problem {
    Problem::new("config-too-large", span, limit)
        .hint("look for an unclosed bracket or an alias that repeats itself")
}

fn syntax_error(
    file: &SourceFile,
    offset: usize,
    span: Span,
    error: &serde_yaml::Error,
) -> Problem {
    let message = error.to_string();
    if message.contains("repetition limit") {
        return too_large(span, limits::too_many());
    }
    let rest = file.text.get(file.line_at(offset).1..).unwrap_or_default();
    let line = rest.lines().next().unwrap_or_default();
    let hint = match () {
        () if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
        () if line.contains("{{") || line.contains("{%") => {
            "there is no templating; render the file first"
        }
        () if line.contains("{netdev}") => "put a name that holds `{netdev}` in quotes",
        () if message.contains("anchor") || message.contains("alias") => {
            "define an anchor before its alias; put a glob that starts with `*` in quotes"
        }
        () if line.contains(": >") => "put a value that starts with `>` in quotes",
        () if message.contains("tag") => {
            "remove the tag, or put a value that starts with `!` in quotes"
        }
        () => "check the indentation, brackets, commas and quotes here and on the lines before",
    };
    Problem::new("yaml-syntax", span, format!("this is not valid YAML: {message}")).hint(hint)
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Null,
    Scalar,
    List,
    Map,
    End,
}

/// The first pass, which also enforces the limits before anything large is built.
#[derive(Default)]
struct Survey {
    shapes: Vec<Shape>,
    nodes: usize,
    depth: usize,
    bytes: usize,
    limit_passed: Option<String>,
}

impl Survey {
    fn refuse<T, E: de::Error>(&mut self, limit: String) -> Result<T, E> {
        Err(E::custom(self.limit_passed.insert(limit)))
    }

    fn note<E: de::Error>(&mut self, shape: Shape) -> Result<(), E> {
        self.shapes.push(shape);
        match shape {
            Shape::List | Shape::Map => self.depth += 1,
            Shape::End => self.depth -= 1,
            Shape::Null | Shape::Scalar => {}
        }
        self.nodes += usize::from(shape != Shape::End);
        match () {
            () if self.depth > limits::NESTING => self.refuse(limits::too_deep()),
            () if self.nodes > limits::NODES || self.bytes > limits::EXPANDED_BYTES => {
                self.refuse(limits::too_many())
            }
            () => Ok(()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Survey {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<(), E> {
            self.note(Shape::Scalar)
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Survey {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.bytes += text.len();
        self.note(Shape::Scalar)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.note(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.note(Shape::List)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.note(Shape::End)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.note(Shape::Map)?;
        while entries.next_key_seed(&mut *self)?.is_some() {
            if self.shapes.last() == Some(&Shape::End) {
                return Err(de::Error::custom("a key cannot be a list or a map"));
            }
            entries.next_value_seed(&mut *self)?;
        }
        self.note(Shape::End)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        Err(de::Error::custom("tags are not supported"))
    }
}

/// The second pass.
struct Builder<'a> {
    text: &'a str,
    file: usize,
    shapes: &'a [Shape],
    /// Stands in for the place of a scalar with escapes, which is no slice of the input.
    last: Span,
    problems: &'a mut Vec<Problem>,
}

impl Builder<'_> {
    fn take_shape(&mut self) -> Shape {
        self.shapes.split_off_first().copied().unwrap_or(Shape::End)
    }

    /// Reports duplicates, and replaces `<<` by what it brings in.
    fn settle(&mut self, entries: Vec<Entry>) -> Vec<Entry> {
        let (merges, mut entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| &*entry.key == "<<");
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
                        Problem::new("invalid-value", merge.span, "`<<` takes maps")
                            .hint("write `<<: *anchor`"),
                    ),
                }
            }
        }
        drop_duplicates(&mut entries, self.problems);
        entries
    }
}

/// Keeps the first entry of each key. A later one is an error unless `<<` brought it in.
pub fn drop_duplicates(entries: &mut Vec<Entry>, problems: &mut Vec<Problem>) {
    const FEW: usize = 8;
    let repeats =
        |index: usize| entries[..index].iter().any(|earlier| earlier.key == entries[index].key);
    if entries.len() <= FEW && !(1..entries.len()).any(repeats) {
        return;
    }
    let mut seen: HashMap<Box<str>, Span> = HashMap::with_capacity(entries.len());
    entries.retain(|entry| match seen.get(&entry.key) {
        None => seen.insert(entry.key.clone(), entry.span).is_none(),
        Some(&first) => {
            if !entry.inherited && problems.len() < limits::ERRORS {
                problems.push(Problem::duplicate(&entry.key, entry.span, first));
            }
            false
        }
    });
}

impl<'de> DeserializeSeed<'de> for &mut Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        match self.take_shape() {
            Shape::Scalar => deserializer.deserialize_str(self),
            Shape::Null => Ok(Node { value: Value::Null, ..deserializer.deserialize_str(self)? }),
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        let offset = text.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if offset <= self.text.len() && !text.is_empty() {
            self.last = Span::new(self.file, offset, text.len());
        }
        Ok(Node { value: Value::Text(text.into()), span: self.last })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.take_shape();
        let span = items.first().map_or(self.last, |item| item.span);
        Ok(Node { value: Value::List(items), span })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            let text = match key.value {
                Value::Text(text) => text,
                _ => "null".into(),
            };
            let node = access.next_value_seed(&mut *self)?;
            entries.push(Entry { key: text, span: key.span, node, inherited: false });
        }
        self.take_shape();
        let span = entries.first().map_or(self.last, |entry| entry.span);
        Ok(Node { value: Value::Map(self.settle(entries)), span })
    }
}
