//! The files that NetworkManager and the network scripts really load.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use crate::model::Pattern;
use crate::sys::{Host, drop_ins};

const BACKUPS: [&str; 10] =
    ["~", ".bak", ".old", ".orig", ".rej", ".rpmnew", ".rpmorig", ".rpmsave", ".augnew", ".augtmp"];

pub struct Profile {
    pub path: String,
    pub text: String,
}

/// NetworkManager's own format. Of two with one UUID, that in the earlier folder counts.
pub fn keyfiles(host: &Host) -> Vec<Profile> {
    let folders = [("/run", ".nmconnection"), ("/etc", ""), ("/usr/lib", ".nmconnection")];
    let paths = folders.into_iter().flat_map(|(root, ending)| {
        drop_ins::paths(host, &[format!("{root}/NetworkManager/system-connections")], ending)
    });
    // It takes `.rpmnew` for a name from mkstemp.
    let is_temporary = |path: &str| {
        let ending = path.rsplit_once('.').map_or("", |(_, own)| own);
        ending.len() == 6 && ending.bytes().all(|own| own.is_ascii_alphanumeric())
    };
    let is_private =
        |path: &str| host.metadata(path).get().is_some_and(|own| own.mode() & 0o077 == 0);
    let paths = paths.filter(|own| !own.ends_with('~') && !is_temporary(own) && is_private(own));
    let mut uuids = BTreeSet::new();
    let mut profiles = read(host, paths);
    profiles.retain(|own| {
        own.value("connection", "uuid").is_none_or(|uuid| uuids.insert(uuid.to_owned()))
    });
    profiles
}

/// The `ifcfg-*` files of a folder.
pub fn scripts(host: &Host, folder: &str) -> Vec<Profile> {
    let is_loaded =
        |path: &String| path.contains("/ifcfg-") && !BACKUPS.iter().any(|own| path.ends_with(own));
    read(host, drop_ins::paths(host, &[folder], "").into_iter().filter(is_loaded))
}

fn read(host: &Host, paths: impl Iterator<Item = String>) -> Vec<Profile> {
    paths.map(|path| Profile { text: super::text(host, &path), path }).collect()
}

impl Profile {
    pub fn value(&self, section: &str, key: &str) -> Option<&str> {
        drop_ins::value(&self.text, section, key)
    }

    /// The last value that a shell would give to this variable.
    pub fn variable(&self, name: &str) -> Option<String> {
        let words = self.text.lines().filter_map(shlex::split).flatten();
        let mut values =
            words.filter_map(|own| Some(own.strip_prefix(name)?.strip_prefix('=')?.to_owned()));
        values.next_back().filter(|own| !own.is_empty())
    }

    /// The patterns of the names that a keyfile is for, and of those that it is not for.
    pub fn names(&self) -> Option<[Vec<Pattern>; 2]> {
        let listed =
            self.value("connection", "interface-name").or(self.value("match", "interface-name"))?;
        let items = || {
            listed
                .split(';')
                .map(|own| own.trim_matches(['|', '&', ' ']))
                .filter(|own| !own.is_empty())
        };
        let excluded = items().filter_map(|own| own.strip_prefix('!'));
        Some([super::globs(items().filter(|own| !own.starts_with('!'))), super::globs(excluded)])
    }
}
