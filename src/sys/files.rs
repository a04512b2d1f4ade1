//! Reading a file whole, and replacing it so that a crash leaves either the old or the new.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{
    DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown, symlink,
};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Host;
use crate::model::{Failure, Seen, While};

const SIZE_LIMIT: u64 = 32 << 20;

/// All that it takes to put a path back as it was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    Regular { content: String, mode: u32, user: u32, group: u32 },
    Link { target: PathBuf },
}

impl FileState {
    /// A file of root's that all may read.
    pub fn public(content: impl Into<String>) -> Self {
        Self::Regular { content: content.into(), mode: 0o644, user: 0, group: 0 }
    }

    pub fn content(&self) -> Option<&str> {
        match self {
            Self::Regular { content, .. } => Some(content),
            Self::Link { .. } => None,
        }
    }
}

/// A link is reported as a link, not followed.
pub fn read(host: &Host, path: &Path) -> Seen<FileState> {
    if let Some(target) = host.link_target(path) {
        return Seen::Is(FileState::Link { target });
    }
    host.metadata(path).and_then(|metadata| {
        if !metadata.is_file() {
            return Seen::Unknown(format!("{} is not a regular file", path.display()));
        }
        host.bytes(path, SIZE_LIMIT).and_then(|bytes| match String::from_utf8(bytes) {
            Ok(content) => Seen::Is(FileState::Regular {
                content,
                mode: metadata.mode() & 0o7777,
                user: metadata.uid(),
                group: metadata.gid(),
            }),
            Err(_) => Seen::Unknown(format!("{} is not UTF-8 text", path.display())),
        })
    })
}

/// The folders above `path` that do not exist, deepest first.
pub fn missing_folders(host: &Host, path: &Path) -> Vec<PathBuf> {
    let folders = path.ancestors().skip(1);
    folders
        .take_while(|folder| matches!(host.metadata(folder), Seen::Absent))
        .map(Path::to_owned)
        .collect()
}

pub fn write(host: &Host, path: &Path, state: &FileState) -> Result<(), Failure> {
    host.require_live()?;
    let write = || {
        for folder in missing_folders(host, path).iter().rev() {
            fs::DirBuilder::new().mode(0o755).create(folder)?;
            // The caller's umask must not hide a drop-in from the programs that read it.
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        replace(path, |temporary| match state {
            FileState::Link { target } => symlink(target, temporary),
            FileState::Regular { content, mode, user, group } => {
                let mut file =
                    OpenOptions::new().write(true).create_new(true).mode(0o600).open(temporary)?;
                file.write_all(content.as_bytes())?;
                fchown(&file, Some(*user), Some(*group))?;
                file.set_permissions(Permissions::from_mode(*mode))?;
                file.sync_all()
            }
        })
    };
    write().cannot(format_args!("write {}", path.display()))
}

/// Removes the file, and then those of `folders` that are empty.
pub fn remove(host: &Host, path: &Path, folders: &[PathBuf]) -> Result<(), Failure> {
    host.require_live()?;
    log::debug!("remove {}", path.display());
    let _ = fs::remove_file(temporary_beside(path));
    match fs::remove_file(path).and_then(|()| sync_folder(path)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(error).cannot(format_args!("remove {}", path.display()));
        }
        _ => {}
    }
    for folder in folders {
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

/// Writes a file that the user named.
pub fn save(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let written = match fs::symlink_metadata(path) {
        // Renaming over /dev/stdout or a link would replace it.
        Ok(metadata) if !metadata.is_file() => fs::write(path, bytes),
        _ => replace(path, |temporary| File::create_new(temporary)?.write_all(bytes)),
    };
    written.cannot(format_args!("write {}", path.display()))
}

/// Has `fill` make a temporary file, and renames it to `path`.
pub fn replace(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    log::debug!("write {}", path.display());
    let temporary = temporary_beside(path);
    let _ = fs::remove_file(&temporary);
    if let Err(error) = fill(&temporary).and_then(|()| fs::rename(&temporary, path)) {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }
    sync_folder(path)
}

/// No `*.conf` or `*.yaml` reader picks this name up, and the next attempt clears a leftover.
pub fn temporary_beside(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.rdmactl-new", path.file_name().unwrap_or_default().display()))
}

fn sync_folder(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
}
