//! A YAML tree that remembers each scalar's text and place.

use super::input::SourceFile;
use crate::model::{Code, Finding, Source};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    file: u32,
    start: u32,
    length: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    /// As typed. Only decoding knows whether `1.20` is a number.
    Text(Box<str>),
    Boolean(bool),
    Number(serde_json::Number),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// Reported as wrong, and from then on skipped.
    Refused,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Box<str>,
    pub span: Span,
    pub node: Node,
    /// It came through `<<`, so the map's own key of any spelling overrides it.
    pub inherited: bool,
    /// It was written as `null`, so `node` counts only if no earlier document has the key.
    pub unsets: bool,
}

/// An error at a place in a file.
#[derive(Debug)]
pub struct Problem {
    finding: Finding,
    spans: Vec<Span>,
}

impl Span {
    /// The limit on a config's size keeps all three within 32 bits.
    pub fn new(file: usize, start: usize, length: usize) -> Self {
        Self { file: file as u32, start: start as u32, length: length as u32 }
    }

    pub fn source(self, files: &[SourceFile]) -> Option<Source> {
        const CONTEXT: usize = 200;
        let file = files.get(self.file as usize)?;
        let text = &file.text;
        let boundary = |offset: usize| {
            (0..=offset.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
        };
        let start = boundary(self.start as usize);
        let (line, line_start) = file.line_at(start);
        let (from, to) =
            (boundary(start.saturating_sub(CONTEXT)).max(line_start), boundary(start + CONTEXT));
        let excerpt = text[from..to].split('\n').next().unwrap_or_default();
        let end = boundary(start + self.length as usize).min(from + excerpt.len());
        Some(Source {
            file: file.name.clone(),
            line,
            column: file.characters_in(line_start..start) + 1,
            excerpt: (excerpt.to_owned(), start - from..end - from),
        })
    }
}

impl Entry {
    /// Nothing follows the colon. Such a value has no place of its own, unlike `null`.
    pub fn is_blank(&self) -> bool {
        matches!(self.node.value, Value::Null) && self.node.span == self.span
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.value, Value::Refused)
    }

    /// Whether decoding skips it.
    pub fn is_unset(&self) -> bool {
        matches!(self.value, Value::Null | Value::Refused)
    }

    pub fn is_damaged(&self) -> bool {
        match &self.value {
            Value::List(items) => items.iter().any(Self::is_damaged),
            _ => self.is_refused() || self.entries().iter().any(|entry| entry.node.is_damaged()),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null | Value::Refused => serde_json::Value::Null,
            Value::Text(text) => (**text).into(),
            Value::Boolean(boolean) => (*boolean).into(),
            Value::Number(number) => number.clone().into(),
            Value::List(items) => {
                items.iter().filter(|item| !item.is_unset()).map(Self::to_json).collect()
            }
            Value::Map(entries) => {
                let set = entries.iter().filter(|entry| !entry.node.is_unset());
                set.map(|entry| (entry.key.to_string(), entry.node.to_json())).collect()
            }
        }
    }
}

impl Problem {
    pub fn new(code: Code, span: Span, message: impl Into<String>) -> Self {
        Self::at(Finding::error(code, message), span)
    }

    pub fn at(finding: Finding, span: Span) -> Self {
        Self { finding, spans: vec![span] }
    }

    pub fn duplicate(key: &str, span: Span, first: Span) -> Self {
        let message = format!("the key `{}` is given twice", crate::model::text::shorten(key));
        let mut problem =
            Self::new(Code::DuplicateKey, span, message).hint("keep one, or join the two");
        problem.spans.push(first);
        problem
    }

    pub fn severity(&self) -> crate::model::Severity {
        self.finding.severity
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.finding.hint = Some(hint.into());
        self
    }

    pub fn finding(self, files: &[SourceFile]) -> Finding {
        let mut sources = self.spans.iter().filter_map(|span| span.source(files));
        Finding { source: sources.next(), related: sources.collect(), ..self.finding }
    }
}
