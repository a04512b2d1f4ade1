//! One writer at a time. The kernel drops the lock when its holder dies.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::store::make_folder;
use crate::model::{Failure, While};

pub struct Lock {
    _file: File,
    holder: PathBuf,
}

impl Lock {
    pub(super) fn acquire(folder: &Path, timeout: Duration) -> Result<Self, Failure> {
        let path = folder.join("lock");
        make_folder(folder)?;
        // Whoever can open the file can hold the lock, so only root may.
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path);
        let file = file.cannot(format_args!("open {}", path.display()))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => {
                    return Err(error).cannot(format_args!("lock {}", path.display()));
                }
                Err(TryLockError::WouldBlock) if began.elapsed() >= timeout => {
                    let holder = holder(folder).unwrap_or_else(|| "another process".to_owned());
                    let failure =
                        Failure::new(format!("{holder} holds the lock {}", path.display()));
                    return Err(Failure { errno: Some(nix::libc::EWOULDBLOCK), ..failure }
                        .hint("wait for it to finish, or give a longer --lock-timeout"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(25)),
            }
        }
        // The note only names us, so failing to write it stops nothing.
        let holder = folder.join("holder");
        let pid = std::process::id().to_string();
        let _ = fs::write(&holder, format!("{pid} {}", start_time(&pid).unwrap_or_default()));
        let _ = fs::set_permissions(&holder, Permissions::from_mode(0o644));
        Ok(Self { _file: file, holder })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.holder);
    }
}

/// The living process that holds the lock, as `pid 12 (rdmactl apply)`.
pub(super) fn holder(folder: &Path) -> Option<String> {
    let note = fs::read_to_string(folder.join("holder")).ok()?;
    let (pid, started) = note.split_once(' ')?;
    if start_time(pid)? != started {
        return None;
    }
    let command =
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).replace('\0', " ");
    // A zombie has no command line.
    (!command.is_empty()).then(|| format!("pid {pid} ({})", command.trim_end()))
}

/// Tells a process from a later one with its pid.
fn start_time(pid: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{}/stat", pid.parse::<u32>().ok()?)).ok()?;
    Some(status.rsplit_once(')')?.1.split_whitespace().nth(19)?.to_owned())
}
