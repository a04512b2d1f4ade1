//! How much config is read. docs/config.md states these.

/// Over all files.
pub const BYTES: usize = 16 << 20;
pub const FILES: usize = 4096;
pub const DOCUMENTS: usize = 4096;
pub const NESTING: usize = 64;
/// Entries and list items in one file, as written.
const ITEMS: usize = 1_500_000;
/// Keys and values in one file, counting what aliases repeat.
pub const NODES: usize = 3_000_000;
/// Bytes of text in one file, counting what aliases repeat.
pub const EXPANDED_BYTES: usize = 64 << 20;
/// Errors shown for one file.
pub const ERRORS: usize = 100;
/// How many `when` patterns are tried without a host.
pub const TRIAL_MERGES: usize = 64;

/// Measures the raw text, because the YAML parser keeps every event of a document and takes
/// quadratic time over deep brackets. Gives the offset and the limit that is passed.
pub fn exceeded_in(text: &str) -> Option<(usize, String)> {
    let (mut depth, mut items) = (0_usize, 0_usize);
    let mut closer = None;
    let (mut previous, mut last_mark) = (b'\n', b'\n');
    let mut escaped = false;
    for (offset, &byte) in text.as_bytes().iter().enumerate() {
        match (closer, byte) {
            // A quote in plain text may never close, and must not hide the lines after it.
            (Some(_), b'\n') => (closer, escaped) = (None, false),
            (Some(b'"'), _) if escaped => escaped = false,
            (Some(b'"'), b'\\') => escaped = true,
            (Some(wanted), _) if wanted == byte => closer = None,
            (Some(_), _) => {}
            (None, b'"' | b'\'') if b"\n:-,[{".contains(&last_mark) => closer = Some(byte),
            (None, b'#') if previous.is_ascii_whitespace() => closer = Some(b'\n'),
            (None, b'[' | b'{') => (depth, items) = (depth + 1, items + 1),
            (None, b']' | b'}') => depth = depth.saturating_sub(1),
            (None, b',') => items += 1,
            (None, b' ' | b'\n') if depth == 0 && b":-?".contains(&previous) => items += 1,
            _ => {}
        }
        if depth > NESTING {
            return Some((offset, too_deep()));
        }
        if items > ITEMS {
            return Some((
                offset,
                format!("the file holds more than {ITEMS} entries and list items"),
            ));
        }
        previous = byte;
        if !matches!(byte, b' ' | b'\t') {
            last_mark = byte;
        }
    }
    None
}

pub fn too_deep() -> String {
    format!("the config nests deeper than {NESTING} levels")
}

pub fn too_many() -> String {
    format!(
        "the config holds more than {NODES} keys and values, or {} MiB, once aliases are expanded",
        EXPANDED_BYTES >> 20
    )
}
