//! Root must not run code that another user can choose.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::NixPath;
use nix::errno::Errno;
use nix::libc::{S_ISVTX, S_IWGRP, S_IWOTH};

use crate::model::{Failure, While};
use crate::sys::identity;

const LINK_LIMIT: usize = 40;
const SYS_UID_MAX: u32 = 999;
const NO_LOGIN: [&str; 5] = ["nologin", "false", "sync", "shutdown", "halt"];

/// As root, refuses a path that another user can write or replace. Other users load what they like.
pub fn check(path: &Path) -> Result<(), Failure> {
    if identity::is_root() { only_root_writes(path) } else { Ok(()) }
}

/// Looks at every folder and link on the way to `path`, whoever is asking. Only a path that
/// cannot be followed gives a failure with an error number.
pub fn only_root_writes(path: &Path) -> Result<(), Failure> {
    let weakness = weakest_link(path).cannot(format_args!("follow {}", path.display()))?;
    let Some((culprit, fault)) = weakness else { return Ok(()) };
    let subject = if culprit == path { "it".to_owned() } else { culprit.display().to_string() };
    Err(Failure::new(format!(
        "a user other than root can replace {}: {subject} {fault}",
        path.display()
    ))
    .hint(format!(
        "give {} to root and take away others' write access (chown root, chmod go-w)",
        culprit.display()
    )))
}

/// A file, or a folder and the files right in it. Nothing, if the path does not exist.
pub fn with_contents(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let files = entries.map(|entry| entry.path()).filter(|path| path.is_file());
    path.exists().then(|| path.to_owned()).into_iter().chain(files)
}

fn weakest_link(path: &Path) -> std::io::Result<Option<(PathBuf, String)>> {
    fn parts(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        parts.map(|part| part.as_os_str().to_owned())
    }

    let mut waiting: VecDeque<OsString> = parts(&std::path::absolute(path)?).collect();
    let mut reached = PathBuf::new();
    let mut links = 0;
    while let Some(part) = waiting.pop_front() {
        if part == ".." {
            reached.pop();
            continue;
        }
        reached.push(part);
        let metadata = fs::symlink_metadata(&reached)?;
        if let Some(fault) = fault(&reached, &metadata, !waiting.is_empty()) {
            return Ok(Some((reached, fault)));
        }
        if metadata.is_symlink() {
            links += 1;
            if links > LINK_LIMIT {
                return Err(Errno::ELOOP.into());
            }
            parts(&fs::read_link(&reached)?).rev().for_each(|part| waiting.push_front(part));
            reached.pop();
        }
    }
    Ok(None)
}

fn fault(path: &Path, metadata: &Metadata, passing_through: bool) -> Option<String> {
    let mode = metadata.mode();
    // In a sticky folder only its owner can replace an entry, and that entry is checked next.
    let is_sticky = passing_through && metadata.is_dir() && mode & S_ISVTX != 0;
    if metadata.uid() != 0 {
        Some(format!("belongs to user {}", metadata.uid()))
    } else if metadata.is_symlink() || is_sticky {
        None
    } else if mode & S_IWOTH != 0 {
        Some("is writable by everyone".to_owned())
    } else if mode & S_IWGRP == 0 {
        None
    } else if has_access_list(path) {
        Some("is writable through its access control list".to_owned())
    } else {
        // Vendors' archives often unpack as root:root 0775.
        let read = |path| fs::read_to_string(path).ok();
        let harmless = metadata.gid() == 0
            && read("/etc/passwd")
                .zip(read("/etc/group"))
                .is_some_and(|(users, groups)| root_is_alone_in_its_group(&users, &groups));
        (!harmless).then(|| format!("is writable by group {}", metadata.gid()))
    }
}

fn has_access_list(path: &Path) -> bool {
    let size = path.with_nix_path(|path| {
        let name = c"system.posix_acl_access";
        // SAFETY: both strings end in NUL, and with a size of 0 nothing is written.
        unsafe { nix::libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) }
    });
    size.is_ok_and(|size| size > 0)
}

/// RHEL gives group 0 to sync, shutdown, halt and operator, as whom nobody can run a program.
fn root_is_alone_in_its_group(users: &str, groups: &str) -> bool {
    let rows =
        |table| Vec::from_iter(str::lines(table).map(|line| Vec::from_iter(line.split(':'))));
    let (users, groups) = (rows(users), rows(groups));
    let is_harmless = |user: &Vec<&str>| match user[..] {
        [_, _, "0", ..] => true,
        [_, _, id, _, _, _, shell] => {
            id.parse().is_ok_and(|id: u32| id <= SYS_UID_MAX)
                && NO_LOGIN.iter().any(|own| Path::new(shell).ends_with(own))
        }
        _ => false,
    };
    let own_groups = groups.iter().filter(|group| group.get(2) == Some(&"0"));
    let mut members = own_groups.filter_map(|group| group.get(3)).flat_map(|own| own.split(','));
    users.iter().filter(|user| user.get(3) == Some(&"0")).all(is_harmless)
        && members.all(|name| {
            name.is_empty() || users.iter().find(|user| user[0] == name).is_some_and(is_harmless)
        })
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn trusts_the_system_through_its_links() {
        assert_eq!(only_root_writes(Path::new("/bin/../bin/sh")), Ok(()));
    }

    #[test]
    fn refuses_a_link_that_lies_in_an_open_folder() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        symlink("/bin/sh", folder.path().join("link")).unwrap();
        let failure = only_root_writes(&folder.path().join("link")).unwrap_err();
        assert_eq!(failure.errno, None);
        assert!(failure.hint.unwrap().contains(&format!("{} to", folder.path().display())));
    }

    #[test]
    fn a_sticky_folder_is_no_place_to_search() {
        assert!(only_root_writes(Path::new("/tmp")).is_err());
    }

    #[test]
    fn group_root_is_trusted_only_without_other_members() {
        let root = "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/:/bin/sh\n";
        assert!(root_is_alone_in_its_group(root, "root:x:0:\nadm:x:4:ann\n"));
        assert!(!root_is_alone_in_its_group(root, "root:x:0:ann\n"));
        assert!(!root_is_alone_in_its_group(root, "root:x:0:root,from-ldap\n"));
    }

    #[test]
    fn only_system_accounts_without_a_login_may_share_group_root() {
        let rhel = "root:x:0:0:root:/root:/bin/bash
sync:x:5:0:sync:/sbin:/bin/sync
shutdown:x:6:0:shutdown:/sbin:/sbin/shutdown
halt:x:7:0:halt:/sbin:/sbin/halt
operator:x:11:0:operator:/root:/sbin/nologin
";
        assert!(root_is_alone_in_its_group(rhel, "root:x:0:root,operator\n"));
        for other in ["op:x:12:0::/:/bin/sh", "op:x:12:0::/:", "app:x:1001:0::/:/sbin/nologin"] {
            assert!(!root_is_alone_in_its_group(&format!("{rhel}{other}"), "root:x:0:"), "{other}");
        }
    }
}
