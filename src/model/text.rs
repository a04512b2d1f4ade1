//! Putting foreign text and lists of names into messages.

use std::borrow::Cow;
use std::fmt::Display;

/// Escapes whatever could start a line, steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Cuts a value to a length that suits a message.
pub fn shorten(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(80) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// `a, b, c`, cut short when long; `none` when empty.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 24;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The candidate that `wanted` may be a slip for: one edit in three characters, or a part left off.
pub fn nearest<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = shorten(wanted).to_lowercase();
    let scored = candidates.into_iter().filter_map(|candidate| {
        let lower = candidate.to_lowercase();
        let [short, long] =
            if wanted.len() < lower.len() { [&wanted, &lower] } else { [&lower, &wanted] };
        let is_part = short.len() >= 3
            && 3 * short.len() >= long.len()
            && (long.starts_with(short) || long.ends_with(short));
        let distance = strsim::osa_distance(&wanted, &lower);
        (is_part || 3 * distance <= long.len()).then_some((distance, candidate))
    });
    let mut best = std::collections::BTreeSet::from_iter(scored).into_iter();
    let (least, candidate) = best.next()?;
    // Among several that are equally near, any one would be a guess.
    best.next().is_none_or(|(next, _)| next > least).then_some(candidate)
}

/// `1 device`, `2 devices`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As the kernel splits parameters: at spaces outside double quotes.
pub fn words(line: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let splits = |character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    };
    line.split(splits).filter(|word| !word.is_empty()).collect()
}

/// A key that sorts eth2 before eth10.
pub fn in_counting_order(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
    runs.map(|run| (run.len(), run)).collect()
}
