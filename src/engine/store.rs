//! Where rdmactl keeps its own state, and how much of it.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::lock::{self, Lock};
use super::ownership::Ownership;
use super::{Record, Stored};
use crate::model::{Failure, HostIdentity, Owned, Pending, While};

const HISTORY_RECORDS: usize = 50;
const HISTORY_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Store {
    state: PathBuf,
    runtime: PathBuf,
    /// Of the host that reads it.
    identity: HostIdentity,
}

impl Store {
    pub fn system(identity: HostIdentity) -> Self {
        Self::at(Path::new("/var/lib/rdmactl"), Path::new("/run/rdmactl"), identity)
    }

    pub fn at(state: &Path, runtime: &Path, identity: HostIdentity) -> Self {
        Self { state: state.to_owned(), runtime: runtime.to_owned(), identity }
    }

    pub fn identity(&self) -> &HostIdentity {
        &self.identity
    }

    pub fn runtime_folder(&self) -> &Path {
        &self.runtime
    }

    pub fn lock(&self, timeout: Duration) -> Result<Lock, Failure> {
        Lock::acquire(&self.runtime, timeout)
    }

    /// File names tell this, so it needs no root.
    pub fn pending(&self) -> Option<Pending> {
        if self.journal_path().exists() {
            return Some(
                lock::holder(&self.runtime).map_or(Pending::Interrupted, Pending::Running),
            );
        }
        self.unconfirmed_path().exists().then_some(Pending::AwaitingConfirmation)
    }

    /// The apply that has not ended, and its file.
    pub fn unfinished<Op: Stored>(&self) -> Result<Option<(PathBuf, Record<Op>)>, Failure> {
        let Some(path) =
            [self.journal_path(), self.unconfirmed_path()].into_iter().find(|path| path.exists())
        else {
            return Ok(None);
        };
        let record = self.read(&path)?;
        Ok(Some((path, record)))
    }

    pub fn read<Op: Stored>(&self, path: &Path) -> Result<Record<Op>, Failure> {
        let is_history = path.starts_with(self.history_folder());
        let read = || {
            let record = Record::parse(&fs::read(path)?, &self.identity.boot_id)?;
            match is_history && !record.has_ever_ended {
                true => Err(Failure::new("it is cut short")),
                false => Ok(record),
            }
        };
        read().cannot(format_args!("read {}", path.display())).map_err(|failure| {
            failure.or_hint("it records what an apply changed; check the host with `rdmactl plan`, then move the file away")
        })
    }

    /// The ids and files of ended applies, oldest first.
    pub fn history(&self) -> Result<Vec<(u64, PathBuf)>, Failure> {
        let folder = self.history_folder();
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.cannot(format_args!("read {}", folder.display()))?,
        };
        let numbered = |path: PathBuf| {
            Some((path.file_name()?.to_str()?.strip_suffix(".jsonl")?.parse().ok()?, path))
        };
        let mut records: Vec<_> =
            entries.flatten().filter_map(|entry| numbered(entry.path())).collect();
        records.sort();
        Ok(records)
    }

    pub fn next_id(&self) -> Result<u64, Failure> {
        Ok(self.history()?.last().map_or(1, |(id, _)| id.saturating_add(1)))
    }

    pub fn owned(&self) -> Result<Vec<Owned>, Failure> {
        self.ownership().map(Ownership::into_records)
    }

    pub(super) fn ownership(&self) -> Result<Ownership, Failure> {
        Ownership::load(&self.state.join("ownership.json"), &self.identity)
    }

    pub(super) fn prepare(&self) -> Result<(), Failure> {
        make_folder(&self.state).and_then(|()| make_folder(&self.history_folder()))
    }

    /// Deletes the oldest records past the limits, but never the newest.
    pub(super) fn trim_history(&self) {
        let mut bytes = 0;
        for (age, (_, path)) in self.history().unwrap_or_default().into_iter().rev().enumerate() {
            bytes += fs::metadata(&path).map_or(0, |metadata| metadata.len());
            if age >= HISTORY_RECORDS || (age > 0 && bytes > HISTORY_BYTES) {
                let _ = fs::remove_file(path);
            }
        }
    }

    pub(super) fn journal_path(&self) -> PathBuf {
        self.state.join("journal.jsonl")
    }

    pub(super) fn unconfirmed_path(&self) -> PathBuf {
        self.state.join("unconfirmed.jsonl")
    }

    pub(super) fn history_path(&self, id: u64) -> PathBuf {
        self.history_folder().join(format!("{id:06}.jsonl"))
    }

    fn history_folder(&self) -> PathBuf {
        self.state.join("history")
    }
}

/// Makes a folder that all may look into, whatever the umask.
pub(super) fn make_folder(folder: &Path) -> Result<(), Failure> {
    if folder.is_dir() {
        return Ok(());
    }
    let made = fs::create_dir_all(folder)
        .and_then(|()| fs::set_permissions(folder, Permissions::from_mode(0o755)));
    made.cannot(format_args!("create {}", folder.display()))
}
