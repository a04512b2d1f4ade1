//! Finding config files, and turning their bytes into text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};

use super::limits;
use crate::model::{Code, Failure, Finding};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
    /// Decoding put U+FFFD in the place of bytes that were not text.
    #[serde(skip)]
    pub(super) has_bad_bytes: bool,
    #[serde(skip)]
    line_starts: OnceLock<Vec<usize>>,
    /// The offsets of the bytes that begin no character.
    #[serde(skip)]
    continuations: OnceLock<Vec<u32>>,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            has_bad_bytes: false,
            line_starts: OnceLock::new(),
            continuations: OnceLock::new(),
        }
    }

    /// A line can be the whole file, so they are not counted again for each finding.
    pub(super) fn characters_in(&self, bytes: std::ops::Range<usize>) -> usize {
        let continuations = self.continuations.get_or_init(|| {
            (0..self.text.len())
                .filter(|&at| !self.text.is_char_boundary(at))
                .map(|at| at as u32)
                .collect()
        });
        let before = |offset| continuations.partition_point(|&at| (at as usize) < offset);
        bytes.len() - (before(bytes.end) - before(bytes.start))
    }

    /// The number of the line that holds this offset, and the offset of its start.
    pub(super) fn line_at(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            std::iter::once(0)
                .chain(self.text.match_indices('\n').map(|(end, _)| end + 1))
                .collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        (line, starts.get(line.saturating_sub(1)).copied().unwrap_or(0))
    }
}

pub fn read(paths: &[PathBuf]) -> (Vec<SourceFile>, Vec<Finding>) {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    let mut room = limits::BYTES;
    for path in paths {
        let members = expand(path).unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        });
        for member in members {
            match read_one(&member, &mut room) {
                Ok(file) => files.push(file),
                Err(error) if room == 0 => return (Vec::new(), vec![error]),
                Err(error) => errors.push(error),
            }
        }
    }
    (files, errors)
}

fn expand(path: &Path) -> Result<Vec<PathBuf>, Finding> {
    if path == Path::new("-") || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut members = Vec::new();
    for entry in fs::read_dir(path).map_err(|error| unreadable(path, error))? {
        let member = entry.map_err(|error| unreadable(path, error))?.path();
        let is_yaml = member.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        // As a shell's `*.yaml` does, this skips editors' lock files.
        let is_hidden =
            member.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_yaml && !is_hidden && !member.is_dir() {
            members.push(member);
        }
    }
    members.sort();
    let shown = path.display();
    match members.len() {
        0 => {
            Err(Finding::error(Code::EmptyConfig, format!("{shown} holds no *.yaml or *.yml file"))
                .hint("put a config there, or name one with -f"))
        }
        count if count > limits::FILES => Err(Finding::error(
            Code::ConfigTooLarge,
            format!("{shown} holds more than {} files", limits::FILES),
        )
        .hint("name the folder that holds only this host's config")),
        _ => Ok(members),
    }
}

fn read_one(path: &Path, room: &mut usize) -> Result<SourceFile, Finding> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
    let mut bytes = Vec::with_capacity(64 << 10);
    let limit = *room as u64 + 1;
    let read = match is_stdin {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map_err(|error| unreadable(path, error))?;
    if bytes.len() > *room {
        *room = 0;
        let message = format!("{name} takes the config past {} MiB", limits::BYTES >> 20);
        return Err(
            Finding::error(Code::ConfigTooLarge, message).hint("check that -f names the config")
        );
    }
    *room -= bytes.len();
    let (text, has_bad_bytes) = decode(&bytes);
    Ok(SourceFile { has_bad_bytes, ..SourceFile::new(name, text) })
}

fn unreadable(path: &Path, error: io::Error) -> Finding {
    let hint = match error.kind() {
        io::ErrorKind::NotFound => "name a config with -f PATH",
        _ => "name a file or a folder that this user can read",
    };
    Finding::error(
        Code::ConfigUnreadable,
        format!("cannot read {}: {}", path.display(), Failure::from(error)),
    )
    .hint(hint)
}

/// Gives the text with plain line ends, and whether bad bytes were replaced.
fn decode(bytes: &[u8]) -> (String, bool) {
    // A byte order mark overrides this.
    let default = match bytes {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, has_bad_bytes) = default.decode(bytes);
    let mut text = text.into_owned();
    if text.contains(['\r', '\u{feff}']) {
        // Joining files with `cat` leaves a byte order mark in the middle.
        text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{feff}', "");
    }
    (without_paste_marks(text), has_bad_bytes)
}

/// Undoes what copying from a web page or a chat adds: a Markdown fence, and no-break spaces
/// outside quotes. Every line keeps its number.
fn without_paste_marks(text: String) -> String {
    let is_fenced = text.trim_start().starts_with("```");
    if !is_fenced && !text.contains('\u{a0}') {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    for line in text.lines() {
        let mut quote = None;
        let line = if is_fenced && line.starts_with("```") { "" } else { line };
        plain.extend(line.chars().map(|character| match (quote, character) {
            (None, '\u{a0}') => ' ',
            (None, '"' | '\'') => *quote.insert(character),
            _ => quote.take_if(|open| *open == character).unwrap_or(character),
        }));
        plain.push('\n');
    }
    plain
}
