//! YAML text to trees.
//!
//! Asked for "anything", serde_yaml reveals a node's shape but turns `1.20` into 1.2. Asked for a
//! string, it gives the text as typed, as a slice of the input, whose address is its place. So a
//! survey learns the shapes, and a second pass builds the tree. Most files hold no scalar whose
//! text is in doubt, and those take one pass.

mod builder;
mod survey;

use crate::model::{Code, placeholders};
use std::char::REPLACEMENT_CHARACTER;
use std::collections::HashMap;

use serde::de::DeserializeSeed;

use self::builder::Builder;
use self::survey::{Shape, Survey};
use super::input::SourceFile;
use super::limits;
use super::node::{Entry, Node, Problem, Span, Value};

/// None when the file cannot be parsed. Empty documents are left out.
pub fn documents(
    file: &SourceFile,
    index: usize,
    problems: &mut Vec<Problem>,
) -> Option<Vec<Node>> {
    let trees = trees(file, index, problems)?;
    // A comment in a legacy encoding changes no value, so it is no reason to refuse the file.
    if file.has_bad_bytes
        && let Some(span) = trees.iter().find_map(replaced_text)
    {
        problems.push(bad_encoding(span));
        return None;
    }
    Some(trees)
}

fn trees(file: &SourceFile, index: usize, problems: &mut Vec<Problem>) -> Option<Vec<Node>> {
    if let Some((offset, limit)) = limits::exceeded_in(&file.text) {
        problems.push(too_large(Span::new(index, offset, 1), limit));
        return None;
    }
    // An alias can make a small file huge, which only the survey finds out cheaply.
    if !file.text.contains('&')
        && let Ok(trees) = build(file, index, None, problems)
    {
        return Some(trees);
    }
    let mut survey = Survey::default();
    let surveyed = serde_yaml::Deserializer::from_str(&file.text).enumerate().try_for_each(
        |(number, document)| match number {
            limits::DOCUMENTS => {
                survey.refuse(format!("the file holds more than {number} documents"))
            }
            _ => survey.deserialize(document),
        },
    );
    match surveyed.and_then(|()| build(file, index, Some(&survey.shapes), problems)) {
        Ok(trees) => Some(trees),
        Err(error) => {
            let offset = error.location().map_or(0, |location| location.index());
            let span = Span::new(index, offset, 1);
            problems.push(match survey.limit_passed {
                Some(limit) => too_large(span, limit),
                None => syntax_error(file, offset, span, &error),
            });
            None
        }
    }
}

fn build(
    file: &SourceFile,
    index: usize,
    shapes: Option<&[Shape]>,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Node>, serde_yaml::Error> {
    let mut builder = Builder::new(&file.text, index, shapes);
    let mut trees = Vec::new();
    for document in serde_yaml::Deserializer::from_str(&file.text) {
        match builder.shapes {
            Some([]) => break,
            Some([Shape::Null, rest @ ..]) => builder.shapes = Some(rest),
            _ if trees.len() == limits::DOCUMENTS => {
                return Err(serde::de::Error::custom("too many documents"));
            }
            _ => trees.push(builder.deserialize(document)?),
        }
    }
    problems.append(&mut builder.problems);
    Ok(trees)
}

/// The first key or value that holds a replaced byte.
fn replaced_text(node: &Node) -> Option<Span> {
    match &node.value {
        Value::Text(text) => text.contains(REPLACEMENT_CHARACTER).then_some(node.span),
        Value::List(items) => items.iter().find_map(replaced_text),
        _ => node.entries().iter().find_map(|entry| {
            let in_key = entry.key.contains(REPLACEMENT_CHARACTER).then_some(entry.span);
            in_key.or_else(|| replaced_text(&entry.node))
        }),
    }
}

fn bad_encoding(span: Span) -> Problem {
    Problem::new(Code::ConfigEncoding, span, "this is not UTF-8 or UTF-16 text")
        .hint("save the file as UTF-8")
}

fn too_large(span: Span, limit: String) -> Problem {
    Problem::new(Code::ConfigTooLarge, span, limit)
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
    let before_comment = line.split('#').next().unwrap_or_default();
    if file.has_bad_bytes && before_comment.contains(REPLACEMENT_CHARACTER) {
        return bad_encoding(span);
    }
    let hint = match () {
        () if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
        () if line.contains("{{") || line.contains("{%") => {
            "there is no templating; render the file first"
        }
        () if line.contains("{netdev}") => "put a name that holds `{netdev}` in quotes",
        () if has_bare_placeholder(before_comment) => {
            "put a value that holds `{index}` or its like in quotes, as in \"rail{index}\""
        }
        () if line.contains("hostname") && line.contains('[') => {
            "put a host name that holds a range in quotes"
        }
        () if message.contains("anchor") || message.contains("alias") => {
            "define an anchor before its alias; put a glob that starts with `*` in quotes"
        }
        () if line.contains(": >") => "put a value that starts with `>` in quotes",
        () if message.contains("tag") => {
            "remove the tag, or put a value that starts with `!` in quotes"
        }
        () => "check the indentation, brackets, commas and quotes here and on the lines before",
    };
    Problem::new(Code::YamlSyntax, span, format!("this is not valid YAML: {message}")).hint(hint)
}

fn has_bare_placeholder(line: &str) -> bool {
    let mut unquoted = line.split(['"', '\'']).step_by(2);
    unquoted.any(|part| {
        part.split('{')
            .skip(1)
            .filter_map(|rest| rest.split_once('}'))
            .any(|(word, _)| placeholders::is_placeholder(word))
    })
}

/// Keeps the first entry of each key. A later one is an error unless `<<` brought it in.
pub fn drop_duplicates(entries: &mut Vec<Entry>, problems: &mut Vec<Problem>) {
    const FEW: usize = 8;
    let repeats =
        |index: usize| entries[..index].iter().any(|earlier| earlier.key == entries[index].key);
    if entries.len() <= FEW && !(1..entries.len()).any(repeats) {
        return;
    }
    let mut seen: HashMap<&str, Span> = HashMap::with_capacity(entries.len());
    let mut is_first = Vec::from_iter(entries.iter().map(|entry| match seen.get(&*entry.key) {
        None => seen.insert(&entry.key, entry.span).is_none(),
        Some(&first) => {
            if !entry.inherited && problems.len() < limits::ERRORS {
                problems.push(Problem::duplicate(&entry.key, entry.span, first));
            }
            false
        }
    }))
    .into_iter();
    entries.retain(|_| is_first.next().unwrap_or(true));
}
