//! How the dynamic loader is set up: its folders, its cache and its preloads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{cache, elf, glob};
use crate::model::{Failure, Seen, While};
use crate::sys::{Host, process};

pub const CONFIGURATION: &str = "/etc/ld.so.conf";
pub const PRELOADS: &str = "/etc/ld.so.preload";
const CACHE: &str = "/etc/ld.so.cache";

/// A folder that `ld.so.conf` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub folder: PathBuf,
    pub by: PathBuf,
}

/// The folders in the order that ldconfig takes them. Of two with one soname, the first wins.
pub fn listed_folders(host: &Host) -> Vec<Listed> {
    listed_folders_assuming(host, None)
}

/// Like `listed_folders`, as if one drop-in existed and named just this folder.
pub fn listed_folders_assuming(host: &Host, assumed: Option<&Listed>) -> Vec<Listed> {
    let mut reader = Reader { host, assumed, visited: Vec::new(), folders: Vec::new() };
    reader.read(Path::new(CONFIGURATION));
    reader.folders
}

struct Reader<'a> {
    host: &'a Host,
    assumed: Option<&'a Listed>,
    visited: Vec<PathBuf>,
    folders: Vec<Listed>,
}

impl Reader<'_> {
    fn read(&mut self, file: &Path) {
        const FILE_LIMIT: usize = 1024;
        if let Some(assumed) = self.assumed.filter(|assumed| assumed.by == file) {
            return self.folders.push(assumed.clone());
        }
        let Some(identity) = self.host.canonical(file) else { return };
        if self.visited.contains(&identity) || self.visited.len() >= FILE_LIMIT {
            return;
        }
        self.visited.push(identity);
        for line in self.host.text(file).ok().unwrap_or_default().lines() {
            let line = line.split('#').next().unwrap_or_default().trim();
            if let Some(("include", patterns)) = line.split_once([' ', '\t']) {
                let assumed = self.assumed.map(|assumed| assumed.by.as_path());
                for pattern in patterns.split_whitespace() {
                    let pattern = file.with_file_name(pattern);
                    for included in glob::expand_assuming(self.host, &pattern, assumed) {
                        self.read(&included);
                    }
                }
            } else if line.starts_with('/') {
                // An old form gives the type of the libraries after `=`.
                let folder = line.split('=').next().unwrap_or_default().trim_end();
                self.folders.push(Listed { folder: folder.into(), by: file.to_owned() });
            }
        }
    }
}

/// The folders that are built into the loader on one distribution or another.
pub fn system_folders() -> Vec<PathBuf> {
    let architecture = match std::env::consts::ARCH {
        "powerpc64" => "powerpc64le",
        other => other,
    };
    let folders = [format!("lib/{architecture}-linux-gnu"), "lib64".into(), "lib".into()];
    folders.iter().flat_map(|name| ["/", "/usr"].map(|root| Path::new(root).join(name))).collect()
}

/// Gives what `ask` makes of the cache. A missing or damaged one is empty, as it is to the loader.
pub fn with_cache<T>(host: &Host, ask: impl FnOnce(&[cache::Entry<'_>]) -> T) -> T {
    let bytes = host.bytes(CACHE, 64 << 20).ok().unwrap_or_default();
    ask(&cache::parse(&bytes).unwrap_or_default())
}

/// The cache's first path for `soname` that suits any processor of this architecture.
pub fn cached(host: &Host, soname: &str) -> Option<PathBuf> {
    with_cache(host, |entries| {
        let mut entries = entries.iter().filter(|entry| entry.soname == soname);
        entries
            .find(|entry| !entry.for_some_processors && !elf::is_foreign(host, entry.path))
            .map(|entry| entry.path.to_owned())
    })
}

/// The copy of `soname` in `folder`, if there is one for this architecture.
pub fn copy_in(host: &Host, folder: &Path, soname: &str) -> Option<PathBuf> {
    Some(folder.join(soname)).filter(|path| host.exists(path) && !elf::is_foreign(host, path))
}

/// Whether running ldconfig would leave the cache's answer for `soname` as it is.
pub fn cache_is_current(host: &Host, soname: &str) -> bool {
    let same_folder = |one: &Path, other: &Path| host.canonical(one) == host.canonical(other);
    let cached = cached(host, soname);
    let cached_folder = cached.as_deref().and_then(Path::parent);
    let mut listed = listed_folders(host).into_iter().map(|listed| listed.folder);
    match (listed.find(|folder| copy_in(host, folder, soname).is_some()), cached_folder) {
        (Some(first), cached) => cached.is_some_and(|cached| same_folder(&first, cached)),
        (None, None) => true,
        (None, Some(cached)) => {
            host.exists(cached) && system_folders().iter().any(|folder| same_folder(folder, cached))
        }
    }
}

/// The libraries that every program gets before its own.
pub fn preloads(host: &Host) -> Vec<PathBuf> {
    let Seen::Is(text) = host.text(PRELOADS) else { return Vec::new() };
    let lines = text.lines().filter_map(|line| line.split('#').next());
    let paths = lines.flat_map(|line| line.split([' ', '\t', ':']));
    paths.filter(|path| !path.is_empty()).map(PathBuf::from).collect()
}

/// Rebuilds the cache. With `-X`, ldconfig leaves the links in vendors' folders alone.
pub fn refresh_cache(host: &Host) -> Result<(), Failure> {
    host.require_live()?;
    process::run("ldconfig", &["-X"], Duration::from_secs(120))
        .map(drop)
        .cannot("rebuild the loader's cache")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn folders(files: &[(&str, &str)], assumed: Option<&Listed>) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("sys")).unwrap();
        fs::create_dir_all(root.path().join("etc/ld.so.conf.d")).unwrap();
        for (name, text) in files {
            fs::write(root.path().join("etc").join(name), text).unwrap();
        }
        let listed = listed_folders_assuming(&Host::captured(root.path()).unwrap(), assumed);
        listed.iter().map(|listed| listed.folder.display().to_string()).collect()
    }

    #[test]
    fn takes_drop_ins_in_byte_order_where_they_are_included() {
        let files = [
            ("ld.so.conf", "/first # comment\ninclude ld.so.conf.d/*.conf\n\n/last=libc6\n"),
            ("ld.so.conf.d/x86.conf", "/x\n"),
            ("ld.so.conf.d/000_efa.conf", "  /efa  \n"),
            ("ld.so.conf.d/.hidden.conf", "/hidden\n"),
            ("ld.so.conf.d/x86.conf.old", "/old\n"),
        ];
        assert_eq!(folders(&files, None), ["/first", "/efa", "/x", "/last"]);
        let ours = Listed { folder: "/ours".into(), by: "/etc/ld.so.conf.d/00-ours.conf".into() };
        assert_eq!(folders(&files, Some(&ours)), ["/first", "/ours", "/efa", "/x", "/last"]);
    }

    #[test]
    fn a_file_that_includes_itself_is_read_once() {
        assert_eq!(folders(&[("ld.so.conf", "include ../etc/ld.so.conf\n/a\n")], None), ["/a"]);
    }
}
