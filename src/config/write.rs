//! Writing YAML that reads the same under YAML 1.1, which Ansible and cloud-init use.
//!
//! serde_yaml's writer leaves `no` and an all-digit MAC unquoted, and those readers would take
//! them for a boolean and a number.

use serde_json::Value;

use crate::model::text;

const WIDTH: usize = 100;

pub fn to_yaml(value: &Value) -> String {
    let mut yaml = String::new();
    block(value, 0, &mut yaml);
    yaml
}

fn block(value: &Value, indent: usize, yaml: &mut String) {
    let mut line = |head: String, value: &Value, may_flow: bool| {
        yaml.push_str(&" ".repeat(indent));
        yaml.push_str(&head);
        match flow(value, WIDTH.saturating_sub(indent + head.len() + 1)) {
            Some(short) if may_flow || !is_filled_map(value) => yaml.extend([" ", &short, "\n"]),
            _ => {
                yaml.push('\n');
                block(value, indent + 2, yaml);
            }
        }
    };
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            entries
                .iter()
                .for_each(|(key, value)| line(format!("{}:", scalar(key)), value, indent > 0));
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| line("-".to_owned(), item, true))
        }
        _ => yaml.extend([&flow(value, WIDTH).unwrap_or_default(), "\n"]),
    }
}

fn is_filled_map(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| !entries.is_empty())
}

/// The value on one line, unless it is a collection too long for that.
fn flow(value: &Value, room: usize) -> Option<String> {
    let join = |open: char, parts: &mut dyn Iterator<Item = Option<String>>, close: char| {
        let mut line = String::from(open);
        for (index, part) in parts.enumerate() {
            line.extend([if index == 0 { "" } else { ", " }, &part?]);
            if line.len() >= room {
                return None;
            }
        }
        line.push(close);
        Some(line)
    };
    match value {
        Value::String(text) => Some(scalar(text)),
        Value::Array(items) => join('[', &mut items.iter().map(|item| flow(item, room)), ']'),
        Value::Object(entries) => {
            let mut parts = entries
                .iter()
                .map(|(key, value)| Some(format!("{}: {}", scalar(key), flow(value, room)?)));
            join('{', &mut parts, '}')
        }
        other => Some(other.to_string()),
    }
}

fn scalar(text: &str) -> String {
    const SPECIAL_WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "_-./".contains(character))
        && !SPECIAL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_whole_number = text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    if is_word || is_whole_number || text.parse::<ipnet::Ipv4Net>().is_ok() {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(character)))
            }
            _ if text::is_unprintable(character) => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(character)))
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
