//! Expanding the forms that the schema's types cannot express.

use super::node::{Entry, Node, Problem, Value};
use super::parse::drop_duplicates;
use crate::model::{Code, Finding, placeholders};

pub fn expand(document: &mut Node, problems: &mut Vec<Problem>) {
    let Value::Map(sections) = &mut document.value else { return };
    sections.retain(|section| !matches!(section.key.as_bytes(), [b'x' | b'X', b'-' | b'_', ..]));
    for section in sections {
        if section.key.eq_ignore_ascii_case("modules") && !section.node.is_unset() {
            expand_modules(&mut section.node, problems);
        }
        // A blank owner would be the default one, and could prune what is that one's.
        let is_strict = section.key.eq_ignore_ascii_case("when")
            || (section.key.eq_ignore_ascii_case("owner") && section.is_blank());
        refuse_blanks(section, is_strict, 0, problems);
    }
}

/// `null` unsets what is inherited. Conditions and list items inherit nothing, and there a blank
/// value, as an empty template variable leaves it, would silently widen what they match.
fn refuse_blanks(
    entry: &mut Entry,
    inherits_nothing: bool,
    depth: usize,
    problems: &mut Vec<Problem>,
) {
    let within = inherits_nothing || (depth > 1 && entry.key.eq_ignore_ascii_case("match"));
    let is_blank = entry.is_blank();
    refuse_placeholder(&mut entry.node, problems);
    match &mut entry.node.value {
        Value::Null if inherits_nothing => {
            let message = format!("`{}` has no value", crate::model::text::shorten(&entry.key));
            problems.push(
                Problem::new(Code::InvalidValue, entry.span, message)
                    .hint("give it one, or remove the key"),
            );
            entry.node.value = Value::Refused;
        }
        Value::Null if is_blank && depth > 0 => {
            let message = format!(
                "`{}` has no value, so it is not managed",
                crate::model::text::shorten(&entry.key)
            );
            let finding = Finding::warning(Code::BlankValue, message)
                .hint("give it one, or write `null` to mean that");
            problems.push(Problem::at(finding, entry.span));
        }
        Value::Map(entries) => {
            entries.iter_mut().for_each(|entry| refuse_blanks(entry, within, depth + 1, problems))
        }
        Value::List(items) => {
            for item in items {
                refuse_placeholder(item, problems);
                if let Value::Map(entries) = &mut item.value {
                    entries
                        .iter_mut()
                        .for_each(|entry| refuse_blanks(entry, true, depth + 1, problems));
                }
            }
        }
        _ => {}
    }
}

/// Without quotes, YAML reads `{index}` as a map with one key and no value.
fn refuse_placeholder(node: &mut Node, problems: &mut Vec<Problem>) {
    if let [only] = node.entries()
        && only.is_blank()
        && only.key.starts_with("index")
        && placeholders::is_placeholder(&only.key)
    {
        let word = crate::model::text::shorten(&only.key);
        let problem = Problem::new(
            Code::InvalidValue,
            only.span,
            format!("without quotes, YAML reads {{{word}}} as a map"),
        );
        problems.push(problem.hint(format!("put it in quotes: \"{{{word}}}\"")));
        node.value = Value::Refused;
    }
}

/// A name, a list of names and a bare key all mean `state: present`. So does `null` where there is
/// nothing to unset, because Ansible sends a bare key as that.
fn expand_modules(section: &mut Node, problems: &mut Vec<Problem>) {
    let items = match std::mem::take(&mut section.value) {
        Value::List(items) => items,
        value => vec![Node { value, span: section.span }],
    };
    let mut entries = Vec::with_capacity(items.len());
    for Node { value, span } in items {
        match value {
            Value::Map(more) => entries.extend(more.into_iter().map(|entry| Entry {
                unsets: entry.node.is_unset() && !entry.is_blank(),
                ..entry
            })),
            // Naming a module twice in a list says nothing new.
            Value::Text(key) => entries.push(Entry {
                key,
                span,
                node: Node::default(),
                inherited: true,
                unsets: false,
            }),
            Value::Null => {}
            _ => problems.push(
                Problem::new(Code::InvalidValue, span, "expected a module's name")
                    .hint("write `modules: [rdma_ucm]`"),
            ),
        }
    }
    entries.sort_by_key(|entry| entry.inherited);
    for entry in &mut entries {
        if !entry.key.starts_with('-') {
            entry.key = entry.key.replace('-', "_").into();
        }
        if entry.node.is_unset() {
            let span = entry.span;
            let node = Node { value: Value::Text("present".into()), span };
            entry.node = Node {
                value: Value::Map(vec![Entry {
                    key: "state".into(),
                    span,
                    node,
                    inherited: false,
                    unsets: false,
                }]),
                span,
            };
        }
    }
    drop_duplicates(&mut entries, problems);
    section.value = Value::Map(entries);
}
