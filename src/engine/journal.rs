//! Writing the record of one apply ahead of what it does. Once ended, the file is the history.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use serde::Serialize;

use super::record::{Counts, FORMAT, Header, Line, Record};
use crate::model::{Failure, While};

const BLOCK: u64 = 4096;

pub struct Journal {
    file: File,
    pub path: PathBuf,
    length: u64,
    counts: Counts,
    /// A header of format 1 has no room for them.
    has_counts: bool,
    /// The bytes that the lines of an undo would take.
    undo_room: u64,
    /// The bytes that the file has blocks for.
    reserved: u64,
}

impl Journal {
    /// The file appears only once its header is on disk, so a journal without one is damaged.
    pub fn create(path: &Path, header: &Header) -> Result<Self, Failure> {
        let draft = path.with_extension("new");
        let create = || -> Result<Self, Failure> {
            // It holds the former content of files, which may not be for all to read.
            let mut options = OpenOptions::new();
            let file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            let (path_now, counts) = (draft.clone(), Counts::default());
            let mut journal = Self {
                file,
                path: path_now,
                length: 0,
                counts,
                has_counts: true,
                undo_room: BLOCK,
                reserved: 0,
            };
            let fields = serde_json::to_string(header)?;
            journal.append((header_start(counts) + fields.trim_start_matches('{')).into_bytes())?;
            journal.move_to(path)?;
            Ok(journal)
        };
        create()
            .inspect_err(|_| _ = std::fs::remove_file(&draft))
            .cannot(format_args!("write {}", path.display()))
    }

    pub fn reopen<Op>(path: &Path, record: &Record<Op>) -> Result<Self, Failure> {
        let reopen = || {
            let file = OpenOptions::new().read(true).write(true).open(path)?;
            let (lines, length) = record.intact;
            if file.metadata()?.len() != length {
                file.set_len(length)?;
            }
            let mut start = header_start(Counts::default()).into_bytes();
            let shape =
                |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| byte.is_ascii_alphabetic()));
            let expected = shape(&start);
            let has_counts = file.read_exact_at(&mut start, 0).is_ok() && shape(&start) == expected;
            let counts = Counts { lines, flushed: 0 };
            Ok::<_, Failure>(Self {
                file,
                path: path.to_owned(),
                length,
                counts,
                has_counts,
                undo_room: 0,
                reserved: 0,
            })
        };
        reopen().cannot(format_args!("write {}", path.display()))
    }

    /// An unflushed line survives the process. Only an effect that survives the kernel as well
    /// needs `flush`.
    pub fn write<Op: Serialize>(&mut self, line: &Line<Op>, flush: bool) -> Result<(), Failure> {
        const BYTES_A_STEP: u64 = 256;
        let mut write = || {
            let before = self.length;
            self.append(serde_json::to_vec(line)?)?;
            match line {
                Line::Steps(steps) => self.reserve(steps.len() as u64 * BYTES_A_STEP)?,
                // An undo records about as much as its step did.
                Line::Prior { .. } => self.reserve(self.length - before)?,
                _ => {}
            }
            if flush { self.flush() } else { Ok(()) }
        };
        write().cannot(format_args!("write {}", self.path.display()))
    }

    pub fn move_to(&mut self, path: &Path) -> Result<(), Failure> {
        self.flush()?;
        std::fs::rename(&self.path, path)?;
        self.path = path.to_owned();
        Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
    }

    /// So that a disk that fills up cannot stop an undo.
    fn reserve(&mut self, more: u64) -> Result<(), Failure> {
        self.undo_room += more;
        let needed = (self.length + self.undo_room).next_multiple_of(BLOCK);
        if needed > self.reserved {
            reserve(&self.file, needed)?;
            self.reserved = needed;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Failure> {
        self.file.sync_data()?;
        self.counts.flushed = self.counts.lines;
        self.write_counts()
    }

    fn append(&mut self, mut line: Vec<u8>) -> Result<(), Failure> {
        line.push(b'\n');
        if let Err(error) = self.file.write_all_at(&line, self.length) {
            // Half a line would damage the one after it.
            if self.file.metadata().is_ok_and(|own| own.len() > self.length) {
                let _ = self.file.set_len(self.length);
                self.reserved = 0;
            }
            return Err(error.into());
        }
        self.length += line.len() as u64;
        self.counts.lines += 1;
        self.write_counts()
    }

    fn write_counts(&self) -> Result<(), Failure> {
        if self.has_counts {
            self.file.write_all_at(header_start(self.counts).as_bytes(), 0)?;
        }
        Ok(())
    }
}

/// Always of one length.
fn header_start(Counts { lines, flushed }: Counts) -> String {
    format!(r#"{{"format":{FORMAT},"lines":{lines:<10},"flushed":{flushed:<10},"#)
}

/// Gives the file the disk blocks for this many bytes, where the file system can.
pub(super) fn reserve(file: &File, bytes: u64) -> Result<(), Failure> {
    let bytes = bytes.try_into().map_err(|_| Errno::EFBIG)?;
    match fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes) {
        Ok(()) | Err(Errno::EOPNOTSUPP) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
