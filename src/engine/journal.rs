//! The write-ahead record of one apply: a header and then events, one JSON object a line.
//!
//! A line is written before what it announces. The same file, once ended, is the history.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{Failure, HostIdentity, Owner, Step, While};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// Counts the host's applies.
    pub id: u64,
    /// Seconds since 1970.
    pub started: u64,
    pub owner: Owner,
    pub host: HostIdentity,
    pub config_files: Vec<String>,
    /// Made unattended, to bring back a state that an operator applied. It leaves no history,
    /// so `revert` still means the operator's apply.
    #[serde(default)]
    pub repair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Applied,
    /// A step failed, or a signal came, and all was undone.
    RolledBack,
    /// The process died, and a later one undid its work.
    Recovered,
    /// No `confirm` came in time, and it was undone.
    Unconfirmed,
    Reverted,
    /// It failed, and changes are left.
    Incomplete,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<Steps> {
    /// Appends to the steps, which the other lines name by index.
    Steps(Steps),
    Started(usize),
    /// From here on, whatever ending came before no longer stands.
    Undoing,
    Undone(usize),
    /// In milliseconds of this boot, which no change of the clock moves.
    ConfirmBy(u64),
    Ended(Ending),
}

/// A journal as read back.
#[derive(Debug)]
pub struct Record<Op> {
    pub header: Header,
    pub steps: Vec<Step<Op>>,
    /// Steps run in order, so this many have begun.
    pub started: usize,
    pub undone: std::collections::BTreeSet<usize>,
    pub confirm_by: Option<u64>,
    pub ending: Option<Ending>,
    /// The length without a last line that a crash cut short.
    intact_length: u64,
}

impl<Op> Record<Op> {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            steps: Vec::new(),
            started: 0,
            undone: Default::default(),
            confirm_by: None,
            ending: None,
            intact_length: 0,
        }
    }
}

impl<Op: DeserializeOwned> Record<Op> {
    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let damaged = |number: usize, cause: &dyn std::fmt::Display| {
            Failure::new(format!("line {number} is damaged ({cause})"))
        };

        // A power cut can leave zeros in place of lines that were never flushed. None of those
        // mattered, as whatever outlives a boot is flushed first.
        let written = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        let intact =
            &written[..written.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)];
        let mut lines = intact.split_inclusive(|&byte| byte == b'\n');
        let first = lines.next().unwrap_or_default();
        super::check_format(super::format_of(first).map_err(|error| damaged(1, &error))?, FORMAT)?;
        let mut record =
            Self::new(serde_json::from_slice(first).map_err(|error| damaged(1, &error))?);
        record.intact_length = intact.len() as u64;
        for (line, number) in lines.zip(2..) {
            match serde_json::from_slice::<Line<Vec<Step<Op>>>>(line)
                .map_err(|error| damaged(number, &error))?
            {
                Line::Steps(steps) => record.steps.extend(steps),
                Line::Started(index) | Line::Undone(index) if index >= record.steps.len() => {
                    return Err(damaged(number, &"no such step"));
                }
                Line::Started(index) => record.started = index + 1,
                Line::Undoing => (record.ending, record.confirm_by) = (None, None),
                Line::Undone(index) => _ = record.undone.insert(index),
                Line::ConfirmBy(time) => record.confirm_by = Some(time),
                Line::Ended(ending) => record.ending = Some(ending),
            }
        }
        Ok(record)
    }
}

pub struct Journal {
    file: File,
    pub path: PathBuf,
}

impl Journal {
    /// The file appears only once its header is on disk, so a journal without one is damaged.
    pub fn create(path: &Path, header: &Header) -> Result<Self, Failure> {
        let draft = path.with_extension("new");
        let create = || -> Result<Self, Failure> {
            // It holds the former content of files, which may not be for all to read.
            let file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&draft)?;
            let mut journal = Self { file, path: draft.clone() };
            journal.write_line(header)?;
            journal.move_to(path)?;
            Ok(journal)
        };
        create()
            .inspect_err(|_| _ = std::fs::remove_file(&draft))
            .cannot(format_args!("write {}", path.display()))
    }

    pub fn reopen<Op>(path: &Path, record: &Record<Op>) -> Result<Self, Failure> {
        let reopen = || {
            let file = OpenOptions::new().append(true).open(path)?;
            if file.metadata()?.len() != record.intact_length {
                file.set_len(record.intact_length)?;
            }
            Ok::<_, Failure>(Self { file, path: path.to_owned() })
        };
        reopen().cannot(format_args!("write {}", path.display()))
    }

    /// Records steps, and reserves the room for all that can follow, so that a disk that fills
    /// up cannot stop them from being undone.
    pub fn add_steps<Op: Serialize>(&mut self, steps: &[&Step<Op>]) -> Result<(), Failure> {
        const BYTES_A_STEP: usize = 48;
        let mut add = || -> Result<(), Failure> {
            self.write_line(&Line::Steps(steps))?;
            let (end, room) = (self.file.metadata()?.len(), 4096 + steps.len() * BYTES_A_STEP);
            match fallocate(&self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, end as _, room as _) {
                Ok(()) | Err(Errno::EOPNOTSUPP) => Ok(()),
                Err(errno) => Err(errno.into()),
            }
        };
        add().cannot(format_args!("write {}", self.path.display()))
    }

    /// An unflushed line survives the process. Only an effect that survives the kernel as well
    /// needs `flush`.
    pub fn note(&mut self, line: &Line<()>, flush: bool) -> Result<(), Failure> {
        let noted = self
            .write_line(line)
            .and_then(|()| if flush { Ok(self.file.sync_data()?) } else { Ok(()) });
        noted.cannot(format_args!("write {}", self.path.display()))
    }

    pub fn move_to(&mut self, path: &Path) -> Result<(), Failure> {
        self.file.sync_data()?;
        std::fs::rename(&self.path, path)?;
        self.path = path.to_owned();
        Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
    }

    fn write_line(&mut self, value: &impl Serialize) -> Result<(), Failure> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.file.write_all(&line).map_err(|error| {
            // Half a line would damage the one after it.
            let whole = std::fs::read(&self.path)
                .ok()
                .and_then(|bytes| bytes.iter().rposition(|&byte| byte == b'\n'));
            if let Some(end) = whole.map(|end| end as u64 + 1) {
                let _ = self.file.set_len(end).and_then(|()| {
                    std::io::Seek::seek(&mut self.file, std::io::SeekFrom::Start(end))
                });
            }
            error.into()
        })
    }
}
